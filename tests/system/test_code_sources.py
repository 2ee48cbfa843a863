"""A trace is decoded with the code that ran, or else one note says why that is not at hand."""

import ctypes
import os
import re
import struct
from pathlib import Path

from harness import SANITIZED
from ptgen import image, jitdump, packets
from ptgen.recording import AUXTRACE_INFO, Moment, Recording, Setup
from samples import BASE, FEATURE_BUILD_ID, MAIN, SampleCase, Samples, build_id_table, names

NOP, SYSCALL = b"\x90", b"\x0f\x05"
BUILD_ID = "12" * 20
INSTRUCTIONS = ("--itrace=i1ie", "-F", "ip,sym,dso")


def at(tsc):
    return Moment(tsc, 0, MAIN)


class Trace(Recording):
    """Visits to code, each of which runs on to its first indirect or far branch."""

    def __init__(self, **setup):
        super().__init__(Setup(**{"terms": {"tsc": 1}, "threads": [MAIN.tid], **setup}))
        self.comm(at(0), "program")
        self.packets = b""

    def visit(self, tsc, address):
        stamp = packets.tsc(tsc) if self.setup.term("tsc") else b""
        self.packets += (packets.PSB + stamp + packets.PSBEND + packets.mode_exec(64)
                         + packets.ip(packets.TIP_PGE, address) + packets.ip(packets.TIP_PGD))

    def record_ids(self, entries):
        self.file.features[FEATURE_BUILD_ID] = build_id_table(entries)

    def finish(self, path):
        self.aux(at(10**9), self.packets)
        self.write(path)


class TraceCase(SampleCase):
    def decode(self, *options):
        """The lines of stdout, with single spaces, and those of stderr."""
        done = self.ptscope("script", *INSTRUCTIONS, *options)
        return ([" ".join(line.split()) for line in done.stdout.decode().splitlines()],
                done.stderr.decode().splitlines())

    def assert_decodes_as_perf(self, count, *options):
        text = self.assert_script_matches_perf(*INSTRUCTIONS, *options)
        self.assertNotIn(b"error", text)
        self.assertEqual(text.count(b"\n"), count)
        self.assertEqual(self.decode(*options)[1], [])

    def assert_no_code(self, *phrases):
        lines, notes = self.decode()
        self.assertTrue(lines and all("trace error" in line for line in lines), lines)
        self.assertEqual(len(notes), 1, notes)
        for phrase in phrases:
            self.assertIn(str(phrase), notes[0])


class Files(TraceCase):
    def record(self, path, offset=0, build_id=None):
        trace = Trace()
        trace.mmap(at(0), path, BASE, image.PAGE, offset)
        trace.mmap(at(0), "/missing/but/never/run", BASE + image.PAGE, image.PAGE, 0)
        trace.visit(1000, BASE)
        trace.visit(2000, BASE)
        if build_id:
            trace.record_ids({(path, False): build_id})
        trace.finish(self.dir / "perf.data")

    def program(self, build_id, nops):
        return self.assemble("program", f"main: .fill {nops},1,0x90; syscall", "-e0",
                             f"--build-id=0x{build_id}")

    def test_raw_image(self):
        (self.dir / "raw").write_bytes(bytes(16) + NOP + SYSCALL)
        self.record(self.dir / "raw", 16)
        self.assert_decodes_as_perf(4)

    def test_symfs(self):
        self.place(self.program(BUILD_ID, 1), "root/opt/program")
        self.record("/opt/program", image.PAGE, BUILD_ID)
        self.assert_decodes_as_perf(4, "--symfs", "root")

    def test_missing_file(self):
        self.record("/no/such/file", 0, BUILD_ID)
        self.assert_no_code("cannot open /no/such/file", self.dir / ".debug/.build-id/12")

    def test_changed_file(self):
        self.record(self.program("34" * 20, 5), image.PAGE, BUILD_ID)
        self.assert_no_code("program has changed", BUILD_ID, "34" * 20)

    def test_changed_file_with_a_cached_copy(self):
        self.perf("buildid-cache", "--add", self.program(BUILD_ID, 1))
        self.record(self.program("34" * 20, 5), image.PAGE, BUILD_ID)
        self.assert_decodes_as_perf(4)

    def test_special_files(self):
        os.mkfifo(self.dir / "fifo")
        for path in (self.dir / "fifo", self.dir, "/dev/null"):
            self.record(path)
            self.assert_no_code(f"{path} is not a regular file")


class OtherHardware(TraceCase):
    def test_trace_is_skipped_with_a_note(self):
        trace = Trace()
        trace.visit(1000, BASE)
        trace.finish(path := self.dir / "perf.data")
        data = bytearray(path.read_bytes())
        coresight = 3
        data[data.index(struct.pack("<IH", AUXTRACE_INFO, 0)) + 8] = coresight
        path.write_bytes(data)
        lines, notes = self.decode()
        self.assertEqual(lines, [])
        self.assertRegex("\n".join(notes), "^.*is not Intel PT, so it is skipped$")


class Vdso(TraceCase):
    def setUp(self):
        super().setUp()
        found = re.search(r"^(\w+)-(\w+) .*\[vdso\]$", Path("/proc/self/maps").read_text(), re.M)
        if not found or os.uname().machine != "x86_64":
            self.skipTest("this machine has no x86-64 vdso")
        start, end = (int(word, 16) for word in found.groups())
        self.vdso = ctypes.string_at(start, end - start)
        self.build_id = self.vdso.split(struct.pack("<III4s", 4, 20, 3, b"GNU"))[1][:20].hex()

    def record(self, offset, build_id=None, **setup):
        trace = Trace(**setup)
        trace.mmap(at(0), "[vdso]", BASE, len(self.vdso), 0)
        trace.visit(1000, BASE + offset)
        if build_id:
            trace.record_ids({("[vdso]", False): build_id})
        trace.finish(self.dir / "perf.data")

    def test_names(self):
        samples = Samples(release=os.uname().release)
        samples.mmap("[vdso]", BASE, len(self.vdso), offset=BASE)
        samples.at(range(BASE, BASE + len(self.vdso), 8))
        self.assertIn("__vdso_clock_gettime", names(self.compare(samples)))

    def test_this_kernels_by_release(self):
        self.record(self.vdso.index(SYSCALL), release=os.uname().release)
        self.assert_decodes_as_perf(1)

    def test_this_kernels_by_build_id(self):
        self.record(self.vdso.index(SYSCALL), self.build_id)
        lines, notes = self.decode()
        self.assertEqual((len(lines), notes), (1, []))
        self.assertIn("([vdso])", lines[0])

    def test_another_kernels_is_never_borrowed(self):
        self.record(self.vdso.index(SYSCALL))
        self.assert_no_code("[vdso]", "no recorded build id")
        self.record(self.vdso.index(SYSCALL), BUILD_ID, release=os.uname().release)
        self.assert_no_code("[vdso]", self.dir / ".debug")

    def test_another_kernels_from_the_cache(self):
        vdso = self.assemble("vdso", ".globl time; time: nop; nop; syscall", "-shared",
                             f"--build-id=0x{BUILD_ID}")
        self.place(vdso, f".debug/.build-id/12/{BUILD_ID[2:]}/vdso")
        self.record(image.PAGE, BUILD_ID)
        self.assert_decodes_as_perf(3)


class Kernel(TraceCase):
    TEXT, MODULE = image.KERNEL_TEXT, 0xffffffffc0000000

    def record(self, address, module=None):
        trace = Trace(kernel=True)
        trace.kernel_mmap(self.TEXT, image.PAGE)
        if module:
            trace.kernel_mmap(self.MODULE, image.PAGE, str(module))
        trace.visit(1000, address)
        trace.finish(self.dir / "perf.data")

    def test_missing_kernel(self):
        self.record(self.TEXT)
        self.assert_no_code("[kernel.kallsyms]", "--kcore")

    def test_module_file(self):
        self.record(self.MODULE, self.assemble("driver.ko", "probe: nop; syscall", "-r"))
        self.assert_decodes_as_perf(2)

    def test_kcore_too_large_to_map(self):
        """A sparse file stands in for /proc/kcore, which takes privileges that a test lacks."""
        kernel = image.build(self.dir / "kernel", ".globl _stext; _stext: nop; syscall", self.TEXT)
        image.write_kcore(self.dir / "live", kernel)
        os.truncate(self.dir / "live/kcore", 1 << 33)
        self.record(self.TEXT)
        self.assert_decodes_as_perf(2, "--kallsyms", "live/kallsyms")


class Generated(TraceCase):
    def setUp(self):
        super().setUp()
        self.dump = self.dir / f"jit-{MAIN.pid}.dump"

    def start(self, **setup):
        trace = Trace(**setup)
        trace.mmap(at(10), "//anon", BASE, 1 << 24, BASE)
        trace.mmap(at(20), self.dump, BASE - image.PAGE, image.PAGE, 0)
        return trace

    def load(self, tsc, name, address, code):
        jitdump.append(self.dump, MAIN, tsc, name, address, code)

    def move_first_load(self, tsc, old, new, size):
        code_move, first_index = 1, 40
        body = struct.pack("<II5Q", *MAIN, new, old, new, size, first_index)
        with self.dump.open("ab") as file:
            file.write(struct.pack("<IIQ", code_move, 16 + len(body), tsc) + body)

    def addresses(self, *options):
        lines, notes = self.decode(*options)
        self.assertEqual(notes, [])
        return [int(line.split()[0], 16) - BASE for line in lines]

    def test_result_is_that_of_perf_inject(self):
        self.require_reference_perf("prints the parameters of C++ functions")
        trace = self.start(time_shift=1, time_mult=3, time_zero=10**6)
        self.load(500, "Lapp/Main;run(I)V", BASE, NOP + SYSCALL)
        trace.visit(1000, BASE)
        self.move_first_load(1500, BASE, BASE + 64, 3)
        self.load(1600, "_ZN3app6secondEv", BASE, NOP * 3 + SYSCALL)
        # The kernel reports the whole area again when it grows.
        trace.mmap(at(1700), "//anon", BASE, 1 << 25, BASE)
        trace.visit(2000, BASE + 64)
        trace.visit(3000, BASE)
        trace.finish(self.dir / "perf.data")
        direct = self.ptscope("script", *INSTRUCTIONS).stdout
        self.assertEqual(re.findall(rb"app\S+", direct), [b"app.Main.run(int)"] * 4
                         + [b"app::second"] * 4)

        self.perf("inject", "--jit", "-i", "perf.data", "-o", "injected.data")
        self.dump.unlink()
        self.assertEqual(self.assert_script_matches_perf(*INSTRUCTIONS, "-i", "injected.data"),
                         direct)

    def test_times_in_the_recordings_clock(self):
        trace = self.start(time_zero=10**6)
        self.load(10**6 + 500, "first", BASE, NOP + SYSCALL)
        self.load(10**6 + 1500, "second", BASE, SYSCALL)
        data = self.dump.read_bytes()
        self.dump.write_bytes(data[:32] + bytes(8) + data[40:])
        trace.visit(1000, BASE)
        trace.visit(2000, BASE)
        trace.finish(self.dir / "perf.data")
        self.assertEqual(self.addresses(), [0, 1, 0])

    def test_recording_without_times(self):
        trace = self.start(terms={}, timed_sideband=False)
        self.load(500, "only", BASE, NOP + SYSCALL)
        trace.visit(0, BASE)
        trace.exit(at(30))
        trace.finish(self.dir / "perf.data")
        self.assertEqual(self.addresses(), [0, 1])

    def test_nameless_code_takes_its_names_from_the_perf_map(self):
        trace = self.start()
        self.load(500, "", BASE, b"\xb8" + NOP * 4 + SYSCALL)
        self.load(600, "", BASE + 3, NOP * 2 + SYSCALL)  # it starts inside the first instruction
        trace.visit(1000, BASE)
        trace.finish(self.dir / "perf.data")
        self.place(self.dump, f"root/{self.dump}")
        (self.dir / f"root/tmp/perf-{MAIN.pid}.map").write_text(f"{BASE:x} 7 hot loop\n")
        self.assertEqual(self.decode("--symfs", "root"), ([
            f"{BASE + offset:x} hot loop (/tmp/perf-{MAIN.pid}.map)" for offset in (0, 5)], []))

    def test_dump_that_moved_with_the_recording(self):
        trace = self.start()
        self.load(500, "only", BASE, NOP + SYSCALL)
        trace.visit(1000, BASE)
        (self.dir / "moved" / self.dir.name).mkdir(parents=True)
        trace.finish(self.dir / "moved/perf.data")
        for folder in (f"moved/{self.dir.name}", "moved"):
            self.dump = self.dump.rename(self.dir / folder / self.dump.name)
            self.assertEqual(self.addresses("-i", "moved/perf.data"), [0, 1])

    def test_many_small_loads(self):
        count = 2000 if SANITIZED else 20000
        trace = self.start()
        for number in range(count):
            self.load(100 + 10 * number, f"f{number}" if number % 2 else "", BASE + number, SYSCALL)
            trace.visit(105 + 10 * number, BASE + number)
        trace.finish(self.dir / "perf.data")
        self.assertEqual(self.addresses(), list(range(count)))

    def test_cut_dump_keeps_its_whole_records(self):
        trace = self.start()
        self.load(500, "whole", BASE, SYSCALL)
        self.load(600, "cut", BASE, NOP + SYSCALL)
        os.truncate(self.dump, self.dump.stat().st_size - 1)
        trace.visit(1000, BASE)
        trace.finish(self.dir / "perf.data")
        lines, notes = self.decode()
        self.assertEqual([line.split()[1] for line in lines], ["whole"])
        self.assertRegex("\n".join(notes), f"^[^\n]*{self.dump.name}[^\n]*cut short[^\n]*$")

    def test_perf_map(self):
        # perf reads the file from /tmp alone, so the pid has to be this test's own.
        task = MAIN._replace(pid=MAIN.pid + os.getpid())
        path = Path(f"/tmp/perf-{task.pid}.map")
        lines = [f"{BASE:x} 40 outer function", f"0x{BASE + 16:x} 0x8 _Z5innerv", "", "junk",
                 f"{BASE + 64:x} 8 ab", f"{BASE + 72:x} 8 old", f"{BASE + 72:x} 8 new"]
        self.addCleanup(path.unlink)
        path.write_text("\n".join(lines) + "\n")
        samples = Samples()
        samples.mmap("//anon", BASE, image.PAGE, task=task)
        samples.at(range(BASE, BASE + 96, 4), task)
        text = self.compare(samples)
        self.assertLessEqual({"outer function", "_Z5innerv"}, set(names(text)))

        for line_end in "\r\n", "\r":
            path.write_bytes(line_end.join(lines).encode())
            self.assertEqual(self.ours(samples), text)
