"""`ptscope import`. The traces are made up here, and stock perf is the second reader."""

import re

from harness import Case
from ptgen import image
from ptgen import packets as pt

PROGRAM = """
.globl entry
entry:  nop
again:  call leaf
back:   jnz again
leave:  jmp outside
leaf:   ret
outside: syscall
"""
PATH = "entry again leaf back again leaf back leave outside".split()


def trace_of(start, bits=64, timing=b""):
    return (pt.PSB + timing + pt.mode_exec(bits) + pt.PSBEND + pt.ip(pt.TIP_PGE, start)
            + pt.tnt([1, 1, 1, 0]) + pt.ip(pt.TIP_PGD))


def timed_trace(period, crystal=0x5a5a):
    """Power events alone, at 100 TSC ticks to a crystal tick."""
    trace = b""
    for _ in range(6):
        trace += pt.PSB + pt.tsc(10**9 + 100 * crystal) + pt.tma(crystal, 0) + pt.PSBEND
        for count in range(1, 4):
            trace += pt.mtc((crystal >> period) + count) + pt.ptwrite(count)
        crystal += (3 << period) + (1 << period) // 3
    return trace


class Import(Case):
    def build(self, start, name="program", **options):
        return image.build(self.dir / name, PROGRAM, start, **options)

    def import_trace(self, trace, *arguments):
        (self.dir / "trace").write_bytes(trace)
        return self.ptscope("import", "trace", *arguments).stderr.decode()

    def assert_path(self, program, bias=0, path=PATH):
        listed = self.assert_script_matches_perf("--itrace=i1ie", "-F", "ip")
        self.assertEqual([int(word, 16) for word in listed.split()],
                         [program.labels[label] + bias for label in path])

    def config(self):
        return int(re.search(rb"config: (\w+)", self.perf("evlist", "-v").stdout)[1], 16)

    def test_elf_where_it_was_linked(self):
        program = self.build(0x401000)
        notes = self.import_trace(b"\xff\x02" + trace_of(0x401000), "--elf", "program",
                                  "--cpu", "6/0x4f/1")
        self.assertEqual(notes, "")
        self.assert_path(program)
        self.assertIn(b"entry+0x1", self.assert_script_matches_perf("--itrace=b"))
        self.assertIn(b"GenuineIntel,6,79,1", self.perf("script", "--header-only").stdout)
        self.assertEqual((self.dir / "perf.data").stat().st_mode & 0o777, 0o600)

    def test_base_is_the_address_of_the_lowest_segment(self):
        program = self.build(0x401000, "with:colon")
        self.import_trace(trace_of(0x7f0000001000), "--elf", f"with:colon:{0x7f0000000000}")
        self.assert_path(program, 0x7f0000000000 - 0x400000)

    def test_several_images_at_any_address(self):
        program = self.build(0x401000)
        (self.dir / "head").write_bytes(program.code[:1])
        (self.dir / "tail").write_bytes(program.code[1:])
        self.import_trace(trace_of(0x1234), "--image", "head:0x1234", "--image", "tail:0x1235")
        self.assert_path(program, 0x1234 - 0x401000)

    def test_32_bit_code(self):
        program = self.build(0x8049000, elf_class=32)
        self.import_trace(trace_of(0x8049000, bits=32), "--elf", "program")
        self.assert_path(program)

    def test_a_raw_image_has_the_width_that_the_trace_says(self):
        (self.dir / "memory").write_bytes(b"\x40\x40\xcd\x80")  # two INCs, or two REX prefixes
        for bits, offsets in ((32, [0, 1, 2]), (64, [0])):
            self.import_trace(pt.PSB + pt.mode_exec(bits) + pt.PSBEND + pt.ip(pt.TIP_PGE, 0x1000)
                              + pt.ip(pt.TIP_PGD), "--image", "memory:0x1000")
            listed = self.ptscope("script", "--itrace=i1ie", "-F", "ip").stdout
            self.assertEqual([int(word, 16) - 0x1000 for word in listed.split()], offsets)

    def test_kernel_half(self):
        program = self.build(image.KERNEL_TEXT)
        (self.dir / "memory").write_bytes(program.code)
        for code in (["--image", f"memory:{image.KERNEL_TEXT:#x}"], ["--elf", "program"]):
            with self.subTest(code[0]):
                self.assertEqual(self.import_trace(trace_of(image.KERNEL_TEXT), *code), "")
                self.assert_path(program)
                self.assert_script_matches_perf("--itrace=be")

    def test_a_filter_says_which_branch_left_it(self):
        program = self.build(0x401000)
        size = program.labels["outside"] - 0x401000
        for option in (f"--filter=0x401000/{size}", f"--stop={0x401000 + size}/2"):
            with self.subTest(option):
                self.import_trace(trace_of(0x401000), "--elf", "program", option)
                self.assert_path(program, path=PATH[:-1])

    def test_pipe_form(self):
        self.build(0x401000)
        self.import_trace(trace_of(0x401000), "--elf", "program")
        piped = self.ptscope("import", "trace", "--elf", "program", "-o", "-").stdout
        expected = self.perf("script", "--itrace=b").stdout
        for reader in (self.ptscope, self.perf):
            done = reader("script", "--itrace=b", "-i", "-", input=piped)
            self.assert_same_text(done.stdout, expected)

    def test_time_comes_only_from_a_first_tsc(self):
        program = self.build(0x401000)
        timed = trace_of(0x401000, timing=pt.tsc(6 * 10**9))
        for trace, options, note, seconds in (
                (trace_of(0x401000), [], "", None),
                (trace_of(0x401000) + pt.tsc(5), [], "without time", None),
                (timed, [], "--tsc-frequency", 6),
                (timed, ["--tsc-frequency", "2000000000"], "", 3),
                (timed, ["--max-nonturbo-ratio", "40"], "", 1.5),
                (timed, ["--time-conv", "2/1/500000000"], "", 2)):
            with self.subTest(options=options, note=note):
                notes = self.import_trace(trace, "--elf", "program", *options)
                self.assertEqual((note in notes, bool(notes)), (True, bool(note)), notes)
                self.assert_path(program)
                time = re.search(rb" (\d+\.\d+):", self.assert_script_matches_perf("--itrace=b"))
                self.assertEqual(time and float(time[1]), seconds)

    def test_mtc_period_and_features_are_found_from_the_packets(self):
        for period in (0, 3, 6, 9, 12):
            with self.subTest(period):
                notes = self.import_trace(timed_trace(period), "--tsc-frequency", "2000000000",
                                          "--tsc-art-ratio", "100:1")
                self.assertEqual(notes, "")
                self.assertEqual(self.config(), 0x1601 | period << 14)
                self.assert_script_matches_perf("--ns", "--itrace=we")

    def test_options_override_the_packets(self):
        trace = pt.PSB + pt.tsc(99) + pt.PSBEND + pt.mtc(1)
        self.assertIn("--mtc-period", self.import_trace(trace))
        self.assertNotIn("--mtc-period", self.import_trace(trace, "--mtc-period=9", "--noretcomp"))
        self.assertEqual(self.config(), 0xe01 | 9 << 14)

    def test_a_wrong_base_is_noted(self):
        self.build(0x401000)
        self.assertIn("starts at 0x401000",
                      self.import_trace(trace_of(0x401000), "--elf", "program:400000"))

    def test_bad_input_is_named_and_writes_nothing(self):
        program = self.build(0x401000)
        self.import_trace(trace_of(0x401000), "-o", "done.data")
        (self.dir / "empty").write_bytes(b"")
        (self.dir / "cut").write_bytes(program.path.read_bytes()[:program.offset + 1])
        for arguments, phrase in (
                ([], "one trace"), (["missing"], "missing"), (["empty"], "empty"),
                (["program"], "no PSB"), (["done.data"], "already"),
                (["trace", "--elf", "missing"], "missing"), (["trace", "--elf", "trace"], "ELF"),
                (["trace", "--elf", "cut"], "cut"), (["trace", "--elf", "program:7ff0"], "BASE"),
                (["trace", "--image", "program"], "ADDRESS"),
                (["trace", "--image", "empty:0"], "empty"),
                (["trace", "--image", "program:0xffffffffffffffff"], "does not fit"),
                (["trace", "--cpu", "6"], "MODEL"), (["trace", "--cpu", "6/1/2/3"], "STEPPING"),
                (["trace", "--tsc-art-ratio", "100"], "N:D"),
                (["trace", "--mtc-period", "16"], "0 to 15"),
                (["trace", "--elf", "program", "--filter", "16/16"], "filter"),
                (["trace", "--elf", "program", "-o", "program"], "is the input"),
                (["trace", "-o", "no/folder"], "no/folder")):
            with self.subTest(arguments):
                self.assert_refused(["import", *arguments], phrase)
                self.assertFalse((self.dir / "perf.data").exists())
