# SPDX-License-Identifier: GPL-2.0
"""What is measured, on what."""

from collections.abc import Sequence
from dataclasses import dataclass

from lab.options import HNS_ROCE


@dataclass(frozen=True)
class Build:
    """A layer, and how it is set up."""

    layer: str
    send_depth: int = 0
    shared_receives: int = 0
    busy_poll_us: int = 0
    tcp: bool = False

    @property
    def settings(self) -> dict[str, str]:
        """What smc-bench reads."""
        return {
            "SEND_DEPTH": str(self.send_depth),
            "SHARED": str(self.shared_receives),
            "BUSY_POLL": str(self.busy_poll_us),
            "TCP": "--tcp" if self.tcp else "",
        }


BUILDS = {
    "rust": Build("rust"),
    "rust-srq": Build("rust", shared_receives=512),
    # An emulated CPU needs far longer than the 50 us that suit a real one.
    "rust-busy": Build("rust", busy_poll_us=2000),
    "c": Build("c"),
    "c-64": Build("c", send_depth=64),
    "c-256": Build("c", send_depth=256),
    "tcp": Build("rust", tcp=True),
}
#: "C tuned" is, for each workload, the fastest of these.
TUNED = ("c", "c-64", "c-256")


@dataclass(frozen=True)
class Workload:
    """One load for the guest's smc-bench, which proves its transport and checks every byte."""

    arguments: str
    #: Guest seconds to measure for. Many connections need longer to go round often enough.
    seconds: float
    unit: str = "echo/s"


def _served(server: str, clients: int) -> Workload:
    return Workload(f"{server} --conns {clients}", 0.1 if clients < 100 else 0.25, "request/s")


def _shape(options: str, unit: str = "request/s", seconds: float = 0.05) -> Workload:
    return Workload(f"shape {options}", seconds, unit)


#: With short_conns_on_tcp, which the others turn off.
SHORT = {
    "connect-10": Workload("default-shape --conns 4 --reply 64 --per-conn 10", 0.3, "request/s"),
    "connect": Workload("default-shape --conns 4 --reply 64 --per-conn 1", 0.2, "request/s"),
}
#: What an SMC socket costs once it has fallen back.
FALLBACK = "echo-fallback"
#: They run last, since they leave fallbacks. The C layer has them on SMC-R.
LEFT_ON_TCP = {FALLBACK: Workload("declined-shape --reply 64", 0.05, "request/s"), **SHORT}
#: One thread at each end.
SHAPES = {
    "echo-1": _shape("--reply 64"),
    "echo-8": _shape("--conns 8 --reply 64"),
    "echo-64": _shape("--conns 64 --reply 64"),
    "pipelined": _shape("--conns 4 --reply 64 --depth 16"),
    "head-body": _shape("--conns 16 --size 100 --parts 2 --reply 200"),
    "reply-4k": _shape("--conns 16 --size 100 --reply 4K"),
    "reply-32k": _shape("--conns 16 --size 100 --reply 32K"),
    "reply-1m": _shape("--size 100 --reply 1M"),
    "file-256k": _shape("--conns 4 --size 100 --reply 256K --sendfile"),
    "writes": _shape("", "write/s"),
    "writes-nagle": _shape("--nagle", "write/s"),
    "writes-1k": _shape("--size 1K", "write/s"),
    "fan-out": _shape("--conns 32 --size 128", "write/s"),
    "burst-elsewhere": _shape("--conns 2 --parts 8 --reply 64 --elsewhere"),
    "bulk": _shape("--size 64K", "write/s"),
    **SHORT,
}
#: A thread for each end of each connection.
ECHOES = {
    "lone-echo": Workload("traffic --size 64 --conns 1", 0.1),
    "echo-255": Workload("traffic --size 64 --conns 255", 0.4),
}
SERVERS = {
    f"{server}-{clients}": _served(server, clients)
    for server, clients in (("redis-get", 50), ("redis-set", 250), ("nginx", 50))
}
LOADS = {
    FALLBACK: LEFT_ON_TCP[FALLBACK],
    **SHAPES,
    "connect-smc": _shape("--conns 4 --reply 64 --per-conn 1", seconds=0.15),
    "echo-255": ECHOES["echo-255"],
    **SERVERS,
}
#: Only their latency counts. A 99th percentile needs thousands of requests to be steady.
QUIET = {
    "quiet-bulk": Workload("quiet '--epoll --mode upload --conns 16 --size 64K'", 0.8),
    "quiet-echoes": Workload("quiet '--epoll --conns 32'", 0.8),
}
#: These need a guest of their own, whose link groups hold 16 connections each. In this order.
SCALING = {
    "groups-8": Workload("groups 8", 0.2),
    "groups-80": Workload("groups 80", 0.8),
}
#: In the order in which they run.
WORKLOADS = dict(
    sorted((LOADS | ECHOES | QUIET | SCALING).items(), key=lambda item: item[0] in LEFT_ON_TCP)
)
QUICK = ("echo-1", "echo-64", "bulk", "redis-get-50", "quiet-echoes")


@dataclass(frozen=True)
class Device:
    """A machine to measure on."""

    title: str
    #: The lab's name.
    profile: str
    workloads: Sequence[str]
    builds: Sequence[str] = ("rust", *TUNED)
    #: How many times a workload's seconds it needs.
    stretch: float = 1
    #: The least.
    cpus: int = 1
    #: Spinning cannot be measured by counting instructions.
    needs_wall_clock: bool = False


MAIN = HNS_ROCE
FEW = ("echo-1", "echo-64", "bulk", "redis-get-50")
DEVICES = {
    MAIN: Device(
        "the real hns driver, on our model of its adapter",
        HNS_ROCE,
        [*LOADS, *QUIET, *SCALING],
        ["rust", *TUNED, "tcp"],
    ),
    "smp": Device("the same on two CPUs", HNS_ROCE, FEW, cpus=2),
    "rxe": Device("rxe", "rxe", FEW, stretch=2),
    # In real time, the model's microsecond takes as long as the host's timers like.
    "busy": Device(
        "test device, two CPUs, real time",
        "hns-hip09",
        ["lone-echo"],
        ["rust", "rust-busy", "c"],
        stretch=4,
        cpus=2,
        needs_wall_clock=True,
    ),
}
#: TCP uses no RDMA device, so its run beside the main one serves for each of these.
TCP_SERVES = (MAIN, "rxe")
