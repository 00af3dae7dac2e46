# SPDX-License-Identifier: GPL-2.0
"""Puts the overlay into a kernel tree and takes it out again, all or nothing.

The tree's .smc-wr directory records each file that we changed: `applied/` as we left it,
and `pristine/` as it was, if it existed.
"""

import re
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError
from lab.overlay import File, Overlay
from lab.paths import read_optional

SERIES = "7.3"
#: What stands in the way of the series before it.
PREVIOUS = {
    "7.2": "its kernel crate has no SpinLockIrq, and its struct ib_device_attr has other types"
}
STATE = ".smc-wr"
STAGING = ".smc-wr.new"


@contextmanager
def _uninterrupted() -> Iterator[None]:
    stops = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@dataclass(frozen=True)
class Tree:
    """A kernel source tree."""

    root: Path

    def version(self) -> str:
        """The kernel's version. Fails unless the patches were made for it."""
        makefile = (read_optional(self.root / "Makefile") or b"").decode(errors="replace")
        parts = re.findall(r"^(?:VERSION|PATCHLEVEL|SUBLEVEL) = (\d+)$", makefile, re.MULTILINE)
        remedy = f"set KDIR to the top of a Linux {SERIES} source tree"
        if len(parts) != 3 or not (self.root / "net/smc").is_dir():
            raise LabError(f"{self.root} is not a kernel source tree", remedy)
        version, series = ".".join(parts), ".".join(parts[:2])
        if series != SERIES:
            why = PREVIOUS.get(series, f"the patches and the Rust bindings are for Linux {SERIES}")
            raise LabError(f"Linux {version} in {self.root} is not supported: {why}", remedy)
        return version

    def managed(self) -> set[str]:
        """The files that we added, edited or removed."""
        records = (self.root / STATE / kind for kind in ("applied", "pristine"))
        return {str(p.relative_to(top)) for top in records for p in top.rglob("*") if p.is_file()}

    def pristine(self, name: str) -> File | None:
        """A file as it is without the overlay."""
        if (self.root / STATE / "applied" / name).exists():
            return File.read(self.root / STATE / "pristine" / name)
        return File.read(self.root / STATE / "pristine" / name) or File.read(self.root / name)

    def refuse_edits(self, wanted: Mapping[str, File | None]) -> None:
        """Fail if a file of ours holds work that would be lost."""
        edited = [
            name
            for name in sorted(self.managed())
            if File.read(self.root / name)
            not in (
                File.read(self.root / STATE / "applied" / name),
                self.pristine(name),
                wanted.get(name),
            )
        ]
        if edited:
            raise LabError(
                f"edited since 'make apply', in {self.root}: {', '.join(edited)}",
                f"save your edits, then restore those files from {self.root / STATE}/applied",
            )

    def apply(self, overlay: Overlay) -> int:
        """Install or upgrade the overlay in a user's tree. Give the number of files changed."""
        self.version()
        wanted = overlay.render(self.pristine)
        self.refuse_edits(wanted)
        return self._change(wanted, self)

    def unapply(self) -> int:
        """Restore a user's tree. Give the number of files changed."""
        if not self.managed():
            self.version()
        self.refuse_edits({})
        return self._change({}, self)

    def force(self, overlay: Overlay, origin: "Tree") -> None:
        """Make a tree in the cache equal to `origin` plus the overlay."""
        self._change(overlay.render(origin.pristine), origin)

    def _change(self, wanted: Mapping[str, File | None], origin: "Tree") -> int:
        pristine = {n: origin.pristine(n) for n in {*wanted, *self.managed(), *origin.managed()}}
        final = pristine | dict(wanted)
        # A file that is already right keeps its time stamp, so kbuild leaves it alone.
        changes = {n: file for n, file in final.items() if file != File.read(self.root / n)}
        staging = self.root / STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            # All that needs disk space happens here, before the tree changes.
            for name, file in wanted.items():
                for kind, content in (("applied", file), ("pristine", pristine[name])):
                    if content:
                        content.write(staging / "state" / kind / name)
            for name, file in changes.items():
                if file:
                    file.write(staging / "new" / name)
            moves = [
                move
                for name in sorted(changes)
                for move in (
                    (self.root / name, staging / "old" / name),
                    (staging / "new" / name, self.root / name),
                )
            ]
            moves += [(self.root / STATE, staging / "old" / STATE)]
            moves += [(staging / "state", self.root / STATE)]
            with _uninterrupted():
                _move_all(moves)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            for name in changes:
                self._remove_empty_parents(name)
        return len(changes)

    def _remove_empty_parents(self, name: str) -> None:
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.root / parent).rmdir()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source that exists. If one fails, put the others back."""
    done: list[tuple[Path, Path]] = []
    try:
        for source, destination in moves:
            if source.exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.rename(destination)
                done.append((source, destination))
    except OSError:
        for source, destination in reversed(done):
            destination.rename(source)
        raise
