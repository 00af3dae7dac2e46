# SPDX-License-Identifier: GPL-2.0
"""make edit and make refresh."""

from lab import git, stack
from lab.edit import Editor
from lab.overlay import Overlay
from lab.tests.support import LabTest, described, kernel_files, snapshot, write
from lab.tree import Tree

PROJECT = {
    "Kconfig": "config OURS\n",
    "patches/0100-first.patch": described("fix a", "net/smc/a.c", "one", "two"),
    "patches/0101-second.patch": described("fix b", "net/smc/b.c", "one", "two"),
    "patches/0200-third.patch": described("fix a again", "net/smc/a.c", "two", "three"),
}


class Edit(LabTest):
    def setUp(self):
        super().setUp()
        self.kernel = Tree(write(self.scratch / "linux", kernel_files()))
        self.repo = write(self.scratch / "repo", PROJECT)
        self.kernel.apply(Overlay.read(self.repo))
        self.editor = Editor(self.repo, self.scratch / "edit")
        self.git = git.Scratch(self.editor.root, git.TEST_AUTHOR)
        self.edit()

    def edit(self, identity="one"):
        self.editor.edit(self.kernel, identity)

    def change(self, files, message=None):
        write(self.editor.root, files)
        if message:
            self.git.commit(message)

    def rendered(self, name):
        return Overlay.read(self.repo).render(self.kernel.pristine)[name].data

    def pull(self):
        write(self.repo, {"patches/0300-new.patch": described("new", "net/smc/b.c", "two", "ten")})

    def test_a_commit_for_each_patch_on_the_pristine_kernel(self):
        subjects = self.git.run("log", "--format=%s").splitlines()
        self.assertEqual(subjects, ["fix a again", "fix b", "fix a", "Linux 7.3.1"])
        self.assertEqual(self.git.run("ls-files").split(), sorted(kernel_files()))
        self.assertEqual(self.git.run("show", "linux:net/smc/a.c"), "one")
        self.assertEqual((self.editor.root / "net/smc/a.c").read_text(), "three\n")

    def test_a_round_trip_changes_nothing(self):
        before = snapshot(self.repo)
        self.assertEqual(self.editor.refresh(), [])
        self.assertEqual(snapshot(self.repo), before)

    def test_only_the_mended_patch_is_written(self):
        self.change({"net/smc/b.c": "mended\n"}, "fixup! fix b")
        with self.fails("has not been squashed"):
            self.editor.refresh()
        self.git.run("-c", "sequence.editor=true", "rebase", "-i", "--autosquash", "linux")
        self.assertEqual(self.editor.refresh(), ["0101-second.patch"])
        self.assertEqual(self.rendered("net/smc/b.c"), b"mended\n")

    def test_a_new_commit_takes_the_next_number_and_others_make_room(self):
        self.git.run("checkout", "patches~2")
        self.change({"net/smc/c.c": "new\n"}, "net/smc: add c\n\nWhy.")
        self.git.run("rebase", "HEAD", "patches")
        self.editor.refresh()
        names = ["0100-first", "0101-net-smc-add-c", "0102-second", "0200-third"]
        self.assertEqual(list(Overlay.read(self.repo).patches), [f"{n}.patch" for n in names])
        self.assertEqual(self.rendered("net/smc/c.c"), b"new\n")

    def test_a_cover_letter_and_a_list_of_our_files_are_empty_commits(self):
        self.git.commit("A layer\n\nWhy.\n\nSeries: layer\n\nPatch: 0300")
        self.git.commit("add it\n\nWhy.\n\nAdds: net/*")
        self.assertEqual(self.editor.refresh(), ["0300-00-cover-letter.txt", "0300-add-it.txt"])
        self.pull()
        self.edit()
        self.assertEqual(self.git.run("log", "--format=%s", "-3"), "new\nadd it\nA layer")
        self.assertEqual(self.git.run("diff", "@~3", "@^"), "")
        self.editor.refresh()
        self.assertIn(b"\nAdds: net/*\n---\n", stack.read(self.repo)["0300-add-it.txt"])
        self.change({"net/smc/b.c": "text\n"}, "More\n\nWhy.\n\nSeries: more")
        with self.fails("is a cover letter, and may change no file"):
            self.editor.refresh()

    def test_a_dropped_commit_loses_its_patch(self):
        self.git.run("reset", "--hard", "@^")
        self.assertEqual(self.editor.refresh(), ["0200-third.patch"])
        self.assertEqual(self.rendered("net/smc/a.c"), b"two\n")

    def test_what_a_patch_cannot_hold_is_refused(self):
        (self.editor.root / "net/smc/a.c").chmod(0o755)
        for files in ({"net/smc/b.c": "text\n"}, {"net/smc/b.c": "\0"}, {"empty": ""}, {}):
            with self.subTest(files):
                self.change(files, "odd\n\nWhy.")
                with self.fails("more than lines of text"):
                    self.editor.refresh()
                self.git.run("reset", "--hard", "@^")
        self.change({"net/smc/b.c": "text\n"}, "no reason")
        with self.fails("needs a subject, an empty line, and a reason"):
            self.editor.refresh()

    def test_uncommitted_work_stays(self):
        self.change({"net/smc/b.c": "draft\n"})
        self.edit()
        with self.fails("uncommitted changes"):
            self.editor.refresh()
        self.pull()
        with self.fails("uncommitted changes"):
            self.edit()
        self.assertEqual((self.editor.root / "net/smc/b.c").read_text(), "draft\n")

    def test_changes_on_both_sides_stay(self):
        self.change({"net/smc/a.c": "mine\n"}, "mine\n\nWhy.")
        self.pull()
        before = snapshot(self.repo)
        with self.fails("patches/ has changed since"):
            self.editor.refresh()
        with self.fails("and so have the commits"):
            self.edit()
        self.assertEqual(snapshot(self.repo), before)
        self.assertEqual(self.git.run("log", "--format=%s", "-1"), "mine")

    def test_new_patches_and_a_new_kernel_come_in(self):
        self.change({"notes": "mine\n"})
        self.pull()
        write(self.kernel.root, {"README": "new\n"})
        self.edit("two")
        for name, text in (("net/smc/b.c", "ten\n"), ("README", "new\n"), ("notes", "mine\n")):
            self.assertEqual((self.editor.root / name).read_text(), text)

    def test_debian_does_not_hide_new_files(self):
        write(self.kernel.root, {".gitignore": "*.o\n/*\n"})
        self.edit("two")
        self.change({"net/smc/c.c": "new\n", "net/smc/c.o": ""})
        self.assertEqual(self.git.run("status", "--short"), "?? net/smc/c.c")

    def test_a_directory_of_the_user_is_left_alone(self):
        theirs = write(self.scratch / "theirs", {"file": "text\n"})
        with self.fails("is not from 'make edit'"):
            Editor(self.repo, theirs).edit(self.kernel, "one")
        self.assertEqual(list(snapshot(theirs)), ["file"])
