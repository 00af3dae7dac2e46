# SPDX-License-Identifier: GPL-2.0
"""python3 -m lab.tests [PATTERN]: runs the unit tests and prints KTAP."""

import sys
import unittest

from lab.paths import REPO


def cases(suite):
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


pattern = sys.argv[1] if len(sys.argv) > 1 else "test_*.py"
found = list(cases(unittest.defaultTestLoader.discover(str(REPO / "tools"), pattern)))
print(f"KTAP version 1\n1..{len(found)}", flush=True)
failed = False
for number, case in enumerate(found, 1):
    result = unittest.TestResult()
    result.buffer = True
    case.run(result)
    problems = result.errors + result.failures + result.skipped
    for which, text in problems:
        print(f"# {which}\n{text}".replace("\n", "\n# "))
    print(f"{'not ok' if problems else 'ok'} {number} {case.id().split('.', 2)[-1]}", flush=True)
    failed |= bool(problems)
sys.exit(failed)
