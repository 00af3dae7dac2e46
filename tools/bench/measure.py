# SPDX-License-Identifier: GPL-2.0
"""Runs the workloads in one guest, with the layers taking turns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bench.workloads import WORKLOADS
from lab.errors import LabError
from lab.guest import Guest, each_line
from lab.options import LAYERS
from lab.process import say

#: Rates by workload and layer, one a round.
Samples = dict[tuple[str, str], list[float]]

SAMPLE = re.compile(r"^sample (\S+) (\S+) result transport=SMC-R (.*)$", re.MULTILINE)
SECONDS_PER_ROUND = 600
WARMUP_SHARE = 0.25
# An emulated CPU does far less in a real second than in a billion instructions.
WALL_STRETCH = 3


def script(names: Sequence[str], rounds: int, stretch: float) -> str:
    """The guest's command. The order of the layers alternates, so that drift favours neither."""
    lines = ["set -e"]
    for number in range(rounds):
        for layer in LAYERS[:: -1 if number % 2 else 1]:
            lines.append(f"smc-layer {layer}")
            for name in names:
                workload = WORKLOADS[name]
                seconds = workload.seconds * stretch
                lines += [
                    f"result=$(smc_traffic pair $SERVER_ADDR {workload.arguments} "
                    f"--warmup {seconds * WARMUP_SHARE:g} --seconds {seconds:g})",
                    f'echo "sample {name} $(smc-layer) $result"',
                ]
    return "\n".join(lines)


def parse(output: str, names: Sequence[str], rounds: int) -> Samples:
    """The samples in a guest's output. Fails unless all are there."""
    samples: Samples = defaultdict(list)
    for name, layer, rest in SAMPLE.findall(output):
        fields, workload = dict(word.split("=") for word in rest.split()), WORKLOADS[name]
        samples[name, layer].append(float(fields[workload.field]) / workload.unit_size)
    for name in names:
        for layer in LAYERS:
            if len(samples[name, layer]) != rounds or min(samples[name, layer]) <= 0:
                raise LabError(
                    f"{name} on the {layer} layer did not give {rounds} measurements",
                    "read the guest's output above",
                    output,
                )
    return samples


def _progress(line: str) -> None:
    if sample := SAMPLE.match(line):
        say(f"  {sample[1]} on {sample[2]}")


def measure(guest: Guest, names: Sequence[str], rounds: int) -> Samples:
    """Boot `guest` and take all samples on its clock."""
    command = script(names, rounds, 1 if guest.icount else WALL_STRETCH)
    guest = replace(guest, command=command, timeout=rounds * SECONDS_PER_ROUND)
    outcome = guest.run(each_line(_progress))
    outcome.check(quote_output=True)
    return parse(outcome.output, names, rounds)
