# SPDX-License-Identifier: GPL-2.0
"""make apply, checkconfig and unapply: the overlay in the user's own kernel tree."""

from pathlib import Path

from lab import requirements
from lab.errors import LabError
from lab.options import Options
from lab.overlay import MOVED, Overlay
from lab.paths import REPO
from lab.requirements import Config
from lab.tree import SERIES, Tree


def _tree(target: str, options: Options, *more: str) -> Tree:
    options.allow_only(target, ["KDIR", *more])
    root = options.directory("KDIR")
    if root is None:
        raise LabError(
            f"'make {target}' needs a kernel tree", f"add KDIR=<a Linux {SERIES} source tree>"
        )
    return Tree(root)


def _check(tree: Tree, output: Path) -> None:
    """Fail unless `output`/.config builds the Rust layer."""
    path = output / ".config"
    if not path.exists():
        raise LabError(
            f"there is no {path}",
            "configure the kernel, or add O=<its build directory>; then run 'make checkconfig'",
        )
    config = Config.parse(requirements.read(path))
    if faults := config.faults():
        steps = "".join(f"\n  {line}" for line in requirements.commands(config, tree.root, output))
        first = "remove what stands in Rust's way; then " if config.against_rust() else ""
        raise LabError(
            f"{path} does not build the Rust layer",
            f"{first}run these, and then 'make checkconfig':{steps}",
            "\n".join(faults),
        )
    print(f"{path} builds the Rust layer.", *config.remarks(), sep="\n")


def apply(options: Options) -> int:
    """Put the overlay in, and say what is left to do."""
    tree = _tree("apply", options, "O")
    output = options.path("O") or tree.root
    if changed := tree.apply(Overlay.read(REPO)):
        print(f"Changed {changed} files in {tree.root}.")
    else:
        print(f"{tree.root} is already up to date.")
    try:
        _check(tree, output)
    except LabError as advice:
        # No failure: our option cannot have been set before the tree had it.
        print(f"Not ready to build: {advice.cause}.")
        print(*advice.detail.splitlines(), f"Next, {advice.remedy}", sep="\n")
    return 0


def checkconfig(options: Options) -> int:
    """Check the tree's configuration, which Kconfig changes without a word."""
    tree = _tree("checkconfig", options, "O")
    tree.version()
    if not (tree.root / MOVED["Kconfig"]).exists():
        raise LabError(f"{tree.root} does not have the layer", "run 'make apply' first")
    _check(tree, options.directory("O") or tree.root)
    return 0


def unapply(options: Options) -> int:
    """Take the overlay out."""
    tree = _tree("unapply", options)
    if changed := tree.unapply():
        print(f"Restored or removed {changed} files in {tree.root}.")
    else:
        print(f"Nothing is applied to {tree.root}.")
    return 0
