# SPDX-License-Identifier: GPL-2.0
"""python3 -m lab TARGET, as the Makefile calls it."""

import sys

from lab import apply, cli, vm

TARGETS = {"vm": vm.main, "apply": apply.apply, "unapply": apply.unapply}

sys.exit(cli.run(TARGETS[sys.argv[1]]))
