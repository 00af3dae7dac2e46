# SPDX-License-Identifier: GPL-2.0
"""make test: lints and every test, ending in one line of totals."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

from lab import ktap
from lab.errors import LabError
from lab.ktap import Result
from lab.options import FLAVOURS, Options
from lab.parts import Part
from lab.process import say
from lab.suites import SUITES
from lab.workshop import COMMON_OPTIONS, Workshop

#: Each by its whole name, SUITE/PART.
USUAL = {f"{s}/{p}": part for s, suite in SUITES.items() for p, part in suite.usual.items()}
PARTS = USUAL | {f"{s}/{p}": part for s, suite in SUITES.items() for p, part in suite.long.items()}


def choose(options: Options) -> dict[str, Part]:
    """The parts that ONLY and FULL ask for, the longest first so that the rest fill the gaps."""
    named: dict[str, set[str]] = {}
    for name in PARTS:
        for word in (name, *name.split("/")):
            named.setdefault(word, set()).add(name)
    listing = "".join(f"\n  {n}: {' '.join([*s.usual, *s.long])}" for n, s in SUITES.items())
    words = options.subset("ONLY", list(named), f"suites, parts or SUITE/PART, of{listing}")
    groups = [named[word] for word in words] if options.text("ONLY").strip() else [set(PARTS)]
    if not options.flag("FULL"):
        groups = [group & set(USUAL) or group for group in groups]
    chosen = sorted(set().union(*groups), key=lambda name: (-PARTS[name].seconds, name))
    return {name: PARTS[name] for name in chosen}


def conclude(results: Sequence[Result]) -> int:
    """Print what failed and the totals. Give the exit status."""
    failed = [result.name for result in results if not result.passed]
    for name in failed:
        print(f"failed: {name}")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


def time_table(seconds: Mapping[str, float]) -> list[str]:
    """A line for each suite, with its parts. The slowest come first."""
    suites: dict[str, dict[str, float]] = {}
    for name in sorted(seconds, key=lambda name: -seconds[name]):
        suite, _, part = name.partition("/")
        suites.setdefault(suite, {})[part] = seconds[name]
    return [
        f"{sum(parts.values()):6.0f} s  {suite}: "
        + ", ".join(f"{part} {time:.0f}" for part, time in parts.items())
        for suite, parts in sorted(suites.items(), key=lambda item: -sum(item[1].values()))
    ]


def _attempt(name: str, workshop: Workshop) -> tuple[list[Result], float]:
    say(f"Running {name}")
    start = time.monotonic()
    try:
        results = PARTS[name].run(name, workshop)
    except LabError as error:
        results = [Result("setting up", False, str(error))]
    results = [Result(f"{name}: {r.name}", r.passed, r.detail) for r in results]
    return results, time.monotonic() - start


def _build(parts: Mapping[str, Part], workshop: Workshop) -> list[str]:
    """Build the kernels that some parts need. Give those parts whose kernel did not build."""
    unable = []
    for flavour in FLAVOURS:
        needing = [name for name, part in parts.items() if part.flavour == flavour]
        try:
            if needing:
                workshop.image(flavour)
        except LabError as error:
            print(error, file=sys.stderr)
            unable += needing
    return unable


def _run(parts: Mapping[str, Part], jobs: int, workshop: Workshop, start: float) -> list[Result]:
    on_host = [name for name, part in parts.items() if not part.flavour]
    seconds = {"preparing/tools": time.monotonic() - start}
    pool = ThreadPoolExecutor(jobs)
    try:
        # These fill the gaps in the builds. A guest beside a kernel build would crawl.
        for build in {build for part in parts.values() for build in part.builds}:
            # If it fails, it fails again in each part that needs it, and is reported there.
            pool.submit(build)
        running = {pool.submit(_attempt, name, workshop): name for name in on_host}
        unable = _build(parts, workshop)
        seconds["preparing/kernels"] = time.monotonic() - start - seconds["preparing/tools"]
        results = [Result(f"{name}: its kernel builds", False) for name in unable]
        able = [name for name in parts if name not in on_host + unable]
        running |= {pool.submit(_attempt, name, workshop): name for name in able}
        for future in as_completed(running):
            name = running[future]
            found, seconds[name] = future.result()
            ktap.show_failures(found)
            passed = sum(result.passed for result in found)
            print(f"{name}: {passed} of {len(found)} ok in {seconds[name]:.0f} s", flush=True)
            results += found
    finally:
        pool.shutdown(cancel_futures=True)
    wall, cpu = time.monotonic() - start, sum(os.times()[:4])
    print(f"{wall:.0f} s in all, and {cpu:.0f} s of CPU, with JOBS={jobs}:")
    print(*time_table(seconds), sep="\n")
    return results


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("test", ("ONLY", "FULL", "JOBS", "SEED", *COMMON_OPTIONS))
    parts, start = choose(options), time.monotonic()
    jobs = options.number("JOBS", min(len(os.sched_getaffinity(0)), 4), 1, len(PARTS))
    seed = options.number("SEED", 1, 0, 1 << 30)
    try:
        results = _run(parts, jobs, replace(Workshop.open(options), seed=seed), start)
    except LabError as error:
        print(error, file=sys.stderr)
        results = [Result("setting up", False)]
    return conclude(results)
