# SPDX-License-Identifier: GPL-2.0
"""Fetches Debian's kernel source through a private apt list, leaving the system's alone."""

import shutil
from pathlib import Path

from lab import host, paths
from lab.errors import LabError
from lab.process import capture, step
from lab.tree import SERIES

PACKAGE = f"linux-source-{SERIES}"
SUITE = "trixie-backports"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LIST_ARCHIVES = ("apt-get", "indextargets", "--format", "$(LABEL)|$(REPO_URI)")


def mirror_in(archives: str) -> str | None:
    """Pick Debian's main archive from the output of `LIST_ARCHIVES`."""
    for line in archives.splitlines():
        label, _, uri = line.partition("|")
        if label == "Debian":
            return uri
    return None


def mirror() -> str:
    """The Debian archive that this machine uses."""
    found = mirror_in(capture(LIST_ARCHIVES)[1])
    if not found:
        # Container images often come without package lists.
        host.update_package_lists()
        found = mirror_in(capture(LIST_ARCHIVES)[1])
    if not found:
        raise LabError(
            "this machine's apt sources name no Debian mirror",
            f"add one, or set KDIR to a Linux {SERIES} source tree",
        )
    return found


def _apt_get(title: str, *arguments: str, cwd: Path) -> None:
    state = paths.cache() / "apt"
    private = [
        f"-oDir::Etc::SourceList={state}/sources.list",
        "-oDir::Etc::SourceParts=/dev/null",
        f"-oDir::State::Lists={state}/lists",
        f"-oDir::Cache={state}/cache",
        "-oAcquire::Retries=3",
        "-oAcquire::Languages=none",
    ]
    step(
        title,
        ["apt-get", *private, *arguments],
        cwd=cwd,
        log=paths.cache() / "logs/download.log",
        remedy=f"the download was refused or interrupted: {host.NETWORK_REMEDY}; "
        f"or set KDIR to a Linux {SERIES} source tree",
    )


def _package() -> Path:
    downloads = paths.cache() / "downloads"
    if not any(downloads.glob(f"{PACKAGE}_*.deb")):
        state = paths.cache() / "apt"
        for directory in ("lists/partial", "cache"):
            (state / directory).mkdir(parents=True, exist_ok=True)
        (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {SUITE} main\n")
        shutil.rmtree(downloads, ignore_errors=True)
        _apt_get(f"Reading the package list of {SUITE}", "update", "--error-on=any", cwd=state)
        with paths.published(downloads) as partial:
            _apt_get(f"Downloading {PACKAGE} (170 MB)", "download", PACKAGE, cwd=partial)
    return max(downloads.glob(f"{PACKAGE}_*.deb"))


def unpack(package: Path, destination: Path) -> None:
    """Unpack the source tree that a linux-source package holds."""
    pipeline = (
        'dpkg-deb --fsys-tarfile "$1" | tar -xO --wildcards "*/linux-source-*.tar.xz" | '
        'tar -xJ --no-same-owner --strip-components=1 -C "$2"'
    )
    with paths.published(destination) as partial:
        step(
            f"Unpacking {package.name}",
            ["bash", "-o", "pipefail", "-c", pipeline, "unpack", package, partial],
            log=paths.cache() / "logs/unpack.log",
            remedy=f"the package is damaged: delete {package} and run the command again",
        )


def ensure_source(destination: Path) -> None:
    """Put Debian's kernel source at `destination`, unless it is there."""
    if destination.exists():
        return
    with paths.locked("download"):
        if not destination.exists():
            paths.require_space(paths.cache(), 2500, "the kernel source")
            unpack(_package(), destination)
