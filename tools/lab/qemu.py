# SPDX-License-Identifier: GPL-2.0
"""QEMU's command line, and whether KVM works here."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from lab import host, paths
from lab.process import has_ended, say, started

ACCELERATORS = ("auto", "kvm", "tcg")
KVM_PROBE_SECONDS = 5

KERNEL_ARGUMENTS = (
    "console=ttyS0 loglevel=7 log_buf_len=2M printk.devkmsg=on sysrq_always_enabled",
    # Leave QEMU at once on a crash.
    "oops=panic panic=-1",
    # A busy host must not look like a broken timer.
    "no_timer_check tsc=reliable",
    # QEMU 7 translates a program anew for each address that it is loaded at.
    "norandmaps",
)
#: Bounce all DMA, with 256 MiB of room: enough for both ends of 300 connections.
FORCE_SWIOTLB = "swiotlb=131072,force swiotlb=track_hiwater"
#: Unmap at once, so that the IOMMU refuses any later DMA.
STRICT_IOMMU = "iommu.strict=1"


def base_command(
    kernel: Path, accelerator: str, arguments: Sequence[str] = (), program: Sequence[str] = ()
) -> list[str]:
    """A machine without devices, so that no traffic can leave it."""
    return [
        # QEMU ends with us, even if we are killed.
        *("setpriv", "--pdeathsig", "KILL"),
        *(program or host.qemu()),
        *("-nodefaults", "-no-user-config", "-no-reboot"),
        *("-display", "none", "-nic", "none", "-accel", accelerator),
        *("-cpu", "host" if accelerator == "kvm" else "qemu64,+rdrand"),
        *("-kernel", str(kernel), "-append", " ".join([*KERNEL_ARGUMENTS, *arguments])),
    ]


def _boots_with_kvm(kernel: Path) -> bool:
    with tempfile.NamedTemporaryFile() as log:
        command = [*base_command(kernel, "kvm"), "-m", "1024", "-smp", "2", "-serial", "stdio"]
        deadline = time.monotonic() + KVM_PROBE_SECONDS
        with started(command, log.file) as child:
            while not has_ended(child) and time.monotonic() < deadline:
                pass
        # With no root file system, this is as far as a kernel can get.
        return b"No working init found" in Path(log.name).read_bytes()


def best_accelerator(kernel: Path) -> str:
    """KVM if it boots `kernel`: under some hypervisors /dev/kvm opens but runs nothing."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    record = paths.cache() / "accelerator"
    with paths.locked("accelerator"):
        known_for, _, accelerator = (paths.read_optional(record) or b"").decode().partition(" ")
        if known_for != boot:
            accelerator = "kvm" if _boots_with_kvm(kernel) else "tcg"
            if accelerator == "tcg":
                say("KVM does not boot a guest here, so QEMU will emulate the CPU")
            record.write_text(f"{boot} {accelerator}")
    return accelerator
