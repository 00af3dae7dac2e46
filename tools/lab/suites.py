# SPDX-License-Identifier: GPL-2.0
"""The suites of make test, and what each of their parts runs.

The number with each part is roughly its seconds without KVM. It only decides which starts first.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from lab import (
    hip09,
    lints,
    misuse,
    model,
    netlink,
    parts,
    peers,
    programs,
    series,
    series_builds,
    soak,
)
from lab.options import CAPABLE_PROFILES, HNS_ROCE, QUIRKY_PROFILES, SMCR_VERSIONS
from lab.parts import DEBUG_SCALE, SHORT_SCALE, STALL_SCALE, Call, Part, Program, Selftests


@dataclass(frozen=True)
class Suite:
    """The parts that test one subject, by name."""

    usual: Mapping[str, Part]
    #: What FULL=1 adds.
    long: Mapping[str, Part] = field(default_factory=dict)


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


def _proof(name: str, claim: str, condition: str) -> list[Program]:
    """Shows that a guest is as it was set up to be. Its other tests would pass without that."""
    return [(name, f"echo 1..1; {condition} && echo ok 1 {claim}")]


SMP = Selftests()
ONE_CPU = Selftests(cpus=1, scale=SHORT_SCALE)
#: On the instruction clock, sleeping is free and a busy host changes nothing.
TIMED = Selftests(cpus=1, icount=True)
SHORT = replace(TIMED, scale=SHORT_SCALE)
SMALL = replace(SHORT, megabytes=512)
STALLING = replace(TIMED, scale=STALL_SCALE)
DEBUG = Selftests(flavour="debug", scale=DEBUG_SCALE)
HNS = replace(SHORT, adapters=True)

TRAFFIC = [
    f"test_{name}"
    for name in ("controls", "data", "sockets", "queues", "links", "shared", "module")
]
ANY_DEVICE_FAULTS = ("fault_senders", "fault_links", "fault_teardown")
SMCD = ("test_data", "test_sockets", "test_close", "test_parity")
#: The cases whose outcome depends on the device.
BY_DEVICE = (
    "test_data echo_sizes duplex_sizes conns_64",
    "test_queues depth_2 virtual_buffers",
    "test_links add_link_by_client failover_server_port",
)
SWALLOWED = (
    "swallowed swallowed_twice swallowed_behind_unread swallowed_and_overwritten"
    " swallowed_twice_and_overwritten swallowed_and_closed"
)
CLOSES = "reset reader_aborts not_accepted abandoned_connects linger failover_while_closing"
#: Profiles and SMC-R versions.
SOME_KINDS = [("hns-hip09", "1"), ("one-sge", "2")]
OTHER_KINDS = [k for k in itertools.product(CAPABLE_PROFILES, SMCR_VERSIONS) if k not in SOME_KINDS]
QUIRKY_KINDS = [(profile, "2") for profile in QUIRKY_PROFILES]

ON_RXE = _on("rxe", *TRAFFIC)
#: For kernels whose interrupt handlers, or softirqs too, are threads. The test device's
#: interrupts become threads only on PREEMPT_RT.
THREADED = (
    _proof("threads", "interrupts are threads", "grep -qs '^irq/.*ttyS' /proc/[0-9]*/comm")
    + _on("rxe", BY_DEVICE[0], "test_links")
    + _on("mlx5", BY_DEVICE[0], "test_links", "test_shared")
)
STRAY_ON_C = (
    "c/stray",
    "smc-layer c && SMC_LAYER=c SMC_DEVICE=mlx5 smc_device_messages.sh stray_completion",
)
SEEDED_STALLS = "first_contact later_contact transfer given_up tcp_held rdma_held keys"
#: As many seeds as the scale, so that their first steps differ and none is left out.
EVERY_STALL = [
    (f"seed+{n}", f"SMC_SEED=$((SMC_SEED + {n})) SMC_DEVICE=mlx5 smc_stalls.sh {SEEDED_STALLS}")
    for n in range(STALL_SCALE)
]
DMA_WAS_CHECKED = _proof(
    "dma_api",
    "DMA was bounced and checked",
    "cd /sys/kernel/debug && [ $(cat swiotlb/io_tlb_used_hiwater) -gt 0 ]"
    " && [ $(cat dma-api/disabled) = N ] && [ $(cat dma-api/error_count) = 0 ]",
)
IS_TRANSLATED = _proof(
    "iommu",
    "the adapters are behind an IOMMU",
    "[ $(cat /sys/bus/pci/drivers/hnae3_standin/0*/iommu_group/type | grep -cx DMA) = 4 ]",
)
LOCKDEP_WATCHED = _proof(
    "lockdep",
    "lockdep is still on, and knows the locks of SMC",
    "grep -q 'debug_locks: *1$' /proc/lockdep_stats && grep -q llc_conf_mutex /proc/lockdep",
)
HNS_TRAFFIC = _on(HNS_ROCE, *reversed(TRAFFIC)) + _on(HNS_ROCE, *BY_DEVICE, version="1")
HNS_ENDINGS = _on(
    HNS_ROCE, "adapter", "test_release", "test_close", "fault_failover replug flap slow_reader"
)

SUITES = {
    "source": Suite(
        {
            "lint": Call(60, lints.sources, None),
            "clippy": Call(0, lints.clippy, "debug"),
            "objtool": Call(3, lints.objtool, lints.OBJTOOL_FLAVOUR),
        }
    ),
    "logic": Suite(
        {"model": Call(100, model.suite, None), "kunit": Call(35, parts.kunit, "debug")}
    ),
    "verbs": Suite(
        {
            "profiles": Call(30, partial(parts.verbs, kinds="hns-hip09 mana usnic"), "debug"),
            "misuse": Call(10, misuse.suite, misuse.FLAVOUR),
        },
        long={
            "rxe": Call(60, partial(parts.verbs, kinds="rxe mlx5"), "debug"),
            "hns": Call(60, partial(parts.verbs, kinds=HNS_ROCE), "debug"),
        },
    ),
    "traffic": Suite(
        {
            "rust": SMP.of(190, ON_RXE),
            "c": ONE_CPU.of(15, _on("rxe", *TRAFFIC[:3]), layer="c"),
            "path": TIMED.of(
                40, _on("mlx5", "device_polling", "device_timeouts") + _on("rxe", "test_backlog")
            ),
            "sending": TIMED.of(45, _on("mlx5", "test_sndbuf", "device_loans", "device_gathering")),
        },
        long={
            "c-data": ONE_CPU.of(25, _on("rxe", "test_data"), layer="c", scale=1),
            "c-links": ONE_CPU.of(90, _on("rxe", *TRAFFIC[3:]), layer="c"),
            "threaded": SMP.of(120, THREADED, scale=SHORT_SCALE, arguments=["threadirqs"]),
            "rt": SMP.of(300, THREADED, flavour="rt", scale=DEBUG_SCALE),
        },
    ),
    "connect": Suite(
        {
            "handshakes": TIMED.of(45, _on("mlx5", "device_connect")),
            "choices": TIMED.of(30, _on("mlx5", "device_peers", "tool_peers")),
        },
        long={
            "c": TIMED.of(45, _on("mlx5", "device_connect"), layer="c"),
            "storm": TIMED.of(100, _on("mlx5", "device_connect storm_10000"), megabytes=4096),
            "dma": TIMED.of(10, _on("mlx5", "device_connect bounced", version="1"), bounce=True),
        },
    ),
    "stalls": Suite(
        {"sample": STALLING.of(35, _on("mlx5", "stalls"))},
        long={
            "every-step": STALLING.of(700, EVERY_STALL),
            "debug": STALLING.of(350, _on("mlx5", "stalls"), flavour="debug", scale=40),
            "stock": Call(600, peers.stalls_against_stock),
        },
    ),
    # Guests that run power_off end with sockets held, since powering off is under test too.
    "close": Suite(
        {
            "sockets": SMALL.of(
                100,
                _on("rxe", "test_close late_reader reset")
                + _on("mlx5", "test_close", "test_release", "test_memory", "test_rmb")
                + _on("mlx5", "test_memory pressure host_is_short", "power_off down"),
            ),
            "alive": SMALL.of(20, _on("mlx5", "test_alive")),
        },
        long={
            "rxe": SMALL.of(
                400,
                _on("mlx5", "test_memory ten_thousand", "test_rmb ten_thousand")
                + _on("rxe", "test_close", "test_release", "test_memory", "power_off silent"),
                megabytes=4096,
            ),
            "c": SMALL.of(
                40, _on("mlx5", "test_close", "test_memory") + _on("rxe", "power_off up"), layer="c"
            ),
            "alive-rxe": SMALL.of(30, _on("rxe", "test_alive") + _on_smcd("dibs-lo", "test_alive")),
        },
    ),
    "failover": Suite(
        {
            "links": SHORT.of(
                170,
                _on("mlx5", "device_failover", "fault_failover replug flap slow_reader")
                + _on("mlx5", "test_accept")
                + _on("mlx5", "device_fields", version="1"),
            ),
            "changes": SMALL.of(
                20,
                _on("mlx5", "fault_changes server_address container")
                + _on("mlx5", "fault_outages server_cable loss failover_loss")
                + _on("rxe", "fault_changes mtu_both narrow_path bond"),
            ),
        },
        long={
            "c": TIMED.of(
                40,
                _on("mlx5", f"device_failover {SWALLOWED} buffer_freed_meanwhile")
                + _on("mlx5", "device_fields", version="1"),
                layer="c",
            ),
            "rxe": SHORT.of(
                60, _on("hns-hip09", "fault_failover", version="1") + _on("rxe", "fault_failover")
            ),
            "all-changes": SMALL.of(
                250,
                _on_each(
                    [("rxe", "2"), ("mlx5", "2"), ("hns-hip09", "1")],
                    *("fault_changes", "fault_outages"),
                ),
            ),
            "churn": TIMED.of(80, _on("mlx5", "fault_failover churn")),
            "thousand": TIMED.of(600, _on("mlx5", "fault_failover thousand")),
            # One case, which a busy host has stretched to nearly the usual limit.
            "thousand-smp": SMP.of(1000, _on("mlx5", "fault_failover thousand"), timeout=7200),
        },
    ),
    "faults": Suite(
        {
            "device": SMP.of(
                120,
                _on("mlx5", "device_admission", "device_faults")
                + _on("mlx5", "device_messages", "device_scaling"),
                scale=SHORT_SCALE,
            )
        },
        long={
            "errors": SMP.of(
                1200,
                _on("mlx5", "device_errors", "device_setup", *ANY_DEVICE_FAULTS)
                + _on("one-sge", "device_messages", "test_queues depth_2048")
                + _on("rxe", "fault_network", *ANY_DEVICE_FAULTS),
                scale=SHORT_SCALE,
            )
        },
    ),
    "devices": Suite(
        {
            "profiles": ONE_CPU.of(25, _on_each(SOME_KINDS, *BY_DEVICE)),
            "quirks": ONE_CPU.of(
                20,
                [
                    ("modules", "smc-modules smc_device_sample sample_device_smc"),
                    *_on("mlx5", "device_drivers"),
                    STRAY_ON_C,
                ],
            ),
            "smcd": SMALL.of(
                15,
                _on_smcd("dibs-lo", "test_close reset server_left", "test_parity options")
                + _on_smcd("dibs-lo-copy", "test_data duplex_sizes", "test_close reader_aborts"),
            ),
        },
        long={
            "all-profiles": ONE_CPU.of(
                130, [("modules", "smc-modules"), *_on_each(QUIRKY_KINDS + OTHER_KINDS, *BY_DEVICE)]
            ),
            "all-smcd": SMALL.of(
                100, _on_smcd("dibs-lo", *SMCD) + _on_smcd("dibs-lo-copy", *SMCD, "power_off up")
            ),
            "dma": DEBUG.of(
                130,
                _on_each(SOME_KINDS + OTHER_KINDS, "test_data duplex_sizes")
                + _on("mlx5", "test_links bounced")
                + DMA_WAS_CHECKED,
                bounce=True,
            ),
        },
    ),
    "hns": Suite(
        {
            "driver": HNS.of(
                50,
                IS_TRANSLATED
                + _on(HNS_ROCE, "test_data echo_sizes duplex_sizes", "test_queues virtual_buffers")
                + _on(HNS_ROCE, "test_close late_reader reset", "adapter")
                + _on(HNS_ROCE, "test_links failover_server_port", version="1"),
                iommu=True,
            ),
            "hip09": Call(5, lambda _: hip09.check(), None),
        },
        long={
            "smp": HNS.of(
                480, HNS_ENDINGS + HNS_TRAFFIC + _on(HNS_ROCE, *ANY_DEVICE_FAULTS), cpus=2
            ),
            "c": HNS.of(200, _on(HNS_ROCE, *TRAFFIC, "test_close"), layer="c"),
            "debug": HNS.of(
                2000,
                IS_TRANSLATED + HNS_TRAFFIC + HNS_ENDINGS,
                flavour="debug",
                scale=DEBUG_SCALE,
                iommu=True,
            ),
        },
    ),
    "sanitizers": Suite(
        {
            "debug": DEBUG.of(
                80,
                _on("rxe", "test_data echo_sizes duplex_sizes")
                + _on("mlx5", "test_links failover_device_removed", "test_module reload_one_link"),
            ),
            # Cases without a tight bound on time, which this kernel could miss.
            "lockdep": DEBUG.of(
                130,
                _on("mlx5", f"test_close {CLOSES}")
                + _on("mlx5", "device_failover last_data_lost accept_under_way decline_late")
                + _on("mlx5", "device_connect stopped")
                + LOCKDEP_WATCHED,
                cpus=1,
                icount=True,
                megabytes=1024,
            ),
            "soak": Call(80, soak.quick, "debug"),
        },
        long={
            # Here, making an rxe takes several seconds, and the last four scripts make many.
            "all-traffic": DEBUG.of(900, _on("rxe", *TRAFFIC[1:3]) + _on("mlx5", *TRAFFIC[3:])),
        },
    ),
    "interop": Suite(
        {"peer": Call(15, peers.against_c), "stock": Call(90, peers.against_stock)},
        long={"peer-dies": Call(130, peers.peer_dies, "debug")},
    ),
    "programs": Suite(
        {"parity": TIMED.of(15, _on("mlx5", "test_parity"))},
        long={
            "libuv": Call(100, programs.libuv),
            "liburing": Call(50, programs.liburing),
            "nginx": Call(50, programs.nginx),
            "postgresql": Call(60, programs.postgresql),
        },
    ),
    "tool": Suite(
        {"cli": Call(50, parts.cli), "ynl": Call(10, netlink.suite)},
        long={"fleet": Call(200, parts.fleet)},
    ),
    "patches": Suite(
        {"series": Call(20, series.check, None)},
        long={
            "series-style": Call(60, partial(series.check, style=True), None),
            "series-rust": Call(3000, partial(series_builds.suite, language="rust"), None),
            "series-c": Call(2000, partial(series_builds.suite, language="c"), None),
        },
    ),
    "lab": Suite(
        {"tools": Call(10, partial(parts.unit_tests, pattern="test_*.py"), None)},
        long={"vm": Call(30, partial(parts.unit_tests, pattern="boot_*.py"))},
    ),
}
