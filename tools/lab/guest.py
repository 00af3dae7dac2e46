# SPDX-License-Identifier: GPL-2.0
"""Boots one guest, and judges how its run went.

The guest has three serial ports: the kernel's log, the command's terminal, and one on which
init reports its progress.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from socket import socket
from subprocess import Popen

from lab import initramfs, kernel_log, paths, qemu
from lab.errors import LabError
from lab.kernel import Image
from lab.process import capture, has_ended, started, tail

DEFAULT_TIMEOUT = 900
DEFAULT_MEMORY = 2048
BOOT_TIMEOUT = 300
# QEMU's escape for a serial break, then the SysRq key that lists blocked tasks.
SHOW_BLOCKED_TASKS = b"\x01bw"


@dataclass(frozen=True)
class Adapters:
    """Models of the hns adapter: one for each end of two links."""

    #: The command of a QEMU that has them.
    qemu: Sequence[str]
    #: The module that lends them a net device.
    standin: Path
    iommu: bool

    @property
    def devices(self) -> list[str]:
        """QEMU's options. The IOMMU has to come before the devices behind it."""
        iommu = ["-machine", "q35", "-device", "intel-iommu"] if self.iommu else []
        return iommu + ["-device", "hip09"] * 4


@dataclass(frozen=True)
class Outcome:
    """What a guest left behind."""

    directory: Path
    #: The time limit that it ran into, if any.
    timed_out: int | None = None

    def _text(self, name: str) -> str:
        return (paths.read_optional(self.directory / name) or b"").decode(errors="replace")

    @property
    def output(self) -> str:
        """What the command printed."""
        return self._text("output.log")

    @property
    def ready(self) -> bool:
        """Whether init got as far as the command."""
        return "ready" in self._text("progress")

    @property
    def status(self) -> int | None:
        """The command's exit status, if it ended."""
        found = re.search(r"^exit (\d+)\s", self._text("progress"), re.MULTILINE)
        return int(found[1]) if found else None

    def fault(self) -> LabError | None:
        """What went wrong with the guest itself, whatever the command's status."""
        log = self._text("console.out")
        remedy = f"read the kernel's log, {self.directory}/console.out"
        report = kernel_log.first_fault(log)
        if broken := re.search(r"hip09 in .*: broken rule: .*", self._text("qemu.log")):
            return LabError(f"the model reported: {broken[0]}", remedy, self._text("qemu.log"))
        if self.timed_out is not None:
            silence = "it gave no result for" if self.ready else "it had not booted after"
            return LabError(
                f"the guest hung: {silence} {self.timed_out} s",
                f"{remedy}; raise TIMEOUT if it was only slow",
                report or tail(log),
            )
        if report:
            return LabError(f"the kernel reported: {report.splitlines()[0]}", remedy, report)
        if not log:
            return LabError(
                "QEMU did not start the guest",
                "fix what QEMU reports above; ACCEL=tcg does without KVM",
                self._text("qemu.log"),
            )
        if not self.ready:
            return LabError("the guest could not set itself up", remedy, tail(log))
        if self.status is None or "done" not in self._text("progress"):
            return LabError("the guest stopped before it reported a result", remedy, tail(log))
        return None

    def check(self, *, quote_output: bool = False) -> None:
        """Fail unless the guest was healthy and its command succeeded."""
        if fault := self.fault():
            raise fault
        if self.status:
            raise LabError(
                f"the guest's command exited with status {self.status}",
                f"its output and the kernel's log are in {self.directory}",
                tail(self.output) if quote_output else "",
            )


@dataclass(frozen=True)
class Guest:
    """A guest to boot."""

    image: Image
    selftests: Path
    layer: str
    #: A script for /bin/sh, or None for a shell on our terminal.
    command: str | None
    links: int = 1
    cpus: int = 2
    megabytes: int = DEFAULT_MEMORY
    icount: bool = False
    accelerator: str = "auto"
    share: Path | None = None
    timeout: int = DEFAULT_TIMEOUT
    #: A line of output that matches this starts the timeout afresh.
    sign_of_life: re.Pattern[str] | None = None
    #: More of the environment of init and the command.
    settings: Mapping[str, str] = field(default_factory=dict)
    #: One end of a socket pair, which becomes eth0. Another guest has the other end.
    cable: socket | None = None
    mac: str = "52:54:00:00:00:01"
    #: More of the kernel's command line.
    kernel_arguments: Sequence[str] = ()
    #: A TCG plugin, which runs in the outcome's directory.
    plugin: Path | None = None
    #: More of the host's programs, for /bin.
    programs: Sequence[Path] = ()
    #: The modules of an unpatched net/smc, to load in place of a layer's.
    stock: Path | None = None
    #: The modules that belong to the selftests.
    test_modules: Path | None = None
    adapters: Adapters | None = None

    def chosen_accelerator(self) -> str:
        """Whether the CPU will be "kvm" or "tcg"."""
        if self.icount:
            return "tcg"
        if self.accelerator == "auto":
            return qemu.best_accelerator(self.image.kernel)
        return self.accelerator

    def run(self, on_output: Callable[[bytes], object] = lambda _: None) -> Outcome:
        """Boot, run the command, and pass on its output as it comes."""
        directory = paths.new_run_directory()
        try:
            self._prepare(directory)
            with (
                (directory / "qemu.log").open("wb") as log,
                started(
                    self._qemu(directory),
                    log,
                    cwd=directory,
                    terminal=self.command is None,
                    inherit=[self.cable.fileno()] if self.cable else [],
                ) as child,
            ):
                return self._watch(child, directory, on_output)
        finally:
            for name in ("bzImage", "initramfs", "console.in"):
                (directory / name).unlink(missing_ok=True)

    def _prepare(self, directory: Path) -> None:
        size = shutil.get_terminal_size()
        settings = {
            "WR": self.layer,
            "FLAVOUR": self.image.flavour,
            "LINKS": str(self.links),
            "SHARE": "/share" if self.share else "",
            "TERMINAL_SIZE": f"rows {size.lines} cols {size.columns}",
            **self.settings,
        }
        with tempfile.TemporaryDirectory(dir=directory) as root:
            trees = self._lay_out(Path(root), settings)
            # Whatever the user's umask is.
            capture(["chmod", "-R", "a+rX", root])
            initramfs.pack(trees, directory / "initramfs")
        shutil.copy(self.image.kernel, directory / "bzImage")
        os.mkfifo(directory / "console.in")
        for name in ("console.out", "output.log"):
            (directory / name).touch()

    def _lay_out(self, root: Path, settings: Mapping[str, str]) -> list[Path]:
        """Fill an empty directory, and give all those that make up the root file system."""
        if not self.stock and not self.image.layer(self.layer).is_dir():
            raise LabError(
                "this kernel was built without the Rust layer",
                "set CONFIG_SMC_WR_RUST=y in tools/lab/config, or use WR=c",
            )
        modules = {
            "/lib/smc-wr/stock": self.stock,
            "/opt/selftests/test_modules": self.test_modules,
            "/lib/smc-wr/standin.ko": self.adapters.standin if self.adapters else None,
        }
        initramfs.fill(root, self.image, self.selftests, self.programs, modules)
        initramfs.add_command(root, settings, self.command)
        return [root]

    def _qemu(self, directory: Path) -> list[str]:
        terminal = "stdio,signal=off,mux=on" if self.command is None else "file,path=output.log"
        command = [
            *qemu.base_command(
                directory / "bzImage",
                self.chosen_accelerator(),
                self.kernel_arguments,
                self.adapters.qemu if self.adapters else (),
            ),
            *(self.adapters.devices if self.adapters else ()),
            *("-initrd", "initramfs", "-smp", str(self.cpus), "-m", str(self.megabytes)),
            *("-chardev", "pipe,id=console,path=console,mux=on", "-serial", "chardev:console"),
            *("-chardev", f"{terminal},id=terminal", "-serial", "chardev:terminal"),
            *("-serial", "file:progress"),
        ]
        if self.cable:
            command += ["-netdev", f"socket,id=cable,fd={self.cable.fileno()}"]
            command += ["-device", f"virtio-net-pci,netdev=cable,mac={self.mac},romfile="]
        # In real time, an emulated CPU under the sanitizers would do little but serve ticks.
        if self.icount or (self.image.flavour == "debug" and self.chosen_accelerator() == "tcg"):
            waits_for_others = self.cable or (self.command is None and not self.icount)
            command += ["-icount", f"shift=0,sleep={'on' if waits_for_others else 'off'}"]
        if self.plugin:
            command += ["-plugin", str(self.plugin)]
        if self.share:
            path = str(self.share).replace(",", ",,")
            command += ["-fsdev", f"local,id=share,path={path},security_model=none,multidevs=remap"]
            command += ["-device", "virtio-9p-pci,fsdev=share,mount_tag=share"]
        return command

    def _watch(
        self, child: Popen[bytes], directory: Path, on_output: Callable[[bytes], object]
    ) -> Outcome:
        outcome, start = Outcome(directory), time.monotonic()
        interactive = self.command is None

        def notice(line: str) -> None:
            nonlocal start
            if self.sign_of_life and self.sign_of_life.match(line):
                start = time.monotonic()

        notice_lines = each_line(notice)
        with (directory / "output.log").open("rb") as output:
            while True:
                ended = has_ended(child)
                if news := output.read():
                    on_output(news)
                    notice_lines(news)
                if ended:
                    return outcome
                if interactive and outcome.ready and outcome.status is None:
                    start = time.monotonic()
                limit = self.timeout if outcome.ready else min(self.timeout, BOOT_TIMEOUT)
                if time.monotonic() - start > limit:
                    _ask_for_blocked_tasks(directory)
                    return Outcome(directory, timed_out=limit)


def _ask_for_blocked_tasks(directory: Path) -> None:
    # Open for reading too, so that this cannot block if QEMU has just gone.
    with (directory / "console.in").open("r+b", buffering=0) as console:
        console.write(SHOW_BLOCKED_TASKS)
        time.sleep(2)


def to_stdout(output: bytes) -> None:
    """Show a guest's output as it comes."""
    sys.stdout.buffer.write(output)
    sys.stdout.flush()


def each_line(handle: Callable[[str], None]) -> Callable[[bytes], None]:
    """Pass a guest's output on in whole lines."""
    pending = bytearray()

    def split(output: bytes) -> None:
        *lines, pending[:] = (pending + output).split(b"\n")
        for line in lines:
            handle(line.decode(errors="replace"))

    return split
