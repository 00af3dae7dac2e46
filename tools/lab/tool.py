# SPDX-License-Identifier: GPL-2.0
"""Builds and checks smc-wr, the operator's tool."""

import shutil
from pathlib import Path

from lab import cargo, host, paths
from lab.ktap import Result
from lab.process import step

SOURCE = paths.REPO / "tools/smc-wr"
BUILDS_KEPT = 8


def _project() -> cargo.Project:
    """With the compiler for the tool's BPF programs."""
    return cargo.Project("tool", {"CLANG": str(host.toolchain().llvm / "bin/clang")})


def build() -> Path:
    """The tool as installed with an empty prefix. It is built unless the cache has it."""
    sources = cargo.read(SOURCE)

    def install(root: Path) -> None:
        project = _project()
        step(
            "Building smc-wr (about a minute at first)",
            [
                *("make", "install", f"O={project.target}", f"DESTDIR={root}"),
                *("PREFIX=", f"CLANG={project.settings['CLANG']}"),
            ],
            cwd=project.stage(sources),
            log=paths.cache() / "logs/tool.log",
            remedy="fix the first error in tools/smc-wr; if a download failed, "
            + host.NETWORK_REMEDY,
        )

    entry = paths.cache() / "tool/installed" / paths.digest(sources)
    return paths.cached(entry, paths.locked("tool"), install, BUILDS_KEPT)


def lay_out(root: Path) -> None:
    """Put the tool under `root` as a package has it."""
    shutil.copytree(build(), root / "usr", symlinks=True)
    (root / "usr/etc").rename(root / "etc")


def check() -> list[Result]:
    """Run the tool's unit tests, and clippy."""
    project = _project()
    with paths.locked("tool"):
        return project.check(project.stage(cargo.read(SOURCE)), "--release")
