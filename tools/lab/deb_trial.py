# SPDX-License-Identifier: GPL-2.0
"""make test-deb and make test-builtin: boot a new Debian system on our packages."""

import platform
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lab import deb, download, host, kconfig, paths
from lab.errors import FULL_DISK_REMEDY
from lab.guest import Guest, to_stdout
from lab.kernel import Build, Image
from lab.options import Options
from lab.process import step
from lab.qemu import ACCELERATORS
from lab.workshop import COMMON_OPTIONS, Workshop

INIT = "debian-init"
#: Beside Debian's essential packages.
INSTALLED = ("iproute2", "kmod", "mount", "socat")
#: SMC, and what it needs.
BUILT_IN = "CONFIG_INFINIBAND=y\nCONFIG_DIBS=y\nCONFIG_SMC=y\n"


class DebianGuest(Guest):
    """A guest whose whole root file system, `selftests`, is in memory: any kernel can boot that."""

    def _lay_out(self, root: Path, settings: Mapping[str, str]) -> list[Path]:
        return [self.selftests]


def install_debian(kernel: Path, root: Path, others: Sequence[str]) -> None:
    """Make a root file system of Debian's essential packages, `others`, `kernel` and the tool."""
    # mmdebstrap needs no root where the user has subordinate IDs, as Debian's users do.
    host.install(["mmdebstrap", "uidmap"])
    ours = [kernel, deb.tool_package(root.parent)]
    tarball, log = root.with_suffix(".tar"), paths.cache() / "logs/debian-root.log"
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    step(
        f"Installing Debian {release} and the packages into a new root file system",
        [
            *("mmdebstrap", "--variant=essential", f"--include={','.join(others)}"),
            f"--customize-hook=copy-in {shlex.join(map(str, ours))} /tmp",
            '--customize-hook=chroot "$1" dpkg --install --recursive /tmp',
            *(release, tarball, download.mirror()),
        ],
        log=log,
        remedy=f"if a download failed, {host.NETWORK_REMEDY}",
    )
    root.mkdir()
    unpack: list[str | Path] = ["tar", "-xf", tarball, "-C", root, "--exclude=./dev/*"]
    step("Unpacking it", unpack, log=log, remedy=FULL_DISK_REMEDY)
    tarball.unlink()


def _try(build: Build, accelerator: str) -> int:
    smc = "y" if kconfig.parse(build.fragments).get("CONFIG_SMC") == "y" else "m"
    with tempfile.TemporaryDirectory(dir=paths.cache()) as directory:
        root = Path(directory, "root")
        install_debian(deb.kernel_packages(build, Path(directory))[0], root, INSTALLED)
        shutil.copy(paths.LAB / INIT, root)
        image = Image(root / "boot", build.flavour)
        image.kernel.symlink_to(next(image.directory.glob("vmlinuz-*")))
        guest = DebianGuest(
            image,
            selftests=root,
            layer="rust",
            command=INIT,
            cpus=1,
            accelerator=accelerator,
            kernel_arguments=[f"rdinit=/{INIT}", f"SMC={smc}"],
        )
        guest.run(to_stdout).check()
    print(f"Debian boots on the packages, and carries SMC-R through the Rust layer (SMC={smc}).")
    return 0


def modular(options: Options) -> int:
    """Try the packages of make deb."""
    options.allow_only("test-deb", ("CONFIG", *COMMON_OPTIONS))
    accelerator = options.choice("ACCEL", ACCELERATORS)
    return _try(deb.chosen_build(options), accelerator)


def built_in(options: Options) -> int:
    """Try the same with SMC in vmlinux."""
    options.allow_only("test-builtin", COMMON_OPTIONS)
    workshop = Workshop.open(options)
    fast = workshop.build("fast")
    build = replace(fast, flavour="builtin", fragments=f"{fast.fragments}\n{BUILT_IN}")
    return _try(build, workshop.accelerator)
