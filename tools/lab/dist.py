# SPDX-License-Identifier: GPL-2.0
"""make dist: the last commit as a tarball, which works as a clone does."""

from pathlib import Path

from lab import git
from lab.errors import LabError
from lab.options import Options
from lab.paths import REPO
from lab.process import say


def archive(repo: Path, into: Path) -> Path:
    """Write the tarball. One commit always gives the same one."""
    # git would also accept a repository that an unpacked tarball merely lies in.
    if not (repo / ".git").exists():
        raise LabError(f"{repo} is not a git checkout", "run 'make dist' in a clone")
    if git.run(repo, "status", "--porcelain"):
        say("There are uncommitted changes, and the tarball leaves them out")
    version = git.run(repo, "describe", "--always").removeprefix("v").replace("/", "-")
    tarball = into / f"smc-wr-{version}.tar.gz"
    git.run(repo, "archive", f"--prefix=smc-wr-{version}/", f"--output={tarball}", "HEAD")
    return tarball


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("dist", ("OUT",))
    print(archive(REPO, options.output()))
    return 0
