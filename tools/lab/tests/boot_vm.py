# SPDX-License-Identifier: GPL-2.0
"""make vm with real guests."""

import os
import re
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from lab.paths import REPO
from lab.process import environment
from lab.tests.support import make

BARE = ("vm", "WR=c", "LINKS=0", "CPUS=1")


class Vm(unittest.TestCase):
    def failure(self, *arguments):
        done = make(*BARE, *arguments)
        self.assertNotEqual(done.returncode, 0)
        return done.stderr

    def test_options_and_command_reach_the_guest(self):
        command = """x='a  "b" $(c) # \\'
            printf '%s\\n' "$x" $(nproc) $(cat /share/in) $SERVER_ADDR
            ls /sys/class/infiniband >/share/out; smc-layer"""
        with tempfile.TemporaryDirectory(suffix=", a") as share:
            Path(share, "in").write_text("shared")
            done = make("vm", "WR= C", "LINKS=2", "CPUS=3", f"SHARE={share}", f"CMD={command}")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertRegex(done.stdout, r'^a  "b" \$\(c\) # \\\n3\nshared\n[\d.]+\nc\n$')
            devices = Path(share, "out").read_text().split()
        self.assertEqual(devices, ["rxe_c0", "rxe_c1", "rxe_s0", "rxe_s1"])

    def test_a_failed_command_fails(self):
        self.assertIn("exited with status 7", self.failure("CMD=exit 7"))

    def test_a_kernel_warning_fails(self):
        self.assertIn("WARNING: made up", self.failure("CMD=echo 'WARNING: made up' >/dev/kmsg"))

    def test_a_crash_fails_with_its_log(self):
        self.assertIn("Kernel panic", self.failure("CMD=echo c >/proc/sysrq-trigger"))

    def test_a_hang_fails(self):
        self.assertIn("the guest hung", self.failure("CMD=sleep 1000", "TIMEOUT=3"))

    def test_an_interrupt_leaves_no_qemu(self):
        with subprocess.Popen(
            ["make", "-s", "-C", REPO, *BARE, "CMD=echo up; sleep 1000"],
            env=environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as run:
            self.assertEqual(run.stdout.readline(), b"up\n")
            qemu = only_child(only_child(run.pid))
            self.assertIn("qemu", Path(f"/proc/{qemu}/comm").read_text())
            os.killpg(run.pid, signal.SIGINT)
            self.assertIn(b"Interrupted", run.communicate()[1])
        self.assertFalse(Path(f"/proc/{qemu}").exists())


def only_child(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if re.search(rf"^PPid:\s+{parent}$", status.read_text(), re.MULTILINE):
                return int(status.parent.name)
        except (FileNotFoundError, ProcessLookupError):
            continue
    raise AssertionError(f"process {parent} has no child")
