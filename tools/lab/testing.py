# SPDX-License-Identifier: GPL-2.0
"""make test: lints and every test, ending in one line of totals."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from lab import device_suites, ktap, lints, misuse, model, peer_suites, series, soak, suites
from lab.errors import LabError
from lab.ktap import Result
from lab.options import FLAVOURS, Options
from lab.paths import LAB
from lab.process import environment, has_ended, say, started, tail
from lab.workshop import COMMON_OPTIONS, Workshop


@dataclass(frozen=True)
class Suite:
    """A group of tests that can run beside the others."""

    #: The kernel that it needs, if any.
    flavour: str | None
    run: Callable[[Workshop], list[Result]]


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


# The longest first, so that the others fill the time beside it.
SUITES = {
    "debug": Suite("debug", suites.debug),
    "debug-links": Suite("debug", suites.debug_links),
    "rust": Suite("fast", lambda w: suites.kselftests("rust", w.guest("fast", "rust", None))),
    "c": Suite("fast", lambda w: suites.kselftests("c", w.guest("fast", "c", None))),
    "dma": Suite("debug", device_suites.dma),
    "devices": Suite("fast", device_suites.profiles),
    "faults": Suite("fast", device_suites.faults),
    "soak": Suite("debug", soak.quick),
    "peer": Suite("fast", peer_suites.against_c),
    "peer-dies": Suite("debug", peer_suites.peer_dies),
    "cli": Suite("fast", suites.cli),
    "kunit": Suite("debug", suites.kunit),
    "verbs": Suite("debug", suites.verbs),
    "misuse": Suite(misuse.FLAVOUR, misuse.suite),
    "vm": Suite("fast", lambda w: _unit_tests(w, "boot_*.py")),
    "series": Suite(None, series.check),
    "model": Suite(None, model.suite),
    "lint": Suite(None, lints.sources),
    "clippy": Suite("debug", lints.clippy),
    "tools": Suite(None, lambda w: _unit_tests(w, "test_*.py")),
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


def show_failures(results: Sequence[Result]) -> None:
    """Print each failure with its cause."""
    for result in results:
        if not result.passed:
            detail = tail(result.detail, 150).replace("\n", "\n    ")
            print(f"FAIL {result.name}\n    {detail}", flush=True)


def _run(names: list[str], jobs: int, workshop: Workshop) -> list[Result]:
    results: list[Result] = []
    # Build first: a guest beside a kernel build would crawl.
    for flavour in FLAVOURS:
        needing = [name for name in names if SUITES[name].flavour == flavour]
        try:
            if needing:
                workshop.image(flavour)
        except LabError as error:
            print(error, file=sys.stderr)
            results += [Result(f"{name}: the {flavour} kernel builds", False) for name in needing]
            names = [name for name in names if name not in needing]

    pool = ThreadPoolExecutor(jobs)
    try:
        running = {pool.submit(_attempt, name, workshop): name for name in names}
        for future in as_completed(running):
            found, seconds = future.result()
            show_failures(found)
            passed = sum(result.passed for result in found)
            print(f"{running[future]}: {passed} of {len(found)} ok in {seconds:.0f} s", flush=True)
            results += found
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("test", ("ONLY", "JOBS", *COMMON_OPTIONS))
    names = options.subset("ONLY", list(SUITES))
    jobs = options.number("JOBS", min(len(os.sched_getaffinity(0)), 4), 1, len(SUITES))
    try:
        results = _run(names, jobs, Workshop.open(options))
    except LabError as error:
        print(error, file=sys.stderr)
        results = [Result("setting up", False)]
    return conclude(results)
