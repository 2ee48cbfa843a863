"""The unmodified recorder on the mock kernel. Stock perf must find the trace that was served.

tests/kernel has the recorder on real kernels. This has what those cannot show: older kernels,
hybrid CPUs, rare failures, exact orders of events, and the code of the rings under the sanitizers.
"""

import os
import signal
import subprocess
import sys

from mock_kernel import abi, sysfs
from mock_kernel.case import PROGRAM, MockCase
from mock_kernel.kernel import Thread
from ptgen import image, packets

THREE_THREADS = """
import sys, threading
for _ in range(2):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""
PEBS_PAIR = "{intel_pt//u,cycles/aux-output,period=7/upp,mem-loads/aux-output,period=9/upp}"


class FullTrace(MockCase):
    def run_and_wait(self, thread):
        """Runs no faster than the recorder reads, so that nothing is lost."""
        ring = self.kernel.tracer(thread).ring
        self.wait_until(lambda: ring.unread_trace < ring.aux_size // 4
                        and ring.unread_records < ring.data_size // 2)
        return self.run_code(thread)

    def test_both_rings_wrap(self):
        for layout in (), ("--per-thread",), ("-z",):
            with self.subTest(layout):
                thread = self.start_program("-m", "1,2", *layout)
                served = []
                for _ in range(300):
                    served += self.run_and_wait(thread)
                    with self.kernel.lock:
                        self.kernel.stop_tracer(self.kernel.tracer(thread))
                ring = self.kernel.rings[0]
                self.assertGreater(ring.written, 3 * ring.aux_size)
                self.assertGreater(ring[abi.DATA_HEAD], 3 * ring.data_size)
                self.assertNotIn("lost", self.finish(thread))
                self.assert_same_run(self.decoded(), served)

    def test_pipe(self):
        with open(self.dir / "piped", "wb") as out:
            thread = self.start_program("-o", "-", stdout=out)
        served = self.run_code(thread)
        self.process.stdin.write(b"the command's output\n")
        self.assertIn("the command's output", self.finish(thread))
        text = self.perf("script", "-i", "-", "--itrace=i1i", "-F", "ip",
                         input=(self.dir / "piped").read_bytes()).stdout
        self.assert_same_run([(thread.tid, int(ip, 16)) for ip in text.split()], served)

    def overflow(self, thread):
        """Fills the ring while the recorder cannot run."""
        served = []
        self.pause_recorder()
        while run := self.run_code(thread):
            served += run
        self.assertFalse(self.kernel.tracer(thread))
        return served

    def test_a_drain_does_not_undo_disable(self):
        thread = self.start_program("-m", ",2", *self.control_options())
        served = self.run_code(thread)
        self.command("disable")
        with self.kernel.lock:
            self.kernel.wake(self.kernel.rings[0])
        self.wait_until(lambda: self.kernel.rings[0].unread_trace == 0)
        self.command("ping")
        self.assertEqual(self.run_code(thread), [])
        self.command("enable intel_pt//u")
        served += self.run_code(thread)
        self.finish(thread)
        self.assert_same_run(self.decoded(), served)

    def test_gaps_are_reported(self):
        thread = self.start_program()
        self.run_code(thread)
        with self.kernel.lock:
            self.kernel.stop_tracer(self.kernel.tracer(thread), abi.AUX_PARTIAL)
        self.assertIn("gaps in 1 place", self.finish(thread))

    def test_interrupt_leaves_a_whole_file(self):
        thread = self.start_program()
        served = self.run_code(thread)
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        self.finish(status=128 + signal.SIGTERM)
        self.assert_same_run(self.decoded(), served)

    def test_threads_and_cpus(self):
        self.build_program()
        target = self.enterContext(subprocess.Popen(
            [sys.executable, "-c", THREE_THREADS], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        target.stdout.readline()
        tids = sorted(map(int, os.listdir(f"/proc/{target.pid}/task")))
        cases = [(("-p", target.pid), -1, tids), (("-p", target.pid), 2, tids), (("-a",), -1, tids),
                 (("--per-thread", "-T", "-p", target.pid), -1, tids),
                 (("-t", f"{tids[0]},{tids[2]}"), -1, tids[::2])]
        for arguments, paranoid, watched in cases:
            with self.subTest(arguments=arguments, paranoid=paranoid):
                self.start(*arguments, "-N", command=(), kernel={"paranoid": paranoid})
                with self.kernel.lock:
                    self.kernel.map(Thread(target.pid, tids[0], 0), self.image)
                served = []
                for turn in range(24):
                    served += self.run_code(Thread(target.pid, tids[turn % 3], turn // 5 % 2), 20)
                    self.leave_cpus()
                self.assertEqual(sorted({tid for tid, _ in served}), watched)
                if arguments == ("-a",):
                    self.process.send_signal(signal.SIGINT)
                self.finish(*(Thread(target.pid, tid, 0) for tid in tids))
                self.assert_same_run(self.decoded(), served)

    def leave_cpus(self):
        with self.kernel.lock:
            for cpu in list(self.kernel.running):
                self.kernel.schedule(Thread(0, 0, cpu))

    def test_one_cpu_is_traced_and_all_are_tracked(self):
        with open("/proc/self/mounts", "rb") as mounts:
            is_in_chroot = all(line.split()[1] != b"/" for line in mounts)
        if is_in_chroot:
            self.skipTest("stock perf leaves a chroot when it enters another process's namespace")
        self.build_program()
        self.start("-C", "1", "-N")
        here, elsewhere = Thread(4_000_000, 4_000_000, 1), Thread(4_000_000, 4_000_000, 0)
        with self.kernel.lock:
            self.kernel.map(elsewhere, self.image)
        self.assertEqual(self.run_code(elsewhere), [])
        served = self.run_code(here)
        self.finish()
        self.assert_same_run(self.decoded(), served)


class Snapshots(MockCase):
    def snapshot(self, thread):
        """By signal. The tracer must be on again afterwards."""
        ring = self.kernel.tracer(thread).ring
        self.process.send_signal(signal.SIGUSR2)
        self.wait_until(lambda: ring.published == ring.written and self.kernel.tracer(thread))

    def run_many(self, thread, count):
        """Each run's instructions, with where its trace starts."""
        ring = self.kernel.tracer(thread).ring
        return [(ring.written, self.run_code(thread)) for _ in range(count)]

    def last_bytes(self, runs, size):
        end = self.kernel.rings[0].written
        return [row for start, run in runs if start >= end - size for row in run]

    def test_before_and_after_a_wrap(self):
        for pages in 2, 16:
            with self.subTest(pages=pages):
                thread = self.start_program("-S", f"-m,{pages}", "-e", "intel_pt/psb_period=0/u")
                size, expected = pages * abi.PAGE, []
                # Not round; round once; round, and past the old head; across the ring's end only.
                for share in 0.3, 1.5, 1.1, 0.3:
                    runs = self.run_many(thread, int(share * size / 105))
                    expected += self.last_bytes(runs, size)
                    self.snapshot(thread)
                self.run_code(thread)
                self.assertIn("4 snapshots", self.finish(thread))
                self.assert_same_run(self.decoded(), expected)

    def test_a_snapshot_without_a_psb_continues_the_last(self):
        thread = self.start_program("-S", *self.control_options())
        served = self.run_code(thread)
        for _ in range(3):
            self.command("snapshot")
            served += self.run_code(thread, has_psb=False)
        self.command("snapshot")
        self.command("snapshot")
        self.finish(thread)
        self.assert_same_run(self.decoded(), served)

    def test_at_exit_with_a_size(self):
        thread = self.start_program("--snapshot=e3000", "-m", ",4", "--per-thread")
        expected = self.last_bytes(self.run_many(thread, 250), 3000)
        self.finish(thread)
        self.assert_same_run(self.decoded(), expected)

    def test_none_taken(self):
        thread = self.start_program("-S")
        self.run_code(thread)
        self.assertIn("no snapshot was taken", self.finish(thread))
        self.assertEqual(self.decoded(), [])

    def test_each_switched_file_decodes_alone(self):
        thread = self.start_program("-S", "--switch-output=signal", "-m", ",2")
        expected = []
        for count in 1, 2:
            expected.append(self.last_bytes(self.run_many(thread, 100), 2 * abi.PAGE))
            self.snapshot(thread)
            self.wait_until(lambda: len(list(self.dir.glob("perf.data.2*"))) == count)
        self.finish(thread)
        files = sorted(self.dir.glob("perf.data*"))
        self.assertEqual(len(files), 3)
        for path, run in zip(files, expected):
            self.assert_same_run(self.decoded(path), run)

    def test_snapshot_at(self):
        """The trace is the mock's, but the breakpoint and its program are real."""
        self.require_events("mem:0x1000:x:u")
        (self.dir / "lib.c").write_text("void in_library(void) {}")
        (self.dir / "main.c").write_text("""
            #include <unistd.h>
            void in_library(void);
            void in_program(void) {}
            int main(void) { for (char c; read(0, &c, 1) > 0;) in_program(), in_library(); }""")
        self.execute("gcc", "-shared", "-fPIC", "-o", "lib.so", "lib.c")
        self.execute("gcc", "-pie", "-fPIE", "-o", "main", "main.c", self.dir / "lib.so")
        for place in "in_program", "in_library@lib.so":
            with self.subTest(place):
                thread = self.start_program("--snapshot-at", place, "--per-thread",
                                            command=("./main",), kernel={"real_breakpoints": True})
                ring, served = self.kernel.rings[0], []
                for _ in range(2):
                    served += self.run_code(thread)
                    os.write(self.process.stdin.fileno(), b"!")
                    self.wait_until(lambda: ring.published == ring.written
                                    and self.kernel.tracer(thread))
                self.run_code(thread)
                self.assertIn("2 snapshots", self.finish(thread))
                self.assert_same_run(self.decoded(), served)


class Samples(MockCase):
    def pebs(self, counter, address):
        basic = {0: self.image.labels["slow"], 1: 1 << counter, 2: self.kernel.time}
        return packets.block("basic", basic) + packets.block("memory", {0: address}) + packets.bep()

    def test_pebs_payloads_of_two_events(self):
        thread = self.start_program("-d", "-e", PEBS_PAIR)
        for counter, address in (1, 0x1110), (0, 0x2220), (1, 0x3330):
            self.run_code(thread, extra=self.pebs(counter, address))
        self.finish(thread)
        cycles, loads = "cycles/aux-output,period=7/upp:", "mem-loads/aux-output,period=9/upp:"
        self.assertEqual(self.script("--itrace=oe", "-F", "event,addr"),
                         [[loads, "1110"], [cycles, "2220"], [loads, "3330"]])

    def test_kernel_without_hw_id(self):
        message = self.refusal("-e", PEBS_PAIR, version=(5, 15))
        self.assertIn("only one aux-output event", message)
        self.assertIn("AUX_OUTPUT_HW_ID", message)

        thread = self.start_program("-d", "-e", "{intel_pt/branch=0/,cycles/aux-output/ppp}",
                                    "-c", "100", kernel={"version": (5, 15)})
        self.run_code(thread, extra=self.pebs(0, 0x1110))
        self.finish(thread)
        self.assertEqual(self.script("--itrace=o", "-F", "event,addr"),
                         [["cycles/aux-output/ppp:", "1110"]])

    def test_kernels_with_and_without_identifier(self):
        events = ["cycles/time=0,period=5/u", "instructions:u"]
        basic = abi.IP | abi.TID
        for version, types in [
                ((6, 1), [basic | abi.IDENTIFIER, basic | abi.TIME | abi.PERIOD | abi.IDENTIFIER]),
                ((3, 10), [basic | abi.TIME | abi.ID, basic | abi.TIME | abi.PERIOD | abi.ID])]:
            with self.subTest(version):
                self.start("-e", ",".join(events), kernel={"version": version})
                self.assertEqual([attr.sample_type for attr in self.kernel.attrs[:2]], types)
                thread = self.execute_command()
                with self.kernel.lock:
                    for ip in range(1, 9):
                        self.kernel.sample(thread._replace(cpu=ip // 5), ip,
                                           lambda attr: attr.config == ip % 2)
                self.finish()
                self.assertEqual(sorted(self.script("-F", "event,ip"), key=lambda row: row[1]),
                                 [[f"{events[ip % 2]}:", str(ip)] for ip in range(1, 9)])

    def test_lost_records_are_counted_to_the_last(self):
        thread = self.start_program("-e", "cycles:u", "-m", "1")
        for _ in range(2):
            self.process.send_signal(signal.SIGCONT)
            self.wait_until(lambda: self.kernel.rings[0].unread_records < abi.PAGE // 2)
            self.pause_recorder()
            with self.kernel.lock:
                for _ in range(200):
                    self.kernel.sample(thread, 1, lambda attr: True)
        self.process.send_signal(signal.SIGCONT)
        message = self.finish()
        kept = len(self.script("-F", "ip"))
        self.assertLess(kept, 400)
        self.assertIn(f"lost {400 - kept} records", message)

    def test_a_weak_group_breaks_up(self):
        self.assertIn("not in this group", self.refusal("-e", "{cycles,cs}", allows_groups=False))
        self.start("-e", "{cycles,cs}:W", kernel={"allows_groups": False})
        self.finish()
        self.assertEqual([attr.enable_on_exec for attr in self.kernel.attrs], [1] * 4)

    def test_hybrid_events_open_on_their_own_cores(self):
        self.use_pmus(cpus="0-2", cpu_core=sysfs.core_pmu(4, cpus="0-1"),
                      cpu_atom=sysfs.core_pmu(10, cpus="2"))
        self.start("-e", "{cycles,instructions}:u")
        opened = [(event.cpu, event.attr.config, event.leader and event.leader.attr.config)
                  for event in self.kernel.events.values() if event.attr.type == abi.TYPE_HARDWARE]
        self.finish()
        self.assertEqual(opened, [row for cpu, pmu in enumerate((4 << 32, 4 << 32, 10 << 32))
                                  for row in ((cpu, pmu, None), (cpu, pmu | 1, pmu))])

    def test_a_threads_group_cannot_be_of_both_kinds_of_core(self):
        self.use_pmus(cpus="0-2", intel_pt=sysfs.pt_pmu(), cpu_core=sysfs.core_pmu(4, cpus="0-1"),
                      cpu_atom=sysfs.core_pmu(10, cpus="2"))
        self.assertIn("leave out --per-thread",
                      self.refusal("--per-thread", "--aux-sample", "-e", "{intel_pt//u,cycles:u}"))

    def test_aux_action_leaves_a_file_that_perf_reads(self):
        thread = self.start_program(
            "-e", "intel_pt/aux-action=start-paused/u,cycles/aux-action=resume/u",
            kernel={"version": (6, 13)})
        self.assertEqual([attr.aux_action for attr in self.kernel.attrs[:2]], [1, 4])
        served = self.run_code(thread)
        self.finish(thread)
        self.assert_same_run(self.decoded(), served)


class Setup(MockCase):
    def trace_info(self, *arguments, **options):
        """What perf reads in AUXTRACE_INFO, and what the recorder said."""
        self.start(*arguments, **options)
        message = self.finish()
        dump = self.perf("script", "-D").stdout.decode()
        lines = dump.split("PERF_RECORD_AUXTRACE_INFO type: 1\n")[1].split("\n\n")[0].splitlines()
        return {line[:21].strip(): line[21:].strip() for line in lines}, message

    def ratios(self):
        info, message = self.trace_info()
        names = "TSC:CTC numerator", "TSC:CTC denominator", "Max non-turbo ratio"
        return [int(info[name]) for name in names], message

    def test_the_machines_ratios_come_first(self):
        self.ptscope("config", "intel-pt.tsc_art_ratio=188:2", "intel-pt.max_nonturbo_ratio=31")
        self.assertEqual(self.ratios()[0], [150, 2, 18])

    def test_ratios_in_a_virtual_machine(self):
        self.use_pmus(intel_pt=sysfs.pt_pmu(ratios=("0:0", 0)))
        found, message = self.ratios()
        if found[0]:
            self.skipTest("this CPU reports its TSC ratio through CPUID")
        self.assertEqual(found, [0, 0, 0])
        self.assertIn("intel-pt.tsc_art_ratio and intel-pt.max_nonturbo_ratio", message)

        self.ptscope("config", "intel-pt.tsc_art_ratio=188:2")
        found, message = self.ratios()
        self.assertEqual(found, [188, 2, 0])
        self.assertIn("set intel-pt.max_nonturbo_ratio with", message)

        self.ptscope("config", "intel-pt.max_nonturbo_ratio=31")
        found, message = self.ratios()
        self.assertEqual(found, [188, 2, 31])
        self.assertNotIn("ratio", message)

    def test_a_clock_that_does_not_follow_the_tsc(self):
        info, message = self.trace_info(kernel={"has_clock": False})
        self.assertEqual(info["Cap Time Zero"], "0")
        self.assertIn("--per-thread", message)

    def test_filters_reach_the_kernel_and_the_file(self):
        self.build_program()
        offset, path = self.image.offset, self.image.path.resolve()
        for text, expected in [
                ("filter work @ program", f"filter {offset:#x}/0x7@{path}"),
                ("filter work / other @program, tracestop other #g @ ./program",
                 f"filter {offset:#x}/0x8@{path},stop {offset + 7:#x}/0x1@{path}"),
                ("filter * @ program", f"filter 0x0/{path.stat().st_size:#x}@{path}"),
                ("filter 4096/0x10@program", f"filter 0x1000/0x10@{path}"),
                ("filter _text", "filter 0xffffffff81000000/0x1000")]:
            with self.subTest(text):
                arguments = "-e", "intel_pt//", "--filter", text
                self.start(*arguments)
                self.assertEqual({event.filter for event in self.kernel.events.values()},
                                 {expected, None})
                self.finish()
                self.assertEqual(self.trace_info(*arguments)[0]["Filter string"], expected)

    def test_kcore(self):
        self.image = image.build(self.dir / "vmlinux", PROGRAM, 0xffffffff81000000)
        image.write_kcore(self.proc, self.image)
        self.image.path.unlink()
        for _ in range(3):
            self.start("--kcore", "-e", "intel_pt//k", "--per-thread")
            served = self.run_code(self.execute_command())
            self.finish()
        self.assert_same_run(self.decoded(), served)
        self.assertTrue((self.dir / "perf.data.old/kcore_dir/kcore").exists())
        self.assert_script_matches_perf("--itrace=be")

    def test_a_module_ends_where_the_next_begins(self):
        image.write_kcore(self.proc, image.build(self.dir / "vmlinux", PROGRAM, 0xffffffff81000000))
        (self.proc / "modules").write_text("second 8192 0 - Live 0xffffffffc0001000\n"
                                           "first 20480 0 - Live 0xffffffffc0000000\n")
        self.start("-e", "intel_pt//k", "--per-thread")
        self.finish()
        self.assertRegex(self.ptscope("script", "--show-mmap-events").stdout,
                         rb"c0000000\(0x1000\).*first.*\n.*c0001000\(0x2000\).*second")

    def test_each_failure_names_its_cause_and_cure(self):
        pebs = "-e", "{intel_pt//u,cycles/aux-output/uppp}"
        for arguments, kernel, phrases in [
                ((), {"paranoid": 3}, ["perf_event_paranoid is 3", "perf_event_paranoid=2"]),
                (("-e", "intel_pt//k"), {"paranoid": 2}, ["the kernel", "perf_event_paranoid=1"]),
                (("-a",), {"paranoid": 1}, ["whole CPUs", "perf_event_paranoid=0"]),
                (("-m", "8,64"), {"lockable": 1 << 18}, ["576 KiB", "ulimit -l", "mlock_kb", "-m"]),
                ((), {"pt_is_busy": True}, ["busy", "stop the other"]),
                (pebs, {"pebs_via_pt": False}, ["PEBS", "leave out aux-output"]),
                (("-e", "cycles/precise=3/"), {"max_precise": 2}, ["so precisely", ":P"]),
                (("-e", "intel_pt/aux-action=start-paused/u"), {}, ["Linux 6.13"]),
                (("-e", "{intel_pt//u,cycles/aux-sample-size=4096/u}"), {"version": (5, 4)},
                 ["Linux 5.5"]),
                ((), {"version": (4, 2)}, ["context switches", "--per-thread"])]:
            with self.subTest(arguments=arguments, kernel=kernel):
                message = self.refusal(*arguments, **kernel)
                for phrase in phrases:
                    self.assertIn(phrase, message)
