# SPDX-License-Identifier: GPL-2.0
"""Builds the kselftests on the host, for the guest's /opt/selftests."""

import os
import tempfile
from pathlib import Path

from lab import paths
from lab.overlay import Overlay
from lab.process import step
from lab.source import Source

DIRECTORY = "tools/testing/selftests/net/smc"
BUILDS_KEPT = 16


def build(source: Source, overlay: Overlay) -> Path:
    """The installed selftests, which are built unless the cache has them."""
    inputs = (f"{DIRECTORY}/", "include/uapi/")
    files = {name: file for name, file in overlay.files.items() if name.startswith(inputs)}

    def install(installed: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, file in files.items():
                file.write(Path(scratch, name))
            step(
                "Building the selftests",
                [
                    *("make", f"-j{len(os.sched_getaffinity(0))}", "install"),
                    f"KSFT_DIR={source.origin.root}/tools/testing/selftests",
                    f"OUTPUT={scratch}",
                    f"INSTALL_PATH={installed}",
                ],
                cwd=Path(scratch, DIRECTORY),
                log=paths.cache() / "logs/selftests.log",
                remedy=f"fix the first error in {DIRECTORY}",
            )

    entry = paths.cache() / "selftests" / paths.digest(source.identity, repr(files))
    return paths.cached(entry, paths.locked("selftests"), install, BUILDS_KEPT)
