# SPDX-License-Identifier: GPL-2.0
"""python3 -m bench, as the Makefile calls it."""

import sys
from dataclasses import replace

from bench import report
from bench.measure import measure
from bench.workloads import WORKLOADS
from lab import cli
from lab.errors import LabError
from lab.options import Options
from lab.process import say
from lab.workshop import COMMON_OPTIONS, Workshop

CLOCKS = {
    "icount": "Instruction clock (a second is 10^9 guest instructions)",
    "wall": "Wall clock (for information: it varies with the host's load)",
}


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("bench", ("ONLY", "CLOCK", "ROUNDS", "CPUS", *COMMON_OPTIONS))
    names, clocks = options.subset("ONLY", list(WORKLOADS)), options.subset("CLOCK", list(CLOCKS))
    rounds, cpus = options.number("ROUNDS", 3, 1, 99), options.number("CPUS", 1, 1, 8)
    base = replace(Workshop.open(options).guest("fast", "rust", None), links=1, cpus=cpus)

    sections, missed = [], []
    for clock in clocks:
        guest = replace(base, icount=clock == "icount")
        say(f"Measuring on the {clock} clock")
        samples = measure(guest, names, rounds)
        title = f"{CLOCKS[clock]}, {guest.chosen_accelerator().upper()}"
        sections.append(f"{title}\n{report.table(samples, names, judged=guest.icount)}")
        if guest.icount:
            missed = report.misses(samples, names)
    method = (
        f"SMC-R over rxe with CPUS={cpus}. Medians of {rounds} interleaved runs; "
        "spread is (max - min) / median."
    )
    print(*sections, method, sep="\n\n", flush=True)
    if missed:
        raise LabError(
            f"the Rust layer missed its target on {', '.join(missed)}",
            "compare the shortfall with the spread; ROUNDS=9 tells noise from a regression",
        )
    return 0


sys.exit(cli.run(main))
