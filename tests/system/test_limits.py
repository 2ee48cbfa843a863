"""Past each limit of docs/users/limits.md there is one clear line. Memory and time are capped."""

import os
import resource
import struct
import unittest
from array import array

from harness import ROOT, SANITIZED, Case
from ptgen import image, packets
from ptgen.recording import Moment, Recording, Setup
from samples import MAIN
from test_formats import zstd_frame

MMAP, SAMPLE, SWITCH, AUXTRACE_INFO, AUXTRACE, COMPRESSED = 1, 9, 14, 70, 71, 81
TID, CALLCHAIN, CPU = 1 << 1, 1 << 5, 1 << 7
PT_TYPE, SAMPLE_ID_ALL = 8, 1 << 18


def capped():
    """Each CPU gets a thread, for whose heap malloc reserves address space."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


def record(kind, body=b""):
    return struct.pack("<IHH", kind, 2 if kind < 64 else 0, 8 + len(body)) + body


def attr(sample_type=0, kind=1, flags=0):
    return struct.pack("<IIQQQQQ16x", kind, 64, 0, 1, sample_type, 0, flags)


def pt_info():
    fields = PT_TYPE, 0, 1, 0, 1, 0x400, 0x800, 2, 0, 1
    return record(AUXTRACE_INFO, struct.pack("<I4x10Q", 1, *fields))


def trace(ring, cpu):
    fields = struct.pack("<QQQiii4x", 8, 0, 0, ring, ring + 1, cpu)
    return record(AUXTRACE, fields) + packets.PSBEND * 4


class Limits(Case):
    def write(self, attrs, records, event_names=b""):
        events = b"".join(one + struct.pack("<QQ", 104, 0) for one in attrs)
        start, end = 104 + len(events), 104 + len(events) + len(records)
        header = struct.pack("<7Q16xQ24x", 0x32454c4946524550, 104, 80, 104, len(events), start,
                             len(records), bool(event_names) << 12)
        table = struct.pack("<QQ", end + 16, len(event_names)) if event_names else b""
        (self.dir / "perf.data").write_bytes(header + events + records + table + event_names)

    def assert_limit(self, limit, things, command=("script", "--jobs=1")):
        self.assert_refused(command, f"more than {limit} {things}", preexec_fn=capped)
        self.assertIn(f"{limit:,}", (ROOT / "docs/users/limits.md").read_text())

    def test_events(self):
        self.write([attr()] * 65536, record(SAMPLE))
        self.ptscope("evlist", preexec_fn=capped)
        self.write([attr()] * 65537, record(SAMPLE))
        self.assert_limit(65536, "events")

    def test_the_name_of_an_event(self):
        name = struct.pack("<I", 65544) + b"x" * 65537 + bytes(7)
        self.write([attr()], record(SAMPLE), struct.pack("<II", 1, 64) + attr() + bytes(4) + name)
        self.assert_limit(65536, "bytes in an event's name")

    def test_the_event_string(self):
        self.assert_limit(65536, "bytes", ("record", "-e", "cs," * 22000 + "cs", "true"))

    def test_cpus(self):
        switches = b"".join(record(SWITCH, struct.pack("<iiI4x", 1, 1, cpu))
                            for cpu in range(16385))
        for records in switches, b"".join(trace(cpu, cpu) for cpu in range(16385)):
            self.write([attr(TID | CPU, PT_TYPE, SAMPLE_ID_ALL)], pt_info() + records)
            self.assert_limit(16384, "CPUs")

    def test_streams(self):
        self.write([attr(TID, PT_TYPE)],
                   pt_info() + b"".join(trace(ring, -1) for ring in range(262145)))
        self.assert_limit(262144, "trace streams")

    @unittest.skipIf(SANITIZED, "two million threads take too long with a sanitizer")
    def test_threads(self):
        count = 2097153
        words = array("I", record(SAMPLE, bytes(8))) * count
        words[2::4] = words[3::4] = array("I", range(1, count + 1))
        self.write([attr(TID)], words.tobytes())
        self.assert_limit(2097152, "threads")

    def test_mappings(self):
        self.write([attr()], record(MMAP) * 4194305)
        self.assert_limit(4194304, "mappings")

    def test_expansion(self):
        def repeated(byte):
            return (128 * 1024 << 3 | 2).to_bytes(3, "little") + bytes([byte])
        # One block of a repeated byte is four bytes, and reads as records of 0x0808 bytes.
        self.write([attr()], record(COMPRESSED, zstd_frame(b"") + repeated(8) * 16000) * 100)
        self.assert_refused(["script"], "1000 times", preexec_fn=capped)

    def test_a_text_file(self):
        self.write([attr()], record(SAMPLE))
        with open(self.dir / "names", "wb") as names:
            names.truncate(1 << 40)
        self.assert_limit(1 << 30, "bytes", ("script", "--comms", "file://names"))

    def test_the_largest_record_and_the_longest_strings_are_read(self):
        frames = (0xfff8 - 24) // 8
        chain = struct.pack(f"<iiQ{frames}Q", 1, 1, frames, *range(1, frames + 1))
        name = b"n" * (0xfff8 - 17) + b"\0"
        self.write([attr(TID | CALLCHAIN)],
                   record(3, struct.pack("<ii", 1, 1) + name) + record(SAMPLE, chain))
        text = self.ptscope("script", "-F", "comm", preexec_fn=capped).stdout
        self.assertEqual(text.split(), [name[:-1]])
        self.ptscope("report", preexec_fn=capped)

    def test_a_stack_that_only_grows(self):
        program = image.build(self.dir / "program", "again: jz out\ncall again\nout: hlt", 0x401000)
        recording = Recording(Setup(threads=[MAIN.tid]))
        recording.mmap(Moment(0, 0, MAIN), program.path, program.start, 4096, program.offset)
        calls = (1 << 20) + 6000
        recording.aux(Moment(1, 0, MAIN),
                      packets.PSB + packets.mode_exec(64) + packets.ip(packets.FUP, 0x401000)
                      + packets.PSBEND + packets.tnt([False] * 6) * (calls // 6))
        recording.write(self.dir / "perf.data")
        for command in ("script", "--itrace=i100000ige"), ("profile",):
            self.assertIn(b"program", self.ptscope(*command, preexec_fn=capped).stdout)
