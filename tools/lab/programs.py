# SPDX-License-Identifier: GPL-2.0
"""Other people's test suites and servers, unchanged, over SMC-R. The guest runs smc-programs."""

import os
import platform
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lab import download, host, paths
from lab.ktap import Result
from lab.parts import NO_KUNIT, run_programs
from lab.process import step
from lab.workshop import Workshop

#: Those of liburing's tests that use TCP.
URING_TESTS = (
    *("232c93d07b74", "accept", "accept-link", "accept-non-empty", "accept-reuse", "connect"),
    *("recv-msgall-stream", "shutdown", "socket-nb", "socket-rw", "socket-rw-eagain"),
)
#: By Debian's release.
POSTGRESQL_VERSIONS = {"12": "15", "13": "17"}


def _built(package: str, script: str) -> Path:
    """The directory $out, as a script fills it from a source package. It has the CPUs in $jobs."""
    programs = paths.cache() / "tools" / f"{package}-{paths.digest(script)}"
    with paths.locked(package), tempfile.TemporaryDirectory() as scratch:
        if not programs.exists():
            host.install(["cmake", "dpkg-dev"])
            source = download.source_package(package, Path(scratch))
            jobs = str(len(os.sched_getaffinity(0)))
            with paths.published(programs) as partial:
                step(
                    f"Building the tests of {package}",
                    ["env", f"out={partial}", f"jobs={jobs}", "sh", "-ec", script],
                    cwd=source,
                    log=paths.cache() / f"logs/{package}.log",
                    remedy="fix the first error in the log",
                )
    return programs


def _run(
    case: str, workshop: Workshop, programs: Sequence[Path], share: Path | None = None
) -> list[Result]:
    guest = replace(
        workshop.guest("fast", "rust", None),
        links=0,
        cpus=1,
        icount=True,
        programs=programs,
        share=share,
        kernel_arguments=[NO_KUNIT],
    )
    return run_programs(case, guest, [("programs", f"SMC_DEVICE=mlx5 smc-programs {case}")])


def libuv(workshop: Workshop) -> list[Result]:
    """libuv's tests of TCP."""
    script = (
        "cmake -B build -DLIBUV_BUILD_TESTS=ON; cmake --build build -j $jobs -t uv_run_tests_a;"
        'cp build/uv_run_tests_a "$out"'
    )
    return _run("libuv", workshop, [_built("libuv1", script) / "uv_run_tests_a"])


def liburing(workshop: Workshop) -> list[Result]:
    """liburing's tests of TCP."""
    tests = " ".join(f"{name}.t" for name in URING_TESTS)
    script = f'./configure; make -j $jobs -C src; cd test; make -j $jobs {tests}; cp {tests} "$out"'
    return _run("liburing", workshop, sorted(_built("liburing", script).iterdir()))


def nginx(workshop: Workshop) -> list[Result]:
    """nginx and curl."""
    host.install(["curl"])
    return _run("nginx", workshop, [host.nginx(), Path("/usr/bin/curl")])


def postgresql(workshop: Workshop) -> list[Result]:
    """PostgreSQL and pgbench. They run from the share, where they find their files."""
    version = POSTGRESQL_VERSIONS[platform.freedesktop_os_release()["VERSION_ID"]]
    packages = [f"postgresql-{part}" for part in (version, f"client-{version}")]
    root = host.unpacked("postgresql", [*packages, "postgresql-common", "postgresql-client-common"])
    programs = root / f"usr/lib/postgresql/{version}/bin"
    for_their_libraries = [programs / name for name in ("postgres", "psql", "pgbench", "initdb")]
    return _run("postgresql", workshop, for_their_libraries, root)
