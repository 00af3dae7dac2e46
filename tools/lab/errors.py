# SPDX-License-Identifier: GPL-2.0
"""The one kind of failure that users see."""

import errno

FULL_DISK_REMEDY = "free some space, or set SMC_WR_CACHE to a directory on a larger disk"


class LabError(Exception):
    """A failure with a known cause and something to do about it."""

    def __init__(self, cause: str, remedy: str, detail: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.detail = detail

    def __str__(self) -> str:
        detail = f"{self.detail.rstrip()}\n" if self.detail.strip() else ""
        return f"{detail}error: {self.cause}\nremedy: {self.remedy}"


def from_os_error(error: OSError) -> LabError:
    """Explain a failed system call."""
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return LabError(f"the disk is full{where}", FULL_DISK_REMEDY)
    return LabError(
        f"{error.strerror or error}{where}", "check the path and its permissions, then run again"
    )
