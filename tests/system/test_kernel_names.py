"""Kernel addresses get perf's symbols and dso names, from each source that perf knows."""

import os
import random
import re
import struct
from pathlib import Path

from ptgen import image
from samples import SampleCase, Samples, dsos, function, names

KERNEL = "[kernel.kallsyms]"
BUILD_ID = "ab" * 20
LINKED = image.KERNEL_TEXT
TEXT = LINKED + 0x1e00000  # where this boot put it
MODULE = 0xffffffffc0000000
KALLSYMS = f"""\
0000000000000000 A per_cpu_start
{TEXT:016x} T _text
{TEXT:016x} T startup
{TEXT + 0x10:016x} W weak_call
{TEXT + 0x10:016x} t local_call
{TEXT + 0x20:016x} r constant
{TEXT + 0x40:016x} T _etext
{MODULE + 0x10:016x} t second\t[my_mod]
{MODULE:016x} t first\t[my_mod]
{MODULE + 0x2000:016x} t unrecorded\t[other]
"""


def kernel_samples(module_path=None, **options):
    samples = Samples(**options)
    samples.kernel_mmap(KERNEL + "_text", TEXT, 0x4000, TEXT)
    if module_path:
        samples.kernel_mmap(module_path, MODULE, 0x1000)
    return samples


def sweep(samples):
    samples.at(start + offset for start in (TEXT, MODULE)
               for offset in (*range(0, 0x60, 8), 0xfff, 0x1000, 0x1fff, 0x2000, 0x3000))
    return samples


class KernelNames(SampleCase):
    def write(self, name, text):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_text(text)

    def vmlinux(self):
        source = ".globl _text; _text:" + function("startup") + function("_Z4callv") \
            + '.section .init.text,"ax"\n' + function("setup") + "label: .fill 16,1,0x90"
        return self.assemble("boot/kernel", source, "-e0", f"-Ttext={LINKED:#x}",
                             f"--build-id=0x{BUILD_ID}")

    def test_kallsyms(self):
        self.write("symbols", KALLSYMS)
        text = self.compare(sweep(kernel_samples("/lib/my-mod.ko")), "--kallsyms", "symbols")
        self.assertEqual(set(names(text)),
                         {"startup", "local_call", "_etext", "first", "second", "[unknown]"})
        self.assertEqual(set(dsos(text)), {KERNEL, "[my_mod]", "[unknown]"})

    def test_kallsyms_of_another_boot(self):
        self.write("symbols", f"{LINKED:016x} T _text\n{LINKED + 16:016x} T moved\n")
        text = self.compare(sweep(kernel_samples()), "--kallsyms", "symbols")
        self.assertIn("moved", names(text))

    def test_kallsyms_with_windows_line_ends(self):
        samples = sweep(kernel_samples("[my_mod]"))
        self.write("unix", KALLSYMS)
        self.write("windows", "\ufeff" + KALLSYMS.replace("\n", "\r\n"))
        self.assertEqual(self.ours(samples, "--kallsyms", "windows"),
                         self.compare(samples, "--kallsyms", "unix"))

    def test_kallsyms_from_the_cache(self):
        self.write(f".debug/{KERNEL}/{BUILD_ID}/kallsyms", KALLSYMS)
        samples = sweep(kernel_samples("/lib/my-mod.ko.xz"))
        samples.build_ids = {(KERNEL, True): BUILD_ID, ("/lib/my-mod.ko.xz", True): "cd" * 20}
        text = self.compare(samples)
        self.assertIn("second", names(text))
        self.assertIn("/lib/my-mod.ko.xz", dsos(text))

    def kcore(self, folder):
        kernel = image.build(self.dir / "kernel", ".globl _stext, startup; _stext: startup: ret",
                             TEXT)
        module = image.build(self.dir / "my_mod.ko", "nop; .globl first; first: ret", MODULE)
        image.write_kcore(self.dir / folder, kernel, [module])

    def test_kcore_from_the_cache(self):
        self.kcore(f".debug/[kernel.kcore]/{BUILD_ID}/2024010100000000")
        samples = sweep(kernel_samples("/lib/my-mod.ko"))
        samples.build_ids[KERNEL, True] = BUILD_ID
        text = self.compare(samples)
        self.assertEqual(set(names(text)), {"startup", "first", "[unknown]"})
        self.assertEqual(set(dsos(text)), {KERNEL, "[unknown]"})

    def test_kcore_with_a_module_elsewhere_gives_names_only(self):
        self.kcore("copy")
        self.write("copy/modules", f"my_mod 4096 0 - Live {MODULE + 0x8000:#x}\n")
        samples = sweep(kernel_samples("/lib/my-mod.ko"))
        self.assertIn("[my_mod]", dsos(self.compare(samples, "--kallsyms", "copy/kallsyms")))

    def test_relocated_vmlinux(self):
        text = self.compare(sweep(kernel_samples()), "--vmlinux", self.vmlinux())
        self.assertLessEqual({"startup", "_Z4callv", "setup"}, set(names(text)))
        self.assertIn(KERNEL + ".init.text", dsos(text))

    def test_vmlinux_from_the_cache(self):
        self.place(self.vmlinux(), f".debug/.build-id/ab/{BUILD_ID[2:]}/elf")
        samples = sweep(kernel_samples())
        samples.build_ids["/boot/vmlinux-6", True] = BUILD_ID
        self.assertLessEqual({"/boot/vmlinux-6", "[kernel.vmlinux].init.text"},
                             set(dsos(self.compare(samples))))

    def test_vmlinux_of_another_build_is_refused(self):
        samples = sweep(kernel_samples())
        samples.build_ids[KERNEL, True] = "cd" * 20
        self.assertEqual(set(names(self.compare(samples, "--vmlinux", self.vmlinux()))),
                         {"[unknown]"})
        message = self.ptscope("script", "--vmlinux", "boot/kernel").stderr.decode()
        self.assertRegex(message, f"^[^\n]*boot/kernel has changed: .*{BUILD_ID}.*\n$")

    def test_module_file(self):
        self.write("symbols", KALLSYMS)
        module = self.assemble("my-mod.ko", function("from_file") + "label: ret", "-r")
        text = self.compare(sweep(kernel_samples(module)), "--kallsyms", "symbols")
        self.assertLessEqual({"from_file", "label"}, set(names(text)))

    def test_generated_functions_come_and_go(self):
        self.write("symbols", KALLSYMS)
        samples = kernel_samples()
        for name in ("bpf_prog_1234_first", "bpf_trampoline_7"):
            for removed in (False, True):
                samples.ksymbol(name, MODULE, 0x20, removed)
                samples.at([MODULE + 8])
        self.assertEqual(dsos(self.compare(samples, "--kallsyms", "symbols")),
                         ["bpf_prog_1234_first", "[unknown]", "bpf_trampoline_7", "[unknown]"])


class RunningKernel(SampleCase):
    def samples(self, **options):
        kallsyms = Path("/proc/kallsyms")
        found = kallsyms.exists() and re.search(r"^(f\w+) T _stext$", kallsyms.read_text(), re.M)
        if not found:
            self.skipTest("this user cannot see the kernel's addresses")
        start = int(found[1], 16)
        samples = Samples(**options)
        samples.kernel_mmap(KERNEL + "_stext", start, 1 << 22, start)
        samples.at(random.Random(1).sample(range(start, start + (1 << 22)), 2000))
        return samples

    def test_same_release(self):
        self.assertGreater(len(set(names(self.compare(self.samples(release=os.uname().release))))),
                           100)

    def test_same_build_id(self):
        notes = Path("/sys/kernel/notes")
        header = struct.pack("<III4s", 4, 20, 3, b"GNU")
        if not notes.exists() or header not in notes.read_bytes():
            self.skipTest("this kernel shows no build id")
        samples = self.samples()
        samples.build_ids[KERNEL, True] = notes.read_bytes().split(header)[1][:20].hex()
        self.assertGreater(len(set(names(self.compare(samples)))), 100)

    def test_another_release_borrows_nothing(self):
        self.assertEqual(set(names(self.ours(self.samples()))), {"[unknown]"})

    def test_another_build_id_borrows_nothing(self):
        samples = self.samples(release=os.uname().release)
        samples.build_ids[KERNEL, True] = BUILD_ID
        self.assertEqual(set(names(self.compare(samples))), {"[unknown]"})
