# SPDX-License-Identifier: GPL-2.0
"""The verdicts of make cross."""

from lab import cross
from lab.overlay import File, Overlay
from lab.tests.support import LabTest, patch

S390 = """\
  Data:                              2's complement, big endian
  Machine:                           IBM S/390
    7: 0000000000000120   248 FUNC    GLOBAL DEFAULT     2 smc_wr_rs_admit
"""


class Verdicts(LabTest):
    def test_an_object_needs_the_machine_the_byte_order_and_our_code(self):
        self.assertTrue(cross.judge_object("s390", "net/smc/smc.o", S390).passed)
        for right, wrong in (("big", "little"), ("IBM S/390", "AArch64"), ("  2 smc", "UND smc")):
            description = S390.replace(right, wrong)
            self.assertFalse(cross.judge_object("s390", "net/smc/smc.o", description).passed)

    def test_only_warnings_about_our_files_count(self):
        files = {"net/smc/glue.c": File(b""), "rust/kernel/ib.rs": File(b"")}
        overlay = Overlay(files, {"p": patch("net/smc/a.c", "one", "two").encode()})
        for log, count in (
            ("/src/net/smc/glue.c:3:1: warning: unused\n", 1),
            ("/src/net/smc/a.c:3:1: warning: unused\n", 1),
            ("/src/net/smc/b.c:3:1: warning: unused\n", 0),
            ("warning: unused\n --> /src/rust/kernel/ib.rs:3:1\n", 1),
            ("warning: unused\n --> /src/rust/kernel/io.rs:3:1\n", 0),
        ):
            self.assertEqual(len(cross.our_warnings(log, overlay)), count, log)
