# SPDX-License-Identifier: GPL-2.0
"""python3 -m lab TARGET, as the Makefile calls it."""

import sys

from lab import apply, cli, cross, demo, drivers, soak, testing, vm

TARGETS = {
    "run": demo.main,
    "test": testing.main,
    "vm": vm.main,
    "soak": soak.main,
    "drivers": drivers.main,
    "cross": cross.main,
    "apply": apply.apply,
    "unapply": apply.unapply,
}

sys.exit(cli.run(TARGETS[sys.argv[1]]))
