# SPDX-License-Identifier: GPL-2.0
"""make series."""

import os
import shutil
from pathlib import Path
from unittest import mock

from lab import git, series, series_builds, stack
from lab.overlay import File, Overlay
from lab.tests.support import LabTest, described, kernel_files, snapshot, write
from lab.tree import Tree

FIXES = 'Fixes: 0123456789ab ("a fault")'


def empty(subject, *tags):
    return f"Subject: [PATCH] {subject}\n\nWhy {subject}.\n\n" + "\n".join([*tags, "---\n"])


PROJECT = {
    "Kconfig": "config OURS\n",
    "tools/testing/.gitignore": "*.sh\n",
    "tools/testing/Makefile": "a.sh\n",
    "tools/testing/ours.sh": "our-tool\n",
    "patches/unexported.toml": 'files = ["*/ours.sh"]\nmentions = ["our-tool"]\n',
    "patches/10.txt": empty("Two fixes", "Series: fixes", "Tree: net"),
    "patches/11.patch": described("fix", "net/smc/a.c", "one", "two", why=f"Why.\n\n{FIXES}"),
    "patches/12.patch": described("more", "net/smc/a.c", "two", "three"),
    "patches/20.txt": empty("A layer", "Series: layer", "Needs: fixes"),
    "patches/21.patch": described("layer", "net/smc/a.c", "three", "4", why="Why.\n\nAdds: net/*"),
    "patches/30.txt": empty("Tests", "Series: tests"),
    "patches/31.txt": empty("harness", "Adds: */Makefile"),
    "patches/32.txt": empty("cases", "Adds: tools/*"),
}


class Series(LabTest):
    def setUp(self):
        super().setUp()
        self.tree = Tree(write(self.scratch / "linux", kernel_files()))
        self.repo = write(self.scratch / "repo", PROJECT)
        self.into = self.scratch / "series"
        File(b"true\n", executable=True).write(self.repo / "tools/testing/a.sh")

    def plan(self):
        return stack.plan(self.repo)

    def export(self):
        shutil.rmtree(self.into, ignore_errors=True)
        self.into.mkdir()
        return list(map(Path, series.export(self.plan(), self.tree, git.TEST_AUTHOR, self.into)))

    def test_git_am_gives_what_apply_does_but_for_the_unexported(self):
        other = write(self.scratch / "other", kernel_files())
        clone = git.Scratch.create(other, git.TEST_AUTHOR)
        clone.commit("Linux")
        patches = self.export()
        self.assertEqual(patches, sorted(self.into.glob("*.patch")))
        clone.run("am", *patches)
        subjects = clone.run("log", "--reverse", "--format=%s").split()
        self.assertEqual(subjects, ["Linux", "fix", "more", "layer", "harness", "cases"])
        body = clone.run("log", "-1", "--format=%b", "HEAD~4")
        self.assertEqual(body, f"Why.\n\n{FIXES}\n{series.TRAILER}")
        harness = clone.run("show", "--name-only", "--format=%b", "HEAD^")
        self.assertEqual(harness, f"Why harness.\n\n{series.TRAILER}\n\n\ntools/testing/Makefile")
        self.tree.apply(Overlay.read(self.repo))
        shutil.rmtree(other / ".git")
        shutil.rmtree(self.tree.root / ".smc-wr")
        (self.tree.root / "tools/testing/ours.sh").unlink()
        self.assertEqual(snapshot(other), snapshot(self.tree.root))

    def test_each_series_is_numbered_and_has_a_cover_letter(self):
        self.export()
        for name, *expected in (
            ("0100-cover-letter.eml", "[PATCH net 0/2] Two fixes\n", "Why Two", "Linux 7.3.1.\n"),
            ("0102-more.patch", "[PATCH net 2/2] more\n"),
            ("0200-cover-letter.eml", "[PATCH 0/1] A layer\n", "on top of:\n\n  Two fixes\n"),
            ("0201-layer.patch", "[PATCH 1/1] layer\n"),
        ):
            for text in expected:
                self.assertIn(text, (self.into / name).read_text())

    def test_publishing_replaces_the_series_and_nothing_else(self):
        old = dict.fromkeys(("0001-old.patch", "0900-cover-letter.eml", "mine.patch"), "")
        out = write(self.scratch / "out", old)
        names = [path.name for path in self.export()]
        self.assertEqual(series.publish(self.into, out), [str(out / name) for name in names])
        self.assertEqual(set(os.listdir(out)), {*os.listdir(self.into), "mine.patch"})

    def test_a_tree_with_the_overlay_gives_the_same_commits(self):
        self.tree.apply(Overlay.read(self.repo))
        self.assertIn("-one\n+two\n", self.export()[0].read_text())

    def test_a_patch_may_change_1000_lines(self):
        write(self.repo, {"net/big.c": "x\n" * 997})
        self.export()
        write(self.repo, {"net/big.c": "x\n" * 998})
        with self.fails("'layer' changes 1001 lines"):
            self.export()

    def test_a_series_may_have_15_patches(self):
        write(self.repo, {f"patches/13-{n}.patch": PROJECT["patches/11.patch"] for n in range(13)})
        self.plan()
        write(self.repo, {"patches/14.patch": PROJECT["patches/11.patch"]})
        with self.fails("'fixes' has 16 patches"):
            self.plan()

    def test_a_file_that_no_commit_adds_is_named(self):
        write(self.repo, {"include/new.h": ""})
        with self.fails("no commit adds include/new.h"):
            self.plan()

    def test_a_series_for_net_needs_only_others_for_net(self):
        write(self.repo, {"patches/20.txt": empty("A", "Series: a", "Tree: net", "Needs: fixes")})
        self.export()
        write(self.repo, {"patches/10.txt": empty("B", "Series: fixes", "Tree: net-next")})
        with self.fails("'a' is for net, and needs what is not: fixes"):
            self.plan()

    def test_a_mention_of_what_is_not_exported_is_named(self):
        write(self.repo, {"tools/testing/README": "Run\nour-tool.\n"})
        with self.fails("tools/testing/README:2: our-tool."):
            self.plan()

    def test_each_mistake_is_named(self):
        for name, right, wrong, expected in (
            ("20.txt", "Needs: fixes\n", "", "(?s)21.patch.*'layer' does not apply on top of what"),
            ("20.txt", "Needs: fixes", "Needs: tests", "needs tests, which does not precede it"),
            ("10.txt", "Series: fixes\n", "", "10.txt is in no series"),
            ("31.txt", "Adds: */Makefile", "Series: none", "'tests' has 0 patches"),
            ("31.txt", "Adds: */Makefile\n", "", "'harness' changes 0 lines"),
            ("31.txt", "Makefile", "Kbuild", "no file is left for '..Kbuild' in patches/31"),
            ("11.patch", "\n---\n", "\n", "11.patch has no commit message"),
            ("unexported.toml", "our-tool", "(", "is not valid"),
            ("unexported.toml", "files =", "files", "is not valid"),
            ("unexported.toml", "mentions", "words", "is not valid.*mentions"),
        ):
            path = f"patches/{name}"
            with self.subTest(expected), self.fails(expected):
                write(self.repo, PROJECT | {path: PROJECT[path].replace(right, wrong)})
                self.export()

    def test_each_patch_is_compiled_on_the_base_of_its_series(self):
        write(
            self.repo,
            {
                "net/smc/wr/a.rs": "",
                "patches/33.patch": described("alone", "net/smc/b.c", "one", "two"),
            },
        )

        def steps(language):
            found = series_builds.steps(self.plan(), language)
            return [(subject, len(state.patches), *targets) for subject, state, targets in found]

        compiled = [("fix", 1), ("more", 2), ("layer", 3), ("alone", 1)]
        self.assertEqual(steps("c"), [(*step, "net/smc/") for step in compiled])
        self.assertEqual(steps("rust"), [("layer", 3, "net/smc/")])

    def test_an_option_is_compiled_from_the_patch_that_adds_it(self):
        wanted, whole = "CONFIG_RUST=y\nCONFIG_OURS=y\nCONFIG_NET=y\n", Overlay.read(self.repo)
        for language, rust, ours in (("c", 0, 0), ("rust", 3, 1)):
            configs = [
                series_builds.fragments(wanted, language, state, whole)
                for _, state, _ in series_builds.steps(self.plan(), "c")
            ]
            counts = [
                sum(f"_{n}=y" in config for config in configs) for n in ("NET", "RUST", "OURS")
            ]
            self.assertEqual(counts, [3, rust, ours])

    def test_the_author_is_the_user_and_nobody_is_signed_off(self):
        settings = self.scratch / "gitconfig"
        env = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "EMAIL"))}
        env |= {"GIT_CONFIG_GLOBAL": str(settings), "GIT_CONFIG_SYSTEM": os.devnull}
        with mock.patch.dict(os.environ, env, clear=True):
            with self.fails("git does not know who you are"):
                git.author(self.repo)
            settings.write_text("[user]\nname=make test\nemail=root@localhost\n[format]\nsignOff\n")
            self.assertEqual(git.author(self.repo), git.TEST_AUTHOR)
            self.export()
            for message in self.into.iterdir():
                self.assertIn("\nFrom: make test <root@localhost>\n", message.read_text())
                self.assertNotIn("Signed-off-by", message.read_text())
