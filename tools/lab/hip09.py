# SPDX-License-Identifier: GPL-2.0
"""Gives a guest the model of the hns adapter, in a QEMU that is built for it."""

import os
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from lab import cargo, download, host, paths
from lab.guest import Adapters, Guest
from lab.ktap import Result
from lab.options import HNS_ROCE
from lab.process import environment, step
from lab.qemu import STRICT_IOMMU
from lab.workshop import Workshop

SOURCE = paths.REPO / "tools/hip09"
PROJECT = cargo.Project("hip09")
PACKAGES = ("dpkg-dev", "libglib2.0-dev", "ninja-build", "python3-venv")
#: Debian 12's is too old.
MESON = "meson==1.5.0"
PROGRAM = "qemu-system-x86_64"
CONFIGURE = (
    *("--target-list=x86_64-softmmu", "--without-default-features", "--without-default-devices"),
    *("--with-devices-x86_64=hip09", "--enable-tcg", "--enable-kvm", "--enable-plugins"),
    *("--enable-virtfs", "--enable-attr", "--disable-download", "--disable-install-blobs"),
    *("--disable-debug-info", "--disable-werror", "--disable-fdt"),
)
BUILDS_KEPT = 4


def _step(title: str, *command: str | Path, cwd: Path) -> None:
    step(
        title,
        command,
        cwd=cwd,
        env=environment(CARGO_TARGET_DIR=str(PROJECT.target)),
        log=paths.cache() / "logs/hip09.log",
        remedy=f"fix the first error in the log; if a download failed, {host.NETWORK_REMEDY}",
    )


def _qemu_source(home: Path) -> Path:
    tree = home / "qemu"
    if not tree.exists():
        paths.require_space(home, 800, "QEMU's source and build")
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            unpacked = download.source_package("qemu", Path(scratch))
            with (unpacked / "hw/meson.build").open("a") as devices:
                devices.write("subdir('hip09')\n")
            unpacked.rename(tree)
    return tree


def _configure(tree: Path, devices: bytes) -> None:
    stamp, key = tree / "build/lab.key", paths.digest(MESON, *CONFIGURE).encode()
    paths.write_if_changed(tree / "configs/devices/x86_64-softmmu/hip09.mak", devices)
    if paths.read_optional(stamp) != key:
        venv = tree.with_name("venv")
        _step("Making a Python environment for QEMU", "python3", "-m", "venv", venv, cwd=tree)
        _step(f"Installing {MESON} there", venv / "bin/pip", "install", MESON, cwd=tree)
        _step(
            "Configuring QEMU", "./configure", f"--python={venv}/bin/python", *CONFIGURE, cwd=tree
        )
        stamp.write_bytes(key)


def _compile(sources: dict[str, bytes], destination: Path) -> None:
    host.install(PACKAGES)
    staged = PROJECT.stage(sources)
    _step("Building the model of HIP09", "cargo", "build", "--locked", "--release", cwd=staged)
    tree = _qemu_source(staged.parent)
    for name, content in cargo.read(staged / "qemu").items():
        paths.write_if_changed(tree / "hw/hip09" / name, content)
    shutil.copy(PROJECT.target / "release/libhip09.a", tree / "hw/hip09")
    _configure(tree, sources["qemu/devices.mak"])
    # ninja does not know that the program depends on the library.
    (tree / "build" / PROGRAM).unlink(missing_ok=True)
    title = "Building QEMU with the model (the first time takes 4 minutes of CPU)"
    _step(title, "ninja", f"-j{len(os.sched_getaffinity(0))}", PROGRAM, cwd=tree / "build")
    shutil.copy(tree / "build" / PROGRAM, destination)


def qemu() -> Path:
    """A QEMU that has the model. It is built unless the cache has it."""
    sources = cargo.read(SOURCE)
    inputs = {n: text for n, text in sources.items() if not n.startswith(("standin", "src/tests"))}
    built = paths.cache() / "hip09/built" / paths.digest(*CONFIGURE, inputs)
    compile_into = partial(_compile, sources)
    return paths.cached(built, paths.locked("hip09"), compile_into, BUILDS_KEPT) / PROGRAM


def equip(guest: Guest, workshop: Workshop, *, iommu: bool = False) -> Guest:
    """The same guest with the adapters, which its wiring uses."""
    build = workshop.build(guest.image.flavour)
    standin = build.external("standin", cargo.read(SOURCE / "standin")) / "hnae3_standin.ko"
    return replace(
        guest,
        adapters=Adapters((str(qemu()), *host.qemu_firmware()), standin, iommu),
        settings={**guest.settings, "SMC_DEVICE": HNS_ROCE},
        kernel_arguments=[*guest.kernel_arguments, *([STRICT_IOMMU] if iommu else [])],
    )


def check() -> list[Result]:
    """Run the model's unit tests, and clippy."""
    with paths.locked("hip09"):
        return PROJECT.check(PROJECT.stage(cargo.read(SOURCE)))
