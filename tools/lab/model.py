# SPDX-License-Identifier: GPL-2.0
"""Runs the checks of tools/model-check, and proves that they catch planted bugs."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from lab import cargo, paths
from lab.errors import LabError
from lab.ktap import Result
from lab.process import capture
from lab.workshop import Workshop

CRATE = "tools/model-check"
#: What the crate includes by #[path].
SHIPPING = ("net/smc/wr", "rust/kernel")
# The kernel's Rust uses unstable features.
PROJECT = cargo.Project("model", {"RUSTC_BOOTSTRAP": "1"})
#: A seed and an effort.
QUICK = ("1", "1")
SECONDS_PER_CHECK = 600


def _build(sources: Mapping[str, bytes]) -> Path:
    status, log = PROJECT.run(PROJECT.stage(sources) / CRATE, "build")
    if status:
        raise LabError(f"{CRATE} does not build", "fix the first error above", log)
    return PROJECT.target / "debug/model-check"


def _check(program: Path, name: str) -> Result:
    status, log = capture(["timeout", str(SECONDS_PER_CHECK), program, name, *QUICK])
    return Result(name, status == 0, log)


def _plant(sources: Mapping[str, bytes], bug: Mapping[str, str]) -> Result:
    name, text = f"{bug['caught_by']} catches {bug['name']}", sources[bug["file"]].decode()
    if text.count(bug["right"]) != 1:
        return Result(name, False, f"bring {CRATE}/bugs.toml up to date with {bug['file']}")
    planted = {**sources, bug["file"]: text.replace(bug["right"], bug["wrong"]).encode()}
    verdict = _check(_build(planted), bug["caught_by"])
    return Result(name, not verdict.passed and bug["says"] in verdict.detail, verdict.detail)


def suite(_: Workshop) -> list[Result]:
    """Every check with a fixed seed, clippy, and then each planted bug."""
    sources = cargo.read(paths.REPO, CRATE, *SHIPPING)
    bugs = tomllib.loads(sources[f"{CRATE}/bugs.toml"].decode())["bug"]
    with paths.locked("model"):
        program = _build(sources)
        results = [_check(program, name) for name in capture([program, "list"])[1].split()]
        results.append(PROJECT.clippy(PROJECT.stage(sources) / CRATE, "--workspace"))
        return results + [_plant(sources, bug) for bug in bugs]
