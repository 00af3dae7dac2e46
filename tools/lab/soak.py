# SPDX-License-Identifier: GPL-2.0
"""make soak: traffic and faults in a random order, for as long as is asked."""

import itertools
import random
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lab import hip09
from lab.guest import Guest
from lab.ktap import Result, show_failures
from lab.options import CAPABLE_PROFILES, HNS_ROCE, SMCR_VERSIONS, Options
from lab.parts import DEBUG_SCALE, NO_KUNIT, run_programs
from lab.process import say
from lab.workshop import COMMON_OPTIONS, Workshop

SCRIPTS = (
    "smc_fault_*.sh",
    *(f"smc_device_{name}.sh" for name in ("errors", "faults", "memory", "messages", "setup")),
    "smc_device_failover.sh",
)
TRAFFIC = [f"smc_test_{name}.sh" for name in ("close", "links", "module", "shared", "sockets")]
#: What needs no fault of the test device, and no packet of rxe.
ON_ADAPTERS = [
    "smc_adapter.sh",
    *(f"smc_fault_{name}.sh" for name in ("failover", "links", "senders", "teardown")),
]
CASES = re.compile(r'^run_(?:device_)?cases "([^"]*)"', re.MULTILINE)
#: Only SMC-Rv2 has long messages, and can be told to make small link groups.
NEED_VERSION_2 = (
    "smc_adapter.sh",
    "smc_test_shared.sh",
    *(f"smc_device_{name}.sh" for name in ("errors", "failover", "messages")),
)
NEED_DEBUG = ("smc_device_memory.sh",)
STEPS_PER_GUEST = 8
#: deep_flush posts 70,000 receives. With one segment each has 8 KiB, which KASAN doubles.
MEGABYTES = 3072
#: What make test runs.
QUICK_SEED, QUICK_STEPS = 1, 2


def _devices(script: str) -> Sequence[str]:
    if script.startswith("smc_device_"):
        return CAPABLE_PROFILES
    return ("rxe",) if script == "smc_fault_network.sh" else ("rxe", "rxe", *CAPABLE_PROFILES)


def steps(selftests: Path, flavour: str, seed: int, adapters: bool = False) -> Iterator[str]:
    """Guest commands without end. Each round has every case once, on a device of its own."""
    dice = random.Random(seed)
    cases = [
        (script.name, case)
        for pattern in (*(ON_ADAPTERS if adapters else SCRIPTS), *TRAFFIC)
        for script in sorted(selftests.glob(pattern))
        if flavour == "debug" or script.name not in NEED_DEBUG
        for names in CASES.findall(script.read_text())
        for case in names.split()
    ]
    while cases:
        for script, case in dice.sample(cases, len(cases)):
            device = HNS_ROCE if adapters else dice.choice(_devices(script))
            only_2 = device == "rxe" or script in NEED_VERSION_2
            version = "2" if only_2 else dice.choice(SMCR_VERSIONS)
            settings = f"SMC_DEVICE={device} SMC_VERSION={version} SMC_SCALE={DEBUG_SCALE}"
            yield f"{settings} SMC_SEED={dice.randrange(1 << 30)} {script} {case}"


def _run(guest: Guest, commands: Sequence[str]) -> list[Result]:
    guest = replace(guest, links=0, kernel_arguments=[NO_KUNIT])
    return run_programs("soak", guest, [(c.split()[-2].removesuffix(".sh"), c) for c in commands])


def quick(workshop: Workshop) -> list[Result]:
    """The same few steps every time."""
    guest = workshop.guest("debug", "rust", None)
    return _run(
        guest, list(itertools.islice(steps(guest.selftests, "debug", QUICK_SEED), QUICK_STEPS))
    )


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("soak", ("MINUTES", "SEED", "FLAVOUR", "CPUS", "DEVICE", *COMMON_OPTIONS))
    minutes, cpus = options.number("MINUTES", 10, 1, 10080), options.number("CPUS", 2, 2, 8)
    seed = options.number("SEED", random.randrange(1 << 30), 0, 1 << 63)
    flavour = options.choice("FLAVOUR", ("debug", "fast", "kcsan"))
    adapters = options.choice("DEVICE", ("any", HNS_ROCE)) == HNS_ROCE
    workshop = Workshop.open(options)
    guest = replace(workshop.guest(flavour, "rust", None), cpus=cpus, megabytes=MEGABYTES)
    same_guest = f"make vm FLAVOUR={flavour} CPUS={cpus} MEMORY={MEGABYTES} LINKS=0"
    if adapters:
        guest, same_guest = hip09.equip(guest, workshop), f"{same_guest} DEVICE={HNS_ROCE}"

    say(f"Soaking for {minutes} minutes with SEED={seed}")
    deadline, done, failures = time.monotonic() + 60 * minutes, 0, 0
    endless = steps(guest.selftests, flavour, seed, adapters)
    while time.monotonic() < deadline:
        commands = list(itertools.islice(endless, STEPS_PER_GUEST))
        if failed := [result for result in _run(guest, commands) if not result.passed]:
            show_failures(failed)
            replay = f"{same_guest} CMD='{' && '.join(commands)}'"
            print(f"To replay this guest:\n  {replay}", flush=True)
        done, failures = done + len(commands), failures + len(failed)
    print(f"{done} steps and {failures} failures with SEED={seed}")
    return 1 if failures else 0
