# SPDX-License-Identifier: GPL-2.0
from xml.etree import ElementTree

from bench import chart, profile, report, targets
from bench.measure import Job, Sample
from bench.results import Results
from lab.tests.support import LabTest

RESULTS = Results(
    [
        Sample("rxe", build, "echo-255", {"messages_per_sec": rate})
        for build, rates in {
            "rust": [1, 25, 26],
            "c": [10, 10, 90],
            "c-64": [24, 24, 24],
            "c-256": [20, 20, 99],
        }.items()
        for rate in rates
    ]
)


class Bench(LabTest):
    def test_medians_are_judged_against_c_and_the_fastest_tuning(self):
        verdicts = targets.judge(RESULTS)
        self.assertEqual([(v.value, v.met) for v in verdicts], [(2.5, True), (25 / 24, False)])
        self.assertRegex(report.targets(verdicts), r"c-tuned +1\.042 +>= 1\.05 +MISSED")
        self.assertRegex(report.rates(RESULTS), r"tuned: c-64 +echo/s +24 ")

    def test_the_chart_shows_the_ratios(self):
        texts = [node.text for node in ElementTree.fromstring(chart.svg(RESULTS))]
        self.assertLessEqual({"echo-255", "2.50", "1.04"}, set(texts))

    def test_only_smc_r_on_the_right_layer_is_a_sample(self):
        job = Job("rxe", "c-64", ["echo-8"])
        output = "layer {}\nsample echo-8 conns=8 messages=5 smcr_connections={} fallbacks={}\n"
        self.assertEqual(job.parse(output.format("c", 8, 0))[0].figures["messages"], 5)
        for wrong in (("rust", 8, 0), ("c", 8, 1), ("c", 7, 0)):
            with self.fails("did not carry every workload"):
                job.parse(output.format(*wrong))

    def test_a_profile_counts_instructions_by_part_and_calls_by_entry(self):
        symbols = "ffffffffa0000000 t smc_wr_tx_send\t[smc]\n"
        symbols += "ffffffffa0000100 t rxe_post_send\t[rdma_rxe]\n"
        counts = "401000:5:2 ffffffffa0000010:3:10 ffffffffa0000100:4:7 ffffffffa0000110:1:9\n"
        [window] = profile.read(symbols, counts)
        self.assertEqual(window.parts(), {"user": 10, "layer": 30, "device": 37})
        self.assertEqual(window.calls_to("doorbells"), 7)
