# SPDX-License-Identifier: GPL-2.0
"""Which selftests run in which guest. A "-rest" suite has what its namesake leaves out."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from lab import hip09
from lab.guest import DEFAULT_MEMORY
from lab.ktap import Result
from lab.options import CAPABLE_PROFILES, HNS_ROCE, QUIRKY_PROFILES, SMCR_VERSIONS
from lab.qemu import FORCE_SWIOTLB
from lab.suites import NO_KUNIT, run_programs
from lab.workshop import Workshop

#: The sanitizers slow a guest down by about this much, so it moves that much less data.
DEBUG_SCALE = 16
#: For the suites that run many cases, or the same ones on many devices.
SHORT_SCALE = 8

Program = tuple[str, str]


@dataclass(frozen=True)
class Plan:
    """Named commands, for one guest. They make their own wiring."""

    flavour: str
    programs: Sequence[Program]
    layer: str = "rust"
    scale: int = 1
    cpus: int = 2
    bounce: bool = False
    icount: bool = False
    megabytes: int = DEFAULT_MEMORY
    #: More of the kernel's command line.
    arguments: Sequence[str] = ()
    #: Whether the guest has hns adapters, and an IOMMU before them.
    adapters: bool = False
    iommu: bool = False

    def run(self, name: str, workshop: Workshop) -> list[Result]:
        """Boot the guest, and judge each case and its log."""
        guest = replace(
            workshop.guest(self.flavour, self.layer, None),
            links=0,
            cpus=self.cpus,
            icount=self.icount,
            megabytes=self.megabytes,
            settings={"SMC_SCALE": str(self.scale), "SMC_SEED": str(workshop.seed)},
            kernel_arguments=[NO_KUNIT, *self.arguments, *([FORCE_SWIOTLB] if self.bounce else [])],
        )
        if self.adapters:
            guest = hip09.equip(guest, workshop, iommu=self.iommu)
        return run_programs(name, guest, self.programs)


def _on(device: str, *commands: str, version: str = "2") -> list[Program]:
    """Each command is a script's name without "smc_" and ".sh", and perhaps some of its cases."""
    return [
        (
            f"{device}/v{version}/{script}",
            f"SMC_DEVICE={device} SMC_VERSION={version} smc_{script}.sh {cases}",
        )
        for script, _, cases in (command.partition(" ") for command in commands)
    ]


def _on_each(kinds: Iterable[tuple[str, str]], *commands: str) -> list[Program]:
    return [p for device, version in kinds for p in _on(device, *commands, version=version)]


def _on_smcd(device: str, *commands: str) -> list[Program]:
    """The same over SMC-D, whose device comes with the modules."""
    (name, first), *rest = _on(device, *commands)
    return [(name, f"SMC_DEVICE={device} smc-layer rust && {first}"), *rest]


TRAFFIC = [
    f"test_{name}"
    for name in ("controls", "data", "sockets", "queues", "links", "shared", "module")
]
#: Profiles and SMC-R versions.
SOME_KINDS = [("hns-hip09", "1"), ("one-sge", "2")]
OTHER_KINDS = [k for k in itertools.product(CAPABLE_PROFILES, SMCR_VERSIONS) if k not in SOME_KINDS]
#: The cases whose outcome depends on the device.
BY_DEVICE = (
    "test_data echo_sizes duplex_sizes conns_64",
    "test_queues depth_2 virtual_buffers",
    "test_links add_link_by_client failover_server_port",
)
TWO_ORDERS = "smc_device_sample sample_device_smc"
STRAY_ON_C = (
    "c/stray",
    "smc-layer c && SMC_LAYER=c SMC_DEVICE=mlx5 smc_device_messages.sh stray_completion",
)
QUIRKY_KINDS = [(profile, "2") for profile in QUIRKY_PROFILES]
#: For kernels whose interrupt handlers, or softirqs too, are threads. The test device's
#: interrupts become threads only on PREEMPT_RT.
THREADED = [
    *_on("rxe", "test_data echo_sizes duplex_sizes conns_64", "test_links"),
    *_on("mlx5", "test_data echo_sizes duplex_sizes conns_64", "test_links", "test_shared"),
]
IRQS_ARE_THREADS = (
    "threads",
    "echo 1..1; grep -qs '^irq/.*ttyS' /proc/[0-9]*/comm && echo ok 1 interrupts are threads",
)
BOUNCED = "test_data duplex_sizes"
#: Without this, a kernel that neither bounced nor checked would pass.
DMA_WAS_CHECKED = (
    "dma_api",
    "cd /sys/kernel/debug; echo 1..1;"
    " [ $(cat swiotlb/io_tlb_used_hiwater) -gt 0 ] && [ $(cat dma-api/disabled) = N ]"
    " && [ $(cat dma-api/error_count) = 0 ] && echo ok 1 DMA was bounced and checked",
)
SMCD = ("test_data", "test_sockets", "test_close", "test_parity")
SWALLOWED = (
    "swallowed swallowed_twice swallowed_behind_unread swallowed_and_overwritten"
    " swallowed_twice_and_overwritten swallowed_and_closed"
)
ANY_DEVICE_FAULTS = ("fault_senders", "fault_links", "fault_teardown")

#: These guests end with sockets held, since powering off is under test too.
CLOSING = Plan("fast", [], scale=SHORT_SCALE, cpus=1, icount=True, megabytes=512)
CONNECTING = Plan("fast", _on("mlx5", "device_connect"), cpus=1, icount=True)
#: Sleeping is free on the instruction clock. The scale is the distance between stalled steps.
STALLING = Plan("fast", _on("mlx5", "stalls"), scale=20, cpus=1, icount=True)
SEEDED_STALLS = "first_contact later_contact transfer given_up tcp_held rdma_held keys"
#: As many seeds as the scale, so that their first steps differ and none is left out.
MORE_SEEDS = [
    (f"seed+{n}", f"SMC_SEED=$((SMC_SEED + {n})) SMC_DEVICE=mlx5 smc_stalls.sh {SEEDED_STALLS}")
    for n in range(STALLING.scale)
]

HNS = Plan("fast", [], scale=SHORT_SCALE, cpus=1, icount=True, adapters=True)
#: Without this, a kernel that ignored the IOMMU would pass.
IS_TRANSLATED = (
    "iommu",
    "echo 1..1; adapters=/sys/bus/pci/drivers/hnae3_standin;"
    " [ $(cat $adapters/0*/iommu_group/type | grep -cx DMA) = 4 ]"
    " && echo ok 1 the adapters are behind an IOMMU",
)
HNS_SHARE = [
    *_on(HNS_ROCE, "test_data echo_sizes duplex_sizes", "test_queues virtual_buffers"),
    *_on(HNS_ROCE, "test_close late_reader reset", "adapter"),
    *_on(HNS_ROCE, "test_links failover_server_port", version="1"),
]
HNS_TRAFFIC = _on(HNS_ROCE, *reversed(TRAFFIC)) + _on(HNS_ROCE, *BY_DEVICE, version="1")
HNS_ENDINGS = [
    *_on(HNS_ROCE, "adapter", "test_release", "test_close"),
    *_on(HNS_ROCE, "fault_failover replug flap slow_reader"),
]
HNS_DEBUG = replace(HNS, flavour="debug", scale=DEBUG_SCALE, iommu=True)

PLANS = {
    "hns": replace(HNS, programs=[IS_TRANSLATED, *HNS_SHARE], iommu=True),
    "hns-rest": replace(
        HNS, programs=HNS_ENDINGS + HNS_TRAFFIC + _on(HNS_ROCE, *ANY_DEVICE_FAULTS), cpus=2
    ),
    "hns-c": replace(HNS, programs=_on(HNS_ROCE, *TRAFFIC, "test_close"), layer="c"),
    "hns-debug": replace(HNS_DEBUG, programs=[IS_TRANSLATED, *HNS_TRAFFIC]),
    "hns-debug-ends": replace(HNS_DEBUG, programs=[IS_TRANSLATED, *HNS_ENDINGS]),
    "stalls": STALLING,
    "stalls-rest": replace(STALLING, programs=MORE_SEEDS[::2]),
    "stalls-more": replace(STALLING, programs=MORE_SEEDS[1::2]),
    "stalls-debug": replace(STALLING, flavour="debug", scale=40),
    "connect": CONNECTING,
    "connect-c": replace(CONNECTING, layer="c"),
    "connect-rest": replace(
        CONNECTING, programs=_on("mlx5", "device_connect storm_10000"), megabytes=4096
    ),
    "connect-dma": replace(
        CONNECTING, programs=_on("mlx5", "device_connect bounced", version="1"), bounce=True
    ),
    "close": replace(
        CLOSING,
        programs=_on("rxe", "test_close late_reader reset")
        + _on("mlx5", "test_close", "test_release", "test_memory", "test_rmb")
        + _on("mlx5", "test_memory pressure host_is_short", "power_off down"),
    ),
    "close-rest": replace(
        CLOSING,
        programs=_on("mlx5", "test_memory ten_thousand", "test_rmb ten_thousand")
        + _on("rxe", "test_close", "test_release", "test_memory", "power_off silent"),
        megabytes=4096,
    ),
    "close-c": replace(
        CLOSING,
        programs=_on("mlx5", "test_close", "test_memory") + _on("rxe", "power_off up"),
        layer="c",
    ),
    "alive": replace(CLOSING, programs=_on("mlx5", "test_alive")),
    "alive-rest": replace(
        CLOSING, programs=_on("rxe", "test_alive") + _on_smcd("dibs-lo", "test_alive")
    ),
    "changes": replace(
        CLOSING,
        programs=_on("mlx5", "fault_changes server_address container")
        + _on("mlx5", "fault_outages server_cable loss failover_loss")
        + _on("rxe", "fault_changes mtu_both narrow_path bond"),
    ),
    "changes-rest": replace(
        CLOSING,
        programs=_on_each([("rxe", "2"), ("mlx5", "2")], "fault_changes", "fault_outages")
        + _on("hns-hip09", "fault_changes", "fault_outages", version="1"),
    ),
    "smcd": replace(
        CLOSING,
        programs=_on_smcd("dibs-lo", "test_close reset server_left", "test_parity options")
        + _on_smcd("dibs-lo-copy", "test_data duplex_sizes", "test_close reader_aborts"),
    ),
    "smcd-rest": replace(
        CLOSING,
        programs=_on_smcd("dibs-lo", *SMCD) + _on_smcd("dibs-lo-copy", *SMCD, "power_off up"),
    ),
    "rust": Plan("fast", _on("rxe", *TRAFFIC)),
    "c": Plan("fast", _on("rxe", *TRAFFIC[:3]), layer="c", scale=SHORT_SCALE, cpus=1),
    "parity": Plan("fast", _on("mlx5", "test_parity"), cpus=1, icount=True),
    "path": Plan(
        "fast",
        _on("mlx5", "device_polling", "device_timeouts") + _on("rxe", "test_backlog"),
        cpus=1,
        icount=True,
    ),
    "sending": Plan(
        "fast",
        _on("mlx5", "test_sndbuf", "device_loans", "device_gathering"),
        cpus=1,
        icount=True,
    ),
    "choices": Plan("fast", _on("mlx5", "device_peers", "tool_peers"), cpus=1, icount=True),
    "c-rest": Plan("fast", _on("rxe", "test_data"), layer="c", cpus=1),
    "c-links": Plan("fast", _on("rxe", *TRAFFIC[3:]), layer="c", scale=SHORT_SCALE, cpus=1),
    "devices": Plan("fast", _on_each(SOME_KINDS, *BY_DEVICE), scale=SHORT_SCALE, cpus=1),
    "devices-rest": Plan("fast", _on_each(OTHER_KINDS, *BY_DEVICE), scale=SHORT_SCALE, cpus=1),
    "quirks": Plan(
        "fast",
        [("modules", f"smc-modules {TWO_ORDERS}"), *_on("mlx5", "device_drivers"), STRAY_ON_C],
        scale=SHORT_SCALE,
        cpus=1,
    ),
    "quirks-rest": Plan(
        "fast",
        [("modules", "smc-modules"), *_on_each(QUIRKY_KINDS, *BY_DEVICE)],
        scale=SHORT_SCALE,
        cpus=1,
    ),
    "threaded": Plan(
        "fast", [IRQS_ARE_THREADS, *THREADED], scale=SHORT_SCALE, arguments=["threadirqs"]
    ),
    "rt": Plan("rt", [IRQS_ARE_THREADS, *THREADED], scale=DEBUG_SCALE),
    "faults": Plan(
        "fast",
        _on("mlx5", "device_admission", "device_faults", "device_messages", "device_scaling"),
        scale=SHORT_SCALE,
    ),
    "failover": Plan(
        "fast",
        _on("mlx5", "device_failover", "fault_failover replug flap slow_reader", "test_accept")
        + _on("mlx5", "device_fields", version="1"),
        scale=SHORT_SCALE,
        cpus=1,
        icount=True,
    ),
    "churn": Plan("fast", _on("mlx5", "fault_failover churn"), cpus=1, icount=True),
    "thousand": Plan("fast", _on("mlx5", "fault_failover thousand"), cpus=1, icount=True),
    "thousand-smp": Plan("fast", _on("mlx5", "fault_failover thousand")),
    "failover-c": Plan(
        "fast",
        _on("mlx5", f"device_failover {SWALLOWED} buffer_freed_meanwhile")
        + _on("mlx5", "device_fields", version="1"),
        layer="c",
        cpus=1,
        icount=True,
    ),
    "failover-rest": Plan(
        "fast",
        _on("hns-hip09", "fault_failover", version="1") + _on("rxe", "fault_failover"),
        scale=SHORT_SCALE,
        cpus=1,
        icount=True,
    ),
    "faults-rest": Plan(
        "fast",
        _on("mlx5", "device_errors", "device_setup", *ANY_DEVICE_FAULTS)
        + _on("one-sge", "device_messages", "test_queues depth_2048")
        + _on("rxe", "fault_network", *ANY_DEVICE_FAULTS),
        scale=SHORT_SCALE,
    ),
    "debug": Plan(
        "debug",
        _on("rxe", "test_data echo_sizes duplex_sizes")
        + _on("mlx5", "test_links failover_device_removed", "test_module reload_one_link"),
        scale=DEBUG_SCALE,
    ),
    # Under the sanitizers, making an rxe takes several seconds, and the last four make many.
    "debug-rest": Plan(
        "debug", _on("rxe", *TRAFFIC[1:3]) + _on("mlx5", *TRAFFIC[3:]), scale=DEBUG_SCALE
    ),
    "dma": Plan(
        "debug",
        [
            *_on_each([*SOME_KINDS, *OTHER_KINDS], BOUNCED),
            *_on("mlx5", "test_links bounced"),
            DMA_WAS_CHECKED,
        ],
        scale=DEBUG_SCALE,
        bounce=True,
    ),
}
