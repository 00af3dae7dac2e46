# SPDX-License-Identifier: GPL-2.0
"""Static checks of the repository's own files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lab import host, paths
from lab.kernel import LINTED_FLAVOUR
from lab.ktap import Result
from lab.overlay import LITTER
from lab.paths import REPO
from lab.process import capture, environment
from lab.workshop import Workshop

NEED_SPDX = (".c", ".h", ".py", ".rs", ".rst", ".sh")
# The kernel's documentation tests are compiled as one crate, ours among them.
DOCTESTS = "doctests_kernel_generated.rs"


def _repository_files() -> list[str]:
    names = (str(path.relative_to(REPO)) for path in REPO.rglob("*") if path.is_file())
    hidden = re.compile(r"(^|/)\.(?!ci/)")
    return sorted(name for name in names if not hidden.search(name) and not LITTER.search(name))


def _head(name: str) -> bytes:
    return (REPO / name).read_bytes()[:200]


def _check(name: str, command: Sequence[str | Path], files: Sequence[str], **env: str) -> Result:
    if not files:
        return Result(name, False, "there were no files to check")
    status, output = capture([*command, *files], cwd=REPO, env=environment(**env))
    return Result(name, status == 0, output)


def our_diagnostics(log: str, files: Iterable[str]) -> list[str]:
    """The compiler's messages that point into one of `files`."""
    endings = tuple(f"/{name}" for name in files)
    return [
        message
        for message in re.split(r"^(?=warning|error)", log, flags=re.MULTILINE)
        if any(f"/{p}".endswith(endings) for p in re.findall(r"(?:-->|:::) (\S+?):\d", message))
    ]


def clippy(workshop: Workshop) -> list[Result]:
    """Judge what clippy said when kbuild compiled each crate."""
    directory = workshop.image(LINTED_FLAVOUR).diagnostics
    if not (directory / "rust/kernel/lib.rs.log").exists():
        return [Result("clippy", False, "kbuild did not run clippy on the kernel crate")]
    logs = "".join(log.read_text() for log in sorted(directory.rglob("*.log")))
    found = our_diagnostics(logs, [*workshop.overlay.files, DOCTESTS])
    return [Result("clippy", not found, "".join(found))]


def sources(workshop: Workshop) -> list[Result]:
    """Run the linters that need no build."""
    python, tree, files = host.python_linters(), workshop.source.origin.root, _repository_files()

    def ending(*suffixes: str) -> list[str]:
        return [name for name in files if name.endswith(suffixes)]

    scripts = [n for n in files if n.endswith(".sh") or re.match(rb"#!/bin/(ba)?sh", _head(n))]
    typed = [name for name in ending(".py") if "/tests/" not in name]
    unlicensed = [n for n in ending(*NEED_SPDX) if b"SPDX-License-Identifier" not in _head(n)]
    checkpatch: list[str | Path] = [
        *("perl", tree / "scripts/checkpatch.pl", f"--root={tree}", "--quiet", "--show-types"),
        *("--no-signoff", "--ignore=FILE_PATH_CHANGES"),
    ]
    # Otherwise checkpatch takes this repository's history for the kernel's.
    no_git = {"GIT_DIR": "/nonexistent"}
    ruff: list[str | Path] = [python, "-m", "ruff", "--config", "tools/ruff.toml"]
    return [
        _check("rustfmt", ["rustfmt", "--check", "--config-path", tree], ending(".rs")),
        _check("checkpatch files", [*checkpatch, "-f"], ending(".c", ".h", "Kconfig"), **no_git),
        _check("checkpatch patches", checkpatch, ending(".patch"), **no_git),
        _check("shellcheck", ["shellcheck", "-x", "-P", "SCRIPTDIR"], scripts),
        _check("ruff check", [*ruff, "check", "--no-cache"], ending(".py")),
        _check("ruff format", [*ruff, "format", "--no-cache", "--diff"], ending(".py")),
        _check(
            "mypy",
            [python, "-m", "mypy", "--strict", f"--cache-dir={paths.cache()}/mypy"],
            typed,
        ),
        Result("SPDX lines", not unlicensed, f"missing in {', '.join(unlicensed)}"),
    ]
