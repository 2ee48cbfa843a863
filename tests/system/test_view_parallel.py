"""What `ptscope view` tells its page: the calls of any window, the totals and the tracks."""

import json
import random
import unittest
from collections import Counter

from harness import ROOT, SANITIZED
from ptgen.generate import generate
from ptgen.scenario import Scenario
from viewing import CUT, MOST_PIXELS, TRACED, ViewingCase, flame_of

SEAM_AT_EVERY_PSB = ("--jobs", "3", "--chunk-size", "1")
WINDOWS = 3 if SANITIZED else 12

THROUGH_A_STUB = """== setup
terms tsc
== code
.globl main, __x86_indirect_thunk_rax, leaf
main: call __x86_indirect_thunk_rax
      jnz main
      syscall
__x86_indirect_thunk_rax:
      jz 1f
1:    jmp rax
leaf: ret
== trace
psb; tsc 1000; psbend; mode_exec 64; pge main
"""


def stacks_of(calls, name):
    """The names from the outermost caller down to each call of a function."""
    stack = []
    for call in calls:
        stack[call.depth:] = [call.name]
        if call.name == name:
            yield tuple(stack)


def name_of(row):
    """The name in a row of `profile --json`, as its text has it."""
    return row["name"] + " (inlined)" * row.get("inlined", False)


def costs_of(functions):
    return [tuple(row.values())[1:] for row in functions]


class Accounts(ViewingCase):
    def assert_totals_are_those_of_profile(self, server):
        profile = json.loads(self.ptscope("profile", "--json").stdout)
        self.assertEqual(server.summary["instructions"], profile["trace"]["instructions"])
        self.assertCountEqual(
            costs_of(server.summary["functions"]),
            [(name_of(row), row["dso"], row["calls"], row["self_instructions"],
              row["total_instructions"], row["self_time_ns"], row["total_time_ns"])
             for row in profile["source_functions"]])
        self.assertEqual(server.summary["flame"][0][3], profile["trace"]["instructions"])

    def test_a_period_counts_as_profile_does_but_knows_its_callers(self):
        self.record(TRACED / "server", "deep", 50, 200)
        server = self.serve("--max-calls", 100, *SEAM_AT_EVERY_PSB)
        self.assert_totals_are_those_of_profile(server)
        _, _, _, end, duration, *_ = server.ask(
            f"histograms?function={server.names.index('rehash')}")["instructions"][-1]
        origin = int(server.summary["origin"].replace(".", ""))
        for start, stop in (end - duration // 2, end - duration // 4), (end - 999, end + 5000):
            period = server.ask(f"period?from={start}&to={stop}")
            times = ",".join(f"{time // 10**9}.{time % 10**9:09}"
                             for time in (origin + start, origin + stop))
            profile = json.loads(self.ptscope("profile", "--json", "--time", times).stdout)
            self.assertCountEqual(
                [(row["name"], row["calls"], row["selfInstructions"])
                 for row in period["functions"] if row["selfInstructions"]],
                [(name_of(row), row["calls"], row["self_instructions"])
                 for row in profile["source_functions"] if row["self_instructions"]])
            stacks = flame_of(period, server.names)
            self.assertLessEqual(set(stacks), set(flame_of(server.summary, server.names)))
            self.assertEqual([runs for stack, runs in stacks.items() if stack[-1] == "main"],
                             [profile["trace"]["instructions"]])
        self.assertEqual(server.ask(f"period?from={2**62}&to={2**63}")["instructions"], 0)

    def test_a_period_knows_the_stacks_that_were_parked_before_it(self):
        self.record(TRACED / "flow_stacks", "shuffled")
        every, few = self.serve(), self.serve("--max-calls", 100)
        ticks = [call.tick for call in every.calls(0) if call.name == "yield"]
        for start in random.Random(0).sample(ticks, 4):
            route = f"period?from={start}&to={start + 5000}"
            self.assertEqual(few.ask(route), every.ask(route))

    def test_of_too_many_stacks_the_light_ones_go_and_the_table_stays_exact(self):
        self.record(TRACED / "branching")
        every, few = self.serve(), self.serve("--max-calls", 100, *SEAM_AT_EVERY_PSB)
        self.assert_totals_are_those_of_profile(few)
        self.assertEqual(few.summary["lanes"][0]["depth"], every.summary["lanes"][0]["depth"])
        self.assertEqual(every.summary["flameShortfall"], 0)
        shortfall = few.summary["flameShortfall"]
        truth, kept = (flame_of(server.summary, server.names) for server in (every, few))
        self.assertLess(len(kept), len(truth) / 2)
        for stack, instructions in truth.items():
            least = instructions - shortfall * (1 if stack in kept else 2)
            self.assertTrue(least <= kept.get(stack, 0) <= instructions, stack)
        alone = self.serve("--max-calls", 100, "--jobs", 1)
        self.assertEqual(flame_of(alone.summary, alone.names), kept)


class Calls(ViewingCase):
    def test_known_calls_and_their_histogram(self):
        self.record(TRACED / "server", "deep", 50, 200)
        server = self.serve(*SEAM_AT_EVERY_PSB)
        calls = server.calls(0)
        self.assertEqual(Counter(stack[stack.index("main"):]
                                 for stack in stacks_of(calls, "checksum")),
                         {("main", "handle", "parse", "checksum"): 200,
                          ("main", "handle", "lookup", "checksum"): 200,
                          ("main", "handle", "lookup", "rehash", "checksum"): 4})

        # Each bar counts the calls of its lengths, and names the longest.
        handled = [call for call in calls if call.name == "handle"]
        histograms = server.ask(f"histograms?function={server.names.index('handle')}")
        for measure, length in ("time", "length"), ("instructions", "instructions"):
            left = sorted(handled, key=lambda call: getattr(call, length))
            for _, count, _, end, duration, instructions, _ in histograms[measure]:
                bar, left = left[:count], left[count:]
                least, most = getattr(bar[0], length), getattr(bar[-1], length)
                self.assertLessEqual(most, 1.5 * least)
                self.assertIn((end, duration, instructions),
                              [(call.tick + call.duration, call.duration, call.instructions)
                               for call in bar if getattr(call, length) == most])
            self.assertEqual(left, [])

        # Calls within one tick are still drawn apart, and inside their callers.
        self.assertTrue([call for call in calls if call.duration == 0])
        ends = []
        for call in calls:
            self.assertLess(call.begin, call.end)
            self.assertGreaterEqual(call.begin, max(ends[call.depth:], default=0))
            self.assertLessEqual(call.end, min(ends[:call.depth], default=call.end))
            ends[call.depth:] = [call.end]

    def assert_zooms_match_full_detail(self):
        """The first server holds every call. The second must decode and stitch each window."""
        whole, sparse = self.serve("--jobs", 1), self.serve("--max-calls", 100, *SEAM_AT_EVERY_PSB)
        self.assertEqual(whole.window(0, 0, 1000)["grain"], 0)
        rng, compared = random.Random(0), 0
        lanes = [index for index, lane in enumerate(whole.summary["lanes"]) if lane["depth"]]
        ticks = {lane: [call.tick for call in whole.calls(lane)] for lane in lanes}
        for lane in rng.choices(lanes, k=WINDOWS):
            # The end of a trace has less of the dynamic loader.
            start = max(rng.choice(ticks[lane][-len(ticks[lane]) // 3:]) - rng.randrange(500), 0)
            end = start + rng.randrange(10, 4000)
            windows = [[call for call in server.calls(lane, start, end)
                        if call.tick + call.duration >= start and call.tick <= end]
                       for server in (whole, sparse)]
            # A window has only its own part of an inlined frame, and the two begin apart.
            cut = {call[:2] for window in windows for call in window if call.flags & CUT}
            expected, actual = ([call[:8] for call in window if call[:2] not in cut]
                                for window in windows)
            self.assertEqual(actual, expected, f"lane {lane}, from {start} to {end}")
            compared += len(expected)
        self.assertGreater(compared, WINDOWS)
        for server in whole, sparse:
            self.assertEqual(server.stop()[1], 0)

    def test_zooms_into_real_programs(self):
        programs = [("flow_stacks", "shuffled"), ("flow_stacks", "threads"),
                    ("flow_exits", "long_jumps"), ("flow_exits", "nested_signals")]
        for program, mode in programs[:1] if SANITIZED else programs:
            with self.subTest(mode):
                self.record(TRACED / program, mode)
                self.assert_zooms_match_full_detail()

    def test_zooms_into_generated_recordings(self):
        for seed in (6,) if SANITIZED else (4, 6, 10, 13):
            with self.subTest(seed):
                self.dir = self.dir / str(seed)
                self.dir.mkdir()
                generate(seed, self.dir)
                self.assert_zooms_match_full_detail()

    def test_a_window_that_starts_in_a_stub_is_decoded_from_further_back(self):
        Scenario(THROUGH_A_STUB + "".join(f"tnt T; tsc {1000 + 100 * call}; tip leaf; tnt TT\n"
                                          for call in range(1, 1000)) + "pgd\n", self.dir)
        whole, sparse = self.serve(), self.serve("--max-calls", 100)
        for start in range(10000, 90000, 7000):
            self.assertEqual(*([call[:6] for call in server.calls(0, start, start + 500)
                                if start <= call.tick < start + 400] for server in (sparse, whole)))
            self.assertIn("leaf", [call.name for call in sparse.calls(0, start, start + 500)])

    def test_without_timestamps_the_axis_counts_instructions(self):
        self.record(TRACED / "server", "deep", 5, 10, options=["-e", "intel_pt/tsc=0,mtc=0/u"])
        server = self.serve()
        self.assertFalse(server.summary["isTimed"])
        self.assertEqual([call for call in server.calls(0) if call.duration != call.instructions],
                         [])
        self.assert_zooms_match_full_detail()

    @unittest.skipIf(SANITIZED, "it is slow, and the other tests run the same code")
    def test_a_wide_window_has_every_call_longer_than_a_pixel(self):
        self.record(TRACED / "server", "deep", 500, 10000, "noisy")
        server = self.serve("--no-inline")
        length = server.summary["length"]
        every = [call[:8] for start in range(0, length, MOST_PIXELS)
                 for call in server.calls(0, start, start + MOST_PIXELS)]
        shown = {call[:8] for call in server.calls(0, 0, length, 500)}
        self.assertLess(len(shown), len(set(every)) / 2)
        self.assertLessEqual(shown, set(every))
        long_calls = {call for call in every if max(call[3], call[5]) > length / 500}
        self.assertLessEqual(long_calls, shown)

    def test_the_page_does_not_depend_on_the_workers(self):
        self.record(TRACED / "flow_stacks", "threads")
        pages = [self.ptscope("view", "-o", "-", "--max-calls", 1000, *options).stdout
                 for options in (("--jobs", "1"), SEAM_AT_EVERY_PSB)]
        self.assert_same_text(*pages)


class Tracks(ViewingCase):
    """The values are those that each scenario expects of `script`, from its first timestamp."""

    def tracks_of(self, scenario):
        self.make_scenario(scenario)
        server = self.serve()
        return {lane["name"]: server.tracks(index)
                for index, lane in enumerate(server.summary["lanes"])}

    def test_frequency(self):
        self.assertEqual(self.tracks_of("events/cbr")["program"]["frequency"],
                         [(0, 1000), (1000, 1500), (2000, 400)])

    def test_c_states(self):
        self.assertEqual(self.tracks_of("events/power")["program"]["sleep"],
                         [(0, 6), (4000, 0), (4000, 1), (5000, 0)])

    def test_sleeps_are_those_of_power(self):
        power, off = ((ROOT / f"tests/scenarios/events/{name}.scenario").read_text()
                      for name in ("power", "sleeps-while-off"))
        # An MWAIT while tracing is off has no FUP.
        for text in power, off, off.replace("pwre", "mwait 0x20 1; pwre"):
            with self.subTest(text):
                Scenario(text.split("== script")[0], self.dir)
                server = self.serve()
                points = [point for lane in range(len(server.summary["lanes"]))
                          for point in server.tracks(lane).get("sleep", [])]
                drawn = Counter()
                for (start, state), (end, _) in zip(points[::2], points[1::2]):
                    drawn[state] += end - start
                cpu, = json.loads(self.ptscope("power", "--json").stdout)["cpus"]
                self.assertEqual(+drawn, +Counter({row["state"]: row["time_ns"] or 0
                                                   for row in cpu["c_states"]}))
                self.assertEqual(len(drawn), 2)

    def test_without_timestamps_nothing_lasts(self):
        self.assertEqual(self.tracks_of("quirks/stale-pwre"), {"program": {}})

    def test_pebs(self):
        self.assertEqual(self.tracks_of("pebs/several-events")["program"]["pebs"],
                         [(100, "second at 0x401000"), (200, "first at 0x401001"),
                          (200, "second at 0x401001")])

    def test_ptwrite(self):
        points = self.tracks_of("events/ptwrite")["program"]["ptwrite"]
        printed = self.ptscope("script", "--itrace=w", "-F", "synth").stdout.decode().splitlines()
        self.assertEqual([value for _, value in points], [line.split()[3] for line in printed])
        self.assertTrue(points)

    def test_gaps(self):
        self.assertEqual(self.tracks_of("errors/lost-data")["program"]["gaps"],
                         [(1000, "Lost trace data")])

    def test_switches(self):
        lanes = self.tracks_of("system/switch-task")
        self.assertEqual(list(lanes), ["one", "two", "CPU 0", "CPU 1"])
        self.assertEqual(lanes["CPU 0"]["thread"], [(0, "one 100"), (1000, ""), (1500, "two 200")])
        self.assertEqual(lanes["one"]["switches"], [(1000, 1), (1600, 0)])
        self.assertEqual([value for _, value in lanes["one"]["running"]], [1, 0, 1, 0])

    def test_switches_from_the_tracepoint(self):
        lanes = self.tracks_of("system/switch-sched-switch")
        self.assertEqual(lanes["CPU 0"]["thread"][-1][1], "two 200")
        self.assertEqual([value for _, value in lanes["one"]["switches"]], [0, 1])
