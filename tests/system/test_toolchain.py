"""ptscope under the name perf: its own behaviour there, and the tools that run it."""

import os
import shutil
import signal
from pathlib import Path

from harness import PTSCOPE, ROOT, Case
from ptgen.scenario import Scenario
from tracing import SOURCES, TracingCase


def link_as_perf(folder):
    """Returns an environment whose `perf` is ptscope."""
    (folder / "bin").mkdir()
    (folder / "bin/perf").symlink_to(PTSCOPE)
    return {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


class AsPerf(Case):
    def setUp(self):
        super().setUp()
        self.env = link_as_perf(self.dir)
        Scenario((ROOT / "tests/scenarios/flow/returns.scenario").read_text(), self.dir)

    def test_version(self):
        for words in ["--version"], ["-v"], ["version"], ["--no-pager", "version"]:
            self.assertRegex(self.perf(*words, env=self.env).stdout,
                             rb"\Aperf version 6\.1 \(ptscope .*\)\n\Z")
        self.assertRegex(self.ptscope("--version").stdout, rb"\Aptscope version ")

    def test_global_options(self):
        self.assertEqual(self.ptscope("--no-pager", "evlist").stdout, self.perf("evlist").stdout)
        self.assertEqual(self.ptscope("help", "report").stdout, self.ptscope("report", "-h").stdout)
        for command in self.ptscope("--list-cmds").stdout.decode().split():
            self.assertIn(b"usage: ptscope", self.ptscope("help", command).stdout)

    def test_a_global_option_is_not_taken_for_the_program(self):
        if self.ptscope("--no-pager", "record", "-e", "cs:u", "true", status=None).returncode:
            self.skipTest("this kernel does not give this user software events")
        self.assertIn(f"cmdline : {PTSCOPE} record -e".encode(),
                      self.ptscope("script", "--header-only").stdout)

    def test_every_other_command_of_perf_is_named_as_unsupported(self):
        theirs, ours = (set(run("--list-cmds").stdout.decode().split())
                        for run in (self.perf, self.ptscope))
        self.assertIn("stat", theirs - ours)
        for command in theirs - ours:
            self.assert_refused([command], f"'{command}' is unsupported")

    def test_options_that_we_lack_are_named_as_unsupported(self):
        for words in (["--paginate"], ["--debug"], ["version", "--verbose"],
                      ["report", "--tui"], ["report", "--gtk"], ["report", "--hierarchy"],
                      ["report", "--mem-mode"], ["report", "--branch-history"],
                      ["report", "-s", "parent"],
                      ["report", "-g", "address"], ["inject", "-b"], ["inject", "--sched-stat"],
                      ["evlist", "--trace-fields"], ["buildid-list", "--kernel-maps"]):
            with self.subTest(words):
                self.assert_refused(words, "unsupported", words[-1])

    def test_a_closed_pipe_ends_a_command_quietly(self):
        for words in (["script"], ["script", "-D"], ["report", "--itrace=i1i"], ["evlist"],
                      ["inject", "-i", "perf.data", "--itrace=b"], ["--help"]):
            # Python ignores SIGPIPE, and so does a child unless it is restored.
            for restores, status in (True, -signal.SIGPIPE), (False, 128 + signal.SIGPIPE):
                with self.subTest(words, restores=restores):
                    reader, writer = os.pipe()
                    os.close(reader)
                    self.addCleanup(os.close, writer)
                    done = self.ptscope(*words, stdout=writer, restore_signals=restores,
                                        status=status)
                    self.assertEqual(done.stderr, b"")

    def test_a_piped_recording_needs_no_option(self):
        stream = self.ptscope("inject", "-i", "perf.data").stdout
        expected = self.ptscope("report", "--itrace=i1i").stdout
        (self.dir / "perf.data").unlink()
        self.assertEqual(self.ptscope("report", "--itrace=i1i", input=stream).stdout, expected)


class Optimisers(TracingCase):
    """A real program, traced in software, and the real tools. Stock perf is not on their path."""

    def setUp(self):
        super().setUp()
        self.env = link_as_perf(self.dir)

    def llvm_tool(self, name):
        """Debian's packages keep the plain names in a folder for each version."""
        installed = sorted(Path("/usr/lib").glob(f"llvm-*/bin/{name}"))
        return shutil.which(name) or (installed[-1] if installed else self.need(name))

    def trace_program(self):
        """Returns its output."""
        self.execute("gcc", "-O1", "-g", "-gdwarf-4", "-no-pie", "-Wl,--emit-relocs",
                     "-Wl,-z,noseparate-code", SOURCES / "collatz.c", "-o", "collatz")
        return self.perf("record", "--source=software", "-e", "intel_pt//u", "./collatz",
                         env=self.env).stdout

    def inject(self):
        self.perf("inject", "-i", "perf.data", "-o", "samples.data", "--itrace=i10usle", "--strip",
                  env=self.env)

    def test_bolt(self):
        perf2bolt, bolt = self.llvm_tool("perf2bolt"), self.llvm_tool("llvm-bolt")
        output = self.trace_program()
        self.inject()
        self.execute(perf2bolt, "-p", "samples.data", "-o", "profile", "collatz", env=self.env)
        self.assertIn("hot_steps", (self.dir / "profile").read_text())

        log = self.execute(bolt, "collatz", "-o", "bolted", "-data=profile",
                           "-reorder-blocks=ext-tsp", "-reorder-functions=hfsort").stdout
        self.assertRegex(log, rb"BOLT-INFO: [1-9]\d* out of \d+ functions .* non-empty execution")
        self.assertEqual(self.execute("./bolted").stdout, output)

    def test_bolt_with_exact_counts(self):
        perf2bolt, bolt = self.llvm_tool("perf2bolt"), self.llvm_tool("llvm-bolt")
        output = self.trace_program()
        self.ptscope("export", "--format", "bolt", "-o", "counts")
        self.execute(perf2bolt, "-pa", "-p", "counts", "-o", "profile", "collatz")
        self.assertRegex((self.dir / "profile").read_text(), r"(?m) hot_steps/1 0 0 9999$")
        self.execute(bolt, "collatz", "-o", "bolted", "-data=profile", "-reorder-blocks=ext-tsp")
        self.assertEqual(self.execute("./bolted").stdout, output)

    def test_autofdo_with_exact_counts(self):
        create_gcov, dump_gcov = self.need("create_gcov"), self.need("dump_gcov")
        self.trace_program()
        self.ptscope("export", "--format", "autofdo", "-o", "counts")
        self.execute(create_gcov, "--binary=collatz", "--profiler=text", "--profile=counts",
                     "--gcov=profile", "--gcov_version=1")
        self.assertRegex(self.execute(dump_gcov, "--gcov_version=1", "profile").stdout,
                         rb"(?m)^hot_steps total:[1-9]\d* head:9999$")

    def test_autofdo(self):
        create_gcov, dump_gcov = self.need("create_gcov"), self.need("dump_gcov")
        self.trace_program()
        self.inject()
        self.execute(create_gcov, "--binary=collatz", "--profile=samples.data", "--gcov=profile",
                     "--gcov_version=1")
        self.assertRegex(self.execute(dump_gcov, "--gcov_version=1", "profile").stdout,
                         rb"(?m)^hot_steps total:[1-9]")

    def test_llvm_profgen(self):
        profgen = self.llvm_tool("llvm-profgen")
        self.trace_program()
        self.inject()
        self.execute(profgen, "--binary=collatz", "--perfdata=samples.data", "--format=text",
                     "--output=profile", env=self.env)
        self.assertRegex((self.dir / "profile").read_text(), r"(?m)^hot_steps:[1-9]")
