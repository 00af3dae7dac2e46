# SPDX-License-Identifier: GPL-2.0
"""Where things are, and how the cache is shared between concurrent runs."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from lab.errors import FULL_DISK_REMEDY, LabError
from lab.process import say

LAB = Path(__file__).resolve().parent
REPO = LAB.parents[1]


def cache() -> Path:
    """The directory, outside the checkout, that holds all that is fetched or built."""
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    chosen = os.environ.get("SMC_WR_CACHE", "").strip() or f"{base}/smc-wr"
    path = Path(chosen).expanduser().absolute()
    if any(character in str(path) for character in " \t\n:,#$%'\""):
        raise LabError(
            f"kbuild cannot work in '{path}': the path holds a space or special character",
            "set SMC_WR_CACHE to a plainer path",
        )
    path.mkdir(parents=True, exist_ok=True)
    return path


def digest(*parts: str | Mapping[str, bytes]) -> str:
    """A short name for some strings and named contents."""
    flat = [part if isinstance(part, str) else sorted(part.items()) for part in parts]
    return hashlib.sha256(repr(flat).encode()).hexdigest()[:16]


def require_space(directory: Path, megabytes: int, purpose: str) -> None:
    """Fail now rather than halfway through a long step."""
    free = shutil.disk_usage(directory).free >> 20
    if free < megabytes:
        raise LabError(
            f"the disk is too full: {purpose} needs {megabytes} MB in {directory}, "
            f"and {free} MB is free",
            FULL_DISK_REMEDY,
        )


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Hold one of the cache's locks."""
    path = cache() / f"{name}.lock"
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another run to release {path}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def published(destination: Path) -> Iterator[Path]:
    """Give a directory to fill, which appears at `destination` complete or not at all.

    The caller holds a lock that covers `destination`.
    """
    partial = destination.with_name(f"{destination.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.rename(destination)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def reuse(entry: Path) -> bool:
    """Whether a cache entry exists. Marks it as recently used, so that `prune` spares it."""
    try:
        os.utime(entry)
    except FileNotFoundError:
        return False
    return True


def prune(directory: Path, keep: int) -> None:
    """Remove all but the most recently used entries of a cache directory."""
    # Another run may be pruning too.
    with suppress(FileNotFoundError):
        for entry in sorted(directory.iterdir(), key=os.path.getmtime)[:-keep]:
            shutil.rmtree(entry, ignore_errors=True)


def cached(
    entry: Path, lock: AbstractContextManager[object], fill: Callable[[Path], object], keep: int
) -> Path:
    """A cache entry, which is made under `lock` if it is missing. `keep` of its kind stay."""
    if not reuse(entry):
        with lock:
            if not entry.exists():
                with published(entry) as partial:
                    fill(partial)
                prune(entry.parent, keep)
    return entry


def new_run_directory() -> Path:
    """A private directory for one guest's files and logs."""
    runs = cache() / "runs"
    runs.mkdir(exist_ok=True)
    prune(runs, keep=100)
    return Path(tempfile.mkdtemp(prefix="guest-", dir=runs))


def read_optional(path: Path) -> bytes | None:
    """A file's content, or None if there is no such file."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def write_if_changed(path: Path, content: bytes) -> None:
    """Write a file, unless that would only change the time stamp that make goes by."""
    if read_optional(path) != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
