"""`tail`: real crashes under the software source, and generated traces for what needs hardware."""

import unittest

from asking import AskingCase
from harness import BUILD, SANITIZED
from tracing import SOURCES, BuildingCase, a_variant

CRASHES = BUILD / "tests" / "traced" / "crashes"
SANITIZED_MODES = "trips_protector", "calls_null_with_handler"


def names(rows):
    return [row.get("name", "gap") for row in rows]


def marked_line(mode):
    lines = (SOURCES / "crashes.c").read_text().splitlines()
    number, = (n for n, line in enumerate(lines, 1) if mode in line.partition(" /* ")[2].split())
    return number


class Crashes(AskingCase, BuildingCase):
    """Has a test for each way to crash."""

    def crash(self, mode, program=CRASHES):
        self.record(program, mode, status=None)
        return self.ask("tail")["threads"]

    def check_blame(self, mode, kind, function, program=CRASHES):
        crashed, *others = self.crash(mode, program)
        ending = crashed["ending"]
        place = ending["caller"] or ending
        self.assertEqual((ending["kind"], place["name"], place["line"]),
                         (kind, function, marked_line(mode)))
        self.assertLessEqual({other["ending"]["verdict"] for other in others}, {"no_crash"})
        self.assertRegex(self.text("tail").partition("\n\n")[0],
                         rf"(?s)^CRASH.* {function} at \S*crashes.c:{marked_line(mode)} ")
        return crashed

    def test_the_stack_is_as_it_was_before_it_was_smashed(self):
        crashed = self.check_blame("smashes_stack", "bad_return", "overflow")
        self.assertEqual(crashed["ending"]["target"], "0x1000")
        self.assertEqual(names(crashed["stack"])[:4],
                         ["overflow", "smashes_stack", "run_mode", "main"])
        self.assertEqual(names(crashed["calls"])[-3:], ["smashes_stack", "overflow", "fill"])

    def test_a_return_into_other_code_is_named_beside_the_crash(self):
        ending = self.crash("returns_into_code")[0]["ending"]
        self.assertEqual((ending["stray_return"]["name"], ending["stray_return"]["line"]),
                         ("overflow", marked_line("returns_into_code")))

    def test_the_frames_owner_is_blamed_wherever_it_is_among_tail_calls(self):
        for place, target, owner, returner in (("first", 0x1000, "overflow_and_go_on", "count"),
                                               ("middle", 2**62, "overflow_and_go_on", "count"),
                                               ("last", 0x1000, "overflow", None)):
            with self.subTest(place):
                self.record(CRASHES.with_name("tail_calls"), place, target, status=None)
                ending = self.ask("tail")["threads"][0]["ending"]
                self.assertEqual((ending["kind"], ending["name"], ending["signal"]),
                                 ("bad_return", owner, "SIGSEGV"))
                self.assertEqual((ending["returned_in"] or {}).get("name"), returner)

    def test_a_healthy_program_that_is_killed_or_exits(self):
        for script, kind, status, name in (("kill -TERM $$", "killed", None, "SIGTERM"),
                                           ("kill -KILL $$", "killed", None, "SIGKILL"),
                                           ("exit 3", "exit", 3, None)):
            with self.subTest(script):
                self.record("sh", "-c", script, status=None)
                ending = self.ask("tail")["threads"][0]["ending"]
                self.assertEqual([ending[key] for key in ("verdict", "kind", "exit_status",
                                                          "signal")],
                                 ["no_crash", kind, status, name])

    @a_variant
    def test_a_hardened_program(self):
        program = self.build("crashes.c", "-g", "-D_FORTIFY_SOURCE=2", "-fcf-protection=none",
                             "-mindirect-branch=thunk", "-mfunction-return=thunk", "-Wl,-z,lazy")
        crashed = self.check_blame("calls_null", "bad_jump", "calls_null", program)
        self.assertEqual(names(crashed["stack"])[:2], ["calls_null", "main"])

        self.check_blame("overflows_in_library", "abort", "overflows_in_library", program)
        calls = self.ask("tail", "-n", "100")["threads"][0]["calls"]
        bound = calls[names(calls).index("overflows_in_library") + 1]
        self.assertEqual((bound["kind"], bound["dso"], bound["from"]["name"]),
                         ("call", "libc.so.6", "overflows_in_library"))

    def test_a_handler_that_exits_on_request_is_no_crash(self):
        ending = self.crash("stops_on_request")[0]["ending"]
        self.assertEqual((ending["kind"], ending["verdict"], ending["exit_status"]),
                         ("exit", "no_crash", 15))

    def test_an_exit_blames_none_of_the_threads_that_it_stops(self):
        kinds = [thread["ending"]["kind"] for thread in self.crash("exits_with_busy_threads")]
        self.assertEqual((kinds[0], len(kinds)), ("exit", 4))
        self.assertLessEqual(set(kinds[1:]), {"interrupted", "running"})

    def test_only_the_end_is_decoded(self):
        crashed = self.check_blame("crashes_late", "fault", "writes_null")
        self.assertEqual((names(crashed["stack"]), crashed["stack_is_partial"]),
                         (["writes_null", "crashes_late"], True))
        self.assertIn("Final stack (partial)", self.text("tail"))
        short = self.ask("tail")
        self.assertLess(short["decoded_bytes"], short["total_bytes"] / 4)

        whole, = self.ask("tail", "--full-stack")["threads"]
        self.assertEqual((names(whole["stack"])[-1], whole["stack_is_partial"]), ("_start", False))
        self.assertEqual(names(whole["calls"]), names(crashed["calls"]))


def add_test(mode, *expected):
    @unittest.skipIf(SANITIZED and mode not in SANITIZED_MODES, "a few crashes do for a sanitizer")
    def test(self):
        self.check_blame(mode, *expected)
    setattr(Crashes, f"test_{mode}", test)


for case in (("smashes_stack_with_text", "bad_return", "overflow"),
             ("trips_protector", "stack_protector", "overflow_protected"),
             ("calls_null", "bad_call", "calls_null"),
             ("calls_null_with_handler", "bad_call", "calls_null"),
             ("writes_null_with_handler", "signal", "writes_null"),
             ("faults_again", "fault", "writes_null"),
             ("passes_null", "fault", "passes_null"),
             ("aborts", "abort", "aborts"),
             ("fails_assertion", "abort", "fails_assertion"),
             ("raises", "raise", "raises"),
             ("crashes_in_thread", "fault", "writes_null")):
    add_test(*case)

CODE = """
== code
.globl main, leaf, spin, victim
main:   call leaf
        call spin
        call victim
        hlt
leaf:   ret
spin:   jz spin
        ret
victim: nop
bad:    ret
"""
PER_CPU = "== setup\ncpus 2\nswitches cpu_wide\nterms tsc\n"


def spin(start, count):
    """About 4 KiB of trace for each of `count`, a microsecond apart."""
    return "".join(f"psb; tsc {start + 1000 * n}; mode_exec 64; fup spin; psbend\n"
                   f"bytes {'fe' * 4000}\n" for n in range(count))


class Generated(AskingCase):
    def test_a_fault_at_a_return_is_a_bad_return(self):
        """Hardware does not branch to an address that is not canonical."""
        labels = self.scenario(f"== setup\nterms tsc\n{CODE}== trace\n"
                               "psb; tsc 1000; psbend; mode_exec 64; pge main; tnt TNT\n"
                               "fup bad; pgd; at 2000; exit; command_end 11")
        thread, = self.ask("tail")["threads"]
        ending = thread["ending"]
        self.assertEqual((ending["kind"], int(ending["address"], 16), ending["target"]),
                         ("bad_return", labels["bad"], None))
        self.assertEqual(names(thread["stack"]), ["victim", "main"])

    def test_a_stop_is_a_crash_only_with_evidence(self):
        ends = "fup victim; pgd; at 2000; exit"
        for setup, end, kind, verdict in (
                ("", ends, "fault", "unknown"),
                ("", f"{ends}; command_end 11", "fault", "crash"),
                ("", f"{ends}; command_end 9", "killed", "no_crash"),
                ("", f"{ends}; command_end 0x100", "interrupted", "no_crash"),
                ("", "tnt T; fup main+15; pgd; at 2000; exit", "fault", "crash"),
                ("", "fup victim; pgd; at 1500; aux truncated=1; at 2000; exit; command_end 11",
                 "interrupted", "no_crash"),
                ("snapshot True\n", "fup victim; pgd; at 1500; aux; at 2000; exit; command_end 11",
                 "interrupted", "no_crash")):
            for layout in "", "threads [100]\n", "cpus 2\nswitches task\n":
                with self.subTest(setup + layout, end=end):
                    self.scenario(f"== setup\nterms tsc\n{setup}{layout}{CODE}== trace\n"
                                  "at 500; itrace_start; psb; tsc 1000; psbend; mode_exec 64\n"
                                  f"pge main; tnt TNT; {end}")
                    ending = self.ask("tail")["threads"][0]["ending"]
                    self.assertEqual((ending["kind"], ending["verdict"], ending["crashed"]),
                                     (kind, verdict, verdict == "crash"))
                    self.assertEqual("CRASH" in self.text("tail"), verdict == "crash")

    def test_a_call_of_null_that_faults_again_after_its_handler(self):
        self.scenario("""== setup\nterms tsc\n== code
.globl main, handler, restorer
main:   call rax
handler: ret
restorer: syscall
== trace
psb; tsc 1000; psbend; mode_exec 64; pge main; tip 0; fup 0; pgd
pge handler; tip restorer; pgd; pge 0; fup 0; pgd; at 2000; exit""")
        ending = self.ask("tail")["threads"][0]["ending"]
        self.assertEqual((ending["kind"], ending["name"]), ("bad_call", "main"))

    def test_a_thread_that_has_not_exited_has_not_crashed(self):
        self.scenario(f"{CODE}== trace\npsb; psbend; mode_exec 64; pge victim; fup bad; pgd")
        self.assertEqual(self.ask("tail")["threads"][0]["ending"]["kind"], "interrupted")

    def test_on_hardware_the_first_thread_to_stop_is_blamed(self):
        self.scenario(f"""{PER_CPU}{CODE}== trace
on 0; task 100; at 500; fork 100/101; itrace_start
psb; tsc 1000; psbend; mode_exec 64; pge spin; tnt TT; tsc 9000; fup spin; pgd; at 12000; exit
on 1; task 100/101; at 600; itrace_start
psb; tsc 1000; psbend; mode_exec 64; pge main; tnt TNT; tsc 5000; fup victim; pgd; at 13000; exit
""")
        self.assertEqual([(thread["tid"], thread["ending"]["kind"], thread["ending"]["name"])
                          for thread in self.ask("tail")["threads"]],
                         [(101, "fault", "victim"), (100, "interrupted", "spin")])

    def test_a_fault_that_the_traced_kernel_handles(self):
        self.scenario(f"""== setup\nterms tsc\n{CODE}== kernel
.globl page_fault
page_fault: nop
dead:   hlt
== trace
psb; tsc 1000; psbend; mode_exec 64; pge main; tnt TNT; fup victim; tip page_fault
fup dead; pgd; at 2000; exit""")
        thread, = self.ask("tail")["threads"]
        self.assertEqual((thread["ending"]["kind"], thread["ending"]["name"]), ("fault", "victim"))
        self.assertEqual(names(thread["stack"]), ["page_fault", "victim", "main"])

    def test_a_thread_that_last_ran_long_before_the_end_of_its_cpus_trace(self):
        self.scenario(f"""{PER_CPU}{CODE}== trace
on 0; task 100; at 500; fork 100/101; fork 100/102; itrace_start
{spin(1000, 40)} fup spin; pgd
at 50000; switch_out 100/101; switch_in 100/101
tsc 51000; pge main; tnt TNT; fup bad; pgd
at 52000; switch_out 100/102; switch_in 100/102
tsc 53000; pge spin; {spin(54000, 40)} fup spin; pgd""")
        answer = self.ask("tail", "-n", "3", "--instructions")
        self.assertEqual({thread["tid"]: names(thread["instructions"])
                          for thread in answer["threads"]},
                         {100: ["spin"] * 3, 101: ["spin", "main", "victim"], 102: ["spin"] * 3})
        self.assertLess(answer["decoded_bytes"], answer["total_bytes"] / 3)
        thread, = self.ask("tail", "-n", "3", "--tid", "101")["threads"]
        self.assertEqual(names(thread["calls"]), ["leaf", "spin", "victim"])

    def test_the_stretch_widens_until_it_shows_enough(self):
        self.scenario(f"== setup\nterms tsc\n{CODE}== trace\n"
                      "psb; tsc 500; psbend; mode_exec 64; pge main; tnt TT\n"
                      f"{spin(1000, 100)} tnt N; tip main+10; fup bad; pgd")
        short = self.ask("tail", "-n", "1")
        self.assertEqual(names(short["threads"][0]["calls"]), ["victim"])
        self.assertLess(short["decoded_bytes"], short["total_bytes"] / 8)
        thread, = self.ask("tail", "-n", "3")["threads"]
        self.assertEqual(names(thread["calls"]), ["leaf", "spin", "victim"])
        thread, = self.ask("tail", "--instructions", "--time", ",0.0000505")["threads"]
        self.assertEqual((thread["end_ns"], thread["ending"]["kind"]), (50000, "running"))

    def test_a_gap_is_shown_and_makes_the_stack_partial(self):
        self.scenario(f"{CODE}== trace\npsb; psbend; mode_exec 64; pge main; tnt TT\n"
                      "ovf; fup spin; tnt T; fup spin; pgd")
        thread, = self.ask("tail")["threads"]
        self.assertEqual(names(thread["calls"]), ["main", "leaf", "spin", "gap"])
        self.assertTrue(thread["stack_is_partial"])
        self.assertIn("from before a gap", self.text("tail"))

    def test_a_burst_of_gaps_does_not_swallow_an_earlier_one(self):
        start = "psb; psbend; mode_exec 64; pge spin; "
        self.scenario(f"{CODE}== trace\n{start}tnt T; ovf\n" + "psb; psbend\n" * 4
                      + f"{start}tnt T; " + "ovf; fup spin; " * 300 + "fup spin; pgd")
        thread, = self.ask("tail", "--instructions")["threads"]
        self.assertEqual(names(thread["instructions"]).count("gap"), 2)

    def test_refusals(self):
        self.scenario("== setup\nterms branch=0\n== trace\npsb; psbend")
        self.assert_refused(["tail"], "branch=0")
        self.assert_refused(["tail", "-n", "0"], "-n")
