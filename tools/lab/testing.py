# SPDX-License-Identifier: GPL-2.0
"""make test: lints and every test, ending in one line of totals."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lab import (
    hip09,
    ktap,
    lints,
    misuse,
    model,
    netlink,
    peer_suites,
    program_suites,
    selftest_suites,
    series,
    series_builds,
    soak,
    suites,
)
from lab.errors import LabError
from lab.ktap import Result
from lab.options import FLAVOURS, HNS_ROCE, Options
from lab.paths import LAB
from lab.process import environment, has_ended, say, started
from lab.workshop import COMMON_OPTIONS, Workshop


@dataclass(frozen=True)
class Suite:
    """A group of tests that can run beside the others."""

    #: The kernel that it needs, if any.
    flavour: str | None
    run: Callable[[Workshop], list[Result]]
    #: Whether it takes ONLY or FULL=1 to run it, to keep the usual run short.
    optional: bool = False


def _unit_tests(workshop: Workshop, pattern: str) -> list[Result]:
    kdir = "" if workshop.source.origin == workshop.source.tree else workshop.source.origin.root
    env = environment(KDIR=str(kdir), ACCEL=workshop.accelerator)
    command = [sys.executable, "-m", "lab.tests", pattern]
    with (
        tempfile.NamedTemporaryFile() as log,
        started(command, log.file, cwd=LAB.parent, env=env) as child,
    ):
        while not has_ended(child):
            pass
        return ktap.parse("unittest", Path(log.name).read_text(), child.returncode)


def _selftests(name: str, optional: bool = False) -> dict[str, Suite]:
    plan = selftest_suites.PLANS[name]
    return {name: Suite(plan.flavour, partial(plan.run, name), optional)}


# The longest first, so that the others fill the time beside it.
SUITES = {
    "series-rust": Suite(None, partial(series_builds.suite, language="rust"), optional=True),
    "series-c": Suite(None, partial(series_builds.suite, language="c"), optional=True),
    **_selftests("debug-rest", optional=True),
    **_selftests("faults-rest", optional=True),
    "stalls-stock": Suite("fast", peer_suites.stalls_against_stock, optional=True),
    **_selftests("stalls-rest", optional=True),
    **_selftests("stalls-more", optional=True),
    **_selftests("stalls-debug", optional=True),
    **_selftests("thousand-smp", optional=True),
    **_selftests("thousand", optional=True),
    **_selftests("churn", optional=True),
    **_selftests("failover-rest", optional=True),
    **_selftests("dma", optional=True),
    **_selftests("devices-rest", optional=True),
    **_selftests("rt", optional=True),
    **_selftests("threaded", optional=True),
    **_selftests("quirks-rest", optional=True),
    **_selftests("c-rest", optional=True),
    **_selftests("c-links", optional=True),
    **_selftests("connect-rest", optional=True),
    **_selftests("connect-c", optional=True),
    **_selftests("connect-dma", optional=True),
    **_selftests("close-rest", optional=True),
    **_selftests("close-c", optional=True),
    **_selftests("smcd-rest", optional=True),
    **_selftests("alive-rest", optional=True),
    **_selftests("changes-rest", optional=True),
    **_selftests("hns-debug", optional=True),
    **_selftests("hns-debug-ends", optional=True),
    **_selftests("hns-rest", optional=True),
    **_selftests("hns-c", optional=True),
    "hns-verbs": Suite("debug", partial(suites.verbs, kinds=HNS_ROCE), optional=True),
    **_selftests("failover-c", optional=True),
    "verbs-rest": Suite("debug", partial(suites.verbs, kinds="rxe mlx5"), optional=True),
    "peer-dies": Suite("debug", peer_suites.peer_dies, optional=True),
    "fleet": Suite("fast", suites.fleet, optional=True),
    "libuv": Suite("fast", program_suites.libuv, optional=True),
    "postgresql": Suite("fast", program_suites.postgresql, optional=True),
    "nginx": Suite("fast", program_suites.nginx, optional=True),
    "liburing": Suite("fast", program_suites.liburing, optional=True),
    **_selftests("debug"),
    **_selftests("rust"),
    **_selftests("c"),
    **_selftests("stalls"),
    **_selftests("faults"),
    **_selftests("failover"),
    **_selftests("devices"),
    **_selftests("quirks"),
    **_selftests("parity"),
    **_selftests("path"),
    **_selftests("sending"),
    **_selftests("choices"),
    **_selftests("connect"),
    **_selftests("close"),
    **_selftests("alive"),
    **_selftests("changes"),
    **_selftests("smcd"),
    **_selftests("hns"),
    "cli": Suite("fast", suites.cli),
    "ynl": Suite("fast", netlink.suite),
    "soak": Suite("debug", soak.quick),
    "verbs": Suite("debug", partial(suites.verbs, kinds="hns-hip09 mana usnic")),
    "hip09": Suite(None, lambda _: hip09.check()),
    "model": Suite(None, model.suite),
    "stock": Suite("fast", peer_suites.against_stock),
    "peer": Suite("fast", peer_suites.against_c),
    "lint": Suite(None, lints.sources),
    "kunit": Suite("debug", suites.kunit),
    "vm": Suite("fast", lambda w: _unit_tests(w, "boot_*.py"), optional=True),
    "series-style": Suite(None, partial(series.check, style=True), optional=True),
    "series": Suite(None, series.check),
    "tools": Suite(None, lambda w: _unit_tests(w, "test_*.py")),
    "misuse": Suite(misuse.FLAVOUR, misuse.suite),
    "clippy": Suite("debug", lints.clippy),
    "objtool": Suite(lints.OBJTOOL_FLAVOUR, lints.objtool),
}


def totals(results: Sequence[Result]) -> str:
    """The line that ends a run."""
    passed = sum(result.passed for result in results)
    return f"{passed} passed, {len(results) - passed} failed"


def conclude(results: Sequence[Result]) -> int:
    """Print what failed and the totals. Give the exit status."""
    failed = [result.name for result in results if not result.passed]
    for name in failed:
        print(f"failed: {name}")
    print(totals(results))
    return 1 if failed else 0


def _attempt(name: str, workshop: Workshop) -> tuple[list[Result], float]:
    say(f"Running the {name} suite")
    start = time.monotonic()
    try:
        results = SUITES[name].run(workshop)
    except LabError as error:
        results = [Result("setting up", False, str(error))]
    results = [Result(f"{name}: {r.name}", r.passed, r.detail) for r in results]
    return results, time.monotonic() - start


def _build(names: list[str], workshop: Workshop) -> list[str]:
    """Build the kernels that some suites need. Give those suites whose kernel did not build."""
    unable = []
    for flavour in FLAVOURS:
        needing = [name for name in names if SUITES[name].flavour == flavour]
        try:
            if needing:
                workshop.image(flavour)
        except LabError as error:
            print(error, file=sys.stderr)
            unable += needing
    return unable


def _run(names: list[str], jobs: int, workshop: Workshop) -> list[Result]:
    on_host = [name for name in names if not SUITES[name].flavour]
    pool = ThreadPoolExecutor(jobs)
    try:
        # These fill the gaps in the builds. A guest beside a kernel build would crawl.
        running = {pool.submit(_attempt, name, workshop): name for name in on_host}
        unable = _build(names, workshop)
        results = [Result(f"{name}: its kernel builds", False) for name in unable]
        able = [name for name in names if name not in on_host + unable]
        running |= {pool.submit(_attempt, name, workshop): name for name in able}
        for future in as_completed(running):
            found, seconds = future.result()
            ktap.show_failures(found)
            passed = sum(result.passed for result in found)
            print(f"{running[future]}: {passed} of {len(found)} ok in {seconds:.0f} s", flush=True)
            results += found
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("test", ("ONLY", "FULL", "JOBS", "SEED", *COMMON_OPTIONS))
    names = options.subset("ONLY", list(SUITES))
    if not options.text("ONLY").strip() and not options.flag("FULL"):
        names = [name for name in names if not SUITES[name].optional]
    jobs = options.number("JOBS", min(len(os.sched_getaffinity(0)), 4), 1, len(SUITES))
    seed = options.number("SEED", 1, 0, 1 << 30)
    try:
        results = _run(names, jobs, replace(Workshop.open(options), seed=seed))
    except LabError as error:
        print(error, file=sys.stderr)
        results = [Result("setting up", False)]
    return conclude(results)
