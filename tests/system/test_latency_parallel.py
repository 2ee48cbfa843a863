"""`ptscope latency`: on programs that are traced for real, and on traces with known times."""

import json
import math
import os
import pty
import re
import shlex
import unittest

from harness import SANITIZED, Case
from ptgen.scenario import Scenario
from tracing import SOURCES, BuildingCase, a_variant

SEAM_AT_EVERY_PSB = ("--jobs", "3", "--chunk-size", "1")
EXACT_CLOCK = ("-e", "intel_pt/cyc,psb_period=0/u")


def line_of(remark):
    lines = (SOURCES / "server.c").read_text().splitlines()
    return 1 + next(number for number, line in enumerate(lines) if remark in line)


class LatencyCase(Case):
    maxDiff = None

    def latency(self, *arguments, shards=0):
        """The JSON, which must not depend on how the work is cut up."""
        printed = self.ptscope("latency", "--json", *SEAM_AT_EVERY_PSB, *arguments).stdout
        if not SANITIZED:
            slow = self.ptscope("latency", "--json", "--jobs", "1", *arguments,
                                env=self.without_fast_paths())
            self.assert_same_text(printed, slow.stdout, "against one job without fast paths")
        if shards:
            self.assert_same_text(self.merged(shards, arguments), printed, "merged")
        answer = json.loads(printed)
        for key in "instructions", "time_ns", "traced_ns":
            if answer["total"][key] is not None:
                self.assertEqual(sum(part[key] for part in (answer["self"], *answer["callees"])),
                                 answer["total"][key], key)
        self.assertEqual(sum(row["calls"] for row in answer["histogram"]), answer["calls"])
        return answer

    def merged(self, count, arguments):
        parts = [f"part{number}" for number in range(1, count + 1)]
        for number, part in enumerate(parts, 1):
            self.ptscope("latency", "--shard", f"{number}/{count}", "--partial", part, "--json",
                         *arguments)
        return self.ptscope("merge", *parts).stdout

    def text(self, *arguments, **settings):
        return self.ptscope("latency", *arguments, **settings).stdout.decode()


class RealPrograms(LatencyCase, BuildingCase):
    def serve(self, *arguments, options=EXACT_CLOCK):
        self.record(self.build("server.c", "-g"), *arguments, options=options)

    def assert_finds(self, path, name, calls):
        comparison = self.latency("--compare", "handle")["comparison"]
        first = comparison["paths"][0]
        self.assertEqual((first["path"][:len(path)], first["name"]), (path, name))
        self.assertGreater(first["share"], 0.5)
        # One that was also preempted has that as its cause.
        self.assertTrue(calls / 2 <= comparison["slow"]["calls"] <= calls, comparison["slow"])
        return comparison

    def assert_decided_at(self, comparison, remark):
        branch = comparison["deciding_branches"][0]
        self.assertEqual((os.path.basename(branch["file"]), branch["line"]),
                         ("server.c", line_of(remark)))
        self.assertEqual((branch["slow"]["calls"], branch["typical"]["calls"]),
                         (comparison["slow"]["calls"], 0))

    def test_a_deep_callee_is_first_however_rare(self):
        cases = [(1000, 5000)] + [(20, 400), (20000, 80000)] * (not SANITIZED)
        for one_in, requests in cases:
            with self.subTest(one_in=one_in):
                self.serve("deep", one_in, requests, "noisy", options=())
                comparison = self.assert_finds(["handle", "lookup", "rehash"], "rehash",
                                               requests // one_in)
                self.assert_decided_at(comparison, "decides: deep")
        self.assertIn("The slow path is handle > lookup > rehash", self.text("--compare", "handle"))

    @a_variant
    def test_a_loop_in_the_function_itself(self):
        self.serve("loop", 500, 3000, "noisy")
        comparison = self.assert_finds(["handle"], "handle", 6)
        self.assertEqual(comparison["paths"][0]["path"], ["handle"])
        self.assert_decided_at(comparison, "decides: loop")
        loop = comparison["repeated_branches"][0]
        self.assertEqual((loop["line"], loop["slow"]["count"]),
                         (line_of("repeats: loop"), comparison["slow"]["calls"] * 19999))

    @a_variant
    def test_a_sleep(self):
        self.serve("sleep", 1000, 4000, "noisy")
        comparison = self.latency("--compare", "handle")["comparison"]
        self.assertEqual(comparison["paths"][0]["name"], "wait_for_disk")
        self.assertEqual(self.latency("wait_for_disk")["callees"][0]["calls"], 4)
        self.assert_decided_at(comparison, "decides: sleep")

    def test_what_inner_calls_spend_is_the_same_in_bulk(self):
        for options in (), EXACT_CLOCK:
            self.record(self.build("inner_calls.c", "-g"), options=options)
            self.assertEqual(self.latency("--compare", "handle")["calls"], 600)
            # Only the text has inlined functions on its paths.
            arguments = "--compare", "-v", "handle"
            text = self.text(*arguments)
            self.assertRegex(text, r"page faults +handle > touch > write_to \(inlined\)")
            self.assertEqual(text, self.text(*arguments, env=self.without_fast_paths()))

    @unittest.skipIf(SANITIZED, "too large for a sanitized build")
    def test_a_large_program_is_the_same_in_bulk(self):
        """It has jump tables, tail calls and, where libc has debug information, inlined code."""
        self.record("/usr/bin/python3", "-S", "-c", "[bytes(n * 700) for n in range(400)]")
        for name in "_PyEval_EvalFrameDefault", "calloc":
            self.assertGreater(self.latency("--compare", name)["calls"], 10)
            arguments = "--compare", "-v", name
            self.assertEqual(self.text(*arguments),
                             self.text(*arguments, env=self.without_fast_paths()))

    def test_a_call_goes_on_through_its_tail_calls(self):
        self.serve("tail", 500, 3000)
        self.assert_finds(["handle", "report_error", "checksum"], "report_error", 6)
        whole = self.latency("--compare", "main", shards=3)
        self.assertIn(("handle", 3000), [(row["name"], row["calls"]) for row in whole["callees"]])
        answer = self.latency("report_error", shards=3)
        self.assertEqual([(row["name"], row["calls"]) for row in answer["callees"]],
                         [("checksum", 6)])
        self.assertGreater(answer["total"]["instructions"], 6 * 20000)

    @a_variant
    def test_calls_that_are_alike_have_nothing_to_compare(self):
        self.serve("none", 1, 500, options=("-e", "intel_pt/tsc=0/u"))
        self.assertIsNone(self.latency("--compare", "handle")["comparison"])
        self.assertIn("No calls are slower", self.text("--compare", "handle"))
        self.serve("none", 1, 500, options=("-e", "intel_pt/mtc_period=9/u"))
        self.assertRegex(self.text("handle"), "(?s)resolution is .*intel_pt/cyc/u")

    @a_variant
    def test_every_call_agrees_with_perf(self):
        self.serve("deep", 100, 300, "noisy", options=("-e", "intel_pt/tsc=0/u"))
        names = self.perf("script", "--itrace=i1i", "-F", "ip,sym").stdout.decode().split()[1::2]
        runs = "".join({"main": "-", "handle": "h"}.get(name, ".") for name in names)
        lengths = sorted(map(len, re.findall(r"h[h.]*", runs)))
        answer = self.latency("--compare", "handle", shards=3)
        self.assertEqual(answer["calls"], len(lengths))
        for key, share in ("p50", .5), ("p90", .9), ("p99", .99), ("p999", .999), ("max", 1):
            self.assertEqual(answer["latency"][f"{key}_instructions"],
                             lengths[math.ceil(share * len(lengths)) - 1], key)
        self.assertEqual(answer["total"]["instructions"], sum(lengths))
        self.assertEqual(answer["self"]["instructions"], runs.count("h"))
        self.assertEqual(answer["comparison"]["paths"][0]["name"], "rehash")
        self.assertIsNone(answer["slowest"][0]["time_range"])
        self.assertIn("no timestamps", self.text("handle"))

    @a_variant
    def test_the_range_of_a_slow_call_shows_it(self):
        for options in (), EXACT_CLOCK:
            self.serve("deep", 100, 200, options=options)
            # A call that was preempted may have taken longer than the two that rehash.
            calls = self.latency("-n", "200", "handle")["slowest"]
            for call in sorted(calls, key=lambda call: call["instructions"])[-2:]:
                shown = self.ptscope("script", "--itrace=cr", "-F", "flags,ip,addr,sym", "--tid",
                                     call["tid"], "--time", call["time_range"]).stdout.decode()
                self.assertRegex(shown, r"(?s)=> +\w+ handle\n.*=> +\w+ rehash\n.* handle =>")
                self.assertEqual(len(re.findall(r"call .* => +\w+ rehash$", shown, re.M)), 1)
                self.assertEqual(self.latency("--time", call["time_range"], "rehash")["calls"], 1)

    @a_variant
    def test_several_recordings_add_up(self):
        self.serve("none", 1, 700, options=("-o", "calm.data", "-e", "intel_pt/tsc=0/u"))
        self.serve("deep", 100, 300, options=("-o", "busy.data", "-e", "intel_pt/tsc=0/u"))
        answer = self.latency("--compare", "-i", "calm.data", "-i", "busy.data", "handle",
                              shards=1)
        self.assertEqual((answer["calls"], answer["comparison"]["slow"]["calls"]), (1000, 3))
        self.assertEqual(self.latency("--compare", "-i", "busy.data", "-i", "calm.data", "handle"),
                         answer)

    @a_variant
    def test_a_tail_call_back_into_the_function_is_another_call(self):
        printed = self.record(self.build("flow_calls.c"), "tail_calls").stdout.decode()
        counted = dict(line.split() for line in printed.splitlines())
        self.assertEqual(self.latency("is_odd", shards=2)["calls"], int(counted["is_odd"]))

    def test_a_tail_call_that_leaves_a_filter_ends_what_is_seen_of_the_call(self):
        only_handle = "--filter", "filter handle"
        self.serve("tail", 100, 300, options=only_handle)
        answer = self.latency("--compare", "handle", shards=2)
        self.assertEqual((answer["calls"], answer["left_out"]["end_unseen"]), (297, 3))
        self.assertEqual(answer["total"]["instructions"], answer["self"]["instructions"])
        self.assertNotRegex(self.text("--compare", "handle"), "no culprit|recursive")

        self.serve("tail", 100, 300, options=("--filter", "filter handle, filter main"))
        answer = self.latency("handle", shards=2)
        self.assertEqual((answer["calls"], answer["unwound"]), (300, 0))

    @a_variant
    def test_a_snapshot_of_one_long_call(self):
        self.serve("sleep", 3000, 3000, options=("--snapshot-at", "handle", "--longer-than", "2ms"))
        causes = self.latency("--compare", "handle")["comparison"]["causes"]
        self.assertIn(("system_call", "wait_for_disk"),
                      [(cause["kind"], cause["paths"][0]["name"]) for cause in causes[:2]
                       if cause["paths"]])

    def test_recursion_counts_every_call(self):
        self.record(self.build("flow_calls.c"), "recursion", options=EXACT_CLOCK)
        answer = self.latency("--compare", "fan_out", shards=3)
        self.assertEqual(answer["calls"], 7 * 200)
        # Each probe lies within three nested calls.
        self.assertEqual([(row["name"], row["calls"]) for row in answer["callees"]],
                         [("probe", 3 * 8 * 200)])

    @a_variant
    def test_calls_that_are_unwound(self):
        self.record(self.build("flow_exits.c"), "long_jumps", options=EXACT_CLOCK)
        answer = self.latency("catch_near", shards=3)
        self.assertEqual((answer["calls"], answer["unwound"]), (400, 200 + 67))

    def test_a_signal_handler_ends_at_its_return(self):
        self.record(self.build("flow_exits.c"), "nested_signals", options=EXACT_CLOCK)
        functions = json.loads(self.ptscope("profile", "--json").stdout)["functions"]
        handler = next(row for row in functions if row["name"] == "on_inner")
        answer = self.latency("on_inner", shards=3)
        self.assertEqual((answer["calls"], answer["total"]["instructions"]),
                         (handler["calls"], handler["total_instructions"]))
        self.assertEqual([callee["name"] for callee in answer["callees"]], ["probe"])
        self.latency("raise", shards=3)

    @a_variant
    def test_a_coroutine_that_is_parked(self):
        self.record(self.build("flow_stacks.c"), "round_robin", options=EXACT_CLOCK)
        answer = self.latency("--compare", "produce", shards=3)
        self.assertEqual(answer["calls"], 400)
        self.assertEqual(answer["callees"][0]["name"], "yield")
        self.assertGreater(answer["total"]["parked_ns"], answer["total"]["traced_ns"])

    @a_variant
    def test_names(self):
        (self.dir / "names.cc").write_text("""
            #define KEEP __attribute__((noipa))
            KEEP void run() {}
            extern "C" KEEP void __fill_avx2() {}
            namespace shop {
            KEEP void run() {}
            KEEP void pay(int) {}
            KEEP void pay(long) {}
            template <class T> struct Cart { KEEP static void checkout() {} };
            }
            int main()
            {
                run(), shop::run(), shop::run(), shop::pay(1), shop::pay(1L), shop::pay(1L);
                shop::Cart<int>::checkout(), __fill_avx2();
            }""")
        self.execute("g++", "-O1", "names.cc", "-o", "names")
        self.record("./names")
        for name, calls in (("names:shop::run", 2), ("pay", 3), ("_ZN4shop3payEl", 2),
                            ("Cart::checkout", 1), ("shop::run(void)", 2), ("names:fill", 1)):
            self.assertEqual(self.latency(name)["calls"], calls, name)
        self.assertEqual(self.latency("run", shards=2)["calls"], 1)
        offset = self.latency("pay", shards=2)["functions"][1]["offset"]
        self.assertEqual(self.latency(f"names:{offset}")["calls"], 1)
        self.assert_refused(["latency", "chekout"], "'chekout'", "'shop::Cart<int>::checkout'")
        self.assert_refused(["latency", "hop::p"], "'shop::pay'")


HANDLER = """
== code
.globl main, handle, wait, work
main:   call rax
again:  jmp main
handle: jz choice
        call wait
        ret
choice: jz quick
        call work
quick:  ret
work:   jz work
        ret
wait:   syscall
woken:  ret
"""


class KnownTimes(LatencyCase):
    """Written by hand, so they test the arithmetic and not what hardware or a kernel does."""

    def write(self, calls, setup="terms tsc", first=""):
        """Each call is a function from its start to its statements, and its time if it ends."""
        now, statements = 10**6, [first]
        for call in calls:
            more, time = call(now)
            statements.append(f"psb; tsc {now - 10}; cbr 20; mode_exec 64; psbend; pge main\n"
                              f"tsc {now}; tip handle\n{more}")
            if time is not None:
                statements.append(f"tsc {now + time}; tnt T; fup main; pgd")
                now += time + 1000
        Scenario(f"== setup\n{setup}{HANDLER}== trace\nat 1000; itrace_start\n"
                 + "\n".join(statements), self.dir)

    @staticmethod
    def quick(time, ratio=20):
        return lambda now: (f"cbr {ratio}; tnt TT", time)

    @staticmethod
    def waiting(time, away):
        def call(now):
            switch = (f"at {now + 200}; switch_out 0; task 0; "
                      f"at {now + 200 + away}; switch_out 100; switch_in 100") if away else ""
            return f"tnt N; pgd\n{switch}\ntsc {now + time - 100}; pge woken; tnt T", time
        return call

    @a_variant
    def test_percentiles_are_exact(self):
        self.write([self.quick(1000 + number * 7919 % 1000) for number in range(1000)])
        answer = self.latency("-n", "3", "handle", shards=3)
        self.assertEqual(answer["latency"], {
            "min_ns": 1000, "p50_ns": 1499, "p90_ns": 1899, "p99_ns": 1989, "p999_ns": 1998,
            "max_ns": 1999, "mean_ns": 1500})
        self.assertEqual([call["time_ns"] for call in answer["slowest"]], [1999, 1998, 1997])
        self.assertEqual([(row["from_ns"], row["calls"]) for row in answer["histogram"]],
                         [(start, 100) for start in range(1000, 2000, 100)])

    def test_the_bound_can_be_given(self):
        self.write([self.quick(time) for time in range(1000, 2000, 10)])
        comparison = self.latency("--slow", "1.5us", "handle")["comparison"]
        self.assertEqual((comparison["rule"], comparison["slow"]["calls"],
                          comparison["slow"]["min_ns"]), ("asked", 50, 1500))
        comparison = self.latency("--compare", "handle")["comparison"]
        self.assertEqual((comparison["rule"], comparison["verdict"], comparison["paths"]),
                         ("tail", None, []))
        self.assertIsNone(self.latency("--slow", "1s", "handle")["comparison"])

    def test_a_stray_does_not_hide_the_slow_calls(self):
        self.write([self.quick(1000)] * 300 + [self.waiting(30000, 0)] * 10 + [self.quick(10**6)])
        comparison = self.latency("--compare", "handle")["comparison"]
        self.assertEqual((comparison["slow"]["calls"], comparison["typical"]["calls"]), (10, 300))
        self.assertEqual(comparison["paths"][0]["path"], ["handle", "wait"])
        causes = comparison["causes"]
        self.assertEqual([(cause["kind"], cause["slow"]["calls"]) for cause in causes],
                         [("system_call", 10), ("unexplained", 1)])
        self.assertEqual(comparison["strays"], {"calls": 1, "path": []})

    def test_a_little_more_work_is_named_beside_long_stalls(self):
        def working(loops):
            return lambda now: (f"tnt TN; {'tnt T; ' * loops} tnt NT", 1000 + 10 * loops)
        self.write([working(20)] * 400 + [working(60)] * 8 + [self.waiting(10**6, 0)] * 8)
        causes = self.latency("--compare", "handle")["comparison"]["causes"]
        self.assertEqual([(cause["kind"], cause["paths"][0]["name"], cause["slow"]["calls"])
                          for cause in causes], [("system_call", "wait", 8), ("loop", "work", 8)])

    def test_more_work_is_found_among_noisy_waits(self):
        def working(time):
            return lambda now: (f"tnt TN; {'tnt TTTTTT; ' * 50} tsc {now + time}; tnt NT", time)
        waits = [self.waiting(1000 + number % 50 * 40, 0) for number in range(400)]
        stalls = [self.waiting(10**5 * number, 0) for number in range(1, 12)]
        self.write(waits + stalls + [working(5000)] * 4 + [working(10**7)] * 2)
        causes = self.latency("--compare", "handle")["comparison"]["causes"]
        self.assertCountEqual([(cause["paths"][0]["name"], cause["slow"]["calls"])
                               for cause in causes], [("work", 6), ("wait", 11)])

    def test_a_drop_in_frequency(self):
        self.write([self.quick(1000)] * 50 + [self.quick(4000, ratio=5)] * 2)
        comparison = self.latency("--compare", "handle")["comparison"]
        self.assertEqual((comparison["slow"]["megahertz"], comparison["typical"]["megahertz"],
                          comparison["frequency_cost_ns"]), (500, 2000, 3000))
        self.assertEqual((comparison["verdict"], comparison["paths"]), ("frequency", []))
        self.assertIn("The frequency dropped", self.text("--compare", "handle"))

    def test_switched_out_is_told_from_in_the_kernel(self):
        for switches in "cpu_wide", "task", "sched_switch":
            with self.subTest(switches):
                self.write([self.quick(1000)] * 50 + [self.waiting(90100, 70000)] * 2,
                           f"terms tsc\ncpus 1\nswitches {switches}")
                slow = self.latency("--compare", "handle", shards=3)["comparison"]["slow"]
                self.assertEqual([slow[key] for key in ("calls", "traced_ns", "untraced_ns",
                                                        "switched_out_ns", "switches")],
                                 [2, 200, 180000, 140000, 2])
                text = self.text("--compare", "-v", "handle")
                self.assertIn("switched out 2 times", text)
                self.assertIn("The frequency did not drop", text)

    def test_a_call_without_an_end_is_at_least_as_long_as_it_was_seen(self):
        def endless(now):
            return f"tnt TN; {'tnt TTTTTT; ' * 9} tsc {now + 70000}; tnt T; fup work; pgd", None
        self.write([self.quick(1000)] * 50 + [endless])
        answer = self.latency("--compare", "handle", shards=2)
        self.assertEqual([(call["reason"], call["time_ns"]) for call in answer["at_least"]],
                         [("end_unseen", 70000)])
        cause = answer["comparison"]["causes"][0]
        self.assertEqual((answer["calls"], cause["is_at_least"], cause["paths"][0]["name"]),
                         (50, True, "work"))
        self.assertIn("1 call takes at least 70.0 us", self.text("--compare", "handle"))
        self.assertIn("at least 70.0 us", self.text("handle"))

    def test_a_call_that_still_sleeps_has_lasted_until_the_last_record(self):
        def stuck(now):
            return (f"tnt N; pgd; at {now + 200}; switch_out 0; task 0; at {now + 10**7}\n"
                    "switch_out 200"), None
        self.write([self.quick(1000)] * 50 + [stuck], "terms tsc\ncpus 1\nswitches cpu_wide")
        answer = self.latency("--compare", "handle", shards=2)
        [call] = answer["at_least"]
        self.assertGreaterEqual(call["time_ns"], 10**7)
        self.assertEqual(answer["comparison"]["paths"][0]["path"], ["handle", "wait"])

    def test_a_long_call_without_a_start_forbids_an_all_clear(self):
        self.write([self.quick(1000)] * 50, first="psb; tsc 1000; mode_exec 64; fup work; psbend\n"
                   "tsc 91000; tnt N; tip quick; tip again; fup main; pgd")
        answer = self.latency("--compare", "handle", shards=2)
        self.assertEqual([(call["reason"], call["time_ns"]) for call in answer["at_least"]],
                         [("start_unseen", 90000)])
        self.assertIn("Verdict: a call that is left out took at least 90.0 us",
                      self.text("--compare", "handle"))

    def test_the_output_fits_the_terminal(self):
        self.write([self.quick(1000)] * 50 + [self.waiting(90100, 0)] * 2)
        for width in 50, 80:
            lines = self.text("--compare", "handle", env={"COLUMNS": str(width)}).splitlines()
            self.assertLessEqual(max(map(len, lines)), width)

    def test_colour_needs_a_terminal_and_no_refusal(self):
        self.write([self.quick(1000)])
        self.assertNotIn("\033", self.text("handle", env={"TERM": "xterm"}))
        for refusal, has_colour in ("", True), ("1", False):
            ours, theirs = pty.openpty()
            self.addCleanup(os.close, ours)
            self.addCleanup(os.close, theirs)
            self.ptscope("latency", "handle", stdout=theirs,
                         env={"TERM": "xterm", "NO_COLOR": refusal})
            self.assertEqual(b"\033[" in os.read(ours, 4096), has_colour)

    def test_slips_are_named(self):
        self.write([self.quick(1000)])
        for line, phrase in (("", "name a function"), ("handel", "did you mean 'handle'?"),
                             ("dispatch", "no function 'dispatch' ran"),
                             ("--tid 7 handle", "no code was selected"),
                             ("--slow soon handle", "'soon'"), ("handle wait", "open wait")):
            self.assert_refused(["latency", *shlex.split(line)], phrase)
        self.assertIn(b"--cpu is ignored", self.ptscope("latency", "-C", "1", "handle").stderr)
