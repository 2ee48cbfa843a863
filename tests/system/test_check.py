"""`check`: each cause of a gap, the share decoded, and the exit status."""

from asking import AskingCase
from tracing import TracingCase

CODE = """
== code
main:   jz main
later:  nop
end:    hlt
"""
TIMED = "== setup\nterms tsc\n"
START = "psb; tsc 1000; mode_exec 64; fup main; psbend"
WHOLE = f"{CODE}== trace\n{START}; tnt TTN; fup end; pgd\n"


class CheckCase(AskingCase):
    def gaps(self, *options):
        """Returns the gaps by cause. The text and the exit status must agree with the JSON."""
        answer = self.ask("check", *options, status=None)
        self.assertEqual(answer["whole"], not answer["gaps"])
        text = self.text("check", *options, status=0 if answer["whole"] else 1)
        for group in answer["gaps"]:
            self.assertIn(group["remedy"], text)
        self.answer = answer
        return {group["cause"]: group for group in answer["gaps"]}

    def only_gap(self, cause, remedy, *options):
        gaps = self.gaps(*options)
        self.assertEqual(list(gaps), [cause])
        self.assertIn(remedy, gaps[cause]["remedy"])
        return gaps[cause]


class Generated(CheckCase):
    def test_a_whole_trace(self):
        self.scenario(TIMED + WHOLE)
        self.assertEqual(self.gaps(), {})
        self.assertEqual(self.answer["decoded"]["share"], 1)
        self.assertEqual(self.answer["trace"]["instructions"], 4)
        self.assertEqual(self.answer["recording"]["contents"], "trace")
        self.assertIn("The trace is whole", self.text("check"))

    def test_an_overflow_lasts_until_the_trace_goes_on(self):
        self.scenario(f"{TIMED}{CODE}== trace\n{START}; tnt T; tsc 2000; ovf; tsc 7000\n"
                      "fup later; fup end; pgd")
        place, = self.only_gap("overflow", "mtc_period")["places"]
        self.assertEqual((place["tid"], place["time_ns"] + place["duration_ns"]), (100, 7000))
        self.assertEqual(self.gaps("--time", "0.000006,"), {})
        self.assertEqual(self.gaps("--tid", "7"), {})

    def test_lost_aux_data(self):
        self.scenario(f"{TIMED}{CODE}== trace\n{START}; tnt T; at 2000; aux truncated=1\n"
                      "psb; tsc 3000; psbend; pge later; fup end; pgd")
        self.assertEqual(self.only_gap("lost_aux_data", "-m ,")["places"][0]["time_ns"], 2000)

    def test_the_share_leaves_out_the_bytes_in_a_missing_binary(self):
        labels = self.scenario(f"""
== code
main:   jmp rax
back:   jz back
end:    hlt
== code library 0x7f0000001000
away:   jz away
        jmp rax
== trace
psb; mode_exec 64; fup main; psbend; tip away; {"tnt TTTTTT;" * 300} tnt N; tip back
{"tnt TTTTTT;" * 100} tnt N; fup end; pgd""")
        self.assertEqual(self.gaps(), {})
        total = self.answer["decoded"]["total_bytes"]
        (self.dir / "library").unlink()
        gap = self.only_gap("missing_binary", "--symfs")
        self.assertEqual(gap["binary"], str(self.dir / "library"))
        self.assertEqual(int(gap["places"][0]["address"], 16), labels["away"])
        lost = 301 + 7  # the TNT packets, and the TIP that leads back
        self.assertEqual(gap["bytes"], lost)
        decoded = self.answer["decoded"]
        self.assertEqual((decoded["bytes"], decoded["total_bytes"]), (total - lost, total))

    def test_errors_in_the_trace(self):
        for cause, code, packets in (("unknown_code", "jmp rax", "tip 0x9000; tnt T"),
                                     ("mismatch", "jz main", "tip main"),
                                     ("endless_loop", "jmp main", "tnt T"),
                                     ("bad_packet", "nop", "bytes 02ff")):
            with self.subTest(cause):
                self.scenario(f"== code\nmain: {code}\n== trace\n{START}; {packets}")
                self.assertEqual(list(self.gaps()), [cause])

    def test_trace_before_the_first_psb_is_a_gap_except_in_a_snapshot(self):
        trace = f"{CODE}== trace\ntnt TT; tnt NN; {START}; tnt N; fup end; pgd"
        self.scenario(trace)
        self.assertEqual(self.only_gap("no_sync", "psb_period")["bytes"], 2)
        self.scenario("== setup\nsnapshot True\n" + trace)
        self.assertEqual(self.gaps(), {})
        self.assertEqual(self.answer["recording"]["contents"], "snapshots")

    def test_missing_ratios_are_a_gap_until_they_are_configured(self):
        self.scenario("== setup\nterms tsc,mtc\ntsc_ctc_ratio 0, 0\nnonturbo_ratio 0\n"
                      f"{CODE}== trace\npsb; tsc 1000; tma 10 0; cbr 10; mode_exec 64; fup main\n"
                      "psbend; mtc 11; tnt N; fup end; pgd")
        self.only_gap("missing_ratios", "intel-pt.tsc_art_ratio")
        self.assertEqual(self.answer["tracing"]["ratios"]["tsc_source"], "unknown")
        self.ptscope("config", "intel-pt.tsc_art_ratio=100:1", "intel-pt.max_nonturbo_ratio=10")
        self.assertEqual(self.gaps(), {})

    def test_ratios_that_the_trace_does_not_need_are_no_gap(self):
        self.scenario("== setup\ntsc_ctc_ratio 0, 0\nnonturbo_ratio 0\n" + WHOLE)
        self.assertEqual(self.gaps(), {})

    def test_an_unreadable_file(self):
        (self.dir / "empty").touch()
        (self.dir / "text").write_text("no recording\n" * 100)
        for name in "absent", "empty", "text":
            done = self.ptscope("check", "-i", name, status=2)
            self.assertEqual((done.stdout, done.stderr.count(b"\n")), (b"", 1))

    def test_an_answer_that_cannot_be_written_is_not_taken_for_gaps(self):
        self.scenario(WHOLE)
        with open("/dev/full", "wb") as full:
            self.ptscope("check", stdout=full, status=2)


class Recorded(CheckCase, TracingCase):
    def test_whole_then_changed_then_cut(self):
        self.assemble("branches")
        self.record("./branches")
        self.assertEqual(self.gaps(), {})
        self.assertEqual(self.answer["tracing"]["source"], "software")
        instructions = self.text("script", "--itrace=i1i", "-F", "ip").count("\n")
        self.assertEqual(self.answer["trace"]["instructions"], instructions)

        (self.dir / "cut").write_bytes((self.dir / "perf.data").read_bytes()[:-300])
        self.assertIn("cut short", self.gaps("-i", "cut")["damaged_file"]["explanation"])

        self.assemble("accesses").rename(self.dir / "branches")
        self.assertIn("has changed", self.only_gap("changed_binary", "--symfs")["explanation"])


class Public(CheckCase):
    def test_samples_alone(self):
        path = self.shared("data/sampling/perf.data.callgraph-3.8")
        self.assertEqual(self.gaps("-i", path), {})
        self.assertIsNone(self.answer["tracing"])
        self.assertIn("samples only", self.text("check", "-i", path))

    def test_lost_samples(self):
        path = self.shared("data/sampling/perf.data.lost_samples-4.4")
        self.assertEqual(self.only_gap("lost_samples", "-c", "-i", path)["count"], 2)

    def test_a_kernel_without_its_code(self):
        self.gaps("-i", self.shared("data/pt/perf.data.intel_pt-4.14"))
        remedies = {group["binary"]: group["remedy"] for group in self.answer["gaps"]}
        self.assertIn("--kcore", remedies["[kernel.kallsyms]"])

    def test_inferred_ratios(self):
        self.only_gap("missing_ratios", "config", "-i", self.shared("scenarios/power-vm.data"))
        self.assertEqual(self.answer["tracing"]["ratios"]["tsc_numerator"], 100)
