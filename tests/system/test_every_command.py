"""What must hold for every command: its input, no raw control character, no write lost unseen."""

import os
import re

from test_bundle import COMMANDS
from test_interruptions import room_for
from tracing import TracingCase

# ESC, BEL, and CSI both as a byte and in UTF-8.
EVIL = b"\x1b]0;x\x07\x9b\xc2\x9b"
CONTROLS = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|(?<![\x80-\xff])[\x80-\x9f]")
PROGRAM = b"""
__attribute__((noinline)) long square(long value) { return value * value; } /* @ */
__attribute__((noinline)) long named(long value) { return square(value) + 1; } /* @ */
void _start(void)
{
    for (int i = 0; i < 500; i++)
        named(i); /* @ */
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
""".replace(b"@", EVIL)
TEXT_FORMATS = "folded", "callgrind", "lcov", "chrome", "bolt", "autofdo"
LINES = [(name, *options) for name, choices in COMMANDS.items() for options in choices]


class EveryCommand(TracingCase):
    def setUp(self):
        super().setUp()
        name = os.fsdecode(EVIL)
        (self.dir / f"s{name}.c").write_bytes(PROGRAM)
        self.execute("gcc", "-g", "-static", "-nostdlib", "-Wl,--build-id", f"s{name}.c",
                     "-o", f"p{name}")
        self.execute("objcopy", "--redefine-sym", f"named=f{name}", f"p{name}")
        self.program = self.dir / f"p{name}"
        self.record(self.program, name, options=("-e", f"intel_pt/name='e{name}'/u"))

    def test_control_characters_in_recorded_names(self):
        more = [("script", "--show-mmap-events", "--show-task-events", "-F", "+event,+dso,+sym"),
                ("report", "--itrace=i10ig", "-s", "comm,dso,sym,srcfile", "--header"),
                ("profile",), ("profile", "--by", "thread"), ("profile", "--by", "dso"),
                ("profile", "--callers", "square"), ("profile", "--annotate", "_start"),
                ("latency", "square", "--compare"), ("latency", "f"), ("tail",), ("power",),
                ("diff", "-i", "perf.data", "--function", "square"),
                ("diff", "-i", "perf.data", "--folded"),
                ("calls",), ("calls", "square", "--slowest", "2"),
                *(("export", "--format", name) for name in TEXT_FORMATS)]
        for has_binary in True, False:
            shown = 0
            for line in [*LINES, *more]:
                with self.subTest(line, has_binary=has_binary):
                    done = self.ptscope(*line, "-i", "perf.data", status=None)
                    self.assertGreaterEqual(done.returncode, 0)
                    self.assertNotRegex(done.stdout + done.stderr, CONTROLS)
                    shown += b"x1b]0;x" in done.stdout + done.stderr
            self.assertGreater(shown, 5)
            self.ptscope("profile", "--by", "line", "--partial", "part")
            self.assertNotRegex(self.ptscope("merge", "part").stdout, CONTROLS)
            self.program.unlink(missing_ok=True)

    def test_a_recording_needs_no_option(self):
        (self.dir / "perf.data").rename(self.dir / "one")
        several = [("profile",), ("latency", "square"), ("export", "--format", "folded")]
        single = [("check",), ("tail",), ("power",), ("view", "-o-"), ("repair", "-o-"),
                  ("bundle", "-o-"), ("calls", "square")]
        self.require_option("libarchive")
        for line in several + single:
            with self.subTest(line):
                once = self.ptscope(*line, "-i", "one").stdout
                self.assertEqual(self.ptscope(*line, "one").stdout, once)
                if line in single:
                    self.assert_refused([*line, "one", "two"], "'two' would be a second")
                    self.assert_refused([*line, "two", "-i", "one"], "'two' would be a second")
                    continue
                twice = self.ptscope(*line, "-i", "one", "-i", "one").stdout
                self.assertNotEqual(twice, once)
                self.assertEqual(self.ptscope(*line, "-i", "one", "one").stdout, twice)
        self.assert_refused(["profile", "--annotate", "square", "one", "one"], "one recording")

    def assert_fails_to_write(self, line, cause, **options):
        done = self.ptscope(*line, status=None, **options)
        self.assertIn(done.returncode, (1, 2), done.stderr)
        self.assertRegex(done.stderr.splitlines()[-1], cause)

    def test_a_full_disk(self):
        for option in "libarchive", "nanopb", "sqlite":
            self.require_option(option)
        (self.dir / "raw").write_bytes(b"\x02\x82" * 8 + b"\x02\x23")
        self.ptscope("profile", "--partial", "part")
        formats = [*TEXT_FORMATS, "perfetto", "pprof", "sqlite"]
        lines = {*LINES, ("view", "-o", "out"), ("profile", "--partial", "out"),
                 ("export", "--format", "folded"),
                 ("export", "--format", "folded", "--partial", "out"),
                 *(("export", "--format", name, "-o", "out") for name in formats)}
        lines = [(*line, "-i", "perf.data") for line in sorted(lines)]
        lines += [("merge", "part"), ("merge", "part", "-o", "out")]
        lines += [("import", "-o", "out", "raw"), ("list",), ("version",), ("script", "--help")]
        for line in lines:
            with self.subTest(line), open("/dev/full", "wb") as full:
                if "out" not in line:
                    self.assert_fails_to_write(line, b"No space left", stdout=full)
                    continue
                device = [word if word != "out" else "/dev/full" for word in line]
                self.assert_fails_to_write(device, b"No space left|must be a regular file")

                self.ptscope(*line)
                size = (self.dir / "out").stat().st_size
                self.assertEqual((self.dir / "out").stat().st_mode & 0o777, 0o600)
                (self.dir / "out.old").unlink(missing_ok=True)
                for room in size // 2, size - 1:
                    (self.dir / "out").write_text("old")
                    before = set(self.dir.iterdir())
                    self.assert_fails_to_write(line, b"too large|disk", preexec_fn=room_for(room))
                    self.assertEqual((self.dir / "out").read_text(), "old")
                    self.assertEqual(set(self.dir.iterdir()), before)
