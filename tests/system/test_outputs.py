"""An output appears whole or not at all, and never costs an input, a recording or a program."""

import ctypes
import fcntl
import os
import re
import resource
import signal
import subprocess

from harness import PTSCOPE
from tracing import RECORD, TracingCase

SOURCE = """volatile long sum;
int main(void)
{
    for (long i = 0; i < 3000; i++)
        sum += i;
}
"""
IN_CREATE = 0x100
ANSWERS = (("export", "--format", "folded", "-o"), ("view", "-o"), ("profile", "--partial"))
REWRITES = (("repair", "-o"), ("inject", "-i", "perf.data", "-o"))


class OutputCase(TracingCase):
    def setUp(self):
        super().setUp()
        (self.dir / "program.c").write_text(SOURCE)
        self.execute("gcc", "-g", "program.c", "-o", "program")
        self.record("./program")

    def files(self):
        return {path.name: path.read_bytes() for path in self.dir.iterdir() if path.is_file()}

    def assert_costs_nothing(self, arguments, *phrases, **options):
        before = self.files()
        done = self.ptscope(*arguments, status=1, **options)
        for phrase in phrases:
            self.assertIn(phrase, done.stderr.decode())
        self.assertEqual(self.files(), before)


class Rule(OutputCase):
    def test_no_answer_replaces_a_recording_a_bundle_or_a_program(self):
        self.require_option("libarchive")
        self.ptscope("repair", "-o", "other.data")
        bundles = "b.tar", "b.tgz", "b.zst", "b.xz", "b.bz2"
        for name in bundles:
            self.ptscope("bundle", "-o", name)
        os.symlink("other.data", self.dir / "link")
        for command in ANSWERS:
            for name in "perf.data", "other.data", "link", "program", *bundles:
                with self.subTest((command, name)):
                    self.assert_costs_nothing([*command, name], "name another output")
        self.assert_costs_nothing(["bundle", "-o", "other.data"], "is a recording")

    def test_nothing_replaces_a_program(self):
        (self.dir / "script").write_text("#!/bin/sh\n")
        (self.dir / "script").chmod(0o755)
        for name in "program", "script":
            for command in REWRITES:
                self.assert_costs_nothing([*command, name], "name another output")
            self.assert_costs_nothing([*RECORD, "-o", name, "./" + name], "name another output")

    def test_a_source_file_that_is_read_is_an_input(self):
        self.require_option("libarchive")
        self.assert_costs_nothing(["bundle", "-o", "program.c"], "is the input")

    def test_standard_output_is_not_appended_to_a_recording(self):
        with open(self.dir / "perf.data", "ab") as recording:
            for command in ("export", "--format", "folded"), ("repair", "-o", "-"):
                self.assert_costs_nothing(command, "standard output is", stdout=recording)

    def test_an_earlier_answer_is_replaced(self):
        for command in ANSWERS:
            for _ in range(2):
                self.ptscope(*command, "answer")
        self.assertEqual([name for name in self.files() if "answer" in name], ["answer"])

    def test_an_earlier_bundle_is_kept(self):
        self.require_option("libarchive")
        self.ptscope("bundle", "-o", "b.tgz")
        first = self.files()["b.tgz"]
        self.ptscope("bundle", "--no-source", "-o", "b.tgz")
        self.assertEqual(self.files()["b.tgz.old"], first)

    def test_an_input_is_not_dropped_as_an_old_backup(self):
        self.record("./program")
        for command in "repair", "inject":
            self.assert_costs_nothing([command, "-i", "perf.data.old", "-o", "perf.data"],
                                      "perf.data.old, which is the input")

    def test_rewriting_in_place_keeps_every_version(self):
        versions = []
        for itrace in "--itrace=i100i", "--no-itrace", "--no-itrace":
            versions.append(self.files()["perf.data"])
            self.ptscope("inject", "-i", "perf.data", "-o", "perf.data", itrace)
        self.assertEqual([self.files()["perf.data.old" + end] for end in (".1", ".2", "")],
                         versions)

    def test_a_program_is_not_dropped_as_an_old_backup(self):
        program = self.files()["program"]
        (self.dir / "perf.data.old").write_bytes(program)
        self.record("./program")
        self.assertEqual(self.files()["perf.data.old.1"], program)

    def test_a_command_that_cannot_start_costs_no_backup(self):
        self.record("./program")
        (self.dir / "broken").write_text("#!/no/such/interpreter\n")
        (self.dir / "broken").chmod(0o755)
        self.assert_costs_nothing(["record", "-N", "-e", "cs:u", "./broken"], "cannot run")

    def test_a_recording_never_has_a_temporary_name_that_sigkill_could_leave(self):
        try:
            os.close(os.open(self.dir, os.O_TMPFILE | os.O_RDWR))
        except OSError:
            self.skipTest("this file system has no files without a name")
        libc = ctypes.CDLL(None)
        with open(libc.inotify_init(), "rb", buffering=0) as events:
            libc.inotify_add_watch(events.fileno(), bytes(self.dir), IN_CREATE)
            for name in "new.data", "perf.data":
                self.record("./program", options=("-o", name))
            self.assertEqual(re.findall(rb"[\w.-]{4,}", events.read(4096)),
                             [b"new.data", b"perf.data"])

    def test_a_rewrite_that_is_killed_or_fails_leaves_everything_as_it_was(self):
        self.record("./program")
        before = self.files()
        line = ["inject", "-i", "perf.data", "-o", "perf.data", "--itrace=i1i"]
        self.assert_costs_nothing(line, "too large", preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (1 << 16, 1 << 16)))

        # The note on the missing program blocks on a full pipe, after the output has begun.
        (self.dir / "program").rename(self.dir / "moved")
        reader, writer = os.pipe()
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        with subprocess.Popen([PTSCOPE, *line], cwd=self.dir, stderr=writer,
                              env={"HOME": str(self.dir)}) as process:
            try:
                self.wait_until(lambda: has_begun_output(process.pid), "inject has begun")
            finally:
                process.send_signal(signal.SIGKILL)
        os.close(reader)
        os.close(writer)
        (self.dir / "moved").rename(self.dir / "program")
        self.assertEqual(self.files(), before)


def has_begun_output(pid):
    with open(f"/proc/{pid}/io") as counts:
        return int(re.search(r"wchar: (\d+)", counts.read())[1]) > 0


class Streams(OutputCase):
    def test_closed_streams_stay_closed_and_out_of_the_recording(self):
        command = "sh", "-c", "test ! -e /proc/self/fd/1"
        for record in ("record", "-N", "-e", "cs:u"), RECORD:
            done = subprocess.run([PTSCOPE, *record, *(command if "-e" in record else ["true"])],
                                  cwd=self.dir, preexec_fn=lambda: os.closerange(0, 3))
            self.assertEqual(done.returncode, 0)
            self.assertNotIn(b"ptscope: ", self.files()["perf.data"])
            self.assertNotIn(b"intact", self.ptscope("script").stderr)

    def test_a_closed_standard_output_is_an_error(self):
        self.assert_refused(["evlist"], "Bad file descriptor", preexec_fn=lambda: os.close(1))

    def test_non_blocking_streams_wait_for_a_slow_reader(self):
        for line in ("script", "--itrace=b"), ("inject", "-i", "perf.data"), ("--help",):
            reader, writer = os.pipe()
            os.set_blocking(writer, False)
            filler = bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
            os.write(writer, filler)
            with subprocess.Popen([PTSCOPE, *line], cwd=self.dir, stdout=writer,
                                  stdin=subprocess.DEVNULL,
                                  stderr=subprocess.DEVNULL) as process, open(reader, "rb") as pipe:
                os.close(writer)
                self.wait_until(lambda: process.poll() is not None or is_polling(process.pid),
                                "it has met the full pipe")
                self.assertEqual(pipe.read(), filler + self.ptscope(*line).stdout)
            self.assertEqual(process.returncode, 0)

    def test_a_non_blocking_standard_input(self):
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        with subprocess.Popen([PTSCOPE, "evlist", "-i", "-"], stdin=reader,
                              stdout=subprocess.PIPE) as process:
            os.close(reader)
            self.wait_until(lambda: process.poll() is not None or is_polling(process.pid),
                            "it has met the empty pipe")
            with open(writer, "wb") as pipe:
                pipe.write(self.files()["perf.data"])
            self.assertEqual(process.stdout.read(), self.ptscope("evlist").stdout)


def is_polling(pid):
    with open(f"/proc/{pid}/wchan") as channel:
        return "poll" in channel.read()


class Secrets(OutputCase):
    SECRET = b"hunter2"

    def pack(self, recording, *options):
        self.require_option("libarchive")
        note = self.ptscope("bundle", "-o", "b.tar", recording, *options).stderr
        return self.files()["b.tar"], note

    def command_in(self, path):
        header = self.ptscope("script", "--header-only", "-i", path).stdout
        return re.search(rb"cmdline : \S+ (.*?) *\n", header)[1]

    def test_arguments_are_left_out_unless_asked_for(self):
        for start in ("--", "./program"), ("-qo", "perf.data", "./program"), ("-q", "./program"):
            with self.subTest(start):
                self.ptscope(*RECORD, *start, "-e", "hunter2", "--", "hunter2")
                packed, note = self.pack("perf.data")
                self.assertNotIn(self.SECRET, packed)
                self.assertIn(b"not the command's arguments", note)
                self.assertEqual(self.command_in("b.tar").decode(), " ".join((*RECORD, *start)))
                self.assertEqual(self.ptscope("script", "-i", "b.tar").stdout,
                                 self.ptscope("script").stdout)
        packed, note = self.pack("perf.data", "--with-arguments")
        self.assertEqual(self.command_in("b.tar"), self.command_in("perf.data"))
        self.assertIn(b"; the command's arguments", note)

    def test_every_form_of_recording(self):
        command = "./program", "--password=hunter2-and-more"
        self.record(*command)
        ours = self.files()["perf.data"]
        self.perf("record", "-N", "-e", "cs:u", "-o", "stock", *command)
        stock = self.files()["stock"]
        table = int.from_bytes(stock[40:48], "little") + int.from_bytes(stock[48:56], "little")
        forms = {
            "pipe": self.ptscope("inject", "-i", "perf.data").stdout,
            "cut in the records": ours[:len(ours) // 2],
            "cut in the secret": ours[:ours.rindex(self.SECRET) + 10],
            "perf's": stock,
            "perf's, cut in the secret": stock[:stock.rindex(self.SECRET) + 10],
            "perf's, with no table": stock[:table] + bytes(256) + stock[table + 256:],
        }
        for name, data in forms.items():
            with self.subTest(name):
                self.assertIn(self.SECRET, data)
                (self.dir / "form").write_bytes(data)
                self.assertNotIn(self.SECRET, self.pack("form")[0])
        self.pack("stock")
        self.execute("tar", "xf", "b.tar")
        self.assertIn(b"-o stock ./program \n",
                      self.perf("report", "--header-only", "-i", "ptscope-bundle/perf.data").stdout)
