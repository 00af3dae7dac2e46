# SPDX-License-Identifier: GPL-2.0
"""patches/ as a line of commits, which cover letters divide into series."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from lab.errors import LabError
from lab.overlay import File, Overlay

UNEXPORTED = "patches/unexported.toml"
HEADER = re.compile(r"Subject: (?:\[PATCH\] )?(.+)\n\n((?s:.+?))\n+---\n")
#: The lines of a message that are for us, and are not posted.
TAG = re.compile(r"^(Adds|Needs|Series|Tree): (.+)$\n?", re.MULTILINE)
#: The most that netdev takes at a time.
MAX_PATCHES = 15


def read(repo: Path) -> dict[str, bytes]:
    """The commits, by name and in order. A .txt is one that edits no file of the kernel."""
    found = (path for kind in ("patch", "txt") for path in repo.glob(f"patches/*.{kind}"))
    return {path.name: path.read_bytes() for path in sorted(found)}


def message(name: str, text: bytes) -> str:
    """The message of a commit."""
    header = HEADER.match(text.decode())
    if not header:
        raise LabError(
            f"patches/{name} has no commit message",
            "begin it with 'Subject: ...', an empty line, the reason for it, and '---'",
        )
    return f"{header[1]}\n\n{header[2]}"


def tags(text: str, key: str) -> list[str]:
    """What a message says in its lines of one kind."""
    return [value for found, value in TAG.findall(text) if found == key]


def diff(name: str, text: bytes) -> dict[str, bytes]:
    """What a commit adds to an overlay's patches."""
    return {name: text} if name.endswith(".patch") else {}


@dataclass(frozen=True)
class Commit:
    """One patch of a series."""

    subject: str
    body: str
    change: Overlay


@dataclass(frozen=True, eq=False)
class Series:
    """What is posted as one thread."""

    name: str
    #: What follows "PATCH" in each subject: the tree that it is meant for.
    tree: str
    subject: str
    blurb: str
    #: All the series that it goes on top of, in order.
    base: tuple["Series", ...]
    commits: list[Commit] = field(default_factory=list)


def total(commits: Sequence[Commit]) -> Overlay:
    """What some commits add up to."""
    return Overlay(
        {name: file for commit in commits for name, file in commit.change.files.items()},
        {name: text for commit in commits for name, text in commit.change.patches.items()},
    )


def _take(left: dict[str, File], patterns: Sequence[str], source: str) -> dict[str, File]:
    taken: dict[str, File] = {}
    for pattern in patterns:
        names = [name for name in left if fnmatchcase(name, pattern)]
        if not names:
            raise LabError(f"no file is left for '{pattern}' in {source}", "correct or remove it")
        taken |= {name: left.pop(name) for name in names}
    return taken


def _base(name: str, tree: str, needs: list[str], earlier: list[Series]) -> tuple[Series, ...]:
    if unknown := set(needs) - {series.name for series in earlier}:
        raise LabError(
            f"the series '{name}' needs {', '.join(sorted(unknown))}, which does not precede it",
            "correct the 'Needs' of its cover letter",
        )
    below = {under for series in earlier if series.name in needs for under in series.base}
    base = tuple(series for series in earlier if series in below or series.name in needs)
    # net goes to Linus within days, and the other trees wait for the next merge window.
    if tree == "net" and (others := [series.name for series in base if series.tree != tree]):
        raise LabError(
            f"the series '{name}' is for net, and needs what is not: {', '.join(others)}",
            "move its patches ahead of those, or make its 'Tree' net-next",
        )
    return base


def _exported_files(repo: Path, commits: dict[str, bytes]) -> dict[str, File]:
    try:
        rules = tomllib.loads((repo / UNEXPORTED).read_text())
        patterns, mentions = rules["files"], [re.compile(text) for text in rules["mentions"]]
    except (tomllib.TOMLDecodeError, re.error, KeyError) as error:
        raise LabError(f"{UNEXPORTED} is not valid: {error!r}", "correct it") from error
    files = Overlay.read(repo).files
    _take(files, patterns, UNEXPORTED)
    texts = {name: file.data for name, file in files.items()}
    texts |= {f"patches/{name}": text for name, text in commits.items()}
    if found := [
        f"{name}:{number}: {line}"
        for name, text in texts.items()
        for number, line in enumerate(text.decode(errors="replace").splitlines(), 1)
        if any(mention.search(line) for mention in mentions)
    ]:
        raise LabError(
            "the series would speak of what only this repository has",
            f"move that text to a file that {UNEXPORTED} lists",
            "\n".join(found),
        )
    return files


def plan(repo: Path) -> list[Series]:
    """The series. Each of our files goes into the first commit whose 'Adds' matches it."""
    commits = read(repo)
    files = _exported_files(repo, commits)
    found: list[Series] = []
    for name, text in commits.items():
        whole = message(name, text)
        subject, _, body = TAG.sub("", whole).strip().partition("\n\n")
        if names := tags(whole, "Series"):
            tree = "".join(tags(whole, "Tree"))
            base = _base(names[0], tree, tags(whole, "Needs"), found)
            found.append(Series(names[0], tree, subject, body, base))
        elif found:
            added = _take(files, tags(whole, "Adds"), f"patches/{name}")
            found[-1].commits.append(Commit(subject, body, Overlay(added, diff(name, text))))
        else:
            raise LabError(f"patches/{name} is in no series", "put a cover letter before it")
    if files:
        raise LabError(
            f"no commit adds {', '.join(files)}",
            f"name each in the 'Adds' of a commit, or in {UNEXPORTED}",
        )
    for series in found:
        if not 1 <= (count := len(series.commits)) <= MAX_PATCHES:
            raise LabError(
                f"the series '{series.name}' has {count} patches, and may have 1 to {MAX_PATCHES}",
                "add or remove a cover letter",
            )
    return found
