# SPDX-License-Identifier: GPL-2.0
"""What this repository adds to a kernel tree: whole files, and patches to existing ones."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError
from lab.process import capture

DIRECTORIES = ("rust", "net", "drivers", "samples", "include", "tools/testing", "Documentation")
MOVED = {"Kconfig": "net/smc/wr/Kconfig"}
LITTER = re.compile(r"(~|\.swp|\.orig|\.rej|\.o|\.pyc)$|(^|/)(\.#|target/)|^out/")
NOT_COMPILED = ("tools/testing/", "Documentation/", "MAINTAINERS")


@dataclass(frozen=True)
class File:
    """The content of one file."""

    data: bytes
    executable: bool = False

    @classmethod
    def read(cls, path: Path) -> "File | None":
        """The file at `path`, or None if there is none."""
        try:
            return cls(path.read_bytes(), bool(path.stat().st_mode & 0o100))
        except FileNotFoundError:
            return None

    def write(self, path: Path) -> None:
        """Create the file, and the directories above it."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data)
        if self.executable:
            path.chmod(path.stat().st_mode | 0o111)


def targets(patch: bytes) -> set[str]:
    """The files that a -p1 patch touches."""
    pairs = re.findall(r"^--- (\S+).*\n\+\+\+ (\S+)", patch.decode(errors="replace"), re.MULTILINE)
    return {name.partition("/")[2] for pair in pairs for name in pair if name != "/dev/null"}


@dataclass(frozen=True)
class Overlay:
    """A snapshot of the repository, so that an edit during a build cannot be half seen."""

    #: By their paths in the kernel tree.
    files: dict[str, File]
    #: By name, in the order in which they apply.
    patches: dict[str, bytes]

    @classmethod
    def read(cls, repo: Path) -> "Overlay":
        """Take the snapshot."""
        names = [str(p.relative_to(repo)) for top in DIRECTORIES for p in (repo / top).rglob("*")]
        files = {
            MOVED.get(name, name): file
            for name in sorted([*names, *MOVED])
            if not LITTER.search(name)
            and (repo / name).is_file()
            and (file := File.read(repo / name))
        }
        return cls(files, {p.name: p.read_bytes() for p in sorted(repo.glob("patches/*.patch"))})

    def patched_paths(self) -> set[str]:
        """The existing kernel files that the patches edit."""
        return {path for patch in self.patches.values() for path in targets(patch)}

    def doctest_prefixes(self) -> tuple[str, ...]:
        """How the names begin that kbuild gives to our documentation tests."""
        crate = (name.removeprefix("rust/") for name in self.files if name.startswith("rust/"))
        return tuple(f"rust_doctest_{re.sub(r'[/.]', '_', name)}_" for name in crate)

    def kernel_inputs(self) -> dict[str, bytes]:
        """The files and patches that can change a kernel build."""
        files = {n: file.data for n, file in self.files.items() if not n.startswith(NOT_COMPILED)}
        return files | {
            name: patch
            for name, patch in self.patches.items()
            if not targets(patch) or not all(p.startswith(NOT_COMPILED) for p in targets(patch))
        }

    def render(self, pristine: Callable[[str], File | None]) -> dict[str, File | None]:
        """Every file that we add or edit, as it should be. Touches no kernel tree."""
        for name in self.files:
            if pristine(name) is not None:
                raise LabError(
                    f"the kernel tree already has a {name} that is not ours",
                    "move that file away; edits to the kernel's own files belong in patches/",
                )
        with tempfile.TemporaryDirectory() as directory:
            scratch = Path(directory)
            for name in self.patched_paths():
                if file := pristine(name):
                    file.write(scratch / name)
            for name, patch in self.patches.items():
                command = ["patch", "-p1", "--force", "--fuzz=0", "--no-backup-if-mismatch"]
                status, output = capture([*command, "--reject-file=-"], cwd=scratch, stdin=patch)
                if status:
                    raise LabError(
                        f"patches/{name} does not apply; the kernel tree is unchanged",
                        "revert other changes to the files named above, or refresh the patch",
                        output,
                    )
            return {name: File.read(scratch / name) for name in self.patched_paths()} | self.files
