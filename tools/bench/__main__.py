# SPDX-License-Identifier: GPL-2.0
"""python3 -m bench, as the Makefile calls it."""

import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

from bench import chart, measure, report, targets
from bench.measure import Job
from bench.results import Results
from bench.workloads import DEVICES, LOADS, QUICK, SCALING, TUNED, WORKLOADS
from lab import cli, paths
from lab.errors import LabError
from lab.guest import Guest
from lab.options import Options
from lab.process import say
from lab.workshop import COMMON_OPTIONS, Workshop

OPTIONS = ("ONLY", "DEVICE", "QUICK", "CLOCK", "ROUNDS", "CPUS", "OUT")
CLOCKS = {
    "icount": "Instruction clock (a second is 10^9 guest instructions)",
    "wall": "Wall clock (for information: it varies with the host's load)",
}
KEY = (
    "Medians; spread is (max - min) / median. fair: the slowest connection over the mean.\n"
    "For each SMC message, of which an echo has two: instructions in all and in the layer,\n"
    "verbs calls, doorbells and interrupts."
)


def _jobs(devices: Sequence[str], names: Sequence[str], rounds: int, quick: bool) -> list[Job]:
    loads, scaling = ([name for name in names if name in kind] for kind in (LOADS, SCALING))
    builds = ("rust", "c", TUNED[-1]) if quick else ("rust", *TUNED)
    # The builds take turns, so that drift favours none.
    jobs = [Job(d, build, loads) for _ in range(rounds) for d in devices for build in builds]
    jobs += [Job(d, build, scaling) for d in devices for build in ("rust", "rust-srq", "c")]
    return [job for job in jobs if job.workloads]


def _measure(jobs: Sequence[Job], guest: Guest) -> Results:
    # Guests that count instructions do not disturb each other.
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) if guest.icount else 1)
    try:
        batches = pool.map(lambda job: measure.run(job, guest), jobs)
        return Results([sample for batch in batches for sample in batch])
    finally:
        pool.shutdown(cancel_futures=True)


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("bench", (*OPTIONS, *COMMON_OPTIONS))
    quick = options.flag("QUICK")
    names, clocks = options.subset("ONLY", list(WORKLOADS)), options.subset("CLOCK", list(CLOCKS))
    if quick and not options.text("ONLY").strip():
        names = list(QUICK)
    if quick and not options.text("CLOCK").strip():
        clocks = ["icount"]
    devices = options.subset("DEVICE", list(DEVICES))
    rounds = options.number("ROUNDS", 1 if quick else 3, 1, 99)
    cpus, out = options.number("CPUS", 1, 1, 8), options.output(paths.cache() / "bench")
    base = replace(Workshop.open(options).guest("fast", "rust", None), links=1, cpus=cpus)

    record: dict[str, object] = {"cpus": cpus}
    verdicts: list[targets.Verdict] = []
    for clock in clocks:
        guest = replace(base, icount=clock == "icount")
        chosen = [name for name in names if guest.icount or name in LOADS]
        say(f"Measuring on the {clock} clock")
        results = _measure(_jobs(devices, chosen, rounds, quick), guest)
        record[clock] = [asdict(sample) for sample in results.samples]
        sections = [f"{CLOCKS[clock]}, {guest.chosen_accelerator().upper()}", report.rates(results)]
        if guest.icount:
            verdicts = targets.judge(results)
            record["targets"] = [asdict(verdict) | {"met": verdict.met} for verdict in verdicts]
            sections += [KEY, report.memory(results), report.targets(verdicts)]
            (out / "bench.svg").write_text(chart.svg(results))
        (out / "bench.json").write_text(json.dumps(record, indent=1))
        print(*filter(None, sections), "", sep="\n\n", flush=True)

    print(f"Samples, profiles and the chart are in {out}")
    if missed := [verdict for verdict in verdicts if not verdict.met]:
        raise LabError(
            f"the Rust layer missed {len(missed)} of {len(verdicts)} targets",
            "Documentation/networking/smc-wr/performance.rst lists those that it is known to miss",
        )
    return 0


sys.exit(cli.run(main))
