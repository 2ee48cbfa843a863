"""Hardware recordings and outside scenarios give perf's text. The binaries are not at hand."""

from harness import Case

DIVISIONS = [["--jobs", 1], ["--jobs", 3, "--chunk-size", 1]]


class SharedTraces(Case):
    def check(self, name, *views):
        """Returns the last view's text."""
        path = self.shared(name)
        for view in views:
            for division in DIVISIONS:
                text = self.assert_script_matches_perf("-i", path, "--ns", *view, ours=division)
        return text

    def test_skylake(self):
        text = self.check("data/pt/perf.data.intel_pt-4.14", [], ["--itrace=e"], ["--call-trace"],
                          ["--itrace=qibe", "-F", "+flags"], ["--itrace=qqi"], ["--itrace=bep"])
        words = b" branches:", b"trace error", b" psb:", b" cbr: 2"
        self.assertEqual([text.count(word) for word in words], [619, 114, 10, 2])

    def test_trace_inside_samples(self):
        text = self.check("data/pt/ptwrite-aux-sample.data", ["--itrace=wpe"])
        self.assertEqual(text.count(b" ptwrite:"), 85859)

    def test_power_events(self):
        for name in "power.data", "power-slow-mtc.data":
            self.assertIn(b" pwrx:", self.check(f"scenarios/{name}", ["--itrace=ps9"], []))

    def test_pebs(self):
        for name, count in ("pebs-one.data", 60), ("pebs-two.data", 83):
            text = self.check(f"scenarios/{name}", [], ["--itrace=oe", "-F", "raw:ip,iregs"])
            self.assertEqual(text.count(b"\n"), count)
