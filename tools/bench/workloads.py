# SPDX-License-Identifier: GPL-2.0
"""What is measured, on what."""

from dataclasses import dataclass

#: By the name that the reports use: the lab's name, and the share of a window that it needs.
DEVICES = {"rxe": ("rxe", 1.0), "test": ("mlx5", 0.5)}


@dataclass(frozen=True)
class Build:
    """A layer, and how it is set up."""

    layer: str
    send_depth: int = 0
    shared_receives: int = 0

    @property
    def settings(self) -> dict[str, str]:
        """What smc-bench reads."""
        return {"SEND_DEPTH": str(self.send_depth), "SHARED": str(self.shared_receives)}


BUILDS = {
    "rust": Build("rust"),
    "rust-srq": Build("rust", shared_receives=512),
    "c": Build("c"),
    "c-64": Build("c", send_depth=64),
    "c-256": Build("c", send_depth=256),
}
#: "C tuned" is, for each workload, the fastest of these.
TUNED = ("c", "c-64", "c-256")


@dataclass(frozen=True)
class Workload:
    """One load for the guest's smc-bench, which proves SMC-R mode and checks every byte."""

    arguments: str
    #: Guest seconds to measure for. Many connections need longer to go round often enough.
    seconds: float = 0.2
    #: SMC messages for each of the operations that the rate counts.
    messages: int = 2
    unit: str = "echo/s"


def _served(server: str, clients: int) -> Workload:
    return Workload(f"{server} --conns {clients}", 0.2 if clients < 100 else 0.5, unit="request/s")


LOADS = {
    "echo-1": Workload("traffic --size 64 --conns 1"),
    "echo-8": Workload("traffic --size 64 --conns 8"),
    "echo-64": Workload("traffic --size 64 --conns 64", 0.3),
    "echo-255": Workload("traffic --size 64 --conns 255", 0.8),
    "writes": Workload("traffic --mode upload --size 64", 0.2, 1, "write/s"),
    "bulk": Workload("traffic --mode upload --size 64K", 0.4, 1, "64 KiB/s"),
    **{
        f"{server}-{clients}": _served(server, clients)
        for server in ("redis-set", "redis-get", "nginx")
        for clients in (50, 250)
    },
    "connect": Workload("connect --conns 4", 0.3, 1, "connection/s"),
}

#: These need a guest of their own, whose link groups hold 16 connections each. In this order.
SCALING = {
    "groups-8": Workload("groups 8", 0.4),
    "groups-80": Workload("groups 80", 1.6),
}
WORKLOADS = LOADS | SCALING
QUICK = ("echo-1", "echo-64", "echo-255", "bulk", "redis-get-50", "nginx-50")
