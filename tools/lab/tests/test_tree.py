# SPDX-License-Identifier: GPL-2.0
"""apply, unapply, and the cache's copy of a user's tree."""

import errno
import itertools
import os
import shutil
from pathlib import Path
from unittest import mock

from lab.overlay import File, Overlay
from lab.source import Source
from lab.tests.support import LabTest, kernel_files, patch, snapshot, write
from lab.tree import Tree

FIRST = {
    "Kconfig": "menu\n",
    "rust/kernel/ib/old.rs": "old\n",
    "rust/kernel/same.rs": "same\n",
    "patches/1.patch": patch("net/smc/a.c", "one", "two"),
    "patches/2.patch": patch("net/smc/a.c", "two", "three"),
}
SECOND = {
    "Kconfig": "another menu\n",
    "rust/kernel/same.rs": "same\n",
    "patches/1.patch": patch("net/smc/b.c", "one", "two"),
}


class TreeTest(LabTest):
    def setUp(self):
        super().setUp()
        self.root = write(self.scratch / "linux", kernel_files())
        self.tree = Tree(self.root)
        self.before = snapshot(self.root)

    def overlay(self, files):
        shutil.rmtree(self.scratch / "repo", ignore_errors=True)
        return Overlay.read(write(self.scratch / "repo", files))


class Apply(TreeTest):
    def test_places_files_and_patches_in_order(self):
        self.tree.apply(self.overlay(FIRST))
        self.assertEqual((self.root / "net/smc/wr/Kconfig").read_text(), "menu\n")
        self.assertEqual((self.root / "net/smc/a.c").read_text(), "three\n")

    def test_twice_is_harmless_and_unapply_leaves_no_trace(self):
        self.assertEqual(self.tree.apply(self.overlay(FIRST)), 4)
        self.assertEqual(self.tree.apply(self.overlay(FIRST)), 0)
        self.assertEqual(self.tree.unapply(), 4)
        self.assertEqual(self.tree.unapply(), 0)
        self.assertEqual(snapshot(self.root), self.before)

    def test_upgrade_equals_a_fresh_apply_and_spares_unchanged_files(self):
        fresh = write(self.scratch / "fresh", kernel_files())
        Tree(fresh).apply(self.overlay(SECOND))
        self.tree.apply(self.overlay(FIRST))
        os.utime(self.root / "rust/kernel/same.rs", (1, 1))
        self.tree.apply(self.overlay(SECOND))
        self.assertEqual(snapshot(self.root), snapshot(fresh))
        self.assertEqual((self.root / "rust/kernel/same.rs").stat().st_mtime, 1)

    def test_a_patch_that_does_not_apply_changes_nothing(self):
        bad = FIRST | {"patches/3.patch": patch("net/smc/b.c", "absent", "x")}
        with self.fails(r"(?s)b\.c.*patches/3.patch does not apply"):
            self.tree.apply(self.overlay(bad))
        self.assertEqual(snapshot(self.root), self.before)

    def test_user_edits_are_never_lost(self):
        for name in ("net/smc/a.c", "rust/kernel/ib/old.rs"):
            root = write(self.scratch / Path(name).stem, kernel_files())
            Tree(root).apply(self.overlay(FIRST))
            edited = snapshot(write(root, {name: "mine\n"}))
            with self.fails(f"edited since.*{name}"):
                Tree(root).apply(self.overlay(SECOND))
            with self.fails(f"edited since.*{name}"):
                Tree(root).unapply()
            self.assertEqual(snapshot(root), edited)

    def test_a_file_of_the_users_is_not_replaced(self):
        write(self.root, {"rust/kernel/same.rs": "mine\n"})
        with self.fails("already has a rust/kernel/same.rs"):
            self.tree.apply(self.overlay(FIRST))

    def test_a_tree_that_the_user_reverted_can_be_applied_again(self):
        self.tree.apply(self.overlay(FIRST))
        write(self.root, kernel_files())
        self.assertEqual(self.tree.apply(self.overlay(FIRST)), 1)

    def test_other_kernels_and_other_directories_are_refused(self):
        with self.fails(r"Linux 7\.2\.1 .* is not supported"):
            Tree(write(self.root, kernel_files(2))).apply(self.overlay(FIRST))
        with self.fails("not a kernel source tree"):
            Tree(self.scratch).apply(self.overlay(FIRST))

    def test_a_full_disk_at_any_write_or_rename_changes_nothing(self):
        for owner, method in ((File, "write"), (Path, "rename")):
            self.tree.apply(self.overlay(FIRST))
            applied, second = snapshot(self.root), self.overlay(SECOND)
            for failing in itertools.count():
                with mock.patch.object(owner, method, fail_at(failing, getattr(owner, method))):
                    try:
                        self.tree.apply(second)
                        break
                    except OSError:
                        self.assertEqual(snapshot(self.root), applied)
            self.assertGreater(failing, 4)

    def test_documents_and_selftests_are_no_input_of_the_kernel_build(self):
        more = FIRST | {
            "Documentation/a.rst": "a",
            "tools/testing/a.c": "a",
            "patches/9.patch": patch("Documentation/index.rst", "a", "b"),
        }
        self.assertEqual(self.overlay(more).kernel_inputs(), self.overlay(FIRST).kernel_inputs())
        self.assertEqual(len(self.overlay(FIRST).kernel_inputs()), len(FIRST))


class Kdir(TreeTest):
    def sync(self, files):
        source = Source.find(self.root)
        source.sync(self.overlay(files))
        return source.tree.root

    def test_the_users_tree_is_only_read(self):
        self.assertEqual((self.sync(FIRST) / "net/smc/a.c").read_text(), "three\n")
        self.assertEqual(snapshot(self.root), self.before)

    def test_the_copy_follows_the_users_edits(self):
        self.sync(FIRST)
        write(self.root, {"net/smc/a.c": "mine\n", "net/smc/new.c": "new\n"})
        copy = self.sync(SECOND)
        self.assertEqual((copy / "net/smc/a.c").read_text(), "mine\n")
        self.assertEqual((copy / "net/smc/new.c").read_text(), "new\n")

    def test_a_tree_with_an_older_version_applied_builds_the_current_one(self):
        self.tree.apply(self.overlay(FIRST))
        copy = self.sync(SECOND)
        self.assertEqual((copy / "net/smc/a.c").read_text(), "one\n")
        self.assertFalse((copy / "rust/kernel/ib/old.rs").exists())


def fail_at(failing, real):
    calls = itertools.count()

    def maybe(*arguments):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    return maybe
