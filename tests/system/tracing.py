"""What the tests of the software source share. They trace real programs, on the real CPU."""

import os
import platform
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections import defaultdict
from pathlib import Path

from harness import BUILD, PTSCOPE, ROOT, SANITIZED, Case

SOURCES = ROOT / "tests" / "traced"
FAULTS, GENERATED, MACHINE, PHASES, SIGNALS, TASKS = (
    BUILD / "tests" / "traced" / name
    for name in ("faults", "generated", "machine", "phases", "signals", "tasks"))
RECORD = ("record", "--source=software", "--no-buildid-cache")
LINE_SIZE = 18  # in a list of instructions

about_the_tracer = unittest.skipIf(SANITIZED, "it tests the tracer, which is never sanitized")
a_variant = unittest.skipIf(SANITIZED, "sanitized builds are slow, so they get one case of a kind")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@unittest.skipUnless(platform.machine() == "x86_64", "the software source needs x86-64")
class TracingCase(Case):
    def need(self, program):
        """The path of a program. Skips the test where it is not installed."""
        path = shutil.which(program)
        if not path:
            self.skipTest(f"{program} is not installed")
        return path

    def assemble(self, name):
        self.execute("gcc", "-static", "-nostdlib", "-no-pie", SOURCES / f"{name}.s", "-o", name)
        return self.dir / name

    def symbols(self, program):
        lines = self.execute("nm", "--defined-only", program).stdout.decode().splitlines()
        return {name: int(address, 16) for address, _, name in map(str.split, lines)}

    def record(self, *command, options=(), **settings):
        return self.ptscope(*RECORD, *options, "--", *command, **settings)

    def record_with_list(self, *command, env=None, **settings):
        """Also keeps the tracer's own list of instructions, for listed()."""
        shutil.rmtree(self.dir / "list", ignore_errors=True)
        (self.dir / "list").mkdir()
        return self.record(*command, env={"PTSCOPE_INSTRUCTION_LIST": "list", **(env or {})},
                           **settings)

    def listed(self):
        return {path.name: path.read_bytes() for path in (self.dir / "list").iterdir()}

    def start_recording(self, *command, options=(), record=RECORD):
        """Returns the running recorder, and the number on the command's first line of output."""
        recorder = subprocess.Popen(
            [PTSCOPE, *record, *options, "--", *command], cwd=self.dir, start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

        def end():
            try:
                os.killpg(recorder.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            recorder.communicate()
        self.addCleanup(end)
        return recorder, int(recorder.stdout.readline())

    def wait_until(self, condition, what):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"still waiting until {what}")
            time.sleep(0.02)

    def decoded(self, decoder, tids, *options):
        """Each thread's instructions, in the text of the tracer's list."""
        if len(tids) == 1:
            return {tids[0]: decoder("script", "--itrace=i1ie", "-F", "ip", *options).stdout}
        lines = defaultdict(list)
        text = decoder("script", "--itrace=i1ie", "-F", "tid,ip", *options).stdout
        self.assertNotIn(b"error", text)
        for line in text.splitlines(True):
            lines[line[:-LINE_SIZE].strip().decode()].append(line[-LINE_SIZE:])
        return {tid: b"".join(lines[tid]) for tid in lines}

    def assert_decodes_to_list(self, decoder, *options):
        listed = self.listed()
        self.assertTrue(listed)
        decoded = self.decoded(decoder, list(listed), *options)
        self.assertEqual(set(decoded), set(listed))
        for tid, expected in listed.items():
            self.assert_same_text(decoded[tid], expected, f"{decoder.__name__}, thread {tid}")

    def assert_runs_as_untraced(self, *command, recorder=None, options=(), **settings):
        """Records the command. Its output and status must be those of a native run."""
        native = self.execute(*command, status=None, **settings)
        status = native.returncode if native.returncode >= 0 else 128 - native.returncode
        traced = (recorder or self.record)(*command, options=options, status=status, **settings)
        note, _, stderr = re.sub(rb"ptscope: \S+ will not name .*\n", b"",
                                 traced.stderr).partition(b"\n")
        self.assertIn(b"software source", note)
        self.assertEqual(stderr, native.stderr)
        self.assertEqual(traced.stdout, native.stdout)
        return traced

    def assert_traces_exactly(self, *command, **settings):
        """Both decoders must also give the instructions that the tracer saw."""
        traced = self.assert_runs_as_untraced(*command, recorder=self.record_with_list, **settings)
        self.assert_decodes_to_list(self.perf)
        self.assert_decodes_to_list(self.ptscope)
        return traced

    def assert_no_trace_errors(self):
        for decoder in self.perf, self.ptscope:
            self.assertEqual(decoder("script", "--itrace=e").stdout, b"", decoder.__name__)

    def rows(self, itrace, fields, *options):
        """The words of each line that stock perf prints. ptscope must print the same."""
        text = self.assert_script_matches_perf(f"--itrace={itrace}", "-F", fields, *options)
        self.assertNotIn(b"trace error", text)
        return [line.split() for line in text.decode().splitlines()]

    def phases(self):
        """The phases that the trace shows being called, in order."""
        return "".join(row[-1][-1] for row in self.rows("ce", "ip,addr,sym")
                       if row[-1].startswith("phase_"))


class BuildingCase(TracingCase):
    """Traces programs of tests/traced as a compiler optimises them. Each is built once."""

    @classmethod
    def setUpClass(cls):
        cls.programs = Path(tempfile.mkdtemp(prefix="ptscope-"))
        cls.addClassCleanup(shutil.rmtree, cls.programs)

    def build(self, source, *flags, compiler="gcc"):
        program = self.programs / re.sub(r"\W", "", "".join((source, compiler, *flags)))
        if not program.exists():
            self.execute(self.need(compiler), "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", *flags,
                         SOURCES / source, "-o", program)
        return program
