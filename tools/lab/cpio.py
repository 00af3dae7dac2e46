# SPDX-License-Identifier: GPL-2.0
"""Writes the "newc" archives that the kernel unpacks, one after another, as its initramfs."""

import os
import stat
from pathlib import Path, PurePosixPath


class Archive:
    """An archive in memory. Parent directories are added as needed."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, bytes]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def directory(self, name: str) -> None:
        """Add a directory."""
        self._add(name, stat.S_IFDIR | 0o755, b"")

    def file(self, name: str, data: bytes, mode: int = 0o644) -> None:
        """Add a regular file."""
        self._add(name, stat.S_IFREG | mode, data)

    def symlink(self, name: str, target: str) -> None:
        """Add a symbolic link."""
        self._add(name, stat.S_IFLNK | 0o777, target.encode())

    def copy(self, name: str, source: Path) -> None:
        """Add a file of the host's, or a directory with all that it holds."""
        if source.is_dir():
            for child in sorted(source.iterdir()):
                self.copy(str(PurePosixPath(name, child.name)), child)
        else:
            self.file(name, source.read_bytes(), stat.S_IMODE(source.stat().st_mode))

    def mirror(self, root: Path) -> None:
        """Add a whole root file system. Unlike `copy`, this keeps links and empty directories."""
        for directory, subdirectories, files in os.walk(root):
            for path in (Path(directory, name) for name in (*subdirectories, *files)):
                name = f"/{path.relative_to(root)}"
                if path.is_symlink():
                    self.symlink(name, os.readlink(path))
                elif path.is_dir():
                    self.directory(name)
                else:
                    self.copy(name, path)

    def to_bytes(self) -> bytes:
        """The finished archive."""
        parts: list[bytes] = []
        entries = [*self._entries.items(), ("TRAILER!!!", (0, b""))]
        for inode, (name, (mode, data)) in enumerate(entries, 1):
            path = name.lstrip("/").encode() + b"\0"
            fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
            header = b"070701" + b"".join(b"%08X" % field for field in fields) + path
            parts += (header, bytes(-len(header) % 4), data, bytes(-len(data) % 4))
        return b"".join(parts)

    def _add(self, name: str, mode: int, data: bytes) -> None:
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            self._entries.setdefault(str(parent), (stat.S_IFDIR | 0o755, b""))
        self._entries[name] = (mode, data)
