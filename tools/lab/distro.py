# SPDX-License-Identifier: GPL-2.0
"""make test-distro: Debian's cloud kernel with the layer, in a Debian system under systemd."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lab import (
    deb,
    deb_trial,
    demo,
    download,
    host,
    initramfs,
    kconfig,
    ktap,
    paths,
    selftests,
    suites,
    testing,
    tool,
)
from lab.guest import DEFAULT_TIMEOUT, Guest, to_stdout
from lab.kernel import Image
from lab.options import Options
from lab.parts import SHORT_SCALE, run_programs
from lab.process import environment, step
from lab.workshop import COMMON_OPTIONS, Workshop

FLAVOUR = "distro"
KEPT = 2
#: Beside Debian's essential packages.
INSTALLED = ("iproute2", "kmod", "libmnl0", "mount", "redis-server", "systemd-sysv", "udev")
#: The guest installs neither, and compressing the symbols takes long.
PROFILES = ("pkg.linux-upstream.nokerneldbg", "pkg.linux-upstream.nokernelheaders")
KERNEL_ARGUMENTS = (
    *("rdinit=/sbin/init", "module.sig_enforce=1"),
    *("systemd.wants=lab.service", "systemd.mask=serial-getty@ttyS0.service"),
)
SERVICE = b"[Service]\nExecStart=/opt/lab/distro-command\nLimitNOFILE=16384\n"
#: The image gives every file to root, and Redis's service does not run as root.
OWNERS = b"".join(b"Z /%s/redis - redis redis\n" % top for top in (b"etc", b"var/lib", b"var/log"))
TESTS = paths.LAB / "distro-tests"
STEPS_SOURCES = ("common.c", "parse.c", "pattern.c", "steps_*.c", "smc_steps.c")
#: libmnl has no static build, so this leaves out diag.c, which steps on TCP never call.
STATIC_GCC = ("gcc", "-static", "-D_GNU_SOURCE", "-Wl,--unresolved-symbols=ignore-all")
#: What units.sh expects to find restored.
AT_BOOT = b"eid = from-boot\n"


def configuration(debian: str, additions: str) -> str:
    """Debian's configuration, with no module but those of `additions`."""
    values = {name: "n" if value == "m" else value for name, value in kconfig.parse(debian).items()}
    return "".join(
        f"{name}={value}\n" for name, value in (values | kconfig.parse(additions)).items()
    )


class DistroBuild(deb.CustomBuild):
    """A build that insists on what makes it Debian's, which Kconfig would drop without a word."""

    def _configure(self) -> None:
        super()._configure()
        debian = "CC_IS_GCC DEBUG_INFO_BTF_MODULES MODULE_SIG_ALL RUST_OVERFLOW_CHECKS MPTCP"
        wanted = "".join(f"CONFIG_{option}=y\n" for option in debian.split())
        kconfig.verify(wanted + kconfig.fragment(FLAVOUR), (self.output / ".config").read_text())


@dataclass(frozen=True)
class SystemdGuest(Guest):
    """A guest whose root file system is in memory. `share` is copied into it."""

    #: In place of the package's /etc/smc-wr.conf.
    tool_configuration: bytes | None = None

    def _lay_out(self, root: Path, settings: Mapping[str, str]) -> list[Path]:
        initramfs.copy(root, "/opt/selftests", self.selftests)
        initramfs.copy(root, "/opt/lab", paths.LAB / "rootfs/bin")
        initramfs.copy(root, "/opt/lab", TESTS)
        initramfs.copy(root, "/opt/lab", _unswitchable_programs())
        initramfs.copy(root, "/opt/lab/distro-command", paths.LAB / "distro-command")
        paths.write_if_changed(root / "etc/systemd/system/lab.service", SERVICE)
        paths.write_if_changed(root / "etc/tmpfiles.d/lab.conf", OWNERS)
        if self.tool_configuration:
            paths.write_if_changed(root / "etc/smc-wr.conf", self.tool_configuration)
        if self.share:
            initramfs.copy(root, "/share", self.share)
        initramfs.add_command(root, settings, self.command)
        return [self.image.directory.parent, root]


def _unswitchable_programs() -> Path:
    """A Go server and a static client, which no preload reaches."""
    server, directory = TESTS / "echo.go", paths.REPO / selftests.DIRECTORY
    client = [path for pattern in STEPS_SOURCES for path in sorted(directory.glob(pattern))]
    builds = paths.cache() / FLAVOUR / "programs"
    built = builds / paths.digest(*(path.read_text() for path in (server, *client)))
    with paths.locked(FLAVOUR):
        if not paths.reuse(built):
            host.install(["golang-go"])
            with paths.published(built) as partial:
                commands: list[list[str | Path]] = [
                    ["go", "build", "-o", partial / "go_echo", server],
                    [*STATIC_GCC, "-o", partial / "static_steps", *client],
                ]
                for command in commands:
                    step(
                        f"Compiling {command[-1]}",
                        command,
                        env=environment(CGO_ENABLED="0", GOCACHE=str(builds.with_name("go"))),
                        log=paths.cache() / "logs/distro-programs.log",
                        remedy="fix the first error in that file",
                    )
            paths.prune(builds, KEPT)
    return built


def _kernel_package(build: DistroBuild) -> Path:
    kernels = paths.cache() / FLAVOUR / "kernels"
    if not paths.reuse(kernels / build.key):
        with paths.published(kernels / build.key) as partial:
            deb.kernel_packages(build, partial, PROFILES)[0].rename(partial / "image.deb")
        paths.prune(kernels, KEPT)
    return kernels / build.key / "image.deb"


def _system(workshop: Workshop) -> Image:
    """The /boot of a Debian system that has our packages. It is made unless the cache has it."""
    config = configuration(download.config("cloud-amd64"), kconfig.fragment(FLAVOUR))
    build = DistroBuild(workshop.source, workshop.toolchain, workshop.overlay, FLAVOUR, config)
    systems = paths.cache() / FLAVOUR / "systems"
    system = systems / paths.digest(build.key, tool.build().name, *INSTALLED)
    with paths.locked(FLAVOUR):
        if not paths.reuse(system):
            kernel = _kernel_package(build)
            with paths.published(system) as partial:
                deb_trial.install_debian(kernel, partial / "root", INSTALLED)
                boot = partial / "root/boot"
                shutil.move(next(boot.glob("vmlinuz-*")), Image(boot, FLAVOUR).kernel)
            paths.prune(systems, KEPT)
    return Image(system / "root/boot", FLAVOUR)


def _test(guest: SystemdGuest) -> int:
    traffic = [("debian", "smc-distro"), *suites.ON_RXE]
    results = []
    for each, programs in (
        (replace(guest, settings={"SMC_SCALE": str(SHORT_SCALE)}), traffic),
        (replace(guest, tool_configuration=AT_BOOT), [("units", "units.sh")]),
        (guest, [("switch", "switch.sh")]),
    ):
        results += run_programs(FLAVOUR, each, programs)
    ktap.show_failures(results)

    outcome = replace(guest, command="smc_wire.sh up 1 && smc-redis").run()
    outcome.check(quote_output=True)
    print(*demo.summary(outcome.output, guest.layer, guest.chosen_accelerator()), sep="\n")
    return testing.conclude(results)


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("test-distro", ("CMD", "SHARE", "TIMEOUT", *COMMON_OPTIONS))
    timeout = options.number("TIMEOUT", DEFAULT_TIMEOUT, 1, 7 * 24 * 3600)
    command, share = options.text("CMD").strip(), options.directory("SHARE")
    workshop = Workshop.open(options)
    guest = SystemdGuest(
        _system(workshop),
        selftests.build(workshop.source, workshop.overlay),
        "rust",
        command,
        accelerator=workshop.accelerator,
        share=share,
        timeout=timeout,
        kernel_arguments=KERNEL_ARGUMENTS,
    )
    if not command:
        return _test(guest)
    guest.run(to_stdout).check()
    return 0
