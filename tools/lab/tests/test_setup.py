# SPDX-License-Identifier: GPL-2.0
"""Options, and each way in which setting up can fail."""

import errno
from unittest import mock

from lab import download, host, kconfig, paths, process
from lab.errors import from_os_error
from lab.options import LAYERS, Options
from lab.tests.support import LabTest, kernel_files, make, snapshot, write


class CommandLine(LabTest):
    def test_case_and_spaces_are_tolerated(self):
        options = Options({"LAB_WR": " C ", "LAB_CPUS": "4 ", "LAB_ICOUNT": "Yes"})
        self.assertEqual(options.choice("WR", LAYERS), "c")
        self.assertEqual(options.number("CPUS", 2, 1, 8), 4)
        self.assertTrue(options.flag("ICOUNT"))
        self.assertEqual(Options({"LAB_ONLY": "C, rust"}).subset("ONLY", LAYERS), ["rust", "c"])

    def test_bad_values_are_refused_before_anything_is_fetched(self):
        for target, settings in {
            "vm": "WR=go FLAVOUR=slow LINKS=3 CPUS=0 CPUS=two ICOUNT=2 SHARE=/absent ACCEL=xen"
            " DEVICE=mlx6 SMCR=3 SWIOTLB=2",
            "test": "ONLY=c,nothing KDIR=/absent",
            "bench": "ROUNDS=-1",
        }.items():
            for setting in settings.split():
                done = make(target, setting, *(["CMD=true"] if target == "vm" else []))
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(f"error: {setting} is not valid\nremedy: set", done.stderr)
        self.assertFalse((self.scratch / "cache").exists())

    def test_a_misspelt_option_is_refused(self):
        self.assertIn("did you mean FLAVOUR?", make("vm", "FLAVOR=debug").stderr)

    def test_apply_needs_a_tree(self):
        self.assertIn("add KDIR=", make("apply").stderr)

    def test_a_shell_needs_a_terminal(self):
        self.assertIn("no terminal", make("vm").stderr)


class Host(LabTest):
    def step(self, *command):
        process.step("Trying", command, log=self.scratch / "log", remedy="try again")

    def test_a_missing_tool_is_named(self):
        with self.fails("'no-such-tool' is missing"):
            self.step("no-such-tool")

    def test_a_failed_step_shows_its_log(self):
        with self.fails("the reason\nerror: 'Trying' failed"):
            self.step("sh", "-c", "echo the reason; exit 1")

    def test_a_full_disk_is_named(self):
        with self.fails("the disk is full"):
            self.step("sh", "-c", "/bin/echo data >/dev/full")
        with self.fails("too full: a build needs"):
            paths.require_space(self.scratch, 1 << 40, "a build")
        self.assertIn("disk is full", str(from_os_error(OSError(errno.ENOSPC, "", "file"))))

    def test_other_systems_are_refused(self):
        debian = {"ID": "debian", "VERSION_ID": "13", "PRETTY_NAME": "Debian"}
        host.require_supported(debian, "x86_64")
        for release, machine in ((debian, "s390x"), (debian | {"VERSION_ID": "11"}, "x86_64")):
            with self.fails("needs Debian 12 or 13"):
                host.require_supported(release, machine)

    def test_only_missing_packages_are_installed_and_with_sudo(self):
        with (
            mock.patch("lab.host.installed", return_value={"have": "1"}),
            mock.patch("os.geteuid", return_value=1000),
            mock.patch("shutil.which", return_value="sudo") as which,
            mock.patch("subprocess.run", return_value=mock.Mock(returncode=0)) as run,
        ):
            host.install(["have"])
            run.assert_not_called()
            host.install(["have", "lack"])
            command = run.call_args.args[0]
            self.assertEqual((command[0], command[-1], "have" in command), ("sudo", "lack", False))
            which.return_value = None
            with self.fails("run as root: .* lack"):
                host.install(["lack"])

    def test_an_option_that_kconfig_dropped_is_named(self):
        wanted = "CONFIG_A=y\n# CONFIG_B is not set\n"
        kconfig.verify(wanted, "CONFIG_A=y\n")
        with self.fails("CONFIG_A=y became n, CONFIG_B=n became m"):
            kconfig.verify(wanted, "CONFIG_B=m\n")


class Download(LabTest):
    def package(self):
        write(self.scratch / "linux-source", kernel_files())
        control = "Package: p\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n"
        write(self.scratch / "p", {"DEBIAN/control": control})
        script = "tar -cJf p/linux-source-7.3.tar.xz linux-source && dpkg-deb -b p p.deb"
        self.assertEqual(process.capture(["sh", "-c", script], cwd=self.scratch)[0], 0)
        return self.scratch / "p.deb"

    def test_the_mirror_is_the_machines_main_archive(self):
        archives = "Debian-Security|file:/security/\nOther|file:/other/\nDebian|file:/main/\n"
        self.assertEqual(download.mirror_in(archives), "file:/main/")
        self.assertIsNone(download.mirror_in(""))

    def test_a_mirror_that_fails_leaves_no_source(self):
        with (
            mock.patch("lab.download.mirror", return_value=f"file:{self.scratch}/absent"),
            self.fails("refused or interrupted"),
        ):
            download.ensure_source(self.scratch / "linux")
        self.assertFalse((self.scratch / "linux").exists())

    def test_a_package_is_unpacked(self):
        download.unpack(self.package(), self.scratch / "linux")
        self.assertEqual(snapshot(self.scratch / "linux"), snapshot(self.scratch / "linux-source"))

    def test_a_truncated_package_leaves_no_source(self):
        package = self.package()
        package.write_bytes(package.read_bytes()[:-200])
        with self.fails("damaged"):
            download.unpack(package, self.scratch / "linux")
        self.assertEqual(list(self.scratch.glob("linux.*")) + list(self.scratch.glob("linux")), [])
