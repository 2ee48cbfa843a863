"""Debug information that libdw cannot read costs only what it held, and says so."""

import struct

from tracing import TracingCase

SOURCE = """
        .globl _start
_start: .cfi_startproc
        call signalled
        call plain
        mov $60, %eax
        xor %edi, %edi
        syscall
        .cfi_endproc
signalled:
        .cfi_startproc
        .cfi_signal_frame
        ret
        .cfi_endproc
plain:  .cfi_startproc
        ret
        .cfi_endproc
"""
LINES = "script", "--itrace=b", "-F", "ip,srcline"


class DebugInfo(TracingCase):
    def setUp(self):
        super().setUp()
        # Long names make the sections worth compressing.
        self.source = "s" * 200 + ".s"
        (self.dir / self.source).write_text(SOURCE)
        self.execute("gcc", "-g", "-static", "-nostdlib", "-Wl,--build-id", self.source,
                     "-o", "app")
        self.record("./app")
        self.lines = self.ptscope(*LINES).stdout
        self.assertIn(b"s.s:4", self.lines)

    def edit_section(self, name, edit):
        self.execute("objcopy", "--dump-section", f"{name}=section", "app", "unused")
        old = (self.dir / "section").read_bytes()
        path = self.dir / "app"
        path.write_bytes(path.read_bytes().replace(old, edit(old)))

    def test_compressed_sections_give_their_lines(self):
        (self.dir / "app").rename(self.dir / "whole")
        for method in "zlib", "zlib-gnu", "zstd":
            with self.subTest(method):
                if self.execute("objcopy", f"--compress-debug-sections={method}", "whole", "app",
                                status=None).returncode:
                    self.skipTest(f"this objcopy lacks {method}")
                done = self.ptscope(*LINES)
                self.assertEqual((done.stdout, done.stderr), (self.lines, b""))

    def test_a_compressed_section_that_is_damaged_gives_a_note(self):
        self.execute("objcopy", "--compress-debug-sections=zlib", "app")
        whole = (self.dir / "app").read_bytes()
        for edit in (lambda old: old[:-1] + bytes([old[-1] ^ 1]),
                     lambda old: old[:8] + struct.pack("<Q", 1 << 40) + old[16:]):
            (self.dir / "app").write_bytes(whole)
            self.edit_section(".debug_line_str", edit)
            self.assertRegex(self.ptscope(*LINES).stderr, rb"\A.*debug_line_str is damaged\n\Z")

    def test_strings_that_do_not_end_are_not_read(self):
        self.edit_section(".debug_line_str", lambda old: old[:-1] + b"x")
        done = self.ptscope(*LINES)
        self.assertRegex(done.stderr, rb"\A.*no source lines .*debug_line_str is damaged\n\Z")
        self.assertNotIn(b"s.s:4", done.stdout)

    def test_an_unwind_entry_of_a_later_version_hides_no_other(self):
        plain = self.symbols("app")["plain"]
        self.execute("strip", "app")
        cie = struct.pack("<IB", 0, 1) + b"zRS"
        self.edit_section(".eh_frame", lambda old: old.replace(cie, b"\0\0\0\0\x09zRS"))
        self.assertIn(f"app+{plain:#x}", self.ptscope("profile").stdout.decode())
