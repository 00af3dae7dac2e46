# SPDX-License-Identifier: GPL-2.0
"""Builds one vmlinux per flavour, and both layers' modules for it."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import kconfig, paths
from lab.host import Toolchain
from lab.overlay import Overlay
from lab.process import step
from lab.source import Source

#: Raise this when the same inputs should give a different image.
RECIPE = "3"
IMAGES_KEPT = 16
#: This flavour's Rust is always compiled by clippy, so linting never costs a rebuild.
LINTED_FLAVOUR = "debug"
#: The crate into which kbuild gathers all documentation tests, ours among them.
DOCTESTS = "rust/doctests_kernel_generated.rs"
TEST_MODULES = "tools/testing/selftests/net/smc/test_modules"
#: KASAN would spend most of a guest's time on checking these: the other checkers and the tick.
WITHOUT_KASAN = (
    *("lockdep", "spinlock_debug", "trace_preemptirq", "update", "fair", "build_policy"),
    *("unwind_frame", "stacktrace", "dumpstack_64", "extable", "tree_lookup"),
)


@dataclass(frozen=True)
class Image:
    """A finished build. It never changes, so using it needs no lock."""

    directory: Path
    flavour: str

    @property
    def kernel(self) -> Path:
        """What QEMU boots."""
        return self.directory / "bzImage"

    @property
    def root(self) -> Path:
        """The modules, laid out as the guest sees them."""
        return self.directory / "root"

    @property
    def diagnostics(self) -> Path:
        """What clippy said, in a file for each crate."""
        return self.directory / "clippy"

    def layer(self, name: str) -> Path:
        """The modules of net/smc with one of the two layers."""
        return self.root / "lib/smc-wr" / name


@dataclass(frozen=True)
class Build:
    """One flavour's build directory."""

    source: Source
    toolchain: Toolchain
    overlay: Overlay
    flavour: str
    #: What the flavour adds to tinyconfig.
    fragments: str

    @property
    def output(self) -> Path:
        """kbuild's O=."""
        return self.source.home / "build" / self.flavour

    @property
    def _base(self) -> tuple[str, ...]:
        return (RECIPE, self.source.identity, self.toolchain.identity, self.fragments)

    @property
    def key(self) -> str:
        """Changes whenever the kernel would."""
        return paths.digest(*self._base, self.overlay.kernel_inputs())

    @property
    def _stamp(self) -> Path:
        return self.output / ".built.key"

    def image(self) -> Image:
        """The image of the current inputs, which is built unless the cache has it."""
        entry = paths.cache() / "images" / f"{self.flavour}-{self.key}"
        return Image(paths.cached(entry, self.current(), self._collect, IMAGES_KEPT), self.flavour)

    @contextmanager
    def current(self) -> Iterator[Path]:
        """Give the build directory, up to date, and keep other runs out of it."""
        with paths.locked("build"):
            self.source.sync(self.overlay)
            if paths.read_optional(self._stamp) != self.key.encode():
                self._stamp.unlink(missing_ok=True)
                self._configure()
                self._compile()
                self._stamp.write_text(self.key)
            yield self.output

    @contextmanager
    def configured(self) -> Iterator[None]:
        """Hold the build directory, configured, for other targets of kbuild."""
        with paths.locked("build"):
            self.source.sync(self.overlay)
            self._stamp.unlink(missing_ok=True)
            self._configure()
            yield

    def make(self, title: str, *arguments: str) -> str:
        """Run kbuild, and give its output. The caller holds the build lock."""
        jobs = len(os.sched_getaffinity(0))
        kbuild = ["make", f"-j{jobs}", *self._compiler(), f"O={self.output}"]
        kbuild += self._sanitizer_settings()
        return step(
            title,
            [*kbuild, "-C", self.source.tree.root, *arguments],
            env=self.toolchain.environment(),
            log=self.source.home / f"logs/{self.flavour}.log",
            remedy="fix the first error in the log and run the command again",
        )

    def _compiler(self) -> list[str]:
        return ["LLVM=1"]

    def _sanitizer_settings(self) -> list[str]:
        if self.flavour != "kcsan":
            return [f"KASAN_SANITIZE_{name}.o=n" for name in WITHOUT_KASAN]
        # KCSAN samples. Spread over the whole kernel, it misses even a race on every message.
        watched = sorted(self.source.tree.root.glob("net/smc/*.c"))
        return ["KCSAN_SANITIZE=n", *(f"KCSAN_SANITIZE_{path.stem}.o=y" for path in watched)]

    def _configure(self) -> None:
        inputs = self.overlay.kernel_inputs()
        menus = {n: text for n, text in inputs.items() if b"Kconfig" in n.encode() + text}
        key = paths.digest(*self._base, menus)
        self.output.mkdir(parents=True, exist_ok=True)
        stamp, config = self.output / ".config.key", self.output / ".config"
        if config.exists() and paths.read_optional(stamp) == key.encode():
            return
        # Made aside, so that a refused or unchanged configuration rebuilds nothing.
        draft = self.output / ".config.draft"
        aside = f"KCONFIG_CONFIG={draft.name}"
        self.make(f"Configuring the {self.flavour} kernel", aside, "tinyconfig")
        draft.write_text(draft.read_text() + self.fragments)
        self.make("Adding tools/lab/config", aside, "rustavailable", "olddefconfig")
        kconfig.verify(self.fragments, draft.read_text())
        stamp.unlink(missing_ok=True)
        paths.write_if_changed(config, draft.read_bytes())
        stamp.write_text(key)

    def _our_options(self) -> list[str]:
        config = kconfig.parse((self.output / ".config").read_text())
        return [n for n, value in config.items() if n.startswith("CONFIG_SMC_WR_") and value != "n"]

    @property
    def _c_layer(self) -> Path:
        return self.output.with_name(f"{self.flavour}-c-layer")

    @property
    def _dibs_loopback(self) -> Path:
        return self.output.with_name(f"{self.flavour}-dibs-lo")

    def _dibs_is_a_module(self) -> bool:
        return kconfig.parse((self.output / ".config").read_text()).get("CONFIG_DIBS") == "m"

    def _compile(self) -> None:
        first = not (self.output / "vmlinux").exists()
        paths.require_space(self.output, 1500 if first else 300, "the kernel build")
        clippy = []
        if self.flavour == LINTED_FLAVOUR:
            # A copy, because kbuild rebuilds when the path of its compiler changes.
            wrapper = self.output / "clippy-logged"
            shutil.copy(paths.LAB / "clippy-logged", wrapper)
            clippy = ["CLIPPY=1", f"CLIPPY_DRIVER={wrapper}"]
        note = " (the first time takes 10 to 20 minutes on two cores)" if first else ""
        self.make(f"Building the {self.flavour} kernel{note}", *clippy, "bzImage", "modules")

        # The C layer is the same net/smc with our options off, for make and for the compiler.
        options = self._our_options()
        header = self._c_layer / "options-off.h"
        undefines = "".join(f"#undef {name}\n#undef {name}_MODULE\n" for name in options)
        paths.write_if_changed(header, undefines.encode())
        self.make(
            "Building net/smc with the C layer",
            f"M={self.source.tree.root}/net/smc",
            f"MO={self._c_layer}",
            f"KCFLAGS=-include {header}",
            *(f"{name}=" for name in options),
            "modules",
        )
        # A second dibs.ko, because with its loopback device no socket would take SMC-R.
        if self._dibs_is_a_module():
            self.make(
                "Building dibs with its loopback device",
                f"M={self.source.tree.root}/drivers/dibs",
                f"MO={self._dibs_loopback}",
                "KCFLAGS=-DCONFIG_DIBS_LO=1",
                "CONFIG_DIBS_LO=y",
                "modules",
            )

    def stock(self) -> Path:
        """The modules of net/smc without any patch of ours. They load into the same vmlinux."""
        return self._modules("stock", self.key, lambda: self._pristine("net/smc"))

    def test_modules(self) -> Path:
        """The modules that belong to the selftests. They load beside any net/smc."""
        files = {n: f.data for n, f in self.overlay.files.items() if n.startswith(TEST_MODULES)}
        return self.external("test-modules", {Path(n).name: text for n, text in files.items()})

    def external(self, name: str, sources: Mapping[str, bytes]) -> Path:
        """A directory of modules that need no more of this kernel than its headers."""
        headers = [patch for patch in self.overlay.patches.values() if b"+++ b/include/" in patch]
        key = paths.digest(*self._base, sources, repr(headers))
        return self._modules(name, key, lambda: sources)

    def _modules(self, name: str, key: str, read: Callable[[], Mapping[str, bytes]]) -> Path:
        """The sources are read only if the cache lacks the modules, and under the build lock."""

        def build(modules: Path) -> None:
            copy = self.output.with_name(f"{self.flavour}-{name}")
            for file, content in read().items():
                paths.write_if_changed(copy / file, content)
            self.make(f"Building the modules: {name}", f"M={copy}", "modules")
            _copy_modules(copy, modules)

        entry = paths.cache() / name / f"{self.flavour}-{key}"
        return paths.cached(entry, self.current(), build, IMAGES_KEPT)

    def _pristine(self, directory: str) -> dict[str, bytes]:
        tree = self.source.tree
        names = (path.name for path in (tree.root / directory).iterdir() if path.is_file())
        return {name: file.data for name in names if (file := tree.pristine(f"{directory}/{name}"))}

    def _collect(self, directory: Path) -> None:
        image = Image(directory, self.flavour)
        shutil.copy(self.output / "arch/x86/boot/bzImage", image.kernel)
        for name in ("System.map", ".config"):
            shutil.copy(self.output / name, image.directory)
        if (self.output / "clippy").exists():
            shutil.copytree(self.output / "clippy", image.diagnostics)
            shutil.copy(self.output / DOCTESTS, image.diagnostics / DOCTESTS)

        release = (self.output / "include/config/kernel.release").read_text().strip()
        modules = image.root / "lib/modules" / release
        _copy_modules(self.output, modules / "kernel")
        for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(self.output / name, modules)
        step(
            "Indexing the modules",
            ["depmod", "-b", image.root, release],
            log=self.source.home / "logs/depmod.log",
            remedy="fix the modules' dependencies",
        )
        if self._dibs_is_a_module():
            _copy_modules(self._dibs_loopback, image.root / "lib/smc-wr/dibs-lo")
        # The guest's smc-layer links one of the two layers back into place.
        _copy_modules(self._c_layer, image.layer("c"))
        if "CONFIG_SMC_WR_RUST" in self._our_options():
            (modules / "kernel/net/smc").rename(image.layer("rust"))
        else:
            shutil.rmtree(modules / "kernel/net/smc")


def _copy_modules(built: Path, destination: Path) -> None:
    for line in (built / "modules.order").read_text().split():
        module = Path(line).with_suffix(".ko")
        (destination / module).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built / module, destination / module)
