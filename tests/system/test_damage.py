"""A cut, killed or partly zeroed recording gives what is intact, one warning, and nothing else."""

import os
import random
import re
import signal
import struct
import subprocess
from collections import Counter
from itertools import product

from harness import BUILD, PTSCOPE, SANITIZED
from test_formats import SAMPLES, FormatCase, Recording
from tracing import TracingCase

PAGE = 4096
PSB = b"\x02\x82" * 8
SHORT_TIP = b"\x2d"
AUXTRACE = 71
DATA_SECTION = 40
ROUNDS = 4 if SANITIZED else 16
INSTRUCTIONS = "--itrace=i1i", "-F", "ip"


def places_of_records(data):
    """(type, start, end) of each record of a file; the end is that of its trace, if it has one."""
    start, size = struct.unpack_from("<QQ", data, DATA_SECTION)
    at = start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        length += struct.unpack_from("<Q", data, at + 8)[0] if kind == AUXTRACE else 0
        yield kind, at, at + length
        at += length


def zeroed(data, start, size):
    return data[:start] + bytes(len(data[start:start + size])) + data[start + size:]


def killed(data, end):
    return zeroed(data, DATA_SECTION + 8, 8)[:end]


class Samples(FormatCase):
    def assert_gives_the_intact(self, whole, data):
        done = self.read(data)
        samples = [(start, end) for kind, start, end in places_of_records(whole) if kind == 9]
        intact = [line for line, (start, end) in zip(self.expected.splitlines(True), samples)
                  if data[start:end] == whole[start:end]]
        self.assert_same_text(done.stdout, b"".join(intact))
        self.assert_one_note(done, r"at offset 0x\w+ \(\d+ bytes? skipped")
        return done

    def assert_repairs(self, expected):
        self.ptscope("repair", "-o", "copy")
        self.assertEqual((self.dir / "copy").stat().st_mode & 0o777, 0o600)
        done = self.ptscope("script", "-i", "copy")
        self.assert_same_text(done.stdout, expected)
        self.assertRegex(done.stderr, rb"\A(ptscope: copy is a copy of a file that was .*\n)?\Z")
        self.assert_same_text(self.perf("script", "-i", "copy").stdout, expected)

    def test_a_hole_invents_and_loses_nothing(self):
        whole = Recording().file()
        rng = random.Random(1)
        for _ in range(2 * ROUNDS):
            # After the first sample, and so as to leave the last three.
            start, size = rng.randrange(1024, len(whole) - PAGE - 400, 8), rng.choice((512, PAGE))
            with self.subTest(start=start, size=size):
                done = self.assert_gives_the_intact(whole, zeroed(whole, start, size))
        self.assert_repairs(done.stdout)

    def test_a_cut_invents_and_loses_nothing(self):
        whole = Recording().file()
        rng = random.Random(2)
        for _ in range(ROUNDS):
            end = rng.randrange(1024, len(whole))
            with self.subTest(end=end):
                self.assert_gives_the_intact(whole, whole[:end])
                done = self.assert_gives_the_intact(whole, killed(whole, end))
        self.assert_repairs(done.stdout)

    def test_the_note_says_where_and_how_much(self):
        whole = Recording().file()
        records = list(places_of_records(whole))
        start, end = records[50][1], records[59][2]
        self.assertEqual(self.read(zeroed(whole, start, end - start)).stderr.decode(),
                         f"ptscope: perf.data is damaged at offset {start:#x} "
                         f"({end - start} bytes skipped); using what is intact\n")
        self.assertIn(f"cut short at offset {start:#x} (5 bytes skipped, at least "
                      f"{records[-1][2] - start - 5} missing)",
                      self.read(whole[:start + 5]).stderr.decode())

        for first in 50, 100, 150:
            whole = zeroed(whole, records[first][1], end - start)
        self.assert_one_note(self.read(whole), rf"2 more places \({3 * (end - start)} bytes")

    def test_a_wrong_size_costs_only_its_record(self):
        whole = Recording().file()
        start = list(places_of_records(whole))[80][1]
        for size in 16, 200, 0x4008, 0xfff8:
            with self.subTest(size):
                data = whole[:start + 6] + struct.pack("<H", size) + whole[start + 8:]
                self.assert_gives_the_intact(whole, data)

    def test_the_features_show_where_the_records_end(self):
        whole = Recording().file([(4, struct.pack("<I4s", 4, b"6.1"))])
        for size in 0, 4000, 1 << 40:
            with self.subTest(size):
                data = bytearray(whole)
                struct.pack_into("<Q", data, DATA_SECTION + 8, size)
                self.assert_gives_the_intact(whole, data)
                self.assertIn(b"os release : 6.1", self.read(data, "--header-only").stdout)

    def test_a_wrong_size_of_the_events_invents_none(self):
        whole = Recording().file()
        self.assert_gives_the_intact(whole, whole[:33] + b"\x0a" + whole[34:])
        self.assertEqual(self.ptscope("evlist").stdout.count(b"\n"), 2)

    def test_compressed_records_after_a_hole_are_not_guessed_at(self):
        whole = Recording().compress(81).file()
        _, start, end = list(places_of_records(whole))[9]
        done = self.read(zeroed(whole, start, end - start))
        self.assert_one_note(done, "skipped")
        self.assertTrue(self.expected.startswith(done.stdout))
        self.assertGreater(done.stdout.count(b"\n"), SAMPLES // 4)
        self.assert_repairs(done.stdout)

    def test_a_directory_that_has_lost_a_file(self):
        folder = self.dir / "folder"
        folder.mkdir()
        recording = Recording()
        samples, recording.records = recording.records[2:], recording.records[:2]
        (folder / "data").write_bytes(recording.file([(24, struct.pack("<Q", 1))]))
        (folder / "data.1").write_bytes(b"".join(samples))
        done = self.ptscope("script", "-i", folder)
        self.assert_one_note(done, "data.0 is missing")
        self.assertEqual(done.stdout, self.expected)
        (folder / "data").write_bytes(recording.file([(24, struct.pack("<Q", 2))]))
        self.assert_refused(["script", "-i", folder], "version 2")

    def test_a_hole_in_the_trace_of_a_sample(self):
        whole = self.shared("data/pt/ptwrite-aux-sample.data").read_bytes()
        options = "--itrace=w", "-F", "synth"
        expected = Counter(self.read(whole, *options).stdout.splitlines())
        for page in range(100, 100 + ROUNDS // 2):
            with self.subTest(page):
                done = self.read(zeroed(whole, page * PAGE, PAGE), *options)
                self.assertEqual(done.stderr.count(b"skipped"), 1)
                found = Counter(done.stdout.splitlines())
                self.assertFalse(found - expected)
                self.assertGreater(found.total(), expected.total() * 0.98)

    def test_repair_takes_every_form(self):
        for data in Recording().pipe(), Recording(">").file(), Recording(attr_size=256).file():
            self.path.write_bytes(data)
            self.assert_repairs(self.expected)
        self.assertIn(b"no damage", self.ptscope("repair").stderr)
        self.assert_same_text(self.perf("script", "-i", "perf.data.repaired").stdout, self.expected)
        piped = self.ptscope("repair", "-o", "-").stdout
        self.assert_same_text(self.perf("script", "-i", "-", input=piped).stdout, self.expected)
        self.assert_refused(["repair", "-o", "./perf.data"], "is the input")


class Traces(TracingCase):
    """A real trace of about 50 PSB periods."""

    SOURCE = """
        .intel_syntax noprefix
        .globl _start
_start: mov ecx, 30000
again:  imul eax, eax, 1103515245
        add eax, 12345
        lea rdx, [rip + low]
        test eax, 0x10000
        jz taken
        lea rdx, [rip + high]
taken:  call rdx
        dec ecx
        jnz again
        jmp end
low:    nop
high:   ret
        .skip 1 << 16   # a small file is copied, and so cannot shrink
end:    mov eax, 60
        xor edi, edi
        syscall
    """

    def setUp(self):
        super().setUp()
        (self.dir / "walk.s").write_text(self.SOURCE)
        self.execute("gcc", "-static", "-nostdlib", "-no-pie", "walk.s", "-o", "walk")
        self.record("./walk", options=("-e", "intel_pt/psb_period=0/u"))
        self.path = self.dir / "perf.data"
        self.whole = self.path.read_bytes()
        self.expected = self.ptscope("script", *INSTRUCTIONS).stdout
        self.psbs = [found.start() for found in re.finditer(PSB, self.whole)]
        self.assertGreater(len(self.psbs), 30)
        # How many bytes of output come before each PSB.
        rows = self.ptscope("script", "--itrace=i1ip", "-F", "event,ip").stdout.split(b"psb:")
        self.marks, total = [], 0
        for part in rows[:-1]:
            total += part.count(b"instructions")
            self.marks.append(total * 18)
        self.assertEqual(len(self.marks), len(self.psbs))

    def read(self, data):
        self.path.write_bytes(data)
        done = self.ptscope("script", *INSTRUCTIONS)
        self.assertRegex(done.stderr, rb"\A.*bytes? skipped.*\n\Z")
        return done.stdout

    def assert_repairs(self, expected):
        self.ptscope("repair", "-o", "copy")
        for decoder in self.perf, self.ptscope:
            text = decoder("script", "-i", "copy", *INSTRUCTIONS).stdout
            self.assert_same_text(text, expected, decoder.__name__)
        text = self.assert_script_matches_perf("-i", "copy", "--itrace=ce", "--ns")
        self.assertEqual(text.count(b"error"), text.count(b"Overflow packet"))

    def period_at(self, offset):
        return sum(psb + 64 <= offset for psb in self.psbs) - 1

    def test_a_cut_trace_is_a_prefix_short_by_less_than_a_period(self):
        rng = random.Random(3)
        for number in range(ROUNDS):
            end = rng.randrange(self.psbs[1], self.psbs[-1])
            with self.subTest(end):
                text = self.read(killed(self.whole, end) if number % 2 else self.whole[:end])
                self.assertTrue(self.expected.startswith(text))
                self.assertGreaterEqual(len(text), self.marks[self.period_at(end)])
        self.assert_repairs(text)

    def test_a_hole_in_a_trace_is_a_gap_up_to_the_next_psb(self):
        rng = random.Random(4)
        for number in range(ROUNDS):
            size = (512, PAGE)[number % 2]
            start = rng.randrange(self.psbs[1], self.psbs[-8])
            if not any(kind == AUXTRACE and first + 48 < start and start + size < end - 8
                       for kind, first, end in places_of_records(self.whole)):
                continue
            with self.subTest(start=start, size=size):
                text = self.read(zeroed(self.whole, start, size))
                resumed = self.expected[self.marks[sum(psb < start + size for psb in self.psbs)]:]
                self.assertTrue(text.endswith(resumed))
                self.assertTrue(self.expected.startswith(text[:-len(resumed)]))
                self.assertGreaterEqual(len(text) - len(resumed),
                                        self.marks[self.period_at(start)])
        self.assert_repairs(text)

    def test_a_long_file_gives_the_same_though_only_its_decoder_finds_the_holes(self):
        start, end = max(((first + 48, end) for kind, first, end in places_of_records(self.whole)
                          if kind == AUXTRACE), key=lambda place: place[1] - place[0])
        rng = random.Random(5)
        commands = (("script", *INSTRUCTIONS), ("script", *INSTRUCTIONS, "--chunk-size=1"),
                    ("script", "--itrace=cre", "-F", "callindent,ip"), ("profile", "--json"),
                    ("script", "--itrace=qqi", "-F", "ip"))
        for number in range(2 * len(commands)):
            data = self.whole
            for _ in range(1 + number % 3):
                # Just after the first byte of a packet, and so inside it.
                place = data.index(SHORT_TIP, rng.randrange(start + PAGE, end - 4 * PAGE)) + 1
                data = zeroed(data, place, rng.choice((512, PAGE)))
            command = commands[number % len(commands)]
            with self.subTest(number):
                self.path.write_bytes(data)
                short = self.ptscope(*command)
                self.assertEqual(short.stderr.count(b"using what is intact"), 1)
                os.truncate(self.path, 20 << 20)
                long = self.ptscope(*command)
                self.assert_same_text(long.stdout, short.stdout)
                self.assertCountEqual(long.stderr.splitlines(), short.stderr.splitlines())
        done = self.ptscope("check", status=1)
        self.assertIn(b"damaged in its trace", done.stdout + done.stderr)
        self.assertIn(self.ptscope("repair").stderr.splitlines()[0], short.stderr)

    def test_a_lost_buffer_does_not_join_its_neighbours(self):
        places = [place for place in places_of_records(self.whole) if place[0] == AUXTRACE]
        start = places[0][1]
        header = self.whole[start:start + 48]
        trace = b"".join(self.whole[first + 48:end] for _, first, end in places)
        psbs = [found.start() for found in re.finditer(PSB, trace)]
        # Three buffers that meet in the middle of a period.
        cuts = [0, *(trace.index(SHORT_TIP, psbs[number] + 500) for number in (3, 9)), len(trace)]
        parts = []
        for first, last in zip(cuts, cuts[1:]):
            body = trace[first:last] + bytes(-(last - first) % 8)
            parts.append(header[:8] + struct.pack("<QQ", len(body), first) + header[24:] + body)
        # The second is lost whole, or its end is, up to the very next record.
        for lost in bytes(len(parts[1])), zeroed(parts[1], 1000, len(parts[1])):
            data = self.whole[:start] + parts[0] + lost + parts[2]
            self.path.write_bytes(killed(data, len(data)))
            text = self.ptscope("script", *INSTRUCTIONS).stdout
            resumed = self.expected[self.marks[10]:]
            self.assertTrue(text.endswith(resumed))
            self.assertTrue(self.expected.startswith(text[:-len(resumed)]))

    def test_a_killed_recording_keeps_its_features(self):
        self.path.write_bytes(killed(self.whole, self.psbs[5]))
        self.assertIn(b"software source", self.ptscope("script", "--header-only").stdout)
        self.assertIn(b"psb_period", self.ptscope("evlist").stdout)
        self.assertIn(b"/walk", self.ptscope("buildid-list").stdout)

    def test_a_file_that_shrinks_is_an_error(self):
        events = BUILD / "tests/library/list_events"
        script = PTSCOPE, "script", "--jobs=2", "--chunk-size=1", "--itrace=i1i"
        commands = [script, *((events, how, "1", "1", "0", "0", "perf.data")
                              for how in ("read", "fold"))]
        program = (self.dir / "walk").read_bytes()
        cases = [*product(commands, ("perf.data", "walk")),
                 ((PTSCOPE, "repair", "-o", "-"), "perf.data")]
        for command, name in cases:
            self.path.write_bytes(self.whole)
            (self.dir / "walk").write_bytes(program)
            with self.subTest(command=command[1], name=name), subprocess.Popen(
                    command, cwd=self.dir, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE, bufsize=0, pipesize=PAGE) as reader:
                reader.stdout.read(1)  # the rest fills the pipe, long before the trace ends
                os.truncate(self.dir / name, 0)
                message = reader.communicate(timeout=120)[1].decode()
                self.assertEqual(reader.returncode, 1, message)
                self.assertRegex(message, name + r": it shrank.*\n\Z")


class KilledPerf(TracingCase):
    def test_what_stock_perf_wrote_before_sigkill(self):
        if self.perf("record", "-e", "cpu-clock:u", "true", status=None).returncode:
            self.skipTest("this kernel does not give this user cpu-clock")
        path = self.dir / "killed"
        with subprocess.Popen(["perf", "record", "-q", "-m", "1", "-F", "5000", "-e", "cpu-clock:u",
                               "-o", path, "sh", "-c", "while :; do :; done"],
                              start_new_session=True, stdin=subprocess.DEVNULL) as perf:
            try:
                self.wait_until(lambda: self.ptscope("script", "-i", path, status=None)
                                .stdout.count(b"\n") > 200, "perf has written samples")
            finally:
                os.killpg(perf.pid, signal.SIGKILL)
        done = self.ptscope("script", "-i", path)
        self.assertRegex(done.stderr, rb"\A.*unfinished.*\n\Z")
        self.ptscope("repair", "-i", path, "-o", "copy")
        theirs = self.perf("script", "-i", "copy").stdout
        self.assertEqual(*(Counter(tuple(line.split()) for line in text.splitlines())
                           for text in (theirs, done.stdout)))
