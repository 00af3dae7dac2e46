# SPDX-License-Identifier: GPL-2.0
"""make series: the commits as series of patches for git am, each with its cover letter."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab import git, lints, stack
from lab.errors import LabError
from lab.ktap import Result
from lab.options import Options
from lab.overlay import File
from lab.paths import REPO
from lab.process import say
from lab.source import Source
from lab.stack import Commit, Series
from lab.tree import Tree
from lab.workshop import Workshop

#: The most lines that one patch may add and remove.
MAX_LINES = 1000
#: As Documentation/process/coding-assistants.rst asks.
TRAILER = "Assisted-by: LLM"
#: Two digits for the series, and two for the patch.
PATCHES = "[0-9][0-9][0-9][0-9]-*.patch"
#: Not *.patch, because git am stops at a message without a diff.
COVERS = "[0-9][0-9]00-cover-letter.eml"


class _Exporter:
    """A repository with those files of the kernel that the patches edit."""

    def __init__(self, scratch: git.Scratch, kernel: Mapping[str, File | None]) -> None:
        self.scratch = scratch
        self._write(kernel)
        self.tips: dict[tuple[Series, ...], str] = {(): scratch.commit("Linux")}
        self.patches: dict[Series, list[Path]] = {}

    def _write(self, files: Mapping[str, File | None]) -> None:
        for name, file in files.items():
            (self.scratch.root / name).unlink(missing_ok=True)
            if file:
                file.write(self.scratch.root / name)

    def read(self, name: str) -> File | None:
        """A file of the commit that is checked out."""
        return File.read(self.scratch.root / name)

    def apply(self, series: tuple[Series, ...]) -> None:
        """Check out what git am makes of just those series."""
        if series in self.tips:
            self.scratch.run("checkout", "--detach", self.tips[series])
            return
        self.apply(series[:-1])
        try:
            self.scratch.run("am", *self.patches[series[-1]])
        except LabError as error:
            raise _needs_more(series[-1], error) from error
        self.tips[series] = self.scratch.run("rev-parse", "HEAD")

    def _commit(self, series: Series, commit: Commit) -> None:
        try:
            self._write(commit.change.render(self.read))
        except LabError as error:
            raise _needs_more(series, error) from error
        self.scratch.commit(f"{commit.subject}\n\n{commit.body}", f"--trailer={TRAILER}")
        counts = re.findall(r"(\d+) (?:ins|del)", self.scratch.run("diff", "--shortstat", "@^"))
        if not 0 < (lines := sum(map(int, counts))) <= MAX_LINES:
            raise LabError(
                f"'{commit.subject}' changes {lines} lines, and may change 1 to {MAX_LINES}",
                "divide or remove it",
            )

    def format(self, series: Series, version: str, prefix: Path) -> None:
        """Make a series on the base that its cover letter names, and write it."""
        self.apply(series.base)
        for commit in series.commits:
            self._commit(series, commit)
        applies = f"It applies to Linux {version}" + (", on top of:\n" if series.base else ".")
        applies += "".join(f"\n  {under.subject}" for under in series.base)
        with tempfile.TemporaryDirectory() as directory:
            self.scratch.run(
                *("format-patch", "--no-signature", "--no-renames", "--cover-letter", "--numbered"),
                f"--subject-prefix=PATCH {series.tree}".strip(),
                *("-o", directory, f"-{len(series.commits)}"),
            )
            cover, *patches = sorted(Path(directory).iterdir())
            letter = cover.read_text().replace("*** SUBJECT HERE ***", series.subject)
            letter = letter.replace("*** BLURB HERE ***", f"{series.blurb}\n\n{applies}")
            Path(f"{prefix}00-cover-letter.eml").write_text(letter)
            self.patches[series] = [Path(shutil.copy(p, f"{prefix}{p.name[2:]}")) for p in patches]
        self.apply((*series.base, series))


def _needs_more(series: Series, error: LabError) -> LabError:
    return LabError(
        f"the series '{series.name}' does not apply on top of what it needs",
        "add the series whose lines it changes to the 'Needs' of its cover letter",
        f"{error.cause}\n{error.detail}",
    )


def export(plan: Sequence[Series], tree: Tree, author: git.Author, into: Path) -> list[str]:
    """Fill an empty directory, prove that git am makes the overlay of it, and give the patches."""
    whole = stack.total([commit for series in plan for commit in series.commits])
    version, wanted = tree.version(), whole.render(tree.pristine)
    with tempfile.TemporaryDirectory() as directory:
        kernel = {name: tree.pristine(name) for name in whole.patched_paths()}
        exporter = _Exporter(git.Scratch.create(Path(directory), author), kernel)
        for number, series in enumerate(plan, 1):
            exporter.format(series, version, into / f"{number:02}")
        exporter.apply(tuple(plan))
        if wrong := [name for name, file in wanted.items() if exporter.read(name) != file]:
            raise LabError(
                f"the series and 'make apply' differ in {', '.join(wrong)}",
                "let the series that change those files need each other",
            )
    return [str(path) for path in sorted(into.glob(PATCHES))]


def check(workshop: Workshop, style: bool = False) -> list[Result]:
    """For make test, which needs no git identity: the series are thrown away."""
    tree, plan = workshop.source.origin, stack.plan(REPO)
    with tempfile.TemporaryDirectory() as directory:
        patches = export(plan, tree, git.TEST_AUTHOR, Path(directory))
        if style:
            return [lints.checkpatch("series", tree.root, patches)]
    return [Result(f"each of {len(plan)} series applies to its own base", bool(patches))]


def publish(source: Path, destination: Path) -> list[str]:
    """Replace the series in a directory, and nothing else there. Give the new patches."""
    destination.mkdir(exist_ok=True)
    for old in [*destination.glob(PATCHES), *destination.glob(COVERS)]:
        old.unlink()
    for new in source.iterdir():
        shutil.copy(new, destination)
    return [str(path) for path in sorted(destination.glob(PATCHES))]


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("series", ("KDIR", "OUT"))
    kdir, author, plan = options.directory("KDIR"), git.author(REPO), stack.plan(REPO)
    tree = Tree(kdir) if kdir else Source.open(None).origin
    version, destination = tree.version(), options.output() / "series"
    with tempfile.TemporaryDirectory() as directory:
        export(plan, tree, author, Path(directory))
        written = publish(Path(directory), destination)
    say(f"Running checkpatch on {len(written)} patches")
    verdict = lints.checkpatch("series", tree.root, written)
    if not verdict.passed:
        raise LabError(
            f"checkpatch objects to the series in {destination}",
            "fix the file or the commit that it names",
            verdict.detail,
        )
    print("\n".join(written), flush=True)
    for number, series in enumerate(plan, 1):
        say(f"{number:02}*  {len(series.commits):2} for {series.tree or '-':12}  {series.subject}")
    say(f"They apply to Linux {version} with git am, and pass checkpatch. None is signed off.")
    return 0
