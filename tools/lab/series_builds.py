# SPDX-License-Identifier: GPL-2.0
"""Compiles what the series touch, after each patch, on the base that its series names."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab import kconfig, selftests, stack
from lab.errors import LabError
from lab.kernel import Build
from lab.ktap import Result
from lab.overlay import Overlay
from lab.paths import REPO, locked
from lab.process import step
from lab.source import Source
from lab.stack import Series
from lab.workshop import Workshop

#: By language, what to compile, and the paths on which that depends.
TARGETS = {
    "c": {
        "net/smc/": ("net/smc/", "include/"),
        "drivers/infiniband/sw/": ("drivers/infiniband/sw/",),
    },
    "rust": {
        "rust/": ("rust/",),
        "samples/rust/": ("rust/", "samples/rust/"),
        "drivers/infiniband/sw/": ("rust/", "drivers/infiniband/"),
        "drivers/infiniband/ulp/": ("rust/", "drivers/infiniband/"),
        "net/smc/": ("rust/", "net/smc/", "include/"),
    },
}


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


def _touches(change: Overlay, paths: str | tuple[str, ...]) -> bool:
    return any(name.startswith(paths) for name in (*change.files, *change.patched_paths()))


def _targets(change: Overlay, state: Overlay, language: str) -> list[str]:
    """What a change can have broken. New files alone break nothing: no Makefile names them yet."""
    crates = [name for name in state.files if name.endswith(".rs")]
    return [
        target
        for target, inputs in TARGETS[language].items()
        if change.patches
        and _touches(change, inputs)
        # A directory without Rust of ours is the same as in the other language.
        and (language == "c" or any(name.startswith(target) for name in crates))
    ]


def steps(plan: Sequence[Series], language: str) -> Iterator[tuple[str, Overlay, list[str]]]:
    """Each commit that needs compiling: its subject, the tree after it, and what to compile."""
    for series in plan:
        commits = [commit for under in series.base for commit in under.commits]
        for commit in series.commits:
            commits.append(commit)
            state = stack.total(commits)
            targets = _targets(commit.change, state, language)
            built = language == "c" and f"{selftests.DIRECTORY}/Makefile" in state.files
            if built and _touches(commit.change, selftests.DIRECTORY):
                targets.append(selftests.DIRECTORY)
            if targets:
                yield commit.subject, state, targets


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
        remedy="add each file no later than the Makefile",
    )


def suite(workshop: Workshop, language: str) -> list[Result]:
    """One result for each patch, up to the first after which something does not compile."""
    # A tree of its own, or every other build would find its sources changed.
    source = replace(workshop.source, home=workshop.source.home / "series")
    results: list[Result] = []
    # The languages share that tree: if they took turns, each would undo the other's patches.
    with locked("series"):
        for subject, state, targets in steps(stack.plan(REPO), language):
            config = fragments(workshop.fragments["fast"], language, state, workshop.overlay)
            build = Build(source, workshop.toolchain, state, language, config)
            try:
                with build.configured():
                    if kernel := [name for name in targets if name != selftests.DIRECTORY]:
                        build.make(f"Compiling after '{subject}'", *kernel)
                    if selftests.DIRECTORY in targets:
                        _install_selftests(source)
            except LabError as error:
                return [*results, Result(subject, False, str(error))]
            results.append(Result(subject, True))
    return results
