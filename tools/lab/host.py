# SPDX-License-Identifier: GPL-2.0
"""Installs what the build needs on Debian 12 or 13, and finds the toolchain."""

import functools
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import paths
from lab.errors import FULL_DISK_REMEDY, LabError
from lab.process import SYSTEM_PATH, capture, environment, say, step

BINDGEN_VERSION = "0.73.2"
PYTHON_LINTERS = ("ruff==0.14.0", "mypy==1.18.2")

RELEASES = ("12", "13")
RUST_PACKAGES = ("rustc-web", "rust-web-src", "rust-web-clippy", "rustfmt-web", "cargo-web")
BUILD_PACKAGES = (
    *("bc", "bison", "flex", "gcc", "libc6-dev", "libelf-dev", "libssl-dev", "patch", "perl"),
    *("ca-certificates", "debian-archive-keyring", "git", "rsync", "xz-utils"),
    *("libmnl-dev", "pkg-config", "zlib1g-dev"),
)
GUEST_PACKAGES = ("busybox-static", "iproute2", "kmod", "redis-tools")
QEMU_PACKAGES = ("qemu-system-x86", "qemu-system-common", "qemu-system-data")
LINT_PACKAGES = ("python3-venv", "shellcheck")

APT_GET = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", "-oDPkg::Lock::Timeout=300")
APT_INSTALL_OPTIONS = ("-y", "--no-install-recommends", "--no-remove")
NETWORK_REMEDY = "check the network and any proxy settings, then run the command again"


@dataclass(frozen=True)
class Toolchain:
    """The compilers that build the kernel."""

    llvm: Path
    bindgen: Path
    #: Changes when an upgrade calls for a new build.
    identity: str

    def environment(self) -> dict[str, str]:
        """All that kbuild sees, so that a stray ARCH or CC cannot cost a rebuild."""
        return {
            "PATH": f"{self.llvm}/bin:{self.bindgen}/bin:{SYSTEM_PATH}",
            "LIBCLANG_PATH": f"{self.llvm}/lib",
            "LC_ALL": "C.UTF-8",
        }


def require_supported(release: dict[str, str], machine: str) -> None:
    """Fail on a system whose package names we do not know."""
    debian = release.get("ID") == "debian" and release.get("VERSION_ID") in RELEASES
    if not debian or machine != "x86_64":
        raise LabError(
            f"the lab needs Debian 12 or 13 on x86_64, not {release['PRETTY_NAME']} on {machine}",
            "use a Debian container, or 'make apply KDIR=...' and your own kernel build",
        )


def installed(packages: Sequence[str]) -> dict[str, str]:
    """The versions of those packages that are installed."""
    fields = "${db:Status-Status} ${Package} ${Version}\n"
    _, output = capture(["dpkg-query", "-W", "-f", fields, *packages])
    return dict(re.findall(r"^installed (\S+) (\S+)$", output, re.MULTILINE))


def as_root(command: Sequence[str]) -> list[str]:
    """A command line that runs `command` with root's rights."""
    if os.geteuid() == 0:
        return list(command)
    if not shutil.which("sudo", path=SYSTEM_PATH):
        raise LabError(
            "installing packages needs root, and sudo is missing",
            f"run as root: {' '.join(command)}",
        )
    return ["sudo", *command]


def update_package_lists() -> None:
    """Refresh apt's lists. A failure is often about an unrelated repository, so carry on."""
    subprocess.run(as_root([*APT_GET, "update"]), env=environment(), stdout=2, check=False)


def install(packages: Sequence[str]) -> None:
    """Install those Debian packages that are missing, saying first which."""
    missing = sorted(set(packages) - set(installed(packages)))
    if not missing:
        return
    say(f"Installing Debian packages: {' '.join(missing)}")
    command = as_root([*APT_GET, "install", *APT_INSTALL_OPTIONS, *missing])
    with paths.locked("packages"):
        update_package_lists()
        # On the terminal, where sudo may ask for a password.
        status = subprocess.run(command, env=environment(), stdout=2, check=False).returncode
    if status:
        raise LabError(
            f"apt-get could not install {' '.join(missing)}",
            "fix what apt-get reports above, then run again. Nothing is removed for you, and "
            "Debian's rustc and busybox conflict with rustc-web and busybox-static",
        )


def _unpack(packages: Sequence[str], root: Path, *, with_needs: bool = True) -> None:
    """Put packages under `root` instead of installing them. Install the libraries they need."""
    log = paths.cache() / "logs/packages.log"
    with paths.published(root) as partial:
        title = f"Unpacking Debian packages into {root}: {' '.join(packages)}"
        download = [*APT_GET, "download", *packages]
        step(title, download, cwd=partial, log=log, remedy=NETWORK_REMEDY)
        needs = []
        for package in sorted(partial.glob("*.deb")):
            needs += capture(["dpkg-deb", "--field", package, "Depends"])[1].split(",")
            unpack: list[str | Path] = ["dpkg-deb", "--extract", package, partial]
            step(f"Unpacking {package.name}", unpack, log=log, remedy=FULL_DISK_REMEDY)
            package.unlink()
        if with_needs:
            install(sorted({need.split()[0] for need in needs if need.strip()} - {*packages}))


def unpacked(name: str, packages: Sequence[str], *, with_needs: bool = True) -> Path:
    """A server's files, for guests only: installing it would start it on this machine."""
    root = paths.cache() / "tools" / name
    with paths.locked("tools"):
        if not root.exists():
            update_package_lists()
            _unpack(packages, root, with_needs=with_needs)
    return root


@functools.cache
def nginx() -> Path:
    """The web server."""
    return unpacked("nginx", ["nginx", "nginx-common"]) / "usr/sbin/nginx"


@functools.cache
def promtool() -> Path:
    """Prometheus's checker. Installing Debian 12's package of it would start a server."""
    is_bundled = platform.freedesktop_os_release()["VERSION_ID"] == "12"
    package = "prometheus" if is_bundled else "promtool"
    return unpacked("promtool", [package], with_needs=False) / "usr/bin/promtool"


@functools.cache
def qemu() -> tuple[str, ...]:
    """The command that starts QEMU."""
    root, program = paths.cache() / "tools/qemu", "usr/bin/qemu-system-x86_64"
    with paths.locked("tools"):
        if not installed(QEMU_PACKAGES[:1]) and not root.exists():
            say(f"Installing Debian packages: {' '.join(QEMU_PACKAGES)}")
            update_package_lists()
            # A qemu-utils from backports rules out the release's own emulator.
            trial = [*APT_GET, "install", "--simulate", *APT_INSTALL_OPTIONS, *QEMU_PACKAGES]
            if capture(trial)[0]:
                _unpack(QEMU_PACKAGES, root)
            else:
                install(QEMU_PACKAGES)
    if installed(QEMU_PACKAGES[:1]):
        return (f"/{program}",)
    return (str(root / program), "-L", "/usr/share/seabios")


def qemu_firmware() -> tuple[str, ...]:
    """The options with which a QEMU of our own build finds the firmware of Debian's."""
    return ("-L", "/usr/share/seabios", "-L", str(Path(qemu()[0]).parents[1] / "share/qemu"))


def _bindgen() -> Path:
    root = paths.cache() / "tools/bindgen"
    if not root.exists():
        with paths.locked("tools"):
            if not root.exists():
                with paths.published(root) as partial:
                    crate = f"bindgen-cli@{BINDGEN_VERSION}"
                    step(
                        f"Building {crate} into {root} (about 2 minutes)",
                        ["cargo", "install", "--locked", "--root", partial, crate],
                        log=paths.cache() / "logs/bindgen.log",
                        remedy=NETWORK_REMEDY,
                    )
    return root


@functools.cache
def toolchain() -> Toolchain:
    """Install all that building and booting need."""
    require_supported(platform.freedesktop_os_release(), platform.machine())
    install([*BUILD_PACKAGES, *GUEST_PACKAGES, *RUST_PACKAGES])
    qemu()
    # Inlining the C helpers into Rust needs a clang with rustc's own LLVM.
    _, about = capture(["rustc", "-vV"])
    found = re.search(r"^LLVM version: (\d+)", about, re.MULTILINE)
    if not found:
        raise LabError("rustc does not name its LLVM", "reinstall rustc-web", about)
    major = found[1]
    install([f"clang-{major}", f"lld-{major}", f"llvm-{major}", f"libclang-{major}-dev"])
    versions = installed(["rustc-web", f"clang-{major}"])
    return Toolchain(Path(f"/usr/lib/llvm-{major}"), _bindgen(), repr(sorted(versions.items())))


def python_linters() -> Path:
    """Install the linters. Give the interpreter that has ruff and mypy."""
    install(LINT_PACKAGES)
    root = (
        paths.cache() / "tools" / f"venv-{paths.digest(*PYTHON_LINTERS, platform.python_version())}"
    )
    with paths.locked("tools"):
        if not root.exists():
            with paths.published(root) as partial:
                log = paths.cache() / "logs/venv.log"
                step(
                    f"Making a Python environment in {root}",
                    ["python3", "-m", "venv", partial],
                    log=log,
                    remedy="reinstall python3-venv",
                )
                step(
                    f"Installing {' and '.join(PYTHON_LINTERS)} there",
                    [partial / "bin/python", "-m", "pip", "install", *PYTHON_LINTERS],
                    log=log,
                    remedy=NETWORK_REMEDY,
                )
    return root / "bin/python"
