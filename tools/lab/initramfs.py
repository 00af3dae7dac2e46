# SPDX-License-Identifier: GPL-2.0
"""The guest's root file system, made of the host's own programs."""

import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab import tool
from lab.errors import FULL_DISK_REMEDY, LabError
from lab.kernel import Image
from lab.paths import LAB, write_if_changed
from lab.process import SYSTEM_PATH, capture, missing_tool

# /bin/sh is dash, because busybox's shell would run its own ip instead of iproute2's.
PROGRAMS = ("dash", "bash", "ip", "rdma", "tc", "ss", "kmod", "nice", "chrt")
# One program, which acts by the name that it is called by.
REDIS_SERVER = "redis-check-rdb"
REDIS_PROGRAMS = (REDIS_SERVER, "redis-cli", "redis-benchmark")
ALIASES = {"sh": "dash", "redis-server": REDIS_SERVER} | dict.fromkeys(
    ("modprobe", "insmod", "rmmod", "lsmod", "modinfo", "depmod"), "kmod"
)
MOUNT_POINTS = ("dev", "proc", "sys", "tmp", "run", "root", "share")
PACK = "find . -mindepth 1 -print0 | sort -z | busybox cpio -o0 -H newc -R 0:0"


def copy(root: Path, name: str, source: Path) -> None:
    """Add a file of the host's, or a directory with all that it holds."""
    place = root / name.lstrip("/")
    if source.is_dir():
        for child in source.iterdir():
            copy(place, child.name, child)
    else:
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, place)


def pack(trees: Sequence[Path], initramfs: Path) -> None:
    """An archive for each directory. The kernel unpacks them in turn, one over the other."""
    for tree in trees:
        command: list[str | Path] = ["bash", "-o", "pipefail", "-c", f'{PACK} >>"$0"', initramfs]
        status, output = capture(command, cwd=tree)
        if status:
            raise LabError(f"{tree} could not be packed for the guest", FULL_DISK_REMEDY, output)


def _find(name: str) -> Path:
    found = shutil.which(name, path=SYSTEM_PATH)
    if not found:
        raise missing_tool(name)
    return Path(found)


def _add_programs(root: Path, selftests: Path, extra: Sequence[Path]) -> None:
    programs = [*map(_find, (*PROGRAMS, *REDIS_PROGRAMS, "busybox")), *extra]
    for program in programs:
        copy(root, f"/bin/{program.name}", program)
    copy(root, "/opt/selftests", selftests)
    installed = tool.build()
    for name in ("bin/smc-wr", "lib/smc-wr/libsmc_wr_preload.so"):
        copy(root, f"/{name}", installed / name)
        programs.append(installed / name)

    compiled = [p for p in selftests.iterdir() if p.is_file() and p.read_bytes()[:4] == b"\x7fELF"]
    _, needs = capture(["ldd", *programs, *compiled])
    if lost := re.search(r"(\S+) => not found", needs):
        raise LabError(f"the library {lost[1]} is missing", "reinstall the package that holds it")
    for library in sorted(set(re.findall(r"(/\S+) \(0x", needs))):
        copy(root, library, Path(library))
    # glibc loads this one on demand, to end a thread.
    unwinder = "/lib/x86_64-linux-gnu/libgcc_s.so.1"
    copy(root, unwinder, Path(unwinder))


def fill(
    root: Path,
    image: Image,
    selftests: Path,
    programs: Sequence[Path],
    modules: Mapping[str, Path | None],
) -> None:
    """Lay out the system, with `programs` in /bin and each of `modules` in its place."""
    _add_programs(root, selftests, programs)
    copy(root, "/", LAB / "rootfs")
    copy(root, "/", image.root)
    for place, built in modules.items():
        if built:
            copy(root, place, built)
    for directory in MOUNT_POINTS:
        (root / directory).mkdir()
    write_if_changed(
        root / "etc/passwd", b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"
    )
    write_if_changed(root / "etc/group", b"root:x:0:\nnogroup:x:65534:\n")
    write_if_changed(root / "etc/hosts", b"127.0.0.1 localhost\n")
    # Last, so that nothing is written through them.
    applets = dict.fromkeys(capture(["busybox", "--list"])[1].split(), "busybox")
    links = {f"bin/{name}": program for name, program in (applets | ALIASES).items()}
    for link, target in (links | {"sbin": "bin", "usr/bin": "../bin", "var/run": "../run"}).items():
        if not (root / link).exists():
            (root / link).parent.mkdir(exist_ok=True)
            (root / link).symlink_to(target)


def add_command(root: Path, settings: Mapping[str, str], command: str | None) -> None:
    """Have init export `settings`, and then run `command` or else a shell."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
    write_if_changed(root / "etc/lab/settings", exports.encode())
    if command is not None:
        (root / "etc/lab/command").write_text(f"{command}\n", errors="surrogateescape")
