"""What a command says on standard error depends on neither --jobs nor --chunk-size."""

import json
import os
import re
import signal

from harness import PTSCOPE, Case
from ptgen.generate import generate

SETTINGS = [("--jobs", "1"), ("--jobs", "1", "--chunk-size", "1"),
            ("--jobs", "3", "--chunk-size", "1"), ("--jobs", "2", "--chunk-size", "300")]


class MessageCase(Case):
    def message(self, *command, status=0):
        """Returns the standard error, which must be the same under all settings."""
        first, *others = (self.ptscope(*command, *options, status=status).stderr.decode()
                          for options in SETTINGS)
        for options, other in zip(SETTINGS[1:], others):
            self.assertEqual(other, first, (*command, *options))
        return first


class UnknownFunctions(MessageCase):
    """In each window, a chunk from a wrong guess runs `stray`, and the trace does not."""

    def check(self, seed, flaw, window, stray):
        generate(seed, self.dir, flaw)
        answer = json.loads(self.ptscope("profile", "--json", "--time", window).stdout)
        ran = {row["name"] for row in answer["functions"]}
        self.assertNotIn(stray, ran)
        for command in ["latency"], ["calls"], ["profile", "--callers"], ["profile", "--annotate"]:
            for name in stray, stray + "x":
                with self.subTest(command=command, name=name):
                    message = self.message(*command, name, "--time", window, status=1)
                    self.assertIn(f"no function '{name}' ran", message)
                    self.assertEqual("no code was selected" in message, not ran)
                    suggested = re.findall(r"'(\w+)'", message.partition("did you mean")[2])
                    self.assertLessEqual(set(suggested), ran)

    def test_in_a_damaged_trace(self):
        self.check(68, "damaged", "58688.527822980,58688.527823423", "alpha_5")

    def test_with_records_that_race_with_the_trace(self):
        self.check(154, "hasty", "20407.420078463,20407.420078470", "libone_2")

    def test_in_a_short_window(self):
        self.check(88, "hasty", "99546.906574259,99546.906574269", "alpha_5")

    def test_in_two_windows(self):
        self.check(4, "hasty", "6516.813610421,6516.813611005 6516.813613314,6516.813613469",
                   "kernel_6")


class NotesOnBinaries(MessageCase):
    def generate_without(self, seed, flaw, *binaries):
        generate(seed, self.dir, flaw)
        for name in binaries:
            (self.dir / name).unlink()

    def missing(self, message):
        return re.findall(r"(?m)^ptscope: no (\w+) for \S*/(\w+):", message)

    def test_come_in_the_order_of_their_text(self):
        """The trace needs them in another order, and on several CPUs."""
        binaries = "alpha", "beta", "libone", "libtwo"
        self.generate_without(19, "hasty", *binaries)
        for command in "report", "profile", "power":
            with self.subTest(command):
                self.assertEqual(self.missing(self.message(command)),
                                 [("code", name) for name in binaries])

    def test_leave_out_a_binary_that_only_a_guess_needs(self):
        self.generate_without(110, "hasty", "libone")
        self.assertEqual(self.missing(self.message("profile", "--time", "0%-10%")), [])

    def test_are_written_though_the_reader_has_gone(self):
        self.generate_without(19, "hasty", "alpha")
        reading, writing = os.pipe()
        os.close(reading)
        self.addCleanup(os.close, writing)
        done = self.ptscope("report", "--quiet", stdout=writing, status=-signal.SIGPIPE)
        self.assertEqual(self.missing(done.stderr.decode()), [("code", "alpha")])

    def test_come_before_the_errors_that_they_explain_in_script(self):
        self.generate_without(19, "hasty", "alpha")
        output = self.execute("sh", "-c", '"$0" script 2>&1', PTSCOPE).stdout
        self.assertLess(output.index(b"ptscope: no code for"), output.rindex(b"trace error"))
