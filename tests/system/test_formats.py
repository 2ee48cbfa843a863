"""One recording, saved in every way that perf.data allows, must read the same."""

import os
import re
import struct
import threading

from harness import Case

IP, TID, TIME, CALLCHAIN, CPU, PERIOD, RAW, BRANCHES, IDENTIFIER = (
    1 << bit for bit in (0, 1, 2, 5, 7, 8, 10, 11, 16))
PLAIN = IDENTIFIER | IP | TID | TIME | CPU | PERIOD
EXCLUDE_KERNEL, EXCLUDE_HV, PRECISE, SAMPLE_ID_ALL = 5, 6, 15, 18
SAMPLES = 200


def zstd_frame(data):
    """A frame of stored blocks (RFC 8878), left open as perf leaves its own."""
    blocks = (data[start:start + 1000] for start in range(0, len(data), 1000))
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(
        (len(block) << 3).to_bytes(3, "little") + block for block in blocks)


class Recording:
    """Two nameless events with different sample types, in either byte order."""

    def __init__(self, order="<", attr_size=128, kinds=((0, 0), (4, 0x1a8))):
        self.order, self.attr_size, self.kinds = order, attr_size, kinds
        self.records = [self.record(3, self.pack("II8s", 7, 7, b"worker") + self.origin()),
                        self.record(1, self.pack("IIQQQ8s", 7, 7, 0x1000, 0x1000, 0, b"/no/x")
                                    + self.origin()),
                        *map(self.sample, range(SAMPLES))]

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def bit_fields(self, *fields):
        """Each is (position, width, value). A big-endian compiler counts from the top."""
        return sum(value << (position if self.order == "<" else 64 - position - width)
                   for position, width, value in fields)

    def record(self, kind, body, misc=2):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def origin(self):
        return self.pack("IIQI4xQ", 7, 7, 0, 0, 0)

    def sample(self, number):
        body = self.pack("QQIIQI4xQ", 1 + number % 2, 0x1000 + number, 7, 7, 10**9 + 1000 * number,
                         3, number + 1)
        if number % 2:
            flags = self.bit_fields((0, 1, 1), (4, 16, number))
            body += self.pack("I4s4Q", 4, b"data", 1, 0x1100, 0x1200, flags)
        return self.record(9, body)

    def add_other_records(self):
        """LOST, FORK, READ, MMAP2, NAMESPACES, ID_INDEX, THREAD_MAP, CPU_MAP and TIME_CONV."""
        for kind, *fields in ((2, "QQ", 1, 5), (7, "4IQ", 8, 7, 9, 7, 1), (8, "IIQ", 7, 7, 99),
                              (10, "IIQQQIIQQII8s", 7, 7, 0x9000, 1, 2, 3, 4, 5, 6, 5, 2, b"/y"),
                              (16, "II5Q", 7, 7, 2, 3, 4, 5, 6), (69, "QQ3q", 1, 2, 0, -1, 7),
                              (73, "QQ16sQ16s", 2, 7, b"a", 8, b"b"), (74, "4HQ", 0, 2, 1, 3, 0),
                              (74, "3H4xQ6x", 1, 1, 8, 0x1f0), (74, "HBxHH", 2, 0, 4, 300),
                              (79, "QQQ", 1, 2, 3)):
            origin = self.origin() if kind < 64 else b""
            self.records.append(self.record(kind, self.pack(*fields) + origin))

    def attr(self, index):
        flags = self.bit_fields((EXCLUDE_KERNEL, 1, 1), (EXCLUDE_HV, 1, 1), (PRECISE, 2, index),
                                (SAMPLE_ID_ALL, 1, 1))
        kind, config = self.kinds[index]
        fields = self.pack("IIQQQQQ", kind, self.attr_size, config, 1,
                           PLAIN | (RAW | BRANCHES) * index, 0, flags)
        return fields.ljust(self.attr_size, b"\0")

    def file(self, features=()):
        """`features` are (bit, body), beside the host's name."""
        features = [(3, self.pack("I4s", 4, b"box")), *features]
        attrs = b"".join(self.attr(index) + self.pack("QQ", 104 + 8 * index, 8) for index in (0, 1))
        data = b"".join(self.records)
        start = 120 + len(attrs)
        place, table = start + len(data) + 16 * len(features), b""
        for _, body in features:
            table += self.pack("QQ", place, len(body))
            place += len(body)
        header = self.pack("7Q16xQ24x", 0x32454c4946524550, 104, self.attr_size + 16, 120,
                           len(attrs), start, len(data), sum(1 << bit for bit, _ in features))
        return (header + self.pack("QQ", 1, 2) + attrs + data + table
                + b"".join(body for _, body in features))

    def pipe(self):
        attrs = (self.record(64, self.attr(index) + self.pack("Q", 1 + index)) for index in (0, 1))
        return self.pack("QQ", 0x32454c4946524550, 16) + b"".join((*attrs, *self.records))

    def compress(self, kind):
        """Cuts the stream with no regard for the records in it."""
        stream = zstd_frame(b"".join(self.records))
        pieces = [stream[start:start + 777] for start in range(0, len(stream), 777)]
        if kind == 83:
            pieces = [self.pack("Q", len(piece)) + piece + bytes(-len(piece) % 8)
                      for piece in pieces]
        self.records = [self.record(kind, piece) for piece in pieces]
        return self


class FormatCase(Case):
    def setUp(self):
        super().setUp()
        self.path = self.dir / "perf.data"
        self.path.write_bytes(Recording().file())
        self.expected = self.assert_script_matches_perf()
        self.assertEqual(self.expected.count(b"\n"), SAMPLES)

    def read(self, data, *arguments):
        self.path.write_bytes(data)
        return self.ptscope("script", *arguments)

    def assert_clean(self, done):
        self.assertEqual(done.stderr, b"")
        self.assert_same_text(done.stdout, self.expected)

    def assert_one_note(self, done, phrase):
        self.assertRegex(done.stderr.decode(), rf"\A.*{phrase}.*\n\Z")


class Forms(FormatCase):
    def test_any_order_size_and_form(self):
        for order in "<>":
            for size in (64, 72, 112, 128, 136, 256):
                with self.subTest(order=order, size=size):
                    self.assert_clean(self.read(Recording(order, size).file()))
                    self.assert_clean(self.read(Recording(order, size).pipe()))

    def test_big_endian_is_what_perf_reads_too(self):
        def fields(order):
            recording = Recording(order)
            recording.add_other_records()
            dump = self.read(recording.file(), "-D").stdout
            return re.sub(rb"(?m)^\.  [0-9a-f]{4}: .*\n", b"", dump)

        self.assert_same_text(fields("<"), fields(">"))
        # Not the event's name: perf swaps the two bits of precise_ip.
        self.assert_script_matches_perf("-F", "comm,tid,cpu,time,period,ip,dso")

    def test_both_kinds_of_compressed_record(self):
        for order in "<>":
            for kind in (81, 83):
                with self.subTest(order=order, kind=kind):
                    self.assert_clean(self.read(Recording(order).compress(kind).file()))
                    self.assert_clean(self.read(Recording(order).compress(kind).pipe()))

    def test_standard_input_and_a_named_pipe(self):
        for data in (Recording().pipe(), Recording().file()):
            self.assert_clean(self.ptscope("script", "-i", "-", input=data))
        with self.path.open("rb") as file:
            self.assert_clean(self.ptscope("script", "-i", "-", stdin=file))
        fifo = self.dir / "fifo"
        os.mkfifo(fifo)
        threading.Thread(target=fifo.write_bytes, args=(Recording().pipe(),), daemon=True).start()
        self.assert_clean(self.ptscope("script", "-i", fifo))

    def test_directory_with_a_file_for_each_thread(self):
        folder = self.dir / "folder"
        folder.mkdir()
        recording = Recording()
        (folder / "data").write_bytes(recording.file())
        self.assert_clean(self.ptscope("script", "-i", folder))

        samples, recording.records = recording.records[2:], recording.records[:2]
        (folder / "data").write_bytes(recording.file([(24, recording.pack("Q", 1))]))
        for number in range(3):
            (folder / f"data.{number}").write_bytes(b"".join(samples[number::3]))
        self.assert_clean(self.ptscope("script", "-i", folder))

    def test_nameless_events_get_perfs_names(self):
        for kind in ((0, 9), (0, 99), (0, 4 << 32), (1, 2), (1, 99), (3, 0x10002), (3, 0x101),
                     (3, 0x200), (3, 9), (5, 0)):
            with self.subTest(kind):
                self.path.write_bytes(Recording(kinds=(kind, kind)).file())
                self.assert_script_matches_perf("-F", "event")

    def test_every_real_recording_opens(self):
        counts = {"sleep.data": 7, "sleep.compressed.data": 8, "sleep.compressed2.data": 7,
                  "sleep.compressed2.pipe.data": 7}
        for name, count in counts.items():
            with self.subTest(name):
                done = self.ptscope("script", "-D", "-i", self.shared(f"data/sampling/{name}"))
                self.assertEqual(done.stdout.count(b"PERF_RECORD_SAMPLE"), count)


class Damage(FormatCase):
    def test_what_is_not_a_recording(self):
        (self.dir / "empty").write_bytes(b"")
        (self.dir / "text").write_text("PERFume\n" * 50)
        (self.dir / "raw").write_bytes(b"\x02\x82" * 8)
        (self.dir / "stub").write_bytes(Recording().file()[:50])
        (self.dir / "folder").mkdir()
        for name, phrase in (("missing", "No such file"), ("empty", "is empty"), ("raw", "import"),
                             ("text", "not a perf.data"), ("stub", "cut short"),
                             ("folder", "no recording")):
            with self.subTest(name):
                self.assert_refused(["script", "-i", name], name, phrase)
        self.assert_refused(["script", "-i", "-"], "standard input is empty", input=b"")
        with open("/dev/zero", "rb") as endless:
            self.assert_refused(["script", "-i", "-"], "not a perf.data", stdin=endless)

    def test_a_cut_file_gives_its_start(self):
        whole = Recording().file()
        killed = whole[:48] + bytes(8) + whole[56:]
        for name, data in (("file", whole), ("killed", killed), ("pipe", Recording().pipe()),
                           ("zstd", Recording().compress(81).file())):
            with self.subTest(name):
                done = self.read(data[:len(data) * 3 // 4 + 1])
                self.assert_one_note(done, "intact")
                self.assertTrue(self.expected.startswith(done.stdout))
                self.assertGreater(done.stdout.count(b"\n"), SAMPLES // 2)

    def test_lost_features_lose_no_sample(self):
        done = self.read(Recording().file()[:-10])
        self.assert_one_note(done, "after its records")
        self.assertEqual(done.stdout, self.expected)

    def test_reading_resumes_after_a_hole(self):
        recording = Recording()
        recording.records[50:60] = [bytes(len(record)) for record in recording.records[50:60]]
        done = self.read(recording.file())
        self.assert_one_note(done, "damaged at offset")
        lines = self.expected.splitlines(True)
        self.assert_same_text(done.stdout, b"".join(lines[:48] + lines[58:]))

    def test_unknown_records_and_features_are_skipped_with_one_note(self):
        recording = Recording()
        recording.records[9:9] = [recording.record(kind, bytes(8)) for kind in (40, 99, 1000)]
        done = self.read(recording.file([(60, b"new")]))
        self.assert_one_note(done, "records: 3, features: 1")
        self.assertEqual(done.stdout, self.expected)
