"""Traces of real programs give perf's text, however the work is divided."""

import platform
import re
import subprocess
import unittest

from harness import PTSCOPE, SANITIZED, Case

BRANCHES = ["--itrace=b"]
INSTRUCTIONS = ["--itrace=i1ie", "-F", "ip"]
PERIODIC = ["--itrace=i100us"]
CALLS = ["--call-trace"]
CALLS_AND_RETURNS = ["--call-ret-trace"]
EVERY_VIEW = [BRANCHES, INSTRUCTIONS, PERIODIC, CALLS, CALLS_AND_RETURNS]

DIVISIONS = [["--jobs", 1], ["--jobs", 2], ["--jobs", 5, "--chunk-size", 1]]


@unittest.skipUnless(platform.machine() == "x86_64", "recording needs x86-64")
class RealPrograms(Case):
    def record(self, *command, terms="psb_period=0"):
        self.ptscope("record", "--source=software", "-e", f"intel_pt/{terms}/u", "--", *command)

    def record_gzip(self, lines, **options):
        (self.dir / "in.txt").write_text("".join(f"{n * n % 977} {n}\n" for n in range(lines)))
        self.record("gzip", "-c", "in.txt", **options)

    def check(self, views):
        for view in views:
            with self.subTest(view=view):
                expected = self.perf("script", *view).stdout
                self.assertTrue(expected)
                self.assertNotIn(b"instruction trace error", expected)
                for division in DIVISIONS:
                    actual = self.ptscope("script", *view, *division).stdout
                    self.assert_same_text(actual, expected, str(division))

    def test_ls(self):
        self.record("ls", "-l", "/")
        self.check(EVERY_VIEW)

    def test_gzip_with_cycle_packets(self):
        self.record_gzip(500, terms="cyc,psb_period=0")
        self.check([BRANCHES + ["--ns"], ["--itrace=i1i", "-F", "time,ip", "--ns"],
                    ["--itrace=i1us", "--ns"], ["--itrace=i1000i"], ["--itrace=c", "-F", "+ipc"],
                    ["--itrace=i997ip", "--ns"], ["--itrace=i100us", "--ns"], CALLS])

    def test_without_return_compression_or_time(self):
        self.record_gzip(500, terms="noretcomp,tsc=0,mtc=0,psb_period=0")
        self.check([BRANCHES, INSTRUCTIONS, CALLS_AND_RETURNS])

    def test_pipeline(self):
        self.record("sh", "-c", "echo a | cat")
        self.check([BRANCHES + ["--ns", "-F", "+pid"], CALLS])

    @unittest.skipIf(SANITIZED, "too large for a sanitized build")
    def test_python(self):
        self.record("/usr/bin/python3", "-S", "-c", "pass", terms="")
        self.check([PERIODIC, CALLS_AND_RETURNS])

    @unittest.skipIf(SANITIZED, "too large for a sanitized build")
    def test_cc1(self):
        self.require_reference_perf("prints the parameters of C++ functions")
        cc1 = self.execute("gcc", "-print-prog-name=cc1").stdout.decode().strip()
        (self.dir / "f.c").write_text("int twice(int x) { return 2 * x; }\n")
        self.record(cc1, "-quiet", "f.c", terms="")
        self.check([PERIODIC, CALLS])

    def check_guesses(self, view):
        alone = self.ptscope("script", *view, "--jobs", 1).stdout
        self.assertTrue(alone)
        for jobs in 2, 5:
            done = self.ptscope("script", *view, "-v", "--jobs", jobs, "--chunk-size", 1)
            self.assert_same_text(done.stdout, alone, f"{jobs} jobs")
            counts = re.search(r"(\d+) chunks .* (\d+) were redone", done.stderr.decode())
            guesses, redone = map(int, counts.groups())
            self.assertGreater(guesses, 10)
            self.assertLess(redone, guesses / 10)

    def test_guesses_are_made_and_mostly_right(self):
        """All but the first view need totals that count from the start of the trace."""
        for terms in "cyc", "mtc=1", "mtc=0", "tsc=0", "tsc=0,cyc":
            self.record_gzip(2000, terms=terms + ",psb_period=0")
            views = [["--itrace=c"], ["--itrace=i997i"], ["--itrace=i61ip", "-F", "ip,insn"],
                     ["--itrace=c", "-F", "+ipc"]]
            for view in views + [["--itrace=y1000i"]] * (terms == "cyc"):
                with self.subTest(terms, view=view):
                    self.check_guesses(view)

    @unittest.skipIf(SANITIZED, "a sanitizer's own memory hides the program's")
    def test_memory_does_not_grow_with_the_output(self):
        self.record_gzip(40000, terms="")
        command = [PTSCOPE, "script", "--itrace=i1i", "--jobs", "2"]
        with subprocess.Popen(command, cwd=self.dir, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as script:
            for _ in range(1000):
                self.assertEqual(len(script.stdout.read(1 << 20)), 1 << 20)
            with open(f"/proc/{script.pid}/status", encoding="ascii") as status:
                peak_kib = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
            script.kill()
        self.assertLess(peak_kib, 128 << 10)
