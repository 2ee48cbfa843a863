"""`script -D` beside perf's."""

import random
import re

from harness import Case
from ptgen import packets as pt

EVERY_PACKET = [
    pt.PSB, pt.tsc(0x123456789abcde), pt.tma(0xfedc, 0x1ff), pt.cbr(36), pt.pip(0x123000, True),
    pt.vmcs(0x456000), pt.mode_exec(16), pt.mode_exec(32), pt.mode_exec(64, True),
    pt.mode_tsx(True), pt.mode_tsx(aborted=True), pt.PSBEND, pt.tnt([1, 0]), pt.tnt([], long=True),
    pt.tnt([1, 0, 0] * 15), pt.ip(pt.TIP_PGD), pt.OVF, pt.TRACESTOP, pt.mtc(0), pt.cyc(1 << 40),
    *(pt.ip(pt.TIP, 0xffff80001234abcd, form) for form in pt.IP_SIZES), pt.ip(pt.FUP, 0),
    pt.ip(pt.TIP_PGE, 1), pt.mnt(7), pt.ptwrite(8, 4), pt.ptwrite(9, fup=True), pt.mwait(0x21, 3),
    pt.pwre(5, 2, True), pt.exstop(), pt.exstop(True), pt.pwrx(1, 6, 8),
    pt.block("basic", {0: 1, 17: 2}), pt.bep(True), pt.block("regs", {3: 4}, 4), pt.bep(),
    pt.cfe("intr", 14, True), pt.evd("pfa", 0xdead), pt.PAD * 19,
]

# perf follows each sample with its thread, its file and its `script` lines.
SCRIPT_LINES = re.compile(rb"^ \.\.\. thread: .*?(?=^\n0\w*@|^\. \.\.\. Intel|\Z)", re.M | re.S)


class Dump(Case):
    def import_trace(self, trace):
        (self.dir / "trace").write_bytes(trace)
        self.ptscope("import", "trace")

    def test_every_packet_with_any_padding(self):
        self.import_trace(b"".join(packet + pt.PAD * pads
                                   for pads in (0, 1, 9) for packet in EVERY_PACKET))
        self.assert_script_matches_perf("-D")

    def test_noise(self):
        generator = random.Random(1)
        noise = b"".join(generator.choice((generator.randbytes(2), b"\x02", b"\0",
                                           generator.choice(EVERY_PACKET))) for _ in range(20000))
        self.import_trace(pt.PSB + noise.replace(b"\xd9", b""))  # TRIG, which perf lacks
        self.assertIn(b"Bad packet!", self.assert_script_matches_perf("-D"))

    def test_trig(self):
        self.import_trace(pt.PSB + pt.trig(5, 300, True) + pt.trig(1))
        lines = self.ptscope("script", "-D").stdout.decode().splitlines()
        self.assertEqual([" ".join(line.split()) for line in lines[-2:]],
                         [". 00000010: d9 c0 05 2c 01 TRIG IP:1 MULT:0 TRBV 0x05 ICNT 300",
                          ". 00000015: d9 00 01 TRIG IP:0 MULT:0 TRBV 0x01"])

    def assert_dump_matches_perf(self, path):
        expected = self.perf("script", "-f", "-D", "-F", "tid", "-i", path).stdout
        self.assert_same_text(self.ptscope("script", "-D", "-i", path).stdout,
                              SCRIPT_LINES.sub(b"", expected))

    def test_what_perf_records_here(self):
        for options in ("-z -g --switch-events --buildid-mmap", "-s", "-e {cpu-clock,task-clock}:S",
                        "-I -W -d --data-page-size --call-graph dwarf,64"):
            with self.subTest(options):
                done = self.perf("record", "-N", "-o", "perf.data", *options.split(), "--",
                                 "sh", "-c", "seq 2000000 | cksum", status=None)
                if done.returncode:
                    self.skipTest(f"perf cannot record here: {done.stderr[:80]}")
                self.assert_dump_matches_perf("perf.data")

    def test_real_recordings(self):
        paths = [*self.shared("data/pt").iterdir(), *self.shared("scenarios").glob("*.data"),
                 *self.shared("data/sampling").glob("perf.data.*")]
        for path in sorted(paths):
            with self.subTest(path.name):
                self.assert_dump_matches_perf(path)
