# SPDX-License-Identifier: GPL-2.0
"""The kinds of part that a suite has, and the parts that need a function of their own."""

import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab import hip09, host, ktap, paths, tool, tool_files
from lab.guest import DEFAULT_MEMORY, Guest, Outcome, each_line
from lab.ktap import Result
from lab.options import HNS_ROCE
from lab.process import environment, has_ended, say, started
from lab.qemu import FORCE_SWIOTLB
from lab.workshop import Workshop

#: How long a guest may take from one result to the next.
CASE_TIMEOUT = 1800
#: The sanitizers slow a guest down by about this much, so it moves that much less data.
DEBUG_SCALE = 16
#: For the parts that run many cases, or the same ones on many devices.
SHORT_SCALE = 8
#: The distance between the steps that are stalled.
STALL_SCALE = 20
#: KUnit has a part of its own, and would run again at each reload of a module.
NO_KUNIT = "kunit.enable=0"
PERF = Path("/usr/bin/perf")
KUNIT_RESULTS = "/sys/kernel/debug/kunit"
#: What the KUnit suite of the test device runs on.
KUNIT_DEVICE = "ip link add ibtest0 type veth && ip link set ibtest0 up && ip link set veth0 up"
KUNIT_DEVICE += " && rdma link add ibtest0 type test-mlx5 netdev ibtest0"
#: The other smc_tool_*.sh scripts make up tool/fleet.
CLI_SCRIPTS = ("smc_tool_commands", "smc_tool_monitor", "smc_tool_trace")
PROGRAM = re.compile(r"^== start (\S+)\n(.*?)(?:^== exit (\d+)$|\Z)", re.MULTILINE | re.DOTALL)

#: A name, and a command that prints KTAP.
Program = tuple[str, str]


@dataclass(frozen=True)
class Call:
    """A part that is one function."""

    seconds: int
    function: Callable[[Workshop], list[Result]]
    #: The kernel that it needs, if any.
    flavour: str | None = "fast"
    builds = ()

    def run(self, _name: str, workshop: Workshop) -> list[Result]:
        """Give its results."""
        return self.function(workshop)


@dataclass(frozen=True)
class Selftests:
    """A part that is one guest. Its programs make their own wiring."""

    seconds: int = 0
    programs: Sequence[Program] = ()
    flavour: str = "fast"
    layer: str = "rust"
    scale: int = 1
    cpus: int = 2
    bounce: bool = False
    icount: bool = False
    megabytes: int = DEFAULT_MEMORY
    timeout: int = CASE_TIMEOUT
    #: More of the kernel's command line.
    arguments: Sequence[str] = ()
    #: Whether the guest has hns adapters, and an IOMMU before them.
    adapters: bool = False
    iommu: bool = False

    def of(self, seconds: int, programs: Sequence[Program], **changes: Any) -> "Selftests":
        """A guest like this one, but for `changes`, that runs `programs`."""
        return replace(self, seconds=seconds, programs=programs, **changes)

    @property
    def builds(self) -> tuple[Callable[[], Path], ...]:
        """What it needs that can be built before its kernel is."""
        return (tool.build, hip09.qemu) if self.adapters else (tool.build,)

    def run(self, name: str, workshop: Workshop) -> list[Result]:
        """Boot the guest, and judge each case and its log."""
        guest = replace(
            workshop.guest(self.flavour, self.layer, None),
            links=0,
            cpus=self.cpus,
            icount=self.icount,
            megabytes=self.megabytes,
            timeout=self.timeout,
            settings={"SMC_SCALE": str(self.scale), "SMC_SEED": str(workshop.seed)},
            kernel_arguments=[NO_KUNIT, *self.arguments, *([FORCE_SWIOTLB] if self.bounce else [])],
        )
        if self.adapters:
            guest = hip09.equip(guest, workshop, iommu=self.iommu)
        return run_programs(name, guest, self.programs)


#: Any one can run beside any other.
Part = Call | Selftests


def script_for(programs: Sequence[Program]) -> str:
    """A guest command that runs named KTAP programs, each to the end."""
    return "".join(
        f'echo "== start {name}"; {command}; printf "\\n== exit %d\\n" $?\n'
        for name, command in programs
    )


def results_of(outcome: Outcome) -> list[Result]:
    """The results in the output of a `script_for`, and one for the guest's own health."""
    results = [
        result
        for name, text, status in PROGRAM.findall(outcome.output)
        for result in ktap.parse(name, text, int(status or 1))
    ]
    if not results:
        results.append(Result("tests ran", False, outcome.output))
    fault = outcome.fault()
    return [*results, Result("the guest ended with a clean log", not fault, str(fault or ""))]


def run_programs(part: str, guest: Guest, programs: Sequence[Program]) -> list[Result]:
    """Run named KTAP programs in one guest."""

    def progress(line: str) -> None:
        if line.startswith(("ok ", "not ok ")):
            say(f"  {part}: {line}")

    guest = replace(
        guest,
        command=script_for(programs),
        settings={"SMC_LAYER": "c" if guest.stock else guest.layer, **guest.settings},
        timeout=max(guest.timeout, CASE_TIMEOUT),
        sign_of_life=ktap.RESULT,
    )
    return results_of(guest.run(each_line(progress)))


def unit_tests(workshop: Workshop, pattern: str) -> list[Result]:
    """Those files of lab/tests that match."""
    kdir = "" if workshop.source.origin == workshop.source.tree else workshop.source.origin.root
    env = environment(KDIR=str(kdir), ACCEL=workshop.accelerator)
    command = [sys.executable, "-m", "lab.tests", pattern]
    with (
        tempfile.NamedTemporaryFile() as log,
        started(command, log.file, cwd=paths.LAB.parent, env=env) as child,
    ):
        while not has_ended(child):
            pass
        return ktap.parse("unittest", Path(log.name).read_text(), child.returncode)


def cli(workshop: Workshop) -> list[Result]:
    """smc-wr's unit tests, then its commands, the netlink family and the tracepoints in a guest."""
    host.install(["linux-perf"])
    guest = replace(workshop.guest("fast", "rust", None), links=0, cpus=1, programs=[PERF])
    programs = [(name, f"{name}.sh") for name in CLI_SCRIPTS]
    on_c = "smc-layer c && SMC_LAYER=c smc_tool_commands.sh names_the_layer"
    return tool.check() + run_programs("cli", guest, [*programs, ("c_layer", on_c)])


def fleet(workshop: Workshop) -> list[Result]:
    """What smc-wr does for a fleet, in a guest. Then its files, by the programs that read them."""
    guest = replace(workshop.guest("fast", "rust", None), links=0, cpus=1, icount=True)
    scripts = sorted(guest.selftests.glob("smc_tool_*.sh"))
    programs = [(path.stem, path.name) for path in scripts if path.stem not in CLI_SCRIPTS]
    with tempfile.TemporaryDirectory() as share:
        guest = replace(guest, share=Path(share), settings={"SMC_METRICS": "/share/metrics"})
        results = run_programs("fleet", guest, programs)
        metrics = paths.read_optional(Path(share, "metrics")) or b""
    return results + tool_files.prometheus(metrics) + tool_files.systemd()


def fold_upstream_doctests(results: Sequence[Result], ours: tuple[str, ...]) -> list[Result]:
    """Count the passes of the kernel's own documentation tests as one, and insist on ours."""
    kept, folded = [], 0
    for result in results:
        case = result.name.rpartition(": ")[2]
        if result.passed and case.startswith("rust_doctest_") and not case.startswith(ours):
            folded += 1
        else:
            kept.append(result)
    cases = [result.name.rpartition(": ")[2] for result in kept]
    return [
        *kept,
        Result(f"the kernel's own {folded} documentation tests", folded > 0, "none ran"),
        Result("our documentation tests ran", any(c.startswith(ours) for c in cases), "none ran"),
        Result("the layer's suites ran", any(": smc_wr_" in r.name for r in kept), "none ran"),
    ]


def kunit(workshop: Workshop) -> list[Result]:
    """The KUnit suites and documentation tests, of vmlinux and of every module."""
    guest = workshop.guest("debug", "rust", None)
    modules = " ".join(sorted({module.stem for module in guest.image.root.rglob("*.ko")}))
    reports = script_for([("${suite##*/}", 'cat "$suite/results"')])
    load = f"{KUNIT_DEVICE} && modprobe -a {modules}"
    # The tests' lock classes must not clash with those of a link, whose timer fires in 2.5 s.
    load += " && smc_traffic pair $SERVER_ADDR && sleep 3"
    command = f"{load} && for suite in {KUNIT_RESULTS}/*; do {reports} done"
    results = results_of(replace(guest, command=command, timeout=CASE_TIMEOUT).run())
    return fold_upstream_doctests(results, workshop.overlay.doctest_prefixes())


def verbs(workshop: Workshop, kinds: str) -> list[Result]:
    """Every part of kernel::ib, and the sample, on the kinds of device that are named."""
    guest = replace(workshop.guest("debug", "rust", None), links=0, kernel_arguments=[NO_KUNIT])
    if HNS_ROCE in kinds:
        guest = hip09.equip(guest, workshop, iommu=True)
    return run_programs("verbs", guest, [("ib-verbs", f"ib-verbs {kinds}")])
