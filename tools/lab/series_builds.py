# SPDX-License-Identifier: GPL-2.0
"""Compiles what the series touch, after each of their patches."""

import itertools
import os
import re
from collections.abc import Iterable

from lab import kconfig, selftests, series_plan
from lab.errors import LabError
from lab.kernel import Build
from lab.ktap import Result
from lab.overlay import Overlay
from lab.paths import REPO, locked
from lab.process import step
from lab.series_plan import RULES, Commit
from lab.source import Source
from lab.workshop import Workshop

#: By language. With Rust, kbuild compiles rust/ before any of them.
DIRECTORIES = {
    "c": ("net/smc/", "drivers/infiniband/sw/"),
    "rust": ("drivers/infiniband/", "samples/rust/"),
}
#: Until this option exists, net/smc is the same with Rust as without.
LAYER = "CONFIG_SMC_WR_RUST"


def _options(overlay: Overlay) -> set[str]:
    """The Kconfig options that an overlay defines."""
    text = b"\n".join(overlay.kernel_inputs().values()).decode(errors="replace")
    return {f"CONFIG_{name}" for name in re.findall(r"^\+?config (\w+)$", text, re.MULTILINE)}


def fragments(wanted: str, language: str, state: Overlay, whole: Overlay) -> str:
    """A configuration, without the options that cannot be had yet or in that language."""
    absent = _options(whole) - (_options(state) if language == "rust" else set())
    return "CONFIG_WERROR=y\n" + "".join(
        f"{name}={value}\n"
        for name, value in kconfig.parse(wanted).items()
        if name not in absent and (language == "rust" or "RUST" not in name)
    )


def _touches(commit: Commit, directories: str | tuple[str, ...]) -> bool:
    names = (*commit.change.files, *commit.change.patched_paths())
    return any(name.startswith(directories) for name in names)


def _targets(commit: Commit, state: Overlay, language: str) -> tuple[str, ...]:
    """What to compile after a commit, which is nothing if that cannot have changed."""
    has_layer = language == "rust" and LAYER in _options(state)
    targets = (*DIRECTORIES[language], *(["net/smc/"] if has_layer else []))
    inputs = (*targets, "include/", *(["rust/"] if language == "rust" else []))
    return targets if _touches(commit, inputs) else ()


def _install_selftests(source: Source) -> None:
    output = source.home / "build/selftests"
    output.mkdir(exist_ok=True)
    step(
        "Building the selftests",
        [
            *("make", f"-j{len(os.sched_getaffinity(0))}", "install", "USERCFLAGS=-Werror"),
            *(f"OUTPUT={output}", f"INSTALL_PATH={output}/installed"),
        ],
        cwd=source.tree.root / selftests.DIRECTORY,
        log=source.home / "logs/selftests.log",
        remedy=f"in {RULES}, add each file no later than the Makefile's lines for it",
    )


def _compile_each(workshop: Workshop, language: str) -> list[Result]:
    plan = series_plan.plan(workshop.overlay, (REPO / RULES).read_text())
    # A tree of its own, or every other build would find its sources changed.
    source = Source(
        workshop.source.home / "series", workshop.source.origin, workshop.source.identity
    )
    states: Iterable[tuple[Commit, Overlay]] = plan.states()
    if language == "rust":
        states = itertools.dropwhile(lambda state: not _touches(state[0], "rust/"), states)
    results: list[Result] = []
    for commit, state in states:
        targets = _targets(commit, state, language)
        tested = language == "c" and _touches(commit, selftests.DIRECTORY)
        if not targets and not tested:
            continue
        config = fragments(workshop.fragments["fast"], language, state, plan.exported)
        build = Build(source, workshop.toolchain, state, language, config)
        try:
            with build.configured():
                if targets:
                    build.make(f"Compiling after '{commit.subject}'", *targets)
                if tested:
                    _install_selftests(source)
        except LabError as error:
            return [*results, Result(commit.subject, False, str(error))]
        results.append(Result(commit.subject, True))
    return results


def suite(workshop: Workshop, language: str) -> list[Result]:
    """One result for each patch, up to the first after which something does not compile."""
    # The languages share a tree: if they took turns, each would undo the other's patches.
    with locked("series"):
        return _compile_each(workshop, language)
