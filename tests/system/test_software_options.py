"""The software source takes the options that the hardware takes, and measures time as it says."""

import os
import re
import signal
from collections import Counter

from tracing import MACHINE, PHASES, TASKS, TracingCase, about_the_tracer

CONTROL = "--control=fifo:control,ack"


def nanoseconds(word):
    return int(word.rstrip(":").replace(".", ""))


@about_the_tracer
class Terms(TracingCase):
    def packets(self, terms):
        """(name, first operand) for each packet of a short run, as perf dumps them."""
        self.record(PHASES, "plain", options=("-e", f"intel_pt/{terms}/u"))
        dump = self.perf("script", "-D", "--itrace=e").stdout.decode()
        self.assertNotIn("Bad packet", dump)
        return re.findall(r"^\.  [0-9a-f]{8}: (?: [0-9a-f]{2})+ +([A-Z.]+) ?(\S*)", dump, re.M)

    def names(self, terms):
        return Counter(name for name, _ in self.packets(terms))

    def test_each_setting_decodes_exactly(self):
        for terms in ("tsc=0", "mtc=0", "tsc=0,mtc=0", "mtc_period=0", "mtc_period=9", "cyc",
                      "cyc,cyc_thresh=6", "cyc,mtc=0", "noretcomp,psb_period=0"):
            with self.subTest(terms):
                self.assert_traces_exactly(PHASES, "plain", options=("-e", f"intel_pt/{terms}/u"))

    def test_packets_come_and_go_with_their_terms(self):
        timing, flow = {"TSC", "TMA", "MTC"}, {"TNT", "TIP", "TIP.PGE", "TIP.PGD", "FUP", "MODE.E"}
        always = {"PSB", "PSBEND", "MNT"}
        for terms, expected in (("psb_period=0", timing | flow), ("branch=0", timing),
                                ("psb_period=0,cyc", timing | flow | {"CYC", "CBR"}),
                                ("psb_period=0,tsc=0", {"MTC"} | flow),
                                ("psb_period=0,mtc=0", {"TSC"} | flow)):
            with self.subTest(terms):
                self.assertEqual(set(self.names(terms)) - {"PAD"}, always | expected)

    def test_noretcomp_gives_each_return_a_tip(self):
        compressed = self.names("")["TIP"]
        tips = self.names("noretcomp")["TIP"]
        returns = sum(row[0] == "return" for row in self.rows("r", "flags"))
        self.assertGreaterEqual(tips, returns)
        self.assertLess(compressed, tips - returns // 2)

    def test_ptwrite_is_emulated(self):
        payloads = ["0xfeedface00000001", "0x2", "0x1122334455667788"]
        for terms, expected in ("", []), ("ptw", payloads), ("ptw,fup_on_ptw", payloads):
            with self.subTest(terms):
                self.record_with_list(MACHINE, "marks_requests",
                                      options=("-e", f"intel_pt/{terms}/u"))
                self.assert_decodes_to_list(self.perf)
                rows = self.rows("we", "synth,ip,sym")
                self.assertEqual([row[3] for row in rows], expected)
                if "fup" in terms:
                    self.assertEqual({row[-1] for row in rows}, {"marks_requests"})

    def test_cyc_thresh(self):
        counts = [int(count, 16) for name, count in self.packets("cyc,cyc_thresh=7")
                  if name == "CYC"]
        self.assertIn(min(counts), range(64, 128))

    def test_psb_period(self):
        for period in 0, 1:
            self.record(PHASES, "plain", options=("-e", f"intel_pt/psb_period={period}/u"))
            starts = [int(row[2], 0) for row in self.rows("p", "synth") if row[0] == "psb"]
            shortest = min(b - a for a, b in zip(starts, starts[1:]))
            self.assertIn(shortest - (2048 << period), range(1000))


@about_the_tracer
class Time(TracingCase):
    def phase_times(self):
        return {row[-1]: nanoseconds(row[0]) for row in self.rows("ce", "time,ip,addr,sym", "--ns")}

    def test_a_sleep_counts_in_full(self):
        self.record(PHASES, "sleeps")
        times = self.phase_times()
        self.assertGreaterEqual(times["phase_b"] - times["phase_a"], 150_000_000)

    def test_time_is_monotonic_across_threads_and_processes(self):
        for command in (PHASES, "hands_over"), (TASKS, "threads"), (TASKS, "children"):
            self.record(*command)
            times = [nanoseconds(row[0]) for row in self.rows("be", "time", "--ns")]
            self.assertEqual(times, sorted(times))

    def test_a_thread_runs_between_its_creation_and_its_join(self):
        self.record(PHASES, "hands_over")
        self.assertEqual(self.phases(), "abc")

    def test_the_file_says_that_time_is_measured(self):
        self.assertIn(b"measured", self.record("true").stderr)
        self.assertIn(b"version 2 (measured time", self.perf("report", "--header-only").stdout)
        self.assertIn(b"tracer's pauses", self.ptscope("script", "--itrace=c").stderr)
        self.assertEqual(self.ptscope("script", "--itrace=c", "-F", "ip").stderr, b"")

    def test_no_frequency_is_invented(self):
        self.record(PHASES, "plain")
        text = self.assert_script_matches_perf("--itrace=p")
        self.assertEqual(set(re.findall(rb"(\d+) MHz", text)), {b"0"})  # perf's word for unknown


class KernelEvents(TracingCase):
    def record_events(self, *command, options=()):
        if b"does not allow" in self.record(*command, options=options).stderr:
            self.skipTest("the kernel's software events are not allowed here")

    def test_page_faults_are_marked_at_the_programs_own_addresses(self):
        program = self.assemble("touches")
        self.record_events(program)
        marks = re.findall(rb"MNT 0x2(\w{14})\b", self.perf("script", "-D").stdout)
        self.assertEqual([int(mark, 16) for mark in marks].count(self.symbols(program)["touch"]), 8)
        self.assertEqual({row[0] for row in self.rows("b", "event")}, {"branches:u:"})
        self.assertEqual(self.perf("script", "--no-itrace").stdout, b"")

    def test_context_switches_are_there_unless_declined(self):
        for options, is_shown in ((), True), (("--no-switch-events",), False):
            self.record_events(PHASES, "sleeps", options=options)
            text = self.assert_script_matches_perf("--itrace=e", "--show-switch-events")
            self.assertEqual(b"PERF_RECORD_SWITCH OUT" in text, is_shown)


@about_the_tracer
class Filters(TracingCase):
    def functions(self, text):
        """The functions of the traced instructions, in order."""
        self.record(PHASES, "plain", options=("-e", "intel_pt//u", "--filter", text))
        return [row[1] for row in self.rows("i1ie", "ip,sym")]

    def test_a_filter_keeps_exactly_its_functions(self):
        self.record(PHASES, "plain")
        everything = [row[1] for row in self.rows("i1ie", "ip,sym")]
        for names in ["collatz_steps"], ["work"], ["phase_a", "phase_c", "collatz_steps"]:
            with self.subTest(names):
                text = ", ".join(f"filter {name} @ {PHASES}" for name in names)
                self.assertEqual(self.functions(text),
                                 [name for name in everything if name in names])

    def test_a_stop_filter_ends_the_trace(self):
        functions = self.functions(f"tracestop phase_b @ {PHASES}")
        self.assertIn("phase_a", functions)
        self.assertNotIn("phase_b", functions)
        self.assertEqual(functions[-1], "plain")

    def test_a_filter_follows_a_child_into_its_program(self):
        self.record("sh", "-c", f"'{PHASES}' plain; :",
                    options=("-e", "intel_pt//u", "--filter", f"filter phase_b @ {PHASES}"))
        self.assertEqual({row[1] for row in self.rows("i1ie", "ip,sym")}, {"phase_b"})


class Steering(TracingCase):
    def setUp(self):
        super().setUp()
        os.mkfifo(self.dir / "control")
        os.mkfifo(self.dir / "ack")

    def test_enable_and_disable(self):
        self.record(PHASES, "enables_b", options=(CONTROL, "--delay=-1"))
        self.assertEqual(self.phases(), "b")

    def test_stop(self):
        recorder, _ = self.start_recording(PHASES, "waits", options=(CONTROL,))
        (self.dir / "control").write_text("stop\n")
        self.assertEqual(recorder.wait(), 0)
        self.assertEqual(self.phases(), "a")

    def test_a_snapshot_at_exit_holds_the_end(self):
        self.record_with_list(PHASES, "at_length", options=("--snapshot=e", "-m,8"))
        self.assertEqual(self.phases(), "c")
        self.assertLess((self.dir / "perf.data").stat().st_size, 12 * 4096)
        (listed,) = self.listed().values()
        decoded = self.perf("script", "--itrace=i1ie", "-F", "ip").stdout
        self.assertGreater(decoded.count(b"\n"), 10000)
        self.assertTrue(listed.endswith(decoded))

    def test_overlapping_snapshots_join_up(self):
        self.record_with_list(PHASES, "takes_two_snapshots", options=("--snapshot=e", CONTROL))
        self.assert_decodes_to_list(self.perf)
        self.assert_decodes_to_list(self.ptscope)

    def test_a_snapshot_holds_nothing_later(self):
        self.record(PHASES, "takes_two_snapshots", options=("--snapshot", CONTROL))
        self.assertEqual(self.phases(), "ab")

    def test_a_snapshot_by_signal(self):
        recorder, pid = self.start_recording(PHASES, "waits", options=("--snapshot",))
        recorder.send_signal(signal.SIGUSR2)
        self.wait_until(lambda: b"\x02\x82" * 8 in (self.dir / "perf.data").read_bytes(),
                        "the snapshot is in the file")
        os.kill(pid, signal.SIGTERM)
        recorder.wait()
        self.assertEqual(self.phases(), "a")

    def test_snapshot_at_ends_at_the_function(self):
        self.record(PHASES, "at_length", options=("--snapshot-at", "phase_b", "-m,8"))
        self.assertEqual(self.phases(), "b")
        self.assertEqual(self.rows("i1ie", "ip,sym")[-1][1], "at_length")

    def test_snapshot_at_a_busy_function_repeats_nothing(self):
        self.record(PHASES, "plain", options=("--snapshot-at", "collatz_steps"))
        calls = [row[-1] for row in self.rows("ce", "flags,ip,addr,sym") if row[0] == "call"]
        self.assertEqual(calls.count("collatz_steps"), 90)

    def test_compression(self):
        self.assert_traces_exactly(TASKS, "children", options=("-z",))
        self.assertIn(b"compressed : Zstd", self.perf("report", "--header-only").stdout)

    def test_a_pipe(self):
        piped = self.record(PHASES, "plain", options=("-o", "-")).stdout
        calls = self.ptscope("script", "-i", "-", "--itrace=ce", "-F", "ip,addr,sym", input=piped)
        self.assertEqual(re.findall(rb"phase_(.)$", calls.stdout, re.M), [b"a", b"b", b"c"])


class Pebs(TracingCase):
    def setUp(self):
        super().setUp()
        self.program = self.assemble("accesses")
        self.at = self.symbols(self.program)

    def sample(self, periods, *options, terms="", command=None):
        events = "".join(f",{name}/aux-output,period={n}/uppp" for name, n in periods.items())
        self.record_with_list(*(command or [self.program]),
                              options=("-e", f"{{intel_pt/{terms}/u{events}}}", *options))

    def samples(self, name):
        """(ip, data address) for each of an event's samples."""
        return [(int(ip, 16), int(address, 16))
                for event, address, ip in self.rows("oe", "event,ip,addr")
                if event.startswith(f"{name}/")]

    def accesses(self, label, array, period):
        return [(self.at[label], self.at[array] + 8 * n) for n in range(period - 1, 1000, period)]

    def test_every_nth_load_has_its_address(self):
        for terms in "", "branch=0", "cyc":
            with self.subTest(terms):
                self.sample({"mem-loads": 7}, "-d", terms=terms)
                self.assertEqual(self.samples("mem-loads"), self.accesses("load", "source", 7))

    def test_all_four_events_at_once(self):
        self.sample({"instructions": 11, "branches": 13, "mem-loads": 1, "mem-stores": 17}, "-d")
        self.assert_decodes_to_list(self.perf)
        self.assert_decodes_to_list(self.ptscope)
        (listed,) = self.listed().values()
        every_11th = [int(word, 16) for word in listed.split()[10::11]]
        self.assertEqual([ip for ip, _ in self.samples("instructions")], every_11th)
        self.assertEqual([ip for ip, _ in self.samples("branches")],
                         [self.at["branch"]] * 76 + [self.at["last"]])
        self.assertEqual(self.samples("mem-loads"), self.accesses("load", "source", 1))
        self.assertEqual(self.samples("mem-stores"), self.accesses("store", "target", 17))

    def test_registers_are_those_after_the_instruction(self):
        self.sample({"mem-stores": 100}, "-I")
        rows = self.rows("oe", "ip,iregs")
        self.assertEqual(len(rows), 10)
        for n, row in zip(range(99, 1000, 100), rows):
            pairs = (word.split(":") for word in row[1:])
            registers = {name: int(value, 0) for name, value in pairs}
            self.assertEqual((registers["BX"], registers["AX"]), (n, n + 7))
            self.assertEqual(len(registers), 1 + 18)  # the ABI, and no segment registers
            self.assertEqual(registers["IP"], self.at["store"] + 8)  # the next instruction

    def test_each_thread_counts_for_itself(self):
        self.sample({"instructions": 101, "mem-loads": 50}, command=(TASKS, "threads"))
        self.assert_decodes_to_list(self.perf)
        rows = self.rows("oe", "tid,event,ip")
        for tid, listed in self.listed().items():
            ips = [ip.encode() for own, event, ip in rows
                   if own == tid and event.startswith("instructions/")]
            self.assertEqual(ips, listed.split()[100::101])

    def test_what_cannot_be_known_is_refused(self):
        for arguments in (("-e", "{intel_pt//u,cache-misses/aux-output/upp}"),
                          ("-e", "{intel_pt//u,mem-loads/aux-output/upp}", "-W"),
                          ("-e", "intel_pt/pwr_evt/u"), ("-e", "intel_pt//k")):
            with self.subTest(arguments):
                self.assert_refused(("record", "--source=software", *arguments, "true"))
