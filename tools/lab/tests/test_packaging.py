# SPDX-License-Identifier: GPL-2.0
"""dist, series, the check of a user's configuration, and rust-analyzer's view."""

import os
import shutil
import subprocess
import tarfile
from unittest import mock

from lab import analyzer, deb, dist, git, series
from lab.overlay import File, Overlay
from lab.paths import REPO
from lab.process import environment
from lab.requirements import Config
from lab.tests.support import LabTest, kernel_files, make, patch, snapshot, write
from lab.tree import Tree

#: The lines of Debian's configuration that concern us.
DEBIAN = """\
CONFIG_CC_VERSION_TEXT="gcc"
CONFIG_CC_IS_GCC=y
CONFIG_RUST_IS_AVAILABLE=y
CONFIG_HAVE_RUST=y
CONFIG_RUST=y
CONFIG_MODULES=y
CONFIG_NET=y
CONFIG_INET=y
# CONFIG_DIBS is not set
CONFIG_INFINIBAND=m
CONFIG_RDMA_RXE=m
CONFIG_DEBUG_INFO_BTF=y
CONFIG_PAHOLE_HAS_LANG_EXCLUDE=y
"""


def debian(changes):
    return DEBIAN + "".join(f"CONFIG_{change}\n" for change in changes.split())


READY = "INFINIBAND=y DIBS=m SMC=m SMC_WR_RUST=y SMC_DIAG=m"


class Configuration(LabTest):
    def test_smc_may_be_a_module_or_built_in(self):
        for smc in ("SMC=m", "SMC=y DIBS=y"):
            config = Config.parse(debian(f"{READY} {smc}"))
            self.assertEqual(config.faults() + config.remarks(), [])

    def test_each_missing_option_is_named_alone(self):
        for change, expected in (
            ("INFINIBAND=m", "CONFIG_INFINIBAND is m, and must be y"),
            ("RUST=n", "CONFIG_RUST is off, and must be y"),
            ("SMC=n", "CONFIG_SMC is off, and must be m or y"),
            ("SMC_WR_RUST=n", "CONFIG_SMC_WR_RUST is off"),
        ):
            (fault,) = Config.parse(debian(f"{READY} {change}")).faults()
            self.assertIn(expected, fault)

    def test_what_keeps_rust_off_is_named(self):
        for change, expected in (
            ("RUST_IS_AVAILABLE=n", "rustavailable"),
            ("HAVE_RUST=n", "architecture"),
            ("MODVERSIONS=y", "GENDWARFKSYMS=y"),
            ("RANDSTRUCT=y", "RANDSTRUCT_NONE=y"),
            ("LTO=y", "LTO_NONE=y"),
            ("PAHOLE_HAS_LANG_EXCLUDE=n", "pahole"),
            ("CFI=y", "turn CFI off"),
            ("KASAN=y", "LLVM=1"),
        ):
            _, obstacle = Config.parse(debian(f"{READY} RUST=n {change}")).faults()
            self.assertIn(expected, obstacle)

    def test_nothing_is_blamed_that_rust_can_live_with(self):
        fine = "MODVERSIONS=y GENDWARFKSYMS=y CFI=y HAVE_CFI_ICALL_NORMALIZE_INTEGERS_RUSTC=y"
        for text in (debian(f"RUST=n {fine}"), "CONFIG_DEBUG_INFO_BTF=y\nCONFIG_CFI=y\n"):
            self.assertEqual(Config.parse(text).against_rust(), [])

    def test_a_distributions_private_certificates_are_refused(self):
        own = write(self.scratch, {"own.pem": ""}) / "own.pem"
        fine = f'MODULE_SIG_KEY="certs/signing_key.pem" SYSTEM_TRUSTED_KEYS="{own}"'
        deb.refuse_missing_keys(Config.parse(debian(fine)), REPO)
        with self.fails("SYSTEM_REVOCATION_KEYS names debian/a.pem"):
            config = Config.parse(debian('SYSTEM_REVOCATION_KEYS="debian/a.pem"'))
            deb.refuse_missing_keys(config, REPO)

    def test_checkconfig_gives_the_commands(self):
        tree = write(self.scratch / "my linux", kernel_files() | {"net/smc/wr/Kconfig": ""})
        build = write(self.scratch / "build", {".config": DEBIAN})
        done = make("checkconfig", f"KDIR={tree}", f"O={build}")
        self.assertNotEqual(done.returncode, 0)
        switches = "-e INFINIBAND -m DIBS -m SMC -e SMC_WR_RUST -m SMC_DIAG"
        self.assertIn(f"'{tree}/scripts/config' --file {build}/.config {switches}\n", done.stderr)
        self.assertIn(f"make -C '{tree}' O={build} olddefconfig\n", done.stderr)

        write(build, {".config": debian(READY)})
        self.assertEqual(make("checkconfig", f"KDIR={tree}", f"O={build}").returncode, 0)
        self.assertIn("there is no", make("checkconfig", f"KDIR={tree}").stderr)

    def test_deb_refuses_a_bad_file_before_it_builds(self):
        (self.scratch / "config.gz").write_bytes(b"\x1f\x8b\x08\xff")
        for name, expected in (("config.gz", "not a kernel config"), ("absent", "a file that")):
            done = make("deb", f"CONFIG={self.scratch / name}", f"OUT={self.scratch}")
            self.assertIn(expected, done.stderr)

    def test_other_series_are_refused_with_the_reason(self):
        for patchlevel, reason in ((2, "no SpinLockIrq"), (4, "are for Linux 7.3")):
            tree = write(self.scratch / str(patchlevel), kernel_files(patchlevel))
            before = snapshot(tree)
            done = make("apply", f"KDIR={tree}")
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, rf"Linux 7\.{patchlevel}\.1 .* not supported: .*{reason}")
            self.assertEqual(snapshot(tree), before)


def described(subject, *edit):
    return patch(*edit).replace("edit\n\n", f"[PATCH] {subject}\n\nWhy {subject}.\n---\n", 1)


PROJECT = {
    "Kconfig": "menu\n",
    "tools/testing/.gitignore": "*.sh\n",
    "patches/1-hook.patch": described("hook", "net/smc/a.c", "one", "two"),
    "patches/2-more.patch": described("more", "net/smc/a.c", "two", "three"),
    "patches/8-fix.patch": described("fix", "net/smc/b.c", "one", "two"),
}
RULES = """
trailer = "Trailer: yes"
commit = [
    { patches = ["8-*"] },
    { patches = ["1-*", "2-*"], files = ["net/*"] },
    { message = "unused", files = ["drivers/*"] },
    { message = "tests\\n\\nWhy tests.", files = ["tools/*"] },
]
"""


class Series(LabTest):
    def setUp(self):
        super().setUp()
        self.tree = Tree(write(self.scratch / "linux", kernel_files()))
        self.repo = write(self.scratch / "repo", PROJECT)
        File(b"true\n", executable=True).write(self.repo / "tools/testing/a.sh")

    def export(self, rules=RULES):
        into = self.scratch / "series"
        return series.export(Overlay.read(self.repo), rules, self.tree, git.TEST_AUTHOR, into)

    def test_git_am_gives_what_apply_does(self):
        other = write(self.scratch / "other", kernel_files())
        clone = git.Scratch.create(other, git.TEST_AUTHOR)
        clone.commit("Linux")
        clone.run("am", *self.export())
        self.assertEqual(clone.run("log", "--format=%s").split(), ["tests", "hook", "fix", "Linux"])
        body = clone.run("log", "-1", "--format=%b", "HEAD^")
        self.assertEqual(body, "Why hook.\n\nWhy more.\n\nTrailer: yes")
        self.tree.apply(Overlay.read(self.repo))
        shutil.rmtree(other / ".git")
        shutil.rmtree(self.tree.root / ".smc-wr")
        self.assertEqual(snapshot(other), snapshot(self.tree.root))

    def test_a_tree_with_the_overlay_gives_the_same_commits(self):
        self.tree.apply(Overlay.read(self.repo))
        self.assertIn("-one\n+three\n", self.export()[1].read_text())

    def test_what_no_rule_places_is_named(self):
        write(self.repo, {"include/new.h": "", "patches/5.patch": ""})
        with self.fails("no commit of the series holds patches/5.patch, include/new.h"):
            self.export()

    def test_a_wrong_order_and_a_patch_without_a_message_are_named(self):
        with self.fails(r"(?s)2-more.patch does not apply.*put it after"):
            self.export(RULES.replace('["8-*"]', '["8-*", "2-*"]'))
        write(self.repo, {"patches/8-fix.patch": patch("net/smc/b.c", "one", "two")})
        with self.fails("8-fix.patch has no commit message"):
            self.export()

    def test_the_author_is_the_user_and_nobody_is_signed_off(self):
        settings = self.scratch / "gitconfig"
        env = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "EMAIL"))}
        env |= {"GIT_CONFIG_GLOBAL": str(settings), "GIT_CONFIG_SYSTEM": os.devnull}
        with mock.patch.dict(os.environ, env, clear=True):
            with self.fails("git does not know who you are"):
                git.author(self.repo)
            settings.write_text("[user]\nname=make test\nemail=root@localhost\n[format]\nsignOff\n")
            self.assertEqual(git.author(self.repo), git.TEST_AUTHOR)
            for message in self.export():
                self.assertIn("\nFrom: make test <root@localhost>\n", message.read_text())
                self.assertNotIn("Signed-off-by", message.read_text())


class Dist(LabTest):
    def test_the_tarball_holds_the_commit_and_applies_without_git(self):
        repo = write(self.scratch / "repo", PROJECT)
        shutil.copy(REPO / "Makefile", repo)
        shutil.copytree(REPO / "tools/lab", repo / "tools/lab")
        git.Scratch.create(repo, git.TEST_AUTHOR).commit("All")
        first = dist.archive(repo, self.scratch).read_bytes()
        write(repo, {"net/private": "mine\n", "Kconfig": "edited\n"})
        tarball = dist.archive(repo, self.scratch)
        self.assertEqual(tarball.read_bytes(), first)

        with tarfile.open(tarball) as archive:
            archive.extractall(self.scratch / "a place")
        (unpacked,) = (self.scratch / "a place").iterdir()
        tree = write(self.scratch / "linux", kernel_files() | {".config": DEBIAN})
        command = ["make", "-C", unpacked, "apply", f"KDIR={tree}"]
        said = subprocess.check_output(command, env=environment(), text=True)
        self.assertIn("CONFIG_INFINIBAND is m, and must be y", said)
        self.assertEqual((tree / "net/smc/wr/Kconfig").read_text(), "menu\n")
        self.assertFalse((tree / "net/private").exists())
        with self.fails("not a git checkout"):
            dist.archive(unpacked, self.scratch)


class Analyzer(LabTest):
    def test_our_modules_are_taken_from_the_checkout(self):
        ours = dict.fromkeys(("ib.rs", "ib/cq.rs", "sync/bh.rs"), "")
        theirs = {"lib.rs": "#[cfg(IB)]\npub mod ib;\npub mod sync;\n", "sync.rs": "mod bh;\n"}
        crate = write(self.scratch / "kernel", ours | theirs)
        analyzer.graft(crate, self.scratch, [f"rust/kernel/{name}" for name in ours])
        self.assertEqual({path.name for path in crate.rglob("*.rs")}, set(theirs))
        root, nested = ((crate / name).read_text() for name in theirs)
        self.assertIn("#[cfg(IB)]\npub use self::ib_checkout::ib;", root)
        self.assertIn(f'"{self.scratch}/rust/kernel/sync"] mod bh_checkout', nested)
