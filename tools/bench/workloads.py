# SPDX-License-Identifier: GPL-2.0
"""What is measured, and what the Rust layer must reach."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """One load for smc_traffic, which proves SMC-R mode and checks every byte."""

    arguments: str
    #: The least that Rust's rate may be, as a multiple of C's, on the instruction clock.
    target: float
    #: Guest seconds to measure for. Many connections need longer to go round often enough.
    seconds: float = 0.3
    #: The field of smc_traffic's result, the unit that it is shown in, and that unit's size.
    field: str = "messages_per_sec"
    unit: str = "echo/s"
    unit_size: float = 1


WORKLOADS = {
    "echo-1": Workload("--size 64 --conns 1", 1.0),
    "echo-64": Workload("--size 64 --conns 64", 1.0),
    "echo-255": Workload("--size 64 --conns 255", 1.8, seconds=0.8),
    "bulk": Workload(
        "--mode upload --size 64K",
        1.0,
        seconds=0.5,
        field="bytes_per_sec",
        unit="MB/s",
        unit_size=1e6,
    ),
}
