# SPDX-License-Identifier: GPL-2.0
"""make edit and make refresh: the patches as commits in a git tree of the kernel, and back."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab import git, paths, stack
from lab.errors import LabError
from lab.options import Options
from lab.overlay import File, Overlay
from lab.process import say
from lab.source import NOT_COPIED, Source
from lab.tree import Tree

#: A patch names no author, so this one is never written back.
AUTHOR = git.Author("make edit", "root@localhost")
BASE = "refs/tags/linux"
BRANCH = "patches"
IMPORTED = "refs/smc-wr/imported"
NUMBER = re.compile(r"^Patch: (\d+)$\n?", re.MULTILINE)
SLUG_LENGTH = 60
#: What git leaves in .git while it is halfway through something.
UNDER_WAY = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "BISECT_LOG")


class _Files:
    """The kernel's files, as patches are applied one by one."""

    def __init__(self, pristine: Callable[[str], File | None]) -> None:
        self._pristine = pristine
        self._files: dict[str, File | None] = {}

    def effect(self, name: str, patch: bytes) -> dict[str, File | None]:
        """What a patch would make of the files that it touches."""
        return Overlay({}, stack.diff(name, patch)).render(self._read)

    def apply(self, name: str, patch: bytes) -> dict[str, File | None]:
        """Put a patch on top, and give its effect."""
        effect = self.effect(name, patch)
        self._files |= effect
        return effect

    def _read(self, name: str) -> File | None:
        return self._files[name] if name in self._files else self._pristine(name)


def _counted(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)


def _commit_header(ref: str, message: str) -> bytes:
    """For git fast-import. The date is fixed, so that equal commits have equal names."""
    header = f"commit {ref}\ncommitter {AUTHOR.name} <{AUTHOR.email}> 0 +0000\n"
    return header.encode() + _counted(message.encode())


def _changes(files: dict[str, File | None]) -> bytes:
    """What follows `_commit_header`."""
    return b"".join(
        f"M {'755' if file.executable else '644'} inline {name}\n".encode() + _counted(file.data)
        if file
        else f"D {name}\n".encode()
        for name, file in files.items()
    )


def _subject(message: str) -> str:
    return message.partition("\n")[0]


def _slug(message: str) -> str:
    if stack.tags(message, "Series"):
        # It has the number of its first patch, and sorts before that.
        return "00-cover-letter"
    return re.sub(r"[^A-Za-z0-9]+", "-", _subject(message))[:SLUG_LENGTH].strip("-")


@dataclass(frozen=True)
class Editor:
    """A checkout's patches, and the git tree in which they are edited."""

    repo: Path
    root: Path

    @property
    def _git(self) -> git.Scratch:
        return git.Scratch(self.root, AUTHOR)

    def _recalled(self, what: str) -> str:
        return (paths.read_optional(self.root / ".git" / f"smc-wr-{what}") or b"").decode()

    def _remember(self, what: str, value: str) -> None:
        (self.root / ".git" / f"smc-wr-{what}").write_text(value)

    def _agree(self, patches: dict[str, bytes]) -> None:
        """Note that the tree's commits and these patches say the same."""
        self._remember("patches", paths.digest(patches))
        self._remember("commit", self._git.run("rev-parse", "HEAD"))

    def _refuse_uncommitted(self, untracked: str) -> None:
        if any((self.root / ".git" / name).exists() for name in UNDER_WAY):
            raise LabError(f"git is halfway through a command in {self.root}", "finish or abort it")
        if changes := self._git.run("status", "--short", f"--untracked-files={untracked}"):
            raise LabError(f"{self.root} has uncommitted changes", "commit or stash them", changes)

    def _refuse_unwritten(self) -> None:
        self._refuse_uncommitted("no")
        saved = self._recalled("commit")
        if self._git.run("rev-parse", "HEAD", BRANCH).split() != [saved, saved]:
            raise LabError(
                f"patches/ or the kernel has changed, and so have the commits in {self.root}",
                f"there, keep yours with 'git branch mine && git checkout -B {BRANCH} {saved}'. "
                f"Run 'make edit' again, and then cherry-pick from 'mine'",
            )

    def _import_kernel(self, tree: Tree) -> None:
        say(f"Reading {tree.root} into git, which takes a minute")
        # The index is left describing HEAD, so that the checkout which follows is an ordinary one.
        before = self._git.run("write-tree")
        try:
            self._git.run("read-tree", "--empty")
            skipped = [
                f":(exclude,glob){pattern[1:] if pattern[0] == '/' else '**/' + pattern}{below}"
                for pattern in NOT_COPIED
                for below in ("", "/**")
            ]
            self._git.run(
                *("-c", "core.looseCompression=1", f"--work-tree={tree.root}"),
                *("add", "--force", "--", ".", *skipped),
            )
            found = self._git.run("write-tree")
        finally:
            self._git.run("read-tree", before)
        ours = {name: tree.pristine(name) for name in sorted(tree.managed())}
        if ignored := tree.pristine(".gitignore"):
            # Debian's ignores everything, which would hide a new file from git add.
            ours[".gitignore"] = File(ignored.data.replace(b"\n/*\n", b"\n"))
        commit = _commit_header(BASE, f"Linux {tree.version()}\n")
        commit += f'M 040000 {found} ""\n'.encode() + _changes(ours)
        self._git.pipe("fast-import", "--force", "--quiet", stdin=commit)

    def edit(self, tree: Tree, identity: str) -> None:
        """Make the git tree, or bring it up to date. `identity` changes when `tree` does."""
        patches = stack.read(self.repo)
        if self._recalled("commit"):
            recalled = self._recalled("patches"), self._recalled("kernel")
            if recalled == (paths.digest(patches), identity):
                return
            self._refuse_unwritten()
        elif self.root.exists() and any(self.root.iterdir()) and not self._recalled("made"):
            raise LabError(f"{self.root} is not from 'make edit'", "move it away, or set OUT")

        files, commits = _Files(tree.pristine), []
        for name, patch in patches.items():
            text = f"{stack.message(name, patch)}\n\nPatch: {name.partition('-')[0]}\n"
            commits.append(_commit_header(IMPORTED, text) + _changes(files.apply(name, patch)))

        self.root.mkdir(parents=True, exist_ok=True)
        git.Scratch.create(self.root, AUTHOR)
        self._remember("made", "yes")
        if self._recalled("kernel") != identity:
            self._import_kernel(tree)
        start = f"reset {IMPORTED}\nfrom {BASE}^0\n".encode()
        self._git.pipe("fast-import", "--force", "--quiet", stdin=b"".join([start, *commits]))
        self._git.run("update-index", "-q", "--refresh")
        self._git.run("checkout", "--no-overwrite-ignore", "-B", BRANCH, IMPORTED)
        self._remember("kernel", identity)
        self._agree(patches)

    def _pristine(self, name: str) -> File | None:
        entry = self._git.run("ls-tree", BASE, "--", name)
        if not entry:
            return None
        return File(self._git.pipe("cat-file", "blob", f"{BASE}:{name}"), entry[:6] == "100755")

    def _commits(self) -> Iterator[tuple[int, str, bytes]]:
        """Each commit's number, message and diff."""
        if self._git.run("rev-list", "--merges", "--max-count=1", f"{BASE}..") or self._git.run(
            "rev-list", f"..{BASE}"
        ):
            raise LabError(
                f"the commits in {self.root} are not one line on top of the tag 'linux'",
                "run 'git rebase linux' there",
            )
        number = 1
        for commit in self._git.run("rev-list", "--reverse", f"{BASE}..").split():
            text = self._git.run("log", "--format=%B", "--max-count=1", commit)
            number = max([number, *map(int, NUMBER.findall(text)[-1:])])
            message = NUMBER.sub("", text).strip()
            yield number, message, self._diff(commit, message)
            number += not stack.tags(message, "Series")

    def _diff(self, commit: str, message: str) -> bytes:
        subject, _, body = message.partition("\n\n")
        remedy = f"mend commit {commit[:12]} with 'git rebase -i --autosquash linux'"
        if re.match("(fixup|squash|amend)! ", subject):
            raise LabError(f"'{subject}' has not been squashed", remedy)
        if not body or "\n" in subject or re.search("^---$", body, re.MULTILINE):
            raise LabError(
                f"'{subject}' needs a subject, an empty line, and a reason with no line '---'",
                remedy,
            )
        diff = self._git.pipe("diff-tree", "-p", "-U2", "--no-renames", f"{commit}^", commit)
        if stack.tags(message, "Series") and diff:
            raise LabError(f"'{subject}' is a cover letter, and may change no file", remedy)
        if not diff and (stack.tags(message, "Series") or stack.tags(message, "Adds")):
            return b""
        headers = re.findall(rb"^diff --git .*\n((?:.*\n)*?)(?=^diff --git |^--- |\Z)", diff, re.M)
        plain = rb"((new|deleted) file mode 100644\n)?index .*\n"
        if (
            not headers
            or not all(re.fullmatch(plain, header) for header in headers)
            or len(headers) != len(re.findall(rb"^index .*\n--- ", diff, re.M))
        ):
            raise LabError(f"'{subject}' is empty, or changes more than lines of text", remedy)
        diff = re.sub(rb"^diff --git .*\n" + plain, b"", diff, flags=re.M)
        return re.sub(rb"^(@@ [^@]+ @@).*", rb"\1", diff, flags=re.M)

    def refresh(self) -> list[str]:
        """Write the commits to patches/. Give the names of the files that changed."""
        if not self._recalled("commit"):
            raise LabError(f"there is no tree in {self.root}", "run 'make edit' first")
        self._refuse_uncommitted("normal")
        old = stack.read(self.repo)
        if paths.digest(old) != self._recalled("patches"):
            raise LabError(
                "patches/ has changed since 'make edit', and this would overwrite that",
                "run 'make edit' again",
            )
        patches = Overlay.read(self.repo).patches
        by_subject = {_subject(stack.message(*item)): item for item in patches.items()}
        files, new = _Files(self._pristine), {}
        for number, message, diff in self._commits():
            kind = ".patch" if diff else ".txt"
            name = f"{number:04}-{_slug(message)}{kind}"
            patch = f"Subject: [PATCH] {message}\n---\n".encode() + diff
            if diff and (known := by_subject.get(_subject(message))):
                name = f"{number:04}-{known[0].partition('-')[2]}"
                # Lines that have only moved are no reason to touch a patch.
                with suppress(LabError):
                    same = files.effect(*known) == files.effect(name, patch)
                    if same and stack.message(*known) == message:
                        patch = known[1]
            files.apply(name, patch)
            new[name] = patch

        changed = sorted(name for name in old | new if old.get(name) != new.get(name))
        for name in sorted(changed, key=lambda name: name not in new):
            path = self.repo / "patches" / name
            if name in new:
                path.write_bytes(new[name])
            else:
                path.unlink()
        self._agree(new)
        return changed


def _editor(options: Options) -> Editor:
    return Editor(paths.REPO, options.output() / "linux")


def edit(options: Options) -> int:
    """Run make edit."""
    options.allow_only("edit", ("KDIR", "OUT"))
    editor, source = _editor(options), Source.open(options.directory("KDIR"))
    editor.edit(source.origin, source.identity)
    say("Change the commits after the tag 'linux' in this tree, and then run 'make refresh':")
    print(editor.root)
    return 0


def refresh(options: Options) -> int:
    """Run make refresh."""
    options.allow_only("refresh", ("OUT",))
    changed = _editor(options).refresh()
    for name in changed:
        print(f"patches/{name}")
    say(f"Files changed in patches/: {len(changed)}")
    return 0
