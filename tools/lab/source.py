# SPDX-License-Identifier: GPL-2.0
"""The kernel source that the lab builds: Debian's, or a copy of the user's."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

from lab import download, host, paths
from lab.overlay import Overlay
from lab.process import step
from lab.tree import STAGING, STATE, Tree

NOT_COPIED = (".git", STATE, STAGING, "*.o", "*.a", "*.ko", ".*.cmd", "/vmlinux*", "/.tmp_*")


@dataclass(frozen=True)
class Source:
    """A source tree in the cache, and the directory for what is built from it."""

    home: Path
    #: The tree that this one follows: itself, or the user's, which is only ever read.
    origin: Tree
    #: Changes when the origin does.
    identity: str

    @classmethod
    def open(cls, kdir: Path | None, *packages: str) -> "Source":
        """Like `find`, for a command that needs some packages but no Rust toolchain."""
        host.require_supported(platform.freedesktop_os_release(), platform.machine())
        host.install([*host.BUILD_PACKAGES, *packages])
        return cls.find(kdir)

    @classmethod
    def find(cls, kdir: Path | None) -> "Source":
        """The source for KDIR, or Debian's if there is none."""
        if kdir is None:
            tree = Tree(paths.cache() / "linux")
            download.ensure_source(tree.root)
            return cls(paths.cache(), tree, tree.version())
        tree = Tree(kdir)
        version = tree.version()
        tree.refuse_edits({})
        home = paths.cache() / "kdir" / paths.digest(str(kdir))
        return cls(home, tree, f"{version} {_fingerprint(kdir)}")

    @property
    def tree(self) -> Tree:
        """The tree that kbuild reads."""
        return Tree(self.home / "linux")

    def sync(self, overlay: Overlay) -> None:
        """Bring the tree up to date. The caller holds the build lock."""
        stamp = self.home / "copied"
        if self.origin != self.tree and paths.read_optional(stamp) != self.identity.encode():
            # Find a patch that does not apply before the long copy.
            overlay.render(self.origin.pristine)
            self._copy()
            stamp.write_text(self.identity)
        self.tree.force(overlay, self.origin)

    def _copy(self) -> None:
        root = self.tree.root
        if not root.exists():
            paths.require_space(paths.cache(), 2000, "a copy of KDIR")
            root.mkdir(parents=True)
        ours = [f"/{name}" for name in self.tree.managed()]
        excludes = [f"--exclude={pattern}" for pattern in (*NOT_COPIED, *ours)]
        log = self.home / "logs/copy.log"
        # By checksum and without the time stamps: a changed file must look new to make.
        rsync = ["rsync", "-rlpc", "--chmod=u+w", "--delete", *excludes]
        step(
            f"Copying {self.origin.root}, which stays as it is, into the cache",
            [*rsync, f"{self.origin.root}/", root],
            log=log,
            remedy="check that all of KDIR is readable",
        )
        if (root / ".config").exists() or (root / "include/config").exists():
            self.tree.force(Overlay({}, {}), self.origin)
            step(
                "Removing what was built in KDIR from the copy",
                ["make", "-C", root, "mrproper"],
                log=log,
                remedy="set KDIR to a clean source tree",
            )


def _fingerprint(root: Path) -> str:
    stamps = []
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = sorted(set(subdirectories) - {".git"})
        for name in sorted(names):
            status = os.lstat(f"{directory}/{name}")
            stamps.append(f"{directory}/{name} {status.st_size} {status.st_mtime_ns}")
    return paths.digest(*stamps)
