"""`script` on recordings of ordinary samples, beside perf."""

import re
import signal
import struct

from harness import Case
from ptgen import perfdata, tracepoint
from ptgen.perfdata import c_string, header_string, padded, record
from ptgen.recording import MISC_KERNEL, MISC_USER, SAMPLE
from samples import BASE, MAIN, Samples, function

ALL_RECORDS = [f"--show-{kind}-events" for kind in
               ("task", "mmap", "switch", "namespace", "cgroup", "lost", "bpf", "text-poke")]
LOST, TEXT_POKE, AUXTRACE_ERROR = 2, 20, 72
FEATURE_SAMPLE_TIME, FEATURE_BPF_PROGRAMS, FEATURE_BPF_TYPES = 21, 25, 26
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
KERNEL = 0xffffffff81000000


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


class Written(Case):
    """Files of the test's own making, for what this machine cannot record."""

    def start(self, *fields, name="cycles", kind=perfdata.TYPE_HARDWARE, config=0, registers=0):
        self.samples = Samples()
        self.event = perfdata.Event(name, kind, config, {"ip", "tid", "time", *fields},
                                    registers=registers, ids=[1])
        self.samples.file.events = [self.event]
        self.samples.comm("worker")

    def add(self, data):
        self.samples.time += 1
        self.samples.file.add(self.samples.time, 0, data)

    def add_sideband(self, kind, body, misc=MISC_USER):
        self.add(record(kind, body + struct.pack("<iiQ", *MAIN, self.samples.time + 1), misc))

    def add_sample(self, rest=b"", ip=BASE):
        self.add(record(SAMPLE, struct.pack("<QiiQ", ip, *MAIN, self.samples.time + 1) + rest,
                        MISC_USER))

    def add_payload(self, payload):
        self.add_sample(padded(struct.pack("<I", len(payload)) + payload))

    def compare(self, *options):
        self.samples.write(self.dir / "perf.data")
        return self.assert_script_matches_perf(*options).decode()

    def ours(self, *options, **settings):
        self.samples.write(self.dir / "perf.data")
        return self.ptscope("script", *options, **settings)

    def test_register_names(self):
        for arch, name in (("x86_64", "XMM15"), ("aarch64", "x29"), ("armv7l", "fp"),
                           ("ppc64le", "orig_r3"), ("s390x", "FP15"), ("mips64", "$28"),
                           ("riscv", "s11")):
            with self.subTest(arch):
                self.start("iregs", registers=2**64 - 1)
                self.samples.file.features[perfdata.FEATURE_ARCH] = header_string(arch)
                self.add_sample(words(2, *range(64)))
                self.assertIn(f"{name}:", self.compare("-F", "iregs"))

    def test_call_stack_from_last_branches(self):
        self.start("callchain", "brstack")
        user_calls = struct.pack("<Q", 1 | 1 << 11)
        attr = self.event.attr()
        self.event.attr = lambda: attr[:72] + user_calls + attr[80:]
        calls = words(2, 0x10, 0x20, 0, 0x30, 0x40, 0)
        self.add_sample(words(4, CONTEXT_KERNEL, KERNEL, CONTEXT_USER, 0x50) + calls)
        self.add_sample(words(2, CONTEXT_KERNEL, KERNEL) + calls)
        self.assertEqual(self.compare("-F", "ip").split(),
                         [f"{KERNEL:x}", "20", "10", "30", f"{KERNEL:x}"])
        for depth in "0", "1", "3":
            self.compare("-F", "ip", "--max-stack", depth)

    def test_a_deferred_call_chain_keeps_its_kernel_part(self):
        user_deferred, deferred_record, cookie = 2**64 - 640, 22, 7
        self.start("callchain")
        self.event.flags = {"defer_callchain"}
        self.add_sample(words(4, CONTEXT_KERNEL, KERNEL, user_deferred, cookie))
        self.add_sideband(deferred_record, words(cookie, 1, 0x50))
        done = self.ours("-F", "ip")
        self.assertEqual(done.stdout.decode().split(), [f"{KERNEL:x}"])
        self.assertIn(b"deferred call chains are unsupported", done.stderr)

    def test_listing_of_branches_that_do_not_fit_the_code(self):
        (self.dir / "unit.s").write_text(function("first", 8) + "ret\n" + function("second", 600))
        self.execute("gcc", "-shared", "-nostdlib", "unit.s", "-o", "unit.so")
        self.start("brstack")
        self.samples.mmap(self.dir / "unit.so", BASE, 0x1000, 0x1000)
        timed = 7 << 4 | 1
        for ip, *branches in ((4, (2, 3, timed), (1, 0, timed)), (20, (1, 2, 2)), (1, (12, 4, 8)),
                              (2, (2, 9, 0), (9, 5, 0)), (0x9000, (0x8000, 0x8800, 4))):
            entries = (words(BASE + start, BASE + end, flags) for start, end, flags in branches)
            self.add_sample(words(len(branches)) + b"".join(entries), BASE + ip)
        text = self.compare("-F", "ip,brstackinsnlen")
        self.assertIn("7 cycles [14] 0.43 IPC", text)
        self.assertIn("not reaching sample", text)

    def test_branch_offsets_without_symbols(self):
        self.start("brstack")
        self.samples.build_ids["[kernel.kallsyms]", True] = "ab" * 20
        self.samples.kernel_mmap("[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL)
        self.samples.mmap("/gone.so", BASE, 0x1000, 0x3000)
        self.add_sample(words(1, KERNEL + 0x20, BASE + 0x10, 0))
        self.assertIn(" 0x20/0x3010/", self.compare("-F", "ip,brstackoff"))

    def test_bpf_output(self):
        self.start("raw", name="bpf-output", kind=perfdata.TYPE_SOFTWARE, config=10)
        for payload in b"Raise a BPF event!\0\0", b"\1\2\3\4", b"two\0strings\0":
            self.add_payload(payload)
        self.assertEqual(self.compare().count("BPF string:"), 1)

    def test_sideband_records(self):
        self.start()
        (self.dir / "kallsyms").write_text(f"{KERNEL:x} T _text\n{KERNEL + 16:x} T poked\n")
        self.samples.kernel_mmap("[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL)
        self.samples.ksymbol("bpf_prog_0", KERNEL + 0x8000, 32)
        self.add_sideband(LOST, words(1, 77))
        self.add_sideband(TEXT_POKE, padded(struct.pack("<QHH", KERNEL + 18, 1, 1) + b"\x90\xcc"),
                          MISC_KERNEL)
        self.samples.at([KERNEL + 17])
        self.samples.exit(MAIN)
        text = self.compare(*ALL_RECORDS, "--kallsyms", "kallsyms", "-F", "+misc")
        self.assertIn("poked+0x2 old len", text)
        self.assertIn("lost 77", text)

    def test_vmlinux_gives_its_path_and_its_lines(self):
        (self.dir / "kernel.c").write_text("void _text(void) {}\nint work(int x)\n{ return x; }\n")
        self.execute("gcc", "-g", "-c", "kernel.c")
        self.execute("ld", f"-Ttext={KERNEL:x}", "-e", "_text", "kernel.o", "-o", "vmlinux")
        self.start()
        moved = KERNEL + 0x200000
        self.samples.kernel_mmap("[kernel.kallsyms]_text", moved, 0x1000, moved)
        self.samples.at([moved, moved + 12])
        text = self.compare("-k", self.dir / "vmlinux", "--show-kernel-path", "-F", "+srcline")
        self.assertIn("/vmlinux)\n  kernel.c:3", text)

    def test_relative_times_select_from_the_first_sample(self):
        self.start()
        self.samples.time = 5 * 10**9
        self.samples.at([BASE] * 9)
        self.samples.file.features[FEATURE_SAMPLE_TIME] = words(5 * 10**9 + 1, self.samples.time)
        text = self.compare("--reltime", "--ns", "--time", "0.000000002,0.000000004")
        self.assertEqual(text.count("\n"), 3)

    def test_configured_build_id_cache(self):
        (self.dir / "unit.s").write_text(function("cached"))
        entry = self.dir / "cache/.build-id/ab" / ("ab" * 19)
        entry.mkdir(parents=True)
        self.execute("gcc", "-shared", "-nostdlib", f"-Wl,--build-id=0x{'ab' * 20}", "unit.s",
                     "-o", entry / "elf")
        (self.dir / ".perfconfig").write_text(f"[buildid]\ndir = {self.dir}/cache\n")
        self.start()
        self.samples.mmap("/gone.so", BASE, 0x1000, 0x1000, build_id="ab" * 20)
        self.add_sample()
        self.assertIn("cached+0x0", self.compare())

    def test_recorded_trace_errors_come_when_perf_reads_them(self):
        self.start()
        for version in 0, 1, 2, 1, 1:
            self.add_sample()
            self.add(record(perfdata.RECORD_FINISHED_ROUND))
            body = struct.pack("<IIiiiIQ", 1, 7, 2, *MAIN, version, BASE)
            body += words(1234567890123) * min(version, 1) + padded(c_string("Overflow"), 64)
            self.add(record(AUXTRACE_ERROR, body + struct.pack("<ii", 55, 3) * (version // 2)))
        self.assertEqual(self.compare("--ns").count("code 7: Overflow"), 5)
        self.assertNotIn("error", self.compare("--no-itrace"))
        self.assertEqual(self.compare("--show-round-events").count("FINISHED_ROUND"), 5)

    def start_switches(self, tracing_data):
        self.start("raw", name="sched:sched_switch", kind=perfdata.TYPE_TRACEPOINT,
                   config=tracepoint.ID)
        self.samples.file.features[perfdata.FEATURE_TRACING_DATA] = tracing_data
        self.add_payload(tracepoint.payload(11, 22) + bytes(4))

    def test_tracepoint_payload(self):
        self.start_switches(tracepoint.tracing_data())
        self.assertIn("prev_pid=11 next_pid=22", self.compare())

    def test_tracepoint_with_a_damaged_format(self):
        whole = tracepoint.tracing_data()
        far_field = b"\toffset:56;\tsize:4;\tsigned:1;", b"\toffset:2000000000;\tsize:4;   "
        # This one crashes libtraceevent 1.7.
        flags_of_nothing = b"REC->prev_pid, REC->next_pid", b'__print_flags(REC->x,"",{1})'
        for damaged in whole[:200], whole.replace(*far_field), whole.replace(*flags_of_nothing):
            self.assertNotEqual(damaged, whole)
            self.start_switches(damaged)
            for action in signal.SIG_DFL, signal.SIG_IGN:
                done = self.ours(preexec_fn=lambda: signal.signal(signal.SIGCHLD, action))
                self.assertTrue(done.stdout.endswith(b"sched:sched_switch: \n"), done.stdout)
                self.assertIn(b"no format for sched:sched_switch", done.stderr)

    def test_recorded_text_cannot_steer_a_terminal(self):
        self.start_switches(tracepoint.tracing_data().replace(b'%d", REC->prev_pid, REC->next_pid',
                                                              b'%s",REC->prev_pid, REC->next_comm'))
        self.add_payload(tracepoint.payload(1, 2).replace(b"next", b"\x1b[2J") + bytes(4))
        self.samples.file.features[perfdata.FEATURE_OSRELEASE] = header_string("\x1b[2J")
        self.assertEqual(self.ours("--header").stdout.count(b"\\x1b[2J"), 2)

    def test_bpf_programs_in_the_header(self):
        def program(number, count, btf_id):
            info = bytearray(232)
            struct.pack_into("<I", info, 4, number)
            struct.pack_into("<16s", info, 64, b"short")
            struct.pack_into("<IIQQIIQI", info, 104, count, count, 0, 16, btf_id, 8, 24, count)
            struct.pack_into("<IQ", info, 180, count, 40)
            arrays = words(KERNEL, KERNEL + 64) + struct.pack("<6I", 64, 32, 0, 2, 9, 3)
            arrays += b"tag one!tag two!"
            present = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 8
            return struct.pack("<IIQ", len(info), len(arrays), present) + info + arrays

        prototype, func = 13 << 24, 12 << 24
        types = struct.pack("<11I", 0, prototype | 1, 0, 0, 0, 1, func, 1, 7, func, 1)
        names = b"\0outer\0inner\0\0\0\0"
        btf = struct.pack("<HBB5I", 0xeb9f, 1, 0, 24, 0, len(types), len(types), len(names))
        btf += types + names
        self.start()
        features = self.samples.file.features
        features[FEATURE_BPF_PROGRAMS] = (struct.pack("<I", 3) + program(1, 1, 0) + program(2, 2, 0)
                                          + program(3, 2, 5))
        features[FEATURE_BPF_TYPES] = struct.pack("<III", 1, 5, len(btf)) + btf
        self.assertIn("_inner addr", self.compare("--header-only"))


class Recorded(Case):
    def record(self, options, **settings):
        done = self.perf("record", "-N", "-o", "perf.data", *options.split(), "--", "sh", "-c",
                         "seq 300000 | cksum >&2", status=None, **settings)
        if done.returncode:
            self.skipTest(f"perf cannot record that here: {done.stderr[:80]}")
        return done

    def compare(self, *lines):
        for line in lines:
            with self.subTest(line):
                self.assertTrue(self.assert_script_matches_perf(*line.split()))

    def test_software_events(self):
        self.record("-e page-faults:u -c 3 -d -g -k monotonic --switch-events --user-regs=ax,ip")
        self.compare("-F +addr,+tod,+uregs,+insn --ns", "--header -I -G --deltatime",
                     " ".join(ALL_RECORDS) + " -F +misc,+machine_pid,+vcpu", "-c seq --reltime",
                     "--show-round-events --dsos libc.so.6")

    def test_group_reads(self):
        self.record("-e {page-faults:u,task-clock:u}:S -c 9")
        self.compare("--header", "--switch-off task-clock:u", "--switch-on task-clock:u",
                     "--switch-on task-clock:u --switch-off page-faults:u --show-on-off-events")

    def test_tracepoints(self):
        events = "-e sched:sched_switch -e raw_syscalls:sys_enter -e timer:hrtimer_start -g"
        self.record(events)
        self.compare("--max-stack 3", "-F trace:comm,trace --switch-on sched:sched_switch")
        (self.dir / "pipe.data").write_bytes(self.record(events + " -o -").stdout)
        self.compare("-i pipe.data")

    def test_stacks_for_unwinding_earn_a_note(self):
        self.record("-e page-faults:u -c 20 --call-graph dwarf,64")
        self.assertIn(b"DWARF stack unwinding is unsupported", self.ptscope("script").stderr)
        self.assertEqual(self.ptscope("script", "-G").stderr, b"")


class Public(Case):
    def test_what_perf_can_read(self):
        for path in sorted(self.shared("data/sampling").glob("perf.data.*")):
            # With no build ids, perf takes this machine's symbols for the recorded machine's.
            fields = "-sym,-symoff" if ".piped." in path.name else "+misc"
            # perf gives up on the features after this one's empty CPU description.
            header = () if "armv7" in path.name else ("--header", "-I")
            with self.subTest(path.name):
                self.assert_script_matches_perf("-f", "-i", path, "-F", fields, *header,
                                                *ALL_RECORDS)

    def test_what_perf_cannot(self):
        for path in sorted(self.shared("data/sampling").glob("sleep.*")):
            with self.subTest(path.name):
                text = self.ptscope("script", "-i", path).stdout.decode()
                self.assertGreaterEqual(len(re.findall(r" cycles:Pu?: ", text)), 7)
