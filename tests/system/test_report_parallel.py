"""report, beside stock perf. Its text must not depend on the number of workers."""

import random
import re
import struct

from harness import ROOT, SANITIZED, Case
from ptgen.generate import generate
from ptgen.perfdata import record
from ptgen.recording import MISC_USER, SAMPLE
from ptgen.scenario import Scenario
from samples import BASE, MAIN, SampleCase, Samples, function
from tracing import PHASES, SOURCES, TracingCase

SEAM_AT_EVERY_PSB = ("--jobs", "3", "--chunk-size", "1")

# One CPU goes a level deeper every 256 ticks. The padding lets the fast path take its packets.
THREAD_ON_TWO_CPUS = f"""
== setup
cpus 2
switches task
terms tsc,mtc,mtc_period=8
tsc_ctc_ratio 1, 1
== code
.globl deeper, other
deeper: jz 1f
1:      call deeper
other:  syscall
== trace
comm program; mmap program
at 500; on 0; itrace_start; on 1; itrace_start
on 0; psb; tsc 1000; tma 0 0; psbend; mode_exec 64; pge deeper
{"; ".join(f"mtc {count}; tnt T" for count in range(1, 15))}; bytes {"00" * 24}
on 1; psb; tsc 3000; tma 0 0; psbend; mode_exec 64; pge other; pgd
"""


class ReportCase(Case):
    def ours(self, *options):
        return self.ptscope("report", "--stdio", *options).stdout

    def theirs(self, *options):
        """Returns perf's report without its closing tip, which is picked at random."""
        text = self.perf("report", "--stdio", "-f", *options).stdout
        return re.sub(rb"#\n# \(.*\)\n#\n\Z", b"", text)

    def assert_reports_as_perf(self, *options):
        with self.subTest(" ".join(map(str, options))):
            expected = self.theirs(*options)
            self.assertRegex(expected, rb"(?m)^[^#\n]*\d", "the report has no rows")
            self.assert_same_text(self.ours(*options, "--jobs", "1"), expected)
            self.assert_same_text(self.ours(*options, *SEAM_AT_EVERY_PSB), expected, "in parallel")

    def assert_same_rows_as_perf(self, *options):
        """Where threads tie, perf's order follows from the shape of its tree."""
        with self.subTest(" ".join(map(str, options))):
            ours = self.ours(*options, "--jobs", "1")
            self.assertEqual(sorted(ours.splitlines()), sorted(self.theirs(*options).splitlines()))
            self.assert_same_text(self.ours(*options, *SEAM_AT_EVERY_PSB), ours, "in parallel")


class RealProgram(ReportCase, TracingCase):
    def test_options(self):
        self.execute("gcc", "-O0", "-g", "-static", SOURCES / "collatz.c", "-o", "collatz")
        self.record("./collatz")
        chains = "--itrace=i997ig"
        for options in [
            "", "--itrace=c -n", "--itrace=i997i --show-total-period -t ,", chains,
            f"{chains} --no-children", f"{chains} -g fractal,0,callee", f"{chains} -g flat,0",
            f"{chains} --no-children -g folded,0,caller,count", f"{chains} -s sym -g graph,0,2",
            f"{chains} -s pid,dso --percent-limit 5", "--itrace=i997i -s symbol,cpu",
            "--itrace=i997i -F sample,sym -q", "--itrace=i997i -S hot_steps",
            "--itrace=i997i -S main,hot_steps --percentage relative", "--itrace=i997il", "--stats",
            "--itrace=i99997i -s srcline -S hot_steps",
        ][::4 if SANITIZED else 1]:
            self.assert_reports_as_perf(*options.split())

    def test_every_instruction_is_counted(self):
        self.record_with_list(PHASES, "plain")
        executed = sum(text.count(b"\n") for text in self.listed().values())
        rows = self.ours("--itrace=i1i", "-q", "-F", "sample,dso", *SEAM_AT_EVERY_PSB).split()
        self.assertEqual(sum(map(int, rows[::2])), executed)


class Generated(ReportCase):
    def build(self, name):
        Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir)

    def test_stacks_for_ordinary_samples(self):
        self.build("itrace/stacks")
        for options in "", "--itrace=i1igG", "--itrace=i1ilL":
            self.assert_reports_as_perf(*options.split())

    def test_the_kernel_and_a_module(self):
        """perf's column is wider, by the module's name that it does not print."""
        self.build("system/kernel-module")
        ours, theirs = (run("--itrace=i1ig", "-q").split() for run in (self.ours, self.theirs))
        self.assertIn(b"[k]", ours)
        self.assertEqual(ours, theirs)

    def test_a_thread_that_two_cpus_seem_to_run_at_once(self):
        """The other CPU empties the stack, so the sample has only the calls made since then."""
        Scenario(THREAD_ON_TWO_CPUS, self.dir)
        self.assert_reports_as_perf("--itrace=i25ig", "--no-children", "-g", "folded,0")

    def test_many_threads_and_cpus(self):
        for seed in range(1 if SANITIZED else 3):
            folder = self.dir / str(seed)
            folder.mkdir()
            generate(seed, folder)
            self.assert_same_rows_as_perf("-i", folder / "perf.data", "--itrace=i1i", "-n", "-s",
                                          "pid,dso,sym")
            one, many = (self.ours("-i", folder / "perf.data", "--itrace=i3ig", *options)
                         for options in (("--jobs", "1"), SEAM_AT_EVERY_PSB))
            self.assert_same_text(many, one)


class OrdinarySamples(ReportCase, SampleCase):
    def write_samples(self):
        program = self.assemble("program", ".text\n" + function("_start") + function("a\x1b,b"),
                                "-pie")
        samples = Samples()
        samples.comm("before-exec")
        samples.mmap(program, BASE, 0x2000)
        samples.at([BASE + 0x1000] * 3 + [BASE + 0x1010, 0x1234])
        samples.comm("after")
        samples.at([BASE + 0x1000])
        samples.write(self.dir / "perf.data")

    def test_a_command_is_cut_to_its_last_name(self):
        self.write_samples()
        self.assert_reports_as_perf("-s", "comm", "-n")
        self.assertIn(b" before-\n", self.ours("-s", "comm"))

    def test_names_stay_text_and_in_their_columns(self):
        self.write_samples()
        self.assertIn(b",[.] a\\x1b.b\n", self.ours("-t", ","))

    def test_many_samples_out_of_order_and_one_unreadable(self):
        """So many are read on several threads. Each CPU's come in a run, with ties between CPUs."""
        samples, rng, expected = Samples(), random.Random(1), []
        for start in range(1, 140_000, 7000):
            for _ in range(4):
                for time in sorted(rng.choices(range(start, start + 9000), k=1750)):
                    expected.append((time, len(expected) + 1))
                    body = struct.pack("<QiiQ", len(expected), *MAIN, time)
                    samples.file.add(len(expected), 0, record(SAMPLE, body, MISC_USER))
        samples.file.add(100_000, 0, record(SAMPLE, bytes(8), MISC_USER))
        samples.write(self.dir / "perf.data")
        for jobs in "13":
            done = self.ptscope("script", "-F", "ip", "--jobs", jobs)
            self.assertEqual([int(ip, 16) for ip in done.stdout.split()],
                             [ip for _, ip in sorted(expected)])
            self.assertIn(b"16 bytes", done.stderr)

    def test_configuration(self):
        self.write_samples()
        (self.dir / ".perfconfig").write_text("[report]\nsort_order = dso\n")
        self.assert_reports_as_perf("-n")

    def test_mistakes(self):
        self.write_samples()
        for options, phrase in (("-g --no-itrace", "call chains"), ("-b", "last branches"),
                                ("-s dso_from", "branch mode"), ("-s ,", "no key"),
                                ("--percent-limit nan", "0 to 100"), ("extra", "-i")):
            self.assert_refused(["report", *options.split()], phrase)

    def test_what_perf_records_here(self):
        done = self.perf("record", "-N", "-o", "perf.data", "-g", "-e",
                         "{cpu-clock,task-clock}:Su", "--", "sh", "-c", "seq 2000000 | cksum",
                         status=None)
        if done.returncode:
            self.skipTest(f"perf cannot record here: {done.stderr[:80]}")
        self.assert_reports_as_perf("--stats")
        self.assert_same_rows_as_perf("--no-children", "-g", "none", "-n")

        self.perf("record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "--call-graph",
                  "dwarf,64", "--", "true")
        self.assertIn(b"unwinding is unsupported", self.ptscope("report").stderr)

    def test_real_recordings(self):
        for name, options in [("sampling/perf.data.callgraph-3.8", "--no-children"),
                              ("sampling/perf.data.branch_stack_hw_index", ""),
                              ("sampling/perf.data.group_desc-4.14", "-n"),
                              ("sampling/perf.data.i686-3.4", "--group"),
                              ("sampling/perf.data.lost_samples-4.4", ""),
                              ("sampling/perf.data.lost_samples-4.4", "--stats"),
                              ("sampling/perf.data.raw-3.4", "-s cpu,comm -c perf"),
                              ("pt/ptwrite-aux-sample.data", "")]:
            self.assert_reports_as_perf("-i", self.shared(f"data/{name}"), *options.split())
        self.assert_same_rows_as_perf("-i", self.shared("data/sampling/perf.data.callgraph-3.8"))
