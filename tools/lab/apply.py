# SPDX-License-Identifier: GPL-2.0
"""make apply and make unapply: the overlay in the user's own kernel tree."""

from lab.errors import LabError
from lab.options import Options
from lab.overlay import Overlay
from lab.paths import REPO
from lab.tree import SERIES, Tree


def _tree(target: str, options: Options) -> Tree:
    options.allow_only(target, ["KDIR"])
    root = options.directory("KDIR")
    if root is None:
        raise LabError(
            f"'make {target}' needs a kernel tree", f"add KDIR=<a Linux {SERIES} source tree>"
        )
    return Tree(root)


def apply(options: Options) -> int:
    """Put the overlay in."""
    tree = _tree("apply", options)
    if changed := tree.apply(Overlay.read(REPO)):
        print(f"Changed {changed} files in {tree.root}. Now set CONFIG_SMC_WR_RUST=y and build.")
    else:
        print(f"{tree.root} is already up to date.")
    return 0


def unapply(options: Options) -> int:
    """Take the overlay out."""
    tree = _tree("unapply", options)
    if changed := tree.unapply():
        print(f"Restored or removed {changed} files in {tree.root}.")
    else:
        print(f"Nothing is applied to {tree.root}.")
    return 0
