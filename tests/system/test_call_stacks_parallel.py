"""Call stacks and counts of real programs, against what the programs are known to do.

A program of tests/traced/flow_* prints how often each of its own functions was called. The stacks
that a test expects are read off its source. They leave out what lies above the last of the
program's own functions and below the first, and have ".." for any run of other frames in between.
"""

import json
import re
from collections import Counter
from itertools import groupby

from tracing import SOURCES, BuildingCase, a_variant

SEAM_AT_EVERY_PSB = ("--jobs", "3", "--chunk-size", "1")
MANY_PSBS = ("-e", "intel_pt/psb_period=0/u")
ROUNDS = 200
NEVER_A_FRAME = re.compile(r"@plt|_thunk|retpoline|\.cold")


def tree(*paths):
    """Every stack on the way to those given, each as names with spaces between."""
    return {" ".join(names[:depth]) for names in map(str.split, paths)
            for depth in range(1, len(names) + 1) if names[depth - 1] != ".."}


def under(base, *paths):
    return tree(*(f"{base} {path}" for path in paths))


class StackCase(BuildingCase):
    maxDiff = None

    def trace(self, *command, options=MANY_PSBS):
        """Keeps the program's own counts, the decoded stacks and the profile's counts."""
        self.counted = Counter()
        for line in self.record(*command, options=options).stdout.decode().splitlines():
            name, calls = line.split()
            self.counted[name] += int(calls)

        folded = self.ptscope("export", "--format", "folded", "--jobs", "1").stdout
        self.assert_same_text(
            self.ptscope("export", "--format", "folded", *SEAM_AT_EVERY_PSB).stdout, folded)
        lines = [line.rsplit(" ", 1) for line in folded.decode().splitlines()]
        self.stacks = [[name for name in stack.split(";") if name != "run_mode"]
                       for stack, _ in lines]

        profile = json.loads(self.ptscope("profile", "--json", *SEAM_AT_EVERY_PSB).stdout)
        self.calls = Counter()
        for function in profile["functions"]:
            self.calls[function["name"]] += function["calls"]
        decoded = self.count_instructions()
        self.assertEqual(sum(int(weight) for _, weight in lines), decoded)
        self.assertEqual(sum(row["self_instructions"] for row in profile["functions"]), decoded)
        self.assertEqual(profile["trace"]["gaps"], 0)

    def count_instructions(self):
        return self.ptscope("script", "--itrace=i1i", "-F", "tid").stdout.count(b"\n")

    def own_stacks(self):
        found = set()
        for stack in self.stacks:
            if stack[-1] in self.counted:
                runs = groupby(stack, self.counted.__contains__)
                shown = " ".join(" ".join(names) if is_own else ".." for is_own, names in runs)
                found.add(shown.removeprefix(".. "))
        return found

    def assert_flow(self, expected):
        self.assertEqual(sorted(self.own_stacks()), sorted(expected))
        self.assertEqual({name: self.calls[name] for name in self.counted}, dict(self.counted))
        self.assertEqual([name for name in self.calls if NEVER_A_FRAME.search(name)], [])
        below_main = {tuple(stack[:stack.index("main")]) for stack in self.stacks
                      if "main" in stack}
        self.assertLessEqual(len(below_main), 1, below_main)


class Calls(StackCase):
    def check_tail_calls(self, program):
        self.trace(program, "tail_calls")
        self.assert_flow(under("main tail_calls", "first_of_chain probe", "middle_of_chain probe",
                               "last_of_chain probe", "is_even", "is_odd", "probe"))

    def check_indirect(self, program):
        self.trace(program, "indirect")
        self.assert_flow(under("main indirect", "middle_of_chain probe", "last_of_chain probe",
                               "dispatch probe"))

    def check_library(self, program):
        self.trace(program, "library")
        self.assert_flow(under("main library", "ends_in_library", ".. compare_numbers", "probe"))
        for name in "getppid", "getpgrp", "qsort":
            self.assertEqual(self.calls[name], ROUNDS, name)
            self.assertEqual({stack[stack.index(name) - 1] for stack in self.stacks
                              if name in stack}, {"library"}, name)

    def assert_holds(self, program, text):
        """The compiler really made what the test is about."""
        self.assertIn(text, self.execute("objdump", "-d", program).stdout)

    def test_tail_calls(self):
        self.check_tail_calls(self.build("flow_calls.c"))

    @a_variant
    def test_recursion(self):
        self.trace(self.build("flow_calls.c"), "recursion")
        self.assert_flow(under("main recursion", "fan_out fan_out fan_out probe",
                               "ping pong ping pong probe"))

    @a_variant
    def test_cold_parts(self):
        self.assert_holds(self.build("flow_calls.c"), b"<has_cold_part.cold>:")
        self.trace(self.build("flow_calls.c"), "cold_parts")
        self.assert_flow(under("main cold_parts has_cold_part", "complain probe", "probe"))

    @a_variant
    def test_lazy_plt(self):
        self.check_library(self.build("flow_calls.c"))
        resolving = {stack[stack.index("library") + 1] for stack in self.stacks
                     if "library" in stack and any("_dl_fixup" in name for name in stack)}
        self.assertLessEqual(len(resolving - {"qsort", "qsort_r"}), 1, resolving)

    @a_variant
    def test_bound_plt_with_ibt(self):
        program = self.build("flow_calls.c", "-fcf-protection", "-Wl,-z,ibtplt,-z,now")
        self.assert_holds(program, b"section .plt.sec")
        self.check_library(program)

    @a_variant
    def test_lazy_plt_with_ibt(self):
        self.check_library(self.build("flow_calls.c", "-fcf-protection", "-Wl,-z,ibtplt,-z,lazy"))

    @a_variant
    def test_no_plt(self):
        self.check_library(self.build("flow_calls.c", "-fno-plt"))

    @a_variant
    def test_gcc_retpolines_and_return_thunks(self):
        program = self.build("flow_calls.c", "-fcf-protection=none", "-mindirect-branch=thunk",
                             "-mfunction-return=thunk", "-fno-plt")
        self.assert_holds(program, b"<__x86_return_thunk>")
        self.assert_holds(program, b"<__x86_indirect_thunk_r")
        self.check_indirect(program)
        self.check_library(program)

    @a_variant
    def test_gcc_inline_retpolines(self):
        program = self.build("flow_calls.c", "-fcf-protection=none",
                             "-mindirect-branch=thunk-inline", "-mfunction-return=thunk-inline")
        self.assert_holds(program, b"lfence")
        self.check_indirect(program)

    @a_variant
    def test_clang_retpolines(self):
        program = self.build("flow_calls.c", "-mretpoline", compiler="clang")
        self.assert_holds(program, b"<__llvm_retpoline_r11>")
        self.check_indirect(program)

    @a_variant
    def test_a_trace_that_starts_deep(self):
        self.trace(self.build("flow_calls.c"), "deep",
                   options=("--snapshot-at", "print_counts", "-m,8"))
        self.assertEqual(self.own_stacks(), under(
            "main deep", "outermost innermost probe", "outermost probe", "last_of_chain probe"))
        self.assertEqual([self.calls[name] for name in
                          ("main", "deep", "outermost", "innermost", "last_of_chain")],
                         [0, 0, 0, 0, 1])
        self.assertLess(self.calls["probe"], self.counted["probe"])


class Exits(StackCase):
    def check_long_jumps(self, program):
        self.trace(program, "long_jumps")
        self.assert_flow(under("main long_jumps", "catch_near catch_near run_up leap probe",
                               "catch_near probe", "probe"))

    @a_variant
    def test_longjmp(self):
        self.check_long_jumps(self.build("flow_exits.c"))

    @a_variant
    def test_checked_longjmp(self):
        self.check_long_jumps(self.build("flow_exits.c", "-D_FORTIFY_SOURCE=2"))

    @a_variant
    def test_nested_signals(self):
        self.trace(self.build("flow_exits.c"), "nested_signals")
        self.assert_flow(under("main nested_signals", ".. on_outer .. on_inner probe",
                               ".. on_outer probe", "probe"))

    def test_faults_and_siglongjmp(self):
        self.trace(self.build("flow_exits.c"), "faults")
        self.assert_flow(under("main faults", "fault on_bad_opcode", "fault probe",
                               "fault on_fault probe", "probe"))

    @a_variant
    def test_timers_and_restarted_system_calls(self):
        self.trace(self.build("flow_exits.c"), "timers")
        self.assert_flow(under("main timers", "read_restarted on_tick probe",
                               "read_restarted probe", "spin on_tick probe", "probe"))

    def check_exceptions(self, compiler):
        self.trace(self.build("flow_exceptions.cc", compiler=compiler))
        inner = "catches catches throws_again"
        self.assert_flow(under("main", f"{inner} guarded passes_on thrower probe",
                               f"{inner} guarded clean_up probe", f"{inner} probe",
                               "catches probe", "probe"))

    def test_exceptions(self):
        self.check_exceptions("g++")

    @a_variant
    def test_exceptions_from_clang(self):
        self.check_exceptions("clang++")


class Stacks(StackCase):
    def check_coroutines(self, mode):
        self.trace(self.build("flow_stacks.c"), mode)
        self.assert_flow(under(f"main {mode}", "resume", "probe")
                         | tree("producer produce yield", "producer produce probe",
                                "consumer yield", "consumer probe"))

    @a_variant
    def test_swapcontext(self):
        self.check_coroutines("round_robin")

    def test_swapcontext_in_no_order(self):
        self.check_coroutines("shuffled")

    @a_variant
    def test_a_switch_written_by_hand(self):
        self.check_coroutines("by_hand")

    @a_variant
    def test_threads(self):
        self.trace(self.build("flow_stacks.c"), "threads")
        self.assert_flow(tree("main threads probe", "worker probe"))

    @a_variant
    def test_fork_and_exec(self):
        self.trace(self.build("flow_stacks.c"), "forks")
        self.assert_flow(under("main", "forks split in_child probe", "forks probe",
                               "in_child probe"))
        latency = json.loads(self.ptscope("latency", "--json", "split").stdout)
        self.assertEqual((latency["calls"], sum(latency["left_out"].values())), (1, 0))

    @a_variant
    def test_goroutines(self):
        self.execute(self.need("go"), "build", "-o", "goroutines", SOURCES / "flow_goroutines.go",
                     env={"GOCACHE": str(self.dir / "cache"), "GOFLAGS": "", "GOPROXY": "off"})
        self.trace("./goroutines")
        self.assert_flow(tree("main.main main.probe", "main.producer main.send main.probe",
                              "main.consumer main.receive main.probe",
                              "main.consumer main.descend main.descend main.descend main.probe"))
