# SPDX-License-Identifier: GPL-2.0
"""make series: the overlay as commits for git am, grouped by patches/series.toml."""

import re
import shutil
import tempfile
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lab import git, lints
from lab.errors import LabError
from lab.ktap import Result
from lab.options import Options
from lab.overlay import File, Overlay
from lab.paths import REPO
from lab.process import say
from lab.source import Source
from lab.tree import Tree
from lab.workshop import Workshop

RULES = "patches/series.toml"
HEADER = re.compile(r"Subject: (?:\[PATCH\] )?(.+)\n\n((?s:.+?))\n+---\n")
EXPORTED = "[0-9][0-9][0-9][0-9]-*.patch"


@dataclass(frozen=True)
class Commit:
    """One message of the series."""

    message: str
    #: The overlay's patches and files that it holds, by name.
    patches: list[str]
    files: list[str]


def _take(names: list[str], patterns: Iterable[str]) -> list[str]:
    taken = [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]
    names[:] = [name for name in names if name not in taken]
    return taken


def _message(overlay: Overlay, patches: Sequence[str]) -> str:
    """The first patch's subject, and the text of them all."""
    headers = []
    for name in patches:
        header = HEADER.match(overlay.patches[name].decode())
        if not header:
            raise LabError(
                f"patches/{name} has no commit message",
                "begin it with 'Subject: ...', an empty line, the reason for it, and '---'",
            )
        headers.append(header)
    return "\n\n".join([headers[0][1], *(header[2] for header in headers)])


def plan(overlay: Overlay, rules: str) -> list[Commit]:
    """Place each file and patch in the first commit that matches it."""
    try:
        table = tomllib.loads(rules)
    except tomllib.TOMLDecodeError as error:
        raise LabError(f"{RULES} is not valid: {error}", "correct it") from error
    patches, files, commits = list(overlay.patches), list(overlay.files), []
    for number, rule in enumerate(table.get("commit", []), 1):
        held, added = _take(patches, rule.get("patches", [])), _take(files, rule.get("files", []))
        if "files" not in rule:
            commits += [Commit(_message(overlay, [name]), [name], []) for name in held]
        elif "message" in rule:
            commits += [Commit(rule["message"].strip(), held, added)] if held or added else []
        elif held:
            commits.append(Commit(_message(overlay, held), held, added))
        else:
            raise LabError(
                f"commit {number} of {RULES} has no message, and matches no patch",
                "give it a 'message', or correct its 'patches'",
            )
    if left := [*(f"patches/{name}" for name in patches), *files]:
        raise LabError(
            f"no commit of the series holds {', '.join(left)}",
            f"add a pattern for each to the 'files' or 'patches' of a commit in {RULES}",
        )
    trailer = table.get("trailer", "")
    return [Commit(f"{c.message}\n\n{trailer}".strip(), c.patches, c.files) for c in commits]


def _write(files: Mapping[str, File | None], root: Path) -> None:
    for name, file in files.items():
        (root / name).unlink(missing_ok=True)
        if file:
            file.write(root / name)


def export(overlay: Overlay, rules: str, tree: Tree, author: git.Author, into: Path) -> list[Path]:
    """Write the series into an empty directory, and prove that git am makes the overlay of it."""
    commits, wanted = plan(overlay, rules), overlay.render(tree.pristine)
    with tempfile.TemporaryDirectory() as directory:
        # Of the kernel, only the files that the patches edit are needed.
        scratch = git.Scratch.create(Path(directory), author)
        _write({name: tree.pristine(name) for name in overlay.patched_paths()}, scratch.root)
        base = scratch.commit("Linux")
        for commit in commits:
            part = Overlay(
                {name: overlay.files[name] for name in commit.files},
                {name: overlay.patches[name] for name in commit.patches},
            )
            try:
                _write(part.render(lambda name: File.read(scratch.root / name)), scratch.root)
            except LabError as error:
                remedy = f"in {RULES}, put it after the patches whose lines it needs"
                raise LabError(error.cause, remedy, error.detail) from error
            scratch.commit(commit.message)
        scratch.run("format-patch", "--no-signature", "--no-renames", "-o", into, base)
        messages = sorted(into.glob(EXPORTED))

        scratch.run("checkout", "--detach", base)
        scratch.run("am", *messages)
        if wrong := [n for n, file in wanted.items() if File.read(scratch.root / n) != file]:
            raise LabError(
                f"the series and 'make apply' differ in {', '.join(wrong)}",
                f"in {RULES}, keep the patches to those files in the order of their names",
            )
    return messages


def check(workshop: Workshop) -> list[Result]:
    """For make test, which needs no git identity: the series is thrown away."""
    tree, rules = workshop.source.origin, (REPO / RULES).read_text()
    with tempfile.TemporaryDirectory() as directory:
        messages = export(workshop.overlay, rules, tree, git.TEST_AUTHOR, Path(directory))
        return [lints.checkpatch("series", tree.root, [str(path) for path in messages])]


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("series", ("KDIR", "OUT"))
    kdir, author = options.directory("KDIR"), git.author(REPO)
    overlay, rules = Overlay.read(REPO), (REPO / RULES).read_text()
    plan(overlay, rules)
    tree = Tree(kdir) if kdir else Source.open(None).origin
    version, destination = tree.version(), options.output() / "series"
    with tempfile.TemporaryDirectory() as directory:
        messages = export(overlay, rules, tree, author, Path(directory))
        destination.mkdir(exist_ok=True)
        for old in destination.glob(EXPORTED):
            old.unlink()
        written = [str(shutil.copy(message, destination)) for message in messages]
    say(f"Running checkpatch on {len(written)} patches")
    verdict = lints.checkpatch("series", tree.root, written)
    if not verdict.passed:
        raise LabError(
            f"checkpatch objects to the series in {destination}",
            f"fix the file or patch that it names, or the message in {RULES}",
            verdict.detail,
        )
    print("\n".join(written))
    say(f"They apply to Linux {version} with git am, and pass checkpatch. None is signed off.")
    return 0
