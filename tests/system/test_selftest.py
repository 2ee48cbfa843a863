"""`selftest` under the software source. tests/kernel has the case in which it must fail."""

from tracing import TracingCase, about_the_tracer


class Selftest(TracingCase):
    @about_the_tracer
    def test_it_passes_and_leaves_no_file(self):
        report = self.ptscope("selftest", env={"TMPDIR": str(self.dir)}).stdout.decode()
        self.assertRegex(report, r"two threads +ok: 100000 calls")
        self.assertRegex(report, r"address filter +ok: 50000 calls")
        self.assertEqual(list(self.dir.iterdir()), [])
