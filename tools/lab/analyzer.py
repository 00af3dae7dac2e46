# SPDX-License-Identifier: GPL-2.0
"""make rust-analyzer: kbuild's rust-project.json, changed to lead into the checkout.

A crate that is all ours only needs its root moved. The kernel crate is in two places, so
rust-analyzer gets a copy of the kernel's part whose `mod` lines name our part.
"""

import json
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lab import host, paths
from lab.errors import LabError
from lab.options import Options
from lab.workshop import Workshop

Crate = dict[str, Any]

KERNEL_CRATE = "rust/kernel"
#: kbuild looks for crates only in drivers/ and samples/.
LAYER_ROOT = "net/smc/wr/smc_wr_rs.rs"
#: So that the unit tests are not shown as inactive code.
TEST_OPTIONS = ["CONFIG_KUNIT", 'CONFIG_KUNIT="y"', "CONFIG_SMC_WR_KUNIT_TEST"]


def graft(crate: Path, repo: Path, files: Collection[str]) -> None:
    """Make a copy of the kernel crate take our modules from the checkout."""
    ours = [Path(n).relative_to(KERNEL_CRATE) for n in files if n.startswith(f"{KERNEL_CRATE}/")]
    for module in ours:
        (crate / module).unlink()
        parent = module.parent.with_suffix(".rs") if module.parent.name else Path("lib.rs")
        if module.suffix != ".rs" or parent in ours:
            continue
        declaring = (
            crate / parent if (crate / parent).exists() else crate / module.parent / "mod.rs"
        )
        # With #[path] on the module itself, its own modules would be sought beside its file.
        directory = json.dumps(str(repo / KERNEL_CRATE / module.parent), ensure_ascii=False)
        name, text = module.stem, declaring.read_text()
        line = re.search(rf"^(pub\S* )?mod {name};", text, re.MULTILINE)
        if not line:
            raise LabError(f"{parent} does not declare {module}", "add its 'mod' line in patches/")
        inline = f"#[path = {directory}] mod {name}_checkout {{ pub mod {name}; }}"
        use = f"{line[1] or ''}use self::{name}_checkout::{name};"
        declaring.write_text(f"{text[: line.start()]}{use} {inline}{text[line.end() :]}")


def redirect(
    crates: list[Crate], tree: Path, kernel: Path, repo: Path, files: Collection[str]
) -> list[Crate]:
    """Our crates, rooted in the checkout, after the libraries that they use."""
    last = next(n for n, crate in enumerate(crates) if crate["display_name"] == "kernel")
    # Dependencies are by position, and all of them come no later than the kernel crate.
    libraries = [crate | {"is_workspace_member": False} for crate in crates[:last]]
    source = crates[last]["source"]
    generated = [name for name in source["include_dirs"] if name != str(tree / KERNEL_CRATE)]
    directories = [str(kernel), str(repo / KERNEL_CRATE), *generated]
    members = [
        crates[last]
        | {"root_module": str(kernel / "lib.rs"), "source": source | {"include_dirs": directories}}
    ]
    in_checkout = {str(tree / name): str(repo / name) for name in files}
    for crate in crates[last + 1 :]:
        if root := in_checkout.get(crate["root_module"]):
            members.append(crate | {"root_module": root})
    # Every module's crate has the same dependencies and options.
    layer = {"display_name": Path(LAYER_ROOT).stem, "root_module": str(repo / LAYER_ROOT)}
    members.append(members[-1] | layer)
    return libraries + [crate | {"cfg": [*crate["cfg"], *TEST_OPTIONS]} for crate in members]


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("rust-analyzer", ("KDIR",))
    build = Workshop.open(options).build("fast")
    host.install(["rust-web-analyzer"])
    tree, files = build.source.tree.root.resolve(), build.overlay.files
    kernel = build.source.home / "analyzer" / paths.digest(str(paths.REPO))
    with build.configured():
        build.make("Building the bindings and macros", "prepare")
        build.make("Describing the crates", "rust-analyzer")
        project = json.loads((build.output / "rust-project.json").read_text())
        shutil.rmtree(kernel, ignore_errors=True)
        shutil.copytree(tree / KERNEL_CRATE, kernel)
        graft(kernel, paths.REPO, files)
    project["crates"] = redirect(project["crates"], tree, kernel, paths.REPO, files)
    path = paths.REPO / "rust-project.json"
    path.write_text(json.dumps(project, indent=1))
    print(path)
    return 0
