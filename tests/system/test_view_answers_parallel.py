"""The viewer's inlined frames, source, verdicts, diffs and delays, beside the other commands'."""

import json
import os
import re
import shlex
from collections import Counter

from ptgen.scenario import Scenario
from viewing import (CUT, INLINED, INLINING_SOURCE, SAMPLED, TRACED, UNTIMED, ViewingCase,
                     embedded, flame_of, line_of)

SEAM_AT_EVERY_PSB = ("--jobs", "3", "--chunk-size", "1")
SPARSE = ("--max-calls", 100, *SEAM_AT_EVERY_PSB)

HARDWARE_SNAPSHOTS = """== setup
terms tsc
snapshot True
== code
main: jz 1f
1:    jz main
== trace
event page-faults
psb; tsc 1000; mode_exec 64; fup main; psbend; tnt T
at 1500; sample page-faults main; at 3000; aux
psb; tsc 8000; mode_exec 64; fup main; psbend; tnt T
at 9000; aux
"""

# It sleeps for 3 ms in inlined code.
NAP_SOURCE = """\
static const long duration[] = {0, 3000000};
static inline __attribute__((always_inline)) void nap(void)
{
    long call = 35;
    __asm__ volatile("syscall; nop" : "+a"(call) : "D"(duration), "S"(0L) : "rcx", "r11");
}
__attribute__((noipa)) void rest(void) { nap(); }
void _start(void)
{
    rest();
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
"""

# `main` calls `leaf` and then `down`, which calls itself three times.
RECURSION = """== code
.globl main, leaf, down
main: call rax
back: jnz main
      syscall
leaf: ret
down: jz done
      call down
done: ret
== trace
psb; psbend; mode_exec 64; pge main; tip leaf; tnt TT; tip down; tnt NN
psb; mode_exec 64; fup down; psbend; tnt NTT; tip done; tip done; tip back; tnt N; pgd
"""


def rows_of(listing):
    return [row for host in listing["hosts"] for row in host["instructions"]]


class AnswerCase(ViewingCase):
    def answer(self, *arguments):
        return json.loads(self.ptscope(*arguments, "--json").stdout)

    def ask_of(self, server, route, name, more=""):
        return server.ask(f"{route}?function={server.names.index(name)}{more}")

    def listing_of(self, server, name, call):
        return self.ask_of(server, "listing", name, (
            f"&call={server.names.index(call.name)}&lane=0&tick={call.tick}&duration="
            f"{call.duration}&instructions={call.instructions}"
            f"&shift={round(1000 * (call.begin - call.tick))}"))


class InlinedFrames(AnswerCase):
    def folded(self, *options):
        """The instructions of each stack of `export`, with those of its callees."""
        stacks = Counter()
        text = self.ptscope("export", "--format", "folded", "-o", "-", *options).stdout.decode()
        for line in text.replace("_[i]", " (inlined)").splitlines():
            names, count = line.rsplit(" ", 1)
            stack = ("inlining", *names.split(";"))
            stacks.update({stack[:depth + 1]: int(count) for depth in range(len(stack))})
        return stacks

    def test_the_flame_graph_has_the_stacks_of_export(self):
        self.record_inlining()
        for options in (), ("--no-inline",):
            server = self.serve(*options, *SEAM_AT_EVERY_PSB)
            stacks = flame_of(server.summary, server.names)
            self.assertEqual(stacks, self.folded(*options))
            self.assertEqual(("inlining", "_start", "handle", "hash (inlined)", "note") in stacks,
                             not options)

    def test_the_frames_of_the_timeline_add_up_to_those_stacks(self):
        for options in (), UNTIMED:
            self.record_inlining(*options, purge_turns=100)
            server = self.serve(*SEAM_AT_EVERY_PSB)
            stack, stacks = [], Counter()
            for call in server.calls(0):
                stack[call.depth:] = [call.name]
                stacks[("inlining", *stack)] += call.instructions
                self.assertEqual(call.flags & (INLINED | SAMPLED | CUT),
                                 INLINED * call.name.endswith("(inlined)"))
            expected = self.folded()
            del expected[("inlining",)]
            self.assertEqual(stacks, expected)
            self.assertEqual(server.summary["lanes"][0]["depth"], 4)

    def test_a_long_stay_is_one_frame_at_every_zoom(self):
        self.record_inlining()
        whole, sparse = self.serve(), self.serve(*SPARSE)
        for server in whole, sparse:
            stays = [call for call in server.calls(0, 0, None, 2000)
                     if call.name == "mix (inlined)" and call.instructions > 100000]
            self.assertEqual([stay.depth for stay in stays], [3] * 6)
            # Some of these lie between the last stamp and the end of what is decoded for them.
            for part in range(1, 100):
                at = stays[2].tick + stays[2].duration * part // 100
                self.assertIn((3, "mix (inlined)"),
                              [(call.depth, call.name) for call in server.calls(0, at, at + 50)])

    def test_a_stay_has_the_time_of_its_system_call(self):
        (self.dir / "nap.c").write_text(NAP_SOURCE)
        self.execute("gcc", "-O2", "-g", "-static", "-nostdlib", "nap.c", "-o", "nap")
        self.record("./nap")
        for server in self.serve(), self.serve(*SEAM_AT_EVERY_PSB):
            calls = server.calls(0)
            host, = (call for call in calls if call.name == "rest")
            stay = max((call for call in calls if call.name == "nap (inlined)"),
                       key=lambda call: call.length)
            self.assertLessEqual(stay.length, host.length)
            self.assertGreater(stay.length + stay.paused, 2_000_000)

    def test_the_page_does_not_depend_on_the_workers(self):
        self.record_inlining()
        self.assert_same_text(*(
            self.ptscope("view", "-o", "-", "--max-calls", 1000, "--source", "--compare", "handle",
                         *options).stdout for options in (("--jobs", "1"), SEAM_AT_EVERY_PSB)))


class Source(AnswerCase):
    def test_instructions_are_those_of_annotate_and_lines_those_of_profile(self):
        self.record_inlining()
        server = self.serve(*SEAM_AT_EVERY_PSB)
        lines = Counter()
        for name in "_start", "handle", "note", "purge":
            rows = rows_of(self.ask_of(server, "listing", name))
            annotated, = self.answer("profile", "--annotate", name)["functions"]
            self.assertEqual(
                [(row[0], row[1].split(" <")[0], row[2], (row[7:] or [None])[0]) for row in rows],
                [(row["address"], row["instruction"], row["count"], row["taken"])
                 for row in annotated["instructions"]])
            for _, _, count, time, _, line, origin, *_ in rows:
                own = int(origin.split(":")[1]) if origin else line
                lines.update({(own, "instructions"): count, (own, "time_ns"): time})
        expected = Counter()
        for row in self.answer("profile", "--by", "line")["lines"]:
            expected.update({(row["line"], key): row[key] for key in ("instructions", "time_ns")})
        self.assertEqual(+lines, +expected)

    def test_inlined_code_lies_on_the_line_of_its_call_and_has_a_listing_of_its_own(self):
        self.record_inlining()
        server = self.serve()
        listing = self.ask_of(server, "listing", "handle")
        self.assertEqual({(row[5], row[6].split(",")[0]) for row in rows_of(listing) if row[6]},
                         {(line_of("hashing"), "hash")})
        file, = listing["files"]
        self.assertEqual(file["path"], str(self.dir / "inlining.c"))
        for number, text in file["lines"]:
            self.assertEqual(text, INLINING_SOURCE.splitlines()[number - 1])

        listing = self.ask_of(server, "listing", "mix (inlined)")
        self.assertEqual([host["name"] for host in listing["hosts"]], ["purge", "handle"])
        total = server.summary["functions"][server.names.index("mix (inlined)")]["selfInstructions"]
        self.assertEqual(sum(row[2] for row in rows_of(listing)), total)

    def test_a_call_has_only_its_own_counts(self):
        for options in ("-e", "intel_pt/cyc/u"), ("-e", "intel_pt/mtc=0/u"), UNTIMED:
            self.record_inlining(*options, purge_turns=100)
            whole, sparse = self.serve(), self.serve(*SPARSE)
            calls = whole.calls(0)
            handled = [call for call in calls if call.name == "handle"]
            for request in 0, 198, 199, 201, 599:
                call = handled[request]
                inside = [it for it in calls if it.name in ("note", "purge") and
                          call.begin <= it.begin < call.end]
                for server in whole, sparse:
                    rows = rows_of(self.listing_of(server, "handle", call))
                    self.assertEqual(sum(row[2] for row in rows),
                                     call.instructions - sum(it.instructions for it in inside))
                    self.assertEqual(max(row[2] for row in rows), 20 + request % 2)
                    self.assertEqual(max(row[2] for row in rows if row[5] == line_of("purging")),
                                     request % 100 == 99)
                    sites = self.listing_of(server, "handle", call)["calls"]
                    self.assertCountEqual(
                        [(server.names[fn], count, time) for _, count, time, fn, _ in sites],
                        [(it.name, it.instructions, it.length * (options != UNTIMED))
                         for it in inside])

    def test_the_calls_of_an_instruction_cost_what_profile_gives_the_callee(self):
        self.record_inlining()
        server = self.serve(*SEAM_AT_EVERY_PSB)
        totals = {row["name"]: row["total_instructions"]
                  for row in self.answer("profile", "--no-inline")["functions"]}
        for name, callees in ("_start", ["handle"]), ("handle", ["note", "purge"]):
            sites = self.ask_of(server, "listing", name)["calls"]
            self.assertCountEqual([(server.names[row[3]], row[1]) for row in sites],
                                  [(callee, totals[callee]) for callee in callees])

    def test_a_recursion_counts_once_and_an_indirect_call_names_its_costliest_callee(self):
        Scenario(RECURSION, self.dir)
        for server in self.serve(), self.serve(*SEAM_AT_EVERY_PSB):
            self.assertEqual(
                [[(count, server.names[fn], has_others) for _, count, _, fn, has_others
                  in self.ask_of(server, "listing", name)["calls"]] for name in ("main", "down")],
                [[(12, "down", 1)], [(8, "down", 0)]])

    def test_of_calls_that_are_alike_within_one_tick_each_has_its_own_way(self):
        Scenario(
            "== setup\nterms tsc\n== code\n.globl main, leaf\nmain: call leaf\ncall leaf\nsyscall\n"
            "leaf: jz 1f\nnop\nret\n1: nop\nret\n== trace\n"
            "psb; tsc 1000; psbend; mode_exec 64; pge main; tnt TTNT; tsc 2000; pgd\n", self.dir)
        server = self.serve()
        self.assertEqual([[row[2] for row in rows_of(self.listing_of(server, "leaf", call))]
                          for call in server.calls(0) if call.name == "leaf"],
                         [[1, 0, 0, 1, 1], [1, 1, 1, 0, 0]])

    def test_source_that_is_newer_than_its_binary_is_not_shown(self):
        self.record_inlining(purge_turns=1)
        later = (self.dir / "inlining").stat().st_mtime + 60
        os.utime(self.dir / "inlining.c", (later, later))
        file, = self.ask_of(self.serve(), "listing", "handle")["files"]
        self.assertIn([line_of("deciding"), None], file["lines"])
        self.assertEqual({text for _, text in file["lines"]}, {None})

    def test_a_saved_page_holds_source_and_verdicts_only_if_asked(self):
        self.record_inlining()
        plain = self.ptscope("view", "-o", "-").stdout
        for secret in "/* deciding */", str(self.dir), "shl $":
            self.assertNotIn(secret.encode(), plain)
        self.assertEqual(embedded(plain, "extras"), {"comparisons": {}})

        page = self.ptscope("view", "-o", "-", "--source", "--compare", "handle").stdout
        self.assertIn(b"/* deciding */", page)
        self.assertNotIn(b"<b>bold", page)
        server, extras = self.serve(), embedded(page, "extras")
        self.assertEqual(extras["listings"], {str(fn): self.ask_of(server, "listing", name)
                                              for fn, name in enumerate(server.names)})
        self.assertEqual(extras["comparisons"], {
            str(server.names.index("handle")): self.ask_of(server, "comparison", "handle")})


class Verdicts(AnswerCase):
    def assert_says_what_its_command_does(self, comparison):
        text = self.ptscope(*shlex.split(comparison["command"])[1:], "-v").stdout.decode()
        said = comparison["preface"] + "".join(cause["sentence"] + cause["evidence"]
                                               for cause in comparison["causes"])
        self.assertIn("Verdict: ", said)
        self.assertIn(said, re.sub(r"  To see one: .*\n", "", text))

    def test_the_words_and_the_calls_are_those_of_latency(self):
        self.record_inlining("-e", "intel_pt/cyc/u")
        server = self.serve(*SPARSE)
        comparison = self.ask_of(server, "comparison", "handle")
        self.assertEqual(comparison["command"], "ptscope latency --compare handle")
        self.assert_says_what_its_command_does(comparison)

        cause = next(cause for cause in comparison["causes"] if "purge" in cause["sentence"])
        branch, = (row for row in rows_of(self.ask_of(server, "listing", server.names[cause["fn"]]))
                   if row[0] == cause["address"])
        self.assertEqual(branch[5], line_of("deciding"))

        slowest = self.answer("latency", "handle")["slowest"][0]
        self.assertEqual(comparison["slowest"]["call"][3:],
                         [slowest["instructions"], slowest["time_ns"]])
        for drawing, callees in ((cause["example"], {"purge"}), (comparison["slowest"], set()),
                                 (comparison["typical"], {"hash (inlined)", "note"})):
            (depth, fn, _, instructions, begin, length), *inner = drawing["frames"]
            self.assertEqual((depth, server.names[fn], begin), (0, "handle", 0))
            self.assertEqual([instructions, length], drawing["call"][3:])
            self.assertLessEqual(callees, {server.names[frame[1]] for frame in inner})
            self.assertTrue(all(frame[0] and frame[4] + frame[5] <= length for frame in inner))
        self.assertNotIn(server.names.index("purge"),
                         [frame[1] for frame in comparison["typical"]["frames"]])

    def test_an_inlined_function_and_one_that_never_returns(self):
        self.record_inlining()
        server = self.serve()
        comparison = self.ask_of(server, "comparison", "mix (inlined)")
        self.assert_says_what_its_command_does(comparison)
        self.assertEqual(server.names[comparison["slowest"]["frames"][0][1]], "mix (inlined)")
        self.assertIsNone(self.ask_of(server, "comparison", "_start").get("typical"))

    def test_without_timestamps_calls_are_drawn_by_instructions(self):
        self.record_inlining(*UNTIMED)
        comparison = self.ask_of(self.serve(*SPARSE), "comparison", "handle")
        self.assert_says_what_its_command_does(comparison)
        slow, typical = comparison["causes"][0]["example"], comparison["typical"]
        self.assertEqual([it["frames"][0][5] for it in (slow, typical)],
                         [slow["call"][3], typical["call"][3]])
        self.assertGreater(slow["call"][3], 1000 * typical["call"][3])

    def test_functions_of_one_name_get_a_verdict_each(self):
        self.execute("objcopy", "--redefine-sym", "rehash=parse", self.assemble("requests"))
        self.record("./requests")
        server = self.serve()
        twins = [server.ask(f"comparison?function={fn}")
                 for fn, name in enumerate(server.names) if name == "parse"]
        self.assertCountEqual([twin["calls"] for twin in twins], [4, 200])
        for twin in twins:
            self.assert_says_what_its_command_does(twin)


class Diffs(AnswerCase):
    def test_the_table_the_stacks_and_the_verdict_are_those_of_diff(self):
        self.record_inlining(purge_turns=1000)
        (self.dir / "perf.data").rename(self.dir / "perf.data.old")
        self.record(TRACED / "server", "deep", 50, 200)
        server = self.serve("--diff", "perf.data.old", "perf.data")
        diff = server.summary
        page = self.ptscope("view", "--diff", "-o", "-").stdout
        self.assertEqual(embedded(page)["summary"], diff)
        self.assertTrue(self.ptscope("diff", "-v").stdout.decode().startswith(diff["verdict"]))
        keys = {"calls": "calls", "selfInstructions": "instructions", "selfTime": "time_ns",
                "totalInstructions": "total_instructions", "totalTime": "total_time_ns"}
        self.assertEqual(
            [(row["name"], row["instructionsChanged"], [row[key] for key in keys])
             for row in diff["functions"]],
            [(row["name"], bool(row["change"]["instructions"]),
              [[row["before"][key], row["after"][key]] for key in keys.values()])
             for row in self.answer("diff")["functions"]])

        stacks, own = [()], Counter()
        for caller, fn, _, instructions, *_ in diff["stacks"]:
            stacks.append((*stacks[caller], server.names[fn]))
            for side, count in enumerate(instructions):
                own.update({(stacks[-1], side): count, (stacks[caller], side): -count})
        folded = [line.rsplit(" ", 2) for line in
                  self.ptscope("diff", "--folded").stdout.decode().splitlines()]
        self.assertEqual(+own, +Counter({(tuple(names.split(";")), side): int(counts[side])
                                         for names, *counts in folded for side in (0, 1)}))
        self.assertEqual(server.request(server.address.path + "listing?function=0").status, 404)


class Delays(AnswerCase):
    def points(self, server, track, *window):
        return server.window(0, *window)["lanes"][0]["tracks"].get(track, [])

    def test_faults_and_pauses_are_those_of_the_trace(self):
        self.record(TRACED / "server", "deep", 50, 200)
        whole, sparse = self.serve("--no-inline"), self.serve("--no-inline", *SPARSE)
        dump = self.ptscope("script", "-D").stdout.decode()
        faults = len(re.findall(r"MNT 0x2[0-9a-f]{14}\b", dump))
        self.assertGreater(faults, 10)
        told = re.search(r"leave out ([\d.]+) (\w+) of", self.ptscope("profile").stderr.decode())
        paused = float(told[1]) * {"us": 1e3, "ms": 1e6, "s": 1e9}[told[2]]
        for server in whole, sparse:
            self.assertEqual(sum(row[2] for row in self.points(server, "faults", 0, None, 20)),
                             faults)
            pauses = self.points(server, "pauses", 0, None, 20)
            self.assertAlmostEqual(sum(row[3] for row in pauses),
                                   paused, delta=paused / 200)  # it is told to three digits

        # A pause ends at a stamp, and its length is in the calls that it interrupts.
        call = max((it for it in whole.calls(0) if it.name == "handle"), key=lambda it: it.paused)
        for server in whole, sparse:
            pauses = self.points(server, "pauses", call.tick, call.tick + call.duration)
            self.assertEqual(sum(length for tick, _, _, length in pauses
                                 if call.tick <= tick < call.tick + call.duration), call.paused)

    def test_each_snapshot_has_its_trigger_where_the_call_ends(self):
        done = self.record_inlining("--snapshot-at", "purge", "--longer-than", "10us")
        told = re.findall(r"snapshot \d+: purge (took [\d.]+ \w+)", done.stderr.decode())
        self.assertEqual(len(told), 6)
        server = self.serve()
        triggers = [row for row in self.points(server, "snapshots") if row[3] != "Saved"]
        self.assertEqual([row[3] for row in triggers],
                         [f"Set off by a call that {took}" for took in told])
        ends = [call.tick + call.duration for call in server.calls(0) if call.name == "purge"]
        self.assertEqual([sum(end <= row[0] for end in ends) for row in triggers], [*range(1, 7)])

    def test_hardware_tells_only_when_a_snapshot_was_saved_and_of_sampled_faults(self):
        Scenario(HARDWARE_SNAPSHOTS, self.dir)
        tracks = self.serve().tracks(0)
        self.assertEqual(tracks["snapshots"], [(2000, "Saved"), (8000, "Saved")])
        self.assertEqual(tracks["faults"], [(500, 0)])
