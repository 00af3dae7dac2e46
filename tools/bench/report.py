# SPDX-License-Identifier: GPL-2.0
"""Puts samples in a table, and judges them."""

from collections.abc import Sequence
from statistics import median

from bench.measure import Samples
from bench.workloads import WORKLOADS


def ratio(samples: Samples, name: str) -> float:
    """Rust's median rate over C's."""
    return median(samples[name, "rust"]) / median(samples[name, "c"])


def misses(samples: Samples, names: Sequence[str]) -> list[str]:
    """The workloads on which Rust is under its target."""
    return [name for name in names if ratio(samples, name) < WORKLOADS[name].target]


def _cell(rates: Sequence[float]) -> str:
    spread = (max(rates) - min(rates)) / median(rates)
    return f"{median(rates):>10,.1f} {f'({spread:.1%})':>8}"


def table(samples: Samples, names: Sequence[str], *, judged: bool) -> str:
    """A row for each workload."""
    head = f"{'workload':<9} {'unit':<7} {'C (spread)':>19} {'Rust (spread)':>19} {'Rust/C':>7}"
    lines = [f"{head}  target" if judged else head]
    for name in names:
        workload = WORKLOADS[name]
        row = (
            f"{name:<9} {workload.unit:<7} {_cell(samples[name, 'c'])} "
            f"{_cell(samples[name, 'rust'])} {ratio(samples, name):>7.3f}"
        )
        verdict = "MISSED" if misses(samples, [name]) else "met"
        lines.append(f"{row}  {workload.target:.2f} {verdict}" if judged else row)
    return "\n".join(lines)
