# SPDX-License-Identifier: GPL-2.0
"""Reads KTAP, strictly: a skip, a missing plan or a missing result is a failure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from lab.process import tail

RESULT = re.compile(r"^( *)(ok|not ok) \d+ ?(?:- )?([^#]*?) *(?:# *(.*))?$")
PLAN = re.compile(r"^( *)1\.\.(\d+)")
NOT_RUN = ("SKIP", "TODO", "XFAIL")


@dataclass(frozen=True)
class Result:
    """One test's verdict."""

    name: str
    passed: bool
    #: Why it failed.
    detail: str = ""


@dataclass
class _Level:
    """The results at one depth of nesting."""

    planned: int | None = None
    seen: int = 0
    leaves: list[Result] = field(default_factory=list)

    def close(self, name: str, context: str) -> list[Result]:
        results = [Result(f"{name}: {r.name}", r.passed, r.detail) for r in self.leaves]
        if self.planned not in (None, self.seen):
            detail = f"{self.planned} tests were planned and {self.seen} reported\n{context}"
            results.append(Result(name, False, detail))
        return results


def parse(name: str, text: str, status: int = 0) -> list[Result]:
    """The innermost results of a test program that printed `text` and exited with `status`."""
    levels: dict[int, _Level] = {0: _Level()}
    context: list[str] = []
    for line in text.splitlines():
        context.append(line)
        if plan := PLAN.match(line):
            levels.setdefault(len(plan[1]), _Level()).planned = int(plan[2])
        elif result := RESULT.match(line):
            depth, case, detail = len(result[1]), result[3], "\n".join(context)
            passed = result[2] == "ok" and not (result[4] or "").upper().startswith(NOT_RUN)
            deeper = [levels.pop(d) for d in sorted(levels) if d > depth]
            leaves = [leaf for level in deeper for leaf in level.close(case, detail)]
            if not leaves or (not passed and all(leaf.passed for leaf in leaves)):
                leaves.append(Result(case, passed, "" if passed else detail))
            level = levels.setdefault(depth, _Level())
            level.seen += 1
            level.leaves += leaves
            context = []

    rest = "\n".join(context)
    results = [leaf for level in levels.values() for leaf in level.close(name, rest)]
    if not levels[0].planned:
        results.append(Result(name, False, f"it planned no tests\n{rest}"))
    elif status and all(result.passed for result in results):
        results.append(Result(name, False, f"it exited with status {status}\n{rest}"))
    return results


def show_failures(results: Sequence[Result]) -> None:
    """Print each failure with its cause."""
    for result in results:
        if not result.passed:
            detail = tail(result.detail, 150).replace("\n", "\n    ")
            print(f"FAIL {result.name}\n    {detail}", flush=True)
