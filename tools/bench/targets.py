# SPDX-License-Identifier: GPL-2.0
"""What the Rust layer aims at, on the instruction clock."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bench.measure import IDLE
from bench.results import C_TUNED, Results
from bench.workloads import DEVICES, WORKLOADS

RELATIONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le}

#: The least rate, against C as shipped and against C tuned.
RATES = {
    ("rxe", "echo-255"): (2.4, 1.05),
    ("rxe", "echo-64"): (1.2, 1.05),
    ("rxe", "echo-1"): (1.03, 1.03),
    ("test", "echo-255"): (5.0, 1.2),
    ("test", "echo-64"): (1.75, 1.2),
}
LEAST_RATE = 0.99
SERVERS = ("redis", "nginx")


@dataclass(frozen=True)
class Verdict:
    """A figure beside its target."""

    device: str
    name: str
    value: float
    relation: str
    limit: float

    @property
    def met(self) -> bool:
        """Whether the figure reaches the target, to the three digits that it is shown with."""
        return bool(RELATIONS[self.relation](round(self.value, 3), self.limit))


def _aims(results: Results, device: str) -> Iterator[tuple[str, Callable[[], float], str, float]]:
    ratio, rust = partial(results.ratio, device), partial(results.median, device, "rust")
    for workload in WORKLOADS:
        ahead = workload.startswith(SERVERS)
        limits = (1.0, 1.0) if ahead else RATES.get((device, workload), (LEAST_RATE, LEAST_RATE))
        for against, limit in zip(("c", C_TUNED), limits, strict=True):
            name = f"{workload} rate / {against}"
            yield name, partial(ratio, against, workload), ">" if ahead else ">=", limit

    def scaling() -> float:
        return abs(rust("groups-80", "instructions") / rust("groups-8", "instructions") - 1)

    def sharing() -> float:
        return 1 / ratio("rust-srq", "groups-80", "recv_buffers")

    yield "echo-1 verbs calls a message", lambda: round(rust("echo-1", "verbs"), 1), "<=", 6
    yield "echo-64 doorbells a message", partial(rust, "echo-64", "doorbells"), "<=", 0.25
    layer = partial(ratio, "c", "echo-64", "instructions_layer")
    yield "echo-64 layer's instructions / c", layer, "<=", 0.6
    yield "echo-255 p99 latency / c", partial(ratio, "c", "echo-255", "p99_us"), "<=", 0.5
    yield "memory with one idle link / c", partial(ratio, "c", IDLE, "memory"), "<=", 0.25
    yield "change in cost, 8 to 80 groups", scaling, "<=", 0.2
    yield "receive memory at 80, shared / own", sharing, "<=", 0.25


def judge(results: Results) -> list[Verdict]:
    """A verdict on each target whose workloads ran."""
    verdicts = []
    for device in DEVICES:
        for name, figure, relation, limit in _aims(results, device):
            with suppress(LookupError):
                verdicts.append(Verdict(device, name, figure(), relation, limit))
    return verdicts
