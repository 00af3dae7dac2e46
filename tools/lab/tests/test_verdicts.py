# SPDX-License-Identifier: GPL-2.0
"""Whatever decides between pass and fail must be able to say fail."""

from pathlib import Path
from unittest import mock

from lab import demo, kernel_log, ktap, lints, parts
from lab.guest import Guest, Outcome
from lab.kernel import DOCTESTS
from lab.ktap import Result
from lab.overlay import File, Overlay
from lab.tests.support import LabTest, write

OVERLAY = Overlay({"rust/kernel/ib/qp.rs": File(b"")}, {})
HEALTHY = {"console.out": "Linux\n", "progress": "ready\nexit 0\ndone\n"}
REDIS_FACTS = {
    **{"layer": "rust", "kernel": "7.3", "accepted": 9, "verified": 5000, "clients": 4},
    **{"client_smcr_connections": 9, "client_fallbacks": 0, "rate_SET": 1.0, "rate_GET": 2.0},
    **{"server_smcr_connections": 9, "server_fallbacks": 0, "reported": 9},
    **{"counter_send_requests": 7, "counter_recv_completions": 7},
}


def verdicts(results):
    return [result.passed for result in results]


class Ktap(LabTest):
    def test_passes_are_counted(self):
        results = ktap.parse("t", "1..2\nok 1 a\n# note\nok 2 - b # time=1\n")
        self.assertEqual(results, [Result("t: a", True), Result("t: b", True)])

    def test_anything_short_of_a_pass_fails(self):
        for text, status in (
            ("1..1\nnot ok 1 a\n", 0),
            ("1..1\nok 1 a # SKIP no device\n", 0),
            ("1..1\nok 1 # skip\n", 0),
            ("1..2\nok 1 a\n", 0),
            ("1..0 # SKIP\n", 0),
            ("ok 1 a\n", 0),
            ("", 0),
            ("1..1\nok 1 a\n", 1),
            ("1..1\n    1..2\n    ok 1 a\nok 1 s\n", 0),
            ("1..1\n    1..1\n    ok 1 a\nnot ok 1 s\n", 0),
        ):
            self.assertEqual(verdicts(ktap.parse("t", text, status)).count(False), 1, text)

    def test_only_the_innermost_results_count(self):
        results = ktap.parse("t", "1..1\n    1..2\n    ok 1 a\n    not ok 2 b\nnot ok 1 s\n")
        self.assertEqual([r.name for r in results], ["t: s: a", "t: s: b"])
        self.assertEqual(verdicts(results), [True, False])

    def test_our_kunit_tests_must_have_run(self):
        theirs = [Result(f"d: d: rust_doctest_kernel_str_rs_{n}", True) for n in range(9)]
        ours = [
            Result("d: d: rust_doctest_kernel_ib_qp_rs_0", True),
            Result("s: smc_wr_a: b", True),
        ]
        prefixes = OVERLAY.doctest_prefixes()
        self.assertEqual(
            verdicts(parts.fold_upstream_doctests(theirs + ours, prefixes)), [True] * 5
        )
        self.assertEqual(
            verdicts(parts.fold_upstream_doctests(theirs, prefixes)), [True, False, False]
        )


class Guests(LabTest):
    def test_kernel_reports_are_found(self):
        for line in (
            "WARNING: net/smc/smc_core.c:1 at f+0x1/0x2 [smc], CPU#0: sh/1",
            "BUG: KASAN: slab-use-after-free in f",
            "WARNING: possible circular locking dependency detected",
            "BUG: sleeping function called from invalid context",
            "kmemleak: 2 new suspected memory leaks (see /sys/kernel/debug/kmemleak)",
            "INFO: task sh:1 blocked for more than 120 seconds.",
            "rust_kernel: panicked at lib.rs:1:1:",
        ):
            self.assertEqual(kernel_log.first_fault(f"fine\n[ 1.0] {line}"), f"[ 1.0] {line}")
        self.assertIsNone(kernel_log.first_fault("DMA-API: debugging enabled\nDEBUG: on\n"))

    def test_a_data_race_counts_if_either_side_is_ours(self):
        report = "BUG: KCSAN: data-race in {}\n\nwrite to ...\nCall Trace:\n" + "=" * 66 + "\n"
        others = report.format("smc_tx_sendmsg [smc] / tick_nohz_idle_got_tick")
        self.assertIsNone(kernel_log.first_fault(others))
        self.assertIn("WARNING:", kernel_log.first_fault(f"{others}WARNING: later\n{others}"))
        for sides in ("smc_wr_glue_status [smc] / smc_lgr_free", "kfree / _RNvCs_9smc_wr_rs4poll"):
            self.assertIn(sides, kernel_log.first_fault(others + report.format(sides)))

    def test_a_guest_must_report_to_the_end(self):
        Outcome(write(self.scratch, HEALTHY)).check()
        for change, cause in (
            ({"console.out": ""}, "QEMU did not start"),
            ({"progress": ""}, "could not set itself up"),
            ({"progress": "ready\n"}, "stopped before"),
            ({"progress": "ready\nexit 0\n"}, "stopped before"),
            ({"progress": "ready\nexit 3\ndone\n"}, "status 3"),
        ):
            with self.fails(cause):
                Outcome(write(self.scratch, HEALTHY | change)).check()

    def test_a_program_that_was_cut_short_fails(self):
        output = "== start a\n1..1\nok 1 x\n\n== exit 0\n== start b\n1..1\nok 1 y\n"
        outcome = Outcome(write(self.scratch, HEALTHY | {"output.log": output}))
        self.assertEqual(verdicts(parts.results_of(outcome)), [True, True, False, True])

    def watch(self, *lines):
        """The verdicts on a guest that takes two thirds of the limit for each line."""
        directory = write(self.scratch, HEALTHY | {"output.log": "== start a\n1..2\n"})
        pending, clock = [*lines, "== exit 0"], mock.Mock(return_value=0)

        def has_ended(_):
            clock.return_value += parts.CASE_TIMEOUT * 2 // 3
            with (directory / "output.log").open("a") as output:
                print(pending.pop(0), file=output)
            return not pending

        with (
            mock.patch("lab.guest.has_ended", has_ended),
            mock.patch("lab.guest.time", monotonic=clock),
            mock.patch("lab.guest._ask_for_blocked_tasks"),
            mock.patch.object(Guest, "run", lambda self, on: self._watch(None, directory, on)),
        ):
            return parts.run_programs("t", Guest(None, Path(), "rust", None), [])

    def test_a_guest_hangs_only_when_results_stop(self):
        self.assertEqual(verdicts(self.watch("ok 1 x", "ok 2 y")), [True] * 3)
        health = self.watch("ok 1 x", "# chatter", "# chatter", "ok 2 y")[-1]
        self.assertFalse(health.passed)
        self.assertIn("the guest hung: it gave no result for 1800 s", health.detail)

    def test_a_guest_that_ran_nothing_fails(self):
        self.assertIn(False, verdicts(parts.results_of(Outcome(write(self.scratch, HEALTHY)))))


class Reports(LabTest):
    def redis(self, **changes):
        output = "".join(f"fact {k} {v}\n" for k, v in (REDIS_FACTS | changes).items())
        return "\n".join(demo.summary(output, "rust", "tcg"))

    def test_make_run_needs_smc_r_and_the_right_layer(self):
        self.assertIn("9 of 9 were SMC-R", self.redis())
        for change, cause in (
            ({"server_fallbacks": 1}, "1 fall back to TCP"),
            ({"client_smcr_connections": 8}, "saw 8 over SMC-R"),
            ({"reported": 8}, "'smc-wr run' counted 8"),
            ({"layer": "c"}, "the c layer was loaded"),
            ({"counter_send_requests": 0}, "counted no traffic"),
            ({"verified": ""}, "did not report 'verified'"),
        ):
            with self.fails(cause):
                self.redis(**change)

    def test_only_warnings_about_our_files_count(self):
        doctests = (
            "struct A;\nfn rust_doctest_kernel_ib_qp_rs_0(\nfn rust_doctest_kernel_str_rs_0(\n"
        )
        ours = ["/linux/rust/kernel/ib/qp.rs:1", f"{DOCTESTS}:2"]
        theirs = ["/linux/rust/kernel/lib.rs:1", f"{DOCTESTS}:1", f"{DOCTESTS}:3"]
        messages = [f"warning: w\n  --> {place}:1\n" for place in ours + theirs]
        self.assertEqual(lints.our_diagnostics("".join(messages), OVERLAY, doctests), messages[:2])
