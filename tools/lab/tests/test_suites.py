# SPDX-License-Identifier: GPL-2.0
"""The table of suites, and how ONLY and FULL pick from it."""

import re

from lab import testing
from lab.options import Options
from lab.paths import REPO
from lab.suites import SUITES
from lab.tests.support import LabTest, make


def chosen(only="", full=""):
    return list(testing.choose(Options({"LAB_ONLY": only, "LAB_FULL": full})))


class Choice(LabTest):
    def test_full_adds_the_long_parts(self):
        self.assertCountEqual(chosen(), testing.USUAL)
        self.assertCountEqual(chosen(full="1"), testing.PARTS)
        self.assertCountEqual(chosen("lab"), ["lab/tools"])
        self.assertCountEqual(chosen("lab", "1"), ["lab/tools", "lab/vm"])

    def test_a_part_runs_alone_even_if_it_is_long(self):
        self.assertCountEqual(chosen("close/c, vm lint"), ["close/c", "lab/vm", "source/lint"])

    def test_a_name_that_parts_share_means_the_usual_ones(self):
        self.assertEqual(chosen("c"), ["traffic/c"])
        self.assertIn("close/c", chosen("c", "1"))

    def test_the_longest_start_first(self):
        seconds = [testing.PARTS[name].seconds for name in chosen()]
        self.assertEqual(seconds, sorted(seconds, reverse=True))

    def test_a_wrong_name_is_answered_with_the_right_ones(self):
        with self.fails("(?s)ONLY=lab/lint is not valid.*\n  lab: tools vm"):
            chosen("lab/lint")


class Table(LabTest):
    def test_no_long_part_hides_a_usual_one(self):
        for name, suite in SUITES.items():
            self.assertFalse(suite.usual.keys() & suite.long.keys(), name)

    def test_the_help_and_the_manual_name_every_suite(self):
        manual = (REPO / "Documentation/networking/smc-wr/testing.rst").read_text()
        self.assertEqual(re.findall(r"^   \* - ``(\w+)``$", manual, re.MULTILINE), list(SUITES))
        self.assertIn(" ".join(SUITES), " ".join(make("help").stdout.split()))

    def test_time_is_added_up_by_suite(self):
        table = testing.time_table({"a/x": 1, "b/y": 3, "a/z": 2.8})
        self.assertEqual(table, ["     4 s  a: z 3, x 1", "     3 s  b: y 3"])
