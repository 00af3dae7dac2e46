# SPDX-License-Identifier: GPL-2.0
"""make drivers: the real adapters' drivers, in one kernel with the layer."""

from dataclasses import replace

from lab import kconfig, ktap, parts, testing
from lab.options import Options
from lab.workshop import COMMON_OPTIONS, Workshop

FLAVOUR = "drivers"


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("drivers", COMMON_OPTIONS)
    workshop = replace(Workshop.open(options), fragments={FLAVOUR: kconfig.fragments(FLAVOUR)})
    guest = replace(workshop.guest(FLAVOUR, "rust", None), links=0, cpus=1)
    results = parts.run_programs("drivers", guest, [("drivers", "smc-drivers")])
    ktap.show_failures(results)
    return testing.conclude(results)
