# SPDX-License-Identifier: GPL-2.0
"""Runs other programs: with progress, with a log, and never outliving us."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO

from lab.errors import FULL_DISK_REMEDY, LabError

Command = Sequence[str | Path]

# Debian's own programs only: a rustup toolchain, for one, has no library source.
SYSTEM_PATH = "/usr/bin:/usr/sbin:/bin:/sbin"
PROGRESS_SECONDS = 20

#: Set on an interrupt, so that every thread stops the program that it waits for.
#: It is no threading.Event, whose lock a signal's handler can find held by its own thread.
interrupt = SimpleNamespace(happened=False)


def say(message: str) -> None:
    """Report progress. Standard output is kept for results."""
    # One write, or another thread's line can come before the newline.
    print(f"smc-wr: {message}\n", end="", file=sys.stderr, flush=True)


def tail(text: str, lines: int = 40) -> str:
    """The end of a log."""
    return "\n".join(text.splitlines()[-lines:])


def environment(**extra: str) -> dict[str, str]:
    """The user's environment, proxies included, without the make that started us."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS", "LAB_"))}
    return kept | {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8"} | extra


def missing_tool(name: str | Path) -> LabError:
    """The error for a program that is not there."""
    return LabError(
        f"the program '{name}' is missing",
        "install or reinstall the Debian package that provides it",
    )


def capture(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> tuple[int, str]:
    """Run a quick command, and give its exit status and all that it printed."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env or environment(),
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except FileNotFoundError as error:
        raise missing_tool(command[0]) from error
    return done.returncode, done.stdout.decode(errors="replace")


@contextmanager
def started(
    command: Command,
    output: IO[bytes],
    *,
    terminal: bool = False,
    inherit: Sequence[int] = (),
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command, and end it and its children when the block ends.

    With `terminal`, it has our standard input and output, and only its errors go to `output`.
    """
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env or environment(),
            stdin=None if terminal else subprocess.DEVNULL,
            stdout=None if terminal else output,
            stderr=output,
            pass_fds=inherit,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise missing_tool(command[0]) from error
    try:
        yield child
    finally:
        # SIGTERM first: it lets make delete a half-written target.
        for how in (signal.SIGTERM, signal.SIGKILL):
            if child.poll() is None:
                os.killpg(child.pid, how)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(5)


def has_ended(child: subprocess.Popen[bytes]) -> bool:
    """Wait a moment for a program, and tell whether it has ended."""
    time.sleep(0.05)
    if interrupt.happened:
        raise KeyboardInterrupt
    return child.poll() is not None


def step(
    title: str,
    command: Command,
    *,
    log: Path,
    remedy: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run a long command into a log, with a sign of life now and then. Give its output."""
    say(title)
    log.parent.mkdir(parents=True, exist_ok=True)
    start = reported = time.monotonic()
    with log.open("wb") as output, started(command, output, cwd=cwd, env=env) as child:
        while not has_ended(child):
            if time.monotonic() - reported >= PROGRESS_SECONDS:
                reported = time.monotonic()
                minutes, seconds = divmod(int(reported - start), 60)
                latest = " ".join(tail(log.read_text(errors="replace"), 1).split())
                say(f"  {minutes}:{seconds:02} {latest[:70]}")
    text = log.read_text(errors="replace")
    if child.returncode == 0:
        return text
    # On a full disk, the complaint may not have reached the log.
    if "No space left on device" in text or os.statvfs(log).f_bavail == 0:
        raise LabError(f"the disk is full: '{title}' stopped", FULL_DISK_REMEDY, tail(text, 5))
    raise LabError(f"'{title}' failed; the whole log is {log}", remedy, tail(text, 120))
