# SPDX-License-Identifier: GPL-2.0
"""What the Rust layer aims at, and what it must not fall behind."""

import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from bench.results import C_TUNED, Results
from bench.workloads import DEVICES, FALLBACK, MAIN, QUIET, SERVERS, SHAPES

RELATIONS = {">=": operator.ge, "<=": operator.le}

#: The least rate against the faster of C as shipped and tuned, by device and workload.
RATES = {
    (MAIN, workload): least
    for workload, least in {
        **{"echo-1": 1.12, "echo-8": 1.2, "echo-64": 1.45, "echo-255": 1.45},
        **dict.fromkeys(SERVERS, 1.3),
    }.items()
}
LEAST_RATE = 0.99
#: Any other shape must match TCP. A handshake follows TCP's, so short connections cannot.
AGAINST_TCP = {"echo-64": 2.1, "connect": 0.9, "connect-10": 0.9}

#: For each goal that is not reached, the limit that is held to meanwhile.
HELD: dict[tuple[str, str], float] = {
    (MAIN, "mean of the shapes / tcp"): 1.95,
    (MAIN, "echo-64 rate / tcp"): 1.59,
    (MAIN, "echo-255 rate / c-tuned"): 1.19,
    (MAIN, "connect-smc rate / tcp"): 0.5,
    (MAIN, "connect-smc rate / c-tuned"): 0.94,
    (MAIN, "MiB for each further link"): 0.38,
    # These two are met in some runs.
    (MAIN, "connect rate / tcp"): 0.88,
    (MAIN, "quiet-echoes p99 / tcp"): 1.45,
}


@dataclass(frozen=True)
class Target:
    """A goal for one figure."""

    name: str
    #: The workloads that it takes.
    needs: Collection[str]
    figure: Callable[[], float]
    relation: str
    goal: float


@dataclass(frozen=True)
class Verdict:
    """A figure beside its goal. One that is missing reaches nothing."""

    device: str
    name: str
    value: float | None
    relation: str
    goal: float
    held: float

    def _reaches(self, limit: float) -> bool:
        # To the three digits that it is shown with.
        return self.value is not None and RELATIONS[self.relation](round(self.value, 3), limit)

    @property
    def met(self) -> bool:
        """Whether the figure reaches its goal."""
        return self._reaches(self.goal)

    @property
    def holds(self) -> bool:
        """Whether the figure is no regression."""
        return self._reaches(self.held)


def _busy_targets(results: Results) -> Iterator[Target]:
    busy = partial(results.median, "busy", "rust-busy", "lone-echo")

    def gain() -> float:
        return busy() / results.median("busy", "c", "lone-echo")

    yield Target("busy-polled lone-echo rate / c", ["lone-echo"], gain, ">=", 2.5)
    yield Target(
        "its context switches a message", ["lone-echo"], partial(busy, "switches"), "<=", 0.05
    )


def _targets(results: Results, device: str) -> Iterator[Target]:
    def ratio(name: str, against: str, workload: str, *figure: str) -> partial[Target]:
        value = partial(results.ratio, device, against, workload, *figure)
        return partial(Target, f"{workload} {name} / {against}", [workload], value)

    for workload in DEVICES[device].workloads:
        if workload in QUIET:
            yield ratio("median", "c", workload, "p50_us")("<=", 2)
        elif workload == FALLBACK:
            yield ratio("rate", "tcp", workload)(">=", 0.97)
        else:
            yield ratio("rate", C_TUNED, workload)(">=", RATES.get((device, workload), LEAST_RATE))
    if device != MAIN:
        return
    for shape in SHAPES:
        yield ratio("rate", "tcp", shape)(">=", AGAINST_TCP.get(shape, 1))
    yield ratio("rate", "tcp", "connect-smc")(">=", 0.6)
    for against, goal in (("tcp", 2), (C_TUNED, 2.3)):
        mean = partial(results.mean_ratio, against)
        yield Target(f"mean of the shapes / {against}", SHAPES, mean, ">=", goal)
    for workload in ("echo-255", *QUIET):
        yield ratio("p99", "tcp", workload, "p99_us")("<=", 1.2)
    memory = partial(results.further_link, device, "rust")
    yield Target("MiB for each further link", ["groups-8", "groups-80"], memory, "<=", 0.3)


def judge(results: Results, devices: Collection[str], workloads: Collection[str]) -> list[Verdict]:
    """A verdict on each target of the devices and workloads that were to be measured."""
    verdicts = []
    for device in devices:
        for target in _busy_targets(results) if device == "busy" else _targets(results, device):
            if not all(workload in workloads for workload in target.needs):
                continue
            try:
                value = target.figure()
            except LookupError:
                value = None
            held = HELD.get((device, target.name), target.goal)
            verdicts.append(Verdict(device, target.name, value, target.relation, target.goal, held))
    return verdicts
