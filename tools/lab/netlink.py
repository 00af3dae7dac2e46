# SPDX-License-Identifier: GPL-2.0
"""Checks the netlink family against its spec, with the kernel's own ynl."""

import difflib
import shutil
import sys
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path

from lab import host
from lab.ktap import Result
from lab.parts import run_programs
from lab.paths import LAB, REPO
from lab.process import capture, environment
from lab.workshop import Workshop

SPEC = "Documentation/netlink/specs/smc_wr.yaml"
SCHEMA = "Documentation/netlink/genetlink-legacy.yaml"
YNL = "tools/net/ynl/pyynl"
#: Each file, and what makes ynl_gen_c.py write it.
GENERATED = {
    "include/uapi/linux/smc_wr.h": ("--mode=uapi", "--header"),
    "net/smc/smc_wr_netlink_gen.h": ("--mode=kernel", "--header"),
    "net/smc/smc_wr_netlink_gen.c": ("--mode=kernel", "--source"),
}
PYTHON = Path(sys.executable).resolve()


def _is_current(name: str, tree: Path, scratch: Path) -> Result:
    """The generator also holds the spec to the kernel's schema."""
    fresh = scratch / Path(name).name
    command: list[str | Path] = [PYTHON, tree / YNL / "ynl_gen_c.py", *GENERATED[name]]
    env = environment(PYTHONDONTWRITEBYTECODE="1")
    status, output = capture([*command, "--spec", scratch / SPEC, "-o", fresh], env=env)
    if status == 0:
        kept, wanted = ((path.read_text().splitlines(True)) for path in (REPO / name, fresh))
        output = "".join(difflib.unified_diff(kept, wanted, name, "generated"))
    return Result(f"{name} is what the spec generates", status == 0 and not output, output)


def _add_python(share: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    unused = shutil.ignore_patterns("test", "config-*", "*.so")
    copy = shutil.copytree(library, share / "lib" / library.name, ignore=unused)
    shutil.copytree("/usr/lib/python3/dist-packages/yaml", copy / "yaml", ignore=unused)


def suite(workshop: Workshop) -> list[Result]:
    """Generate the files afresh, and ask the family for everything in a guest."""
    host.install(["python3-jsonschema", "python3-yaml"])
    tree = workshop.source.origin.root
    with tempfile.TemporaryDirectory() as directory:
        share = Path(directory)
        workshop.overlay.files[SPEC].write(share / SPEC)
        shutil.copy(tree / SCHEMA, share / SCHEMA)
        # The generator takes the directory of this file for the top of the tree.
        (share / "MAINTAINERS").touch()
        results = [_is_current(name, tree, share) for name in GENERATED]

        _add_python(share)
        shutil.copytree(tree / YNL / "lib", share / "ynl")
        shutil.copy(LAB / "tests/guest_ynl.py", share)
        guest = replace(
            workshop.guest("fast", "rust", None),
            cpus=1,
            icount=True,
            share=share,
            programs=[PYTHON],
            settings={"SMC_DEVICE": "mlx5", "PYTHONHOME": "/share"},
        )
        return results + run_programs("ynl", guest, [("ynl", f"{PYTHON.name} guest_ynl.py {SPEC}")])
