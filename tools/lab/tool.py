# SPDX-License-Identifier: GPL-2.0
"""Builds and checks smc-wr, the operator's tool."""

import re
from pathlib import Path

from lab import host, paths
from lab.ktap import Result
from lab.overlay import LITTER
from lab.process import capture, environment, step

SOURCE = paths.REPO / "tools/smc-wr"
BUILDS_KEPT = 8


def _sources() -> dict[str, bytes]:
    names = sorted(str(path.relative_to(SOURCE)) for path in SOURCE.rglob("*") if path.is_file())
    return {name: (SOURCE / name).read_bytes() for name in names if not LITTER.search(name)}


def _stage(sources: dict[str, bytes]) -> Path:
    """Copy the source to one place, because cargo tells checkouts apart only by time stamps."""
    staged = paths.cache() / "tool/source"
    for path in list(staged.rglob("*")):
        if path.is_file() and str(path.relative_to(staged)) not in sources:
            path.unlink()
    for name, content in sources.items():
        paths.write_if_changed(staged / name, content)
    return staged


def _target() -> Path:
    return paths.cache() / "tool/target"


def build() -> Path:
    """The tool as installed with an empty prefix. It is built unless the cache has it."""
    sources = _sources()
    installed = paths.cache() / "tool/installed" / paths.digest(sources)
    if paths.reuse(installed):
        return installed
    with paths.locked("tool"):
        if not installed.exists():
            with paths.published(installed) as partial:
                step(
                    "Building smc-wr (about a minute at first)",
                    ["make", "install", f"O={_target()}", f"DESTDIR={partial}", "PREFIX="],
                    cwd=_stage(sources),
                    log=paths.cache() / "logs/tool.log",
                    remedy="fix the first error in tools/smc-wr; if a download failed, "
                    + host.NETWORK_REMEDY,
                )
            paths.prune(installed.parent, BUILDS_KEPT)
    return installed


def check() -> list[Result]:
    """Run the tool's unit tests, and clippy."""
    with paths.locked("tool"):
        staged = _stage(_sources())

        def cargo(command: str, *arguments: str) -> tuple[int, str]:
            env = environment(CARGO_TARGET_DIR=str(_target()))
            return capture(
                ["cargo", command, "--release", "--locked", *arguments], cwd=staged, env=env
            )

        status, output = cargo("test")
        clippy_status, complaints = cargo("clippy", "--all-targets", "--", "-Dwarnings")
    cases = re.findall(r"^test (\S+) \.\.\. (\w+)", output, re.MULTILINE)
    return [
        *(Result(name, verdict == "ok", output) for name, verdict in cases),
        Result("cargo test", status == 0 and bool(cases), output),
        Result("clippy", clippy_status == 0, complaints),
    ]
