# SPDX-License-Identifier: GPL-2.0
"""make cross: compiles our code, and no whole kernel, for other architectures."""

import re
from dataclasses import dataclass
from pathlib import Path

from lab import kconfig, ktap, lints, paths, testing
from lab.kernel import Build
from lab.ktap import Result
from lab.options import Options
from lab.overlay import Overlay
from lab.process import capture
from lab.workshop import Workshop

#: By kbuild's ARCH: the machine and the byte order, in llvm-readelf's words.
ARCHITECTURES = {"arm64": ("AArch64", "little endian"), "s390": ("IBM S/390", "big endian")}
#: Each object, and part of a symbol that shows our code to be in it.
OBJECTS = {
    "rust/kernel.o": "2ib2cq",
    "rust/helpers/helpers.o": "rust_helper_ib_post_send",
    "net/smc/smc.o": "smc_wr_rs_admit",
    "drivers/infiniband/sw/ibtest/ib_test.o": "init_module",
    "drivers/infiniband/ulp/verbs_test/ib_verbs_test.o": "init_module",
    "samples/rust/rust_ib_pingpong.o": "init_module",
}
C_WARNING = re.compile(r"^(\S+?):\d+:\d+: warning: .*\n", re.MULTILINE)


@dataclass(frozen=True)
class CrossBuild(Build):
    """A build directory whose flavour is an architecture."""

    def make(self, title: str, *arguments: str) -> str:
        return super().make(title, f"ARCH={self.flavour}", *arguments)

    def check(self) -> list[Result]:
        """Compile the objects, and judge them and the compilers' messages."""
        with self.configured():
            paths.require_space(self.output, 300, "the cross build")
            # A compiler repeats no warning about an object that is up to date.
            for name in OBJECTS:
                (self.output / name).unlink(missing_ok=True)
            for stale in (self.output / "net/smc").rglob("*.o"):
                stale.unlink()
            log = self.make(f"Compiling for {self.flavour}", *OBJECTS)
            results = [
                judge_object(self.flavour, name, self._describe(self.output / name))
                for name in OBJECTS
            ]
        warnings = our_warnings(log, self.overlay)
        return [*results, Result(f"{self.flavour}: no warning", not warnings, "".join(warnings))]

    def _describe(self, path: Path) -> str:
        readelf = self.toolchain.llvm / "bin/llvm-readelf"
        return capture([readelf, "--file-header", "--symbols", "--wide", path])[1]


def judge_object(architecture: str, name: str, description: str) -> Result:
    """Whether llvm-readelf describes an object for `architecture` that defines our code."""
    machine, order = ARCHITECTURES[architecture]
    wanted = (rf"Machine: +{machine}$", rf"Data: .*, {order}$", rf" FUNC .* \d+ \S*{OBJECTS[name]}")
    missing = [pattern for pattern in wanted if not re.search(pattern, description, re.MULTILINE)]
    detail = f"llvm-readelf printed no line like {missing}"
    return Result(f"{architecture}: {name} is {machine}, {order}", not missing, detail)


def our_warnings(log: str, overlay: Overlay) -> list[str]:
    """What rustc said of our files, and clang of those and of the ones that we patch."""
    endings = tuple(f"/{name}" for name in (*overlay.files, *overlay.patched_paths()))
    of_c = [found[0] for found in C_WARNING.finditer(log) if f"/{found[1]}".endswith(endings)]
    return [*lints.our_diagnostics(log, overlay, ""), *of_c]


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("cross", ("ONLY", "KDIR"))
    architectures = options.subset("ONLY", list(ARCHITECTURES))
    workshop = Workshop.open(options)
    results: list[Result] = []
    for name in architectures:
        fragments = kconfig.fragments(name, base="cross")
        build = CrossBuild(workshop.source, workshop.toolchain, workshop.overlay, name, fragments)
        found = build.check()
        print(*(f"ok {result.name}\n" for result in found if result.passed), sep="", end="")
        ktap.show_failures(found)
        results += found
    return testing.conclude(results)
