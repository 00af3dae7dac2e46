# SPDX-License-Identifier: GPL-2.0
"""What every command shares: options from make, signals, and how a failure is shown."""

import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

from lab import process
from lab.errors import LabError, from_os_error
from lab.options import Options


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # Only once: a second signal must not cut the clean-up short.
    if not process.interrupt.happened:
        process.interrupt.happened = True
        raise KeyboardInterrupt


def run(command: Callable[[Options], int]) -> int:
    """Run a command, and give its exit status."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    try:
        return command(Options(os.environ))
    except LabError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:
        # Nobody reads our output any more, so Python must not try to flush it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(from_os_error(error), file=sys.stderr)
    except KeyboardInterrupt:
        process.say("Interrupted. Run the command again to carry on.")
        return 130
    return 1
