"""The verdicts of `latency --compare`, on a program with one known cause of slow calls or none.

The machine adds causes of its own, so each case may be tried again, and the margins are wide.
PTSCOPE_ROUNDS=N instead tries each case N times, and prints how often the first try was right.
"""

import json
import os
import shlex
import statistics
import sys

from tracing import SOURCES, BuildingCase, a_variant

CYC = ("-e", "intel_pt/cyc/u")
ROUNDS = int(os.environ.get("PTSCOPE_ROUNDS", 0))
TRIES = 6
SLOW_CALLS = 20


def line_of(remark):
    lines = (SOURCES / "causes.c").read_text().splitlines()
    return 1 + next(number for number, line in enumerate(lines) if remark in line)


class Verdicts(BuildingCase):
    def program(self):
        return self.build("causes.c", "-g", "-pthread")

    def compare(self):
        done = self.ptscope("latency", "--compare", "--json", "handle")
        return json.loads(done.stdout)["comparison"]

    def text(self, *options):
        return self.ptscope("latency", "--compare", *options, "handle").stdout.decode()

    def check(self, reason, judge, options=()):
        failures = []
        for _ in range(ROUNDS or TRIES):
            self.record(self.program(), reason, options=options)
            try:
                judge(self.compare())
                if not ROUNDS:
                    return
            except AssertionError as failure:
                failures.append(f"{failure}\n{self.text()}")
        if ROUNDS:
            print(f"\nscore: {reason} {' '.join(options)}: {ROUNDS - len(failures)} of {ROUNDS}",
                  file=sys.stderr)
        self.assertEqual(failures, [], "\n".join(failures))

    def assert_cause(self, cause, kind, function, calls=SLOW_CALLS):
        self.assertEqual(cause["kind"], kind)
        self.assertIn(function, cause["paths"][0]["path"])
        self.assertTrue(calls / 2 <= cause["slow"]["calls"] <= calls * 2, cause["slow"]["calls"])
        self.assertAlmostEqual(sum(path["share"] for path in cause["paths"])
                               + cause["preempted_share"] + cause["elsewhere_share"], 1)

    def check_cause(self, reason, kind, function, more=lambda cause: None, options=()):
        def judge(comparison):
            self.assertEqual(comparison["verdict"], kind)
            self.assert_cause(comparison["causes"][0], kind, function)
            self.assertEqual(comparison["paths"], comparison["causes"][0]["paths"])
            self.assertAlmostEqual(sum(cause["share"] for cause in comparison["causes"]), 1)
            more(comparison["causes"][0])
        self.check(reason, judge, options)

    def check_wait(self, reason, kind, function, more=lambda cause: None):
        """Logging hardly slows these calls, so they must be about as long as in an untraced run."""
        def is_as_long(cause):
            untraced = statistics.median(int(self.execute(self.program(), reason).stdout)
                                         for _ in range(3))
            self.assertTrue(untraced / 2 <= cause["slow"]["p50_ns"] <= untraced * 2,
                            f"{cause['slow']['p50_ns']} ns against {untraced} ns untraced")
            more(cause)
        for options in (), CYC:
            self.check_cause(reason, kind, function, is_as_long, options)

    def assert_lines(self, branches, *remarks):
        self.assertEqual([branch["line"] for branch in branches[:len(remarks)]],
                         list(map(line_of, remarks)))

    def test_another_path_and_the_branch_that_decides_it(self):
        self.check_cause("path", "path", "rehash", lambda cause: self.assert_lines(
            cause["deciding_branches"], "decides: path", "follows: path"))
        lines = self.text().splitlines()
        self.assertRegex(lines[2], "^Verdict: .* another path")
        self.assertEqual(sum("eciding branch" in line for line in lines), 1)
        self.assertLessEqual(len(lines), 50)
        self.assertLessEqual(max(map(len, lines)), 120)
        self.assertRegex(self.text("-v"), f"causes.c:{line_of('follows: path')} .* follows")

        narrow = self.ptscope("latency", "--compare", "handle", env={"COLUMNS": "60"}).stdout
        command = narrow.decode().replace("\\\n", "").split("To see one: ")[1].splitlines()[0]
        self.assertIn("  rehash\n", self.ptscope(*shlex.split(command)[1:]).stdout.decode())

    @a_variant
    def test_more_turns_of_a_loop(self):
        for reason, function in ("loop", "parse"), ("calls", "emit_all"):
            self.check_cause(reason, "loop", function, lambda cause, mark=f"repeats: {reason}":
                             self.assert_lines(cause["repeated_branches"], mark))

    @a_variant
    def test_cache_misses(self):
        self.check_wait("cache", "slower", "walk",
                        lambda cause: self.assertEqual(cause["deciding_branches"], []))

    @a_variant
    def test_a_string_instruction(self):
        self.check_wait("rep", "slower", "copy")

    def require_kernel_events(self):
        self.record(self.program(), "sleep")
        if self.compare()["slow"]["switches"] is None:
            self.skipTest("the kernel does not let the recorder see faults and switches")

    @a_variant
    def test_page_faults(self):
        self.require_kernel_events()
        self.check_wait("faults", "page_faults", "touch")

    @a_variant
    def test_a_system_call(self):
        self.check_wait("sleep", "system_call", "wait_for_disk", lambda cause: self.assert_lines(
            cause["deciding_branches"], "decides: sleep"))

    def assert_waited_for_helper(self, cause):
        self.assertIsNotNone(cause["waited_for"])
        self.assertNotEqual(cause["waited_for"]["tid"], cause["example"]["tid"])
        path = cause["waited_for"]["path"]
        self.assertIn("run_job", path)
        self.assertEqual(path[path.index("run_job"):][:5],
                         ["run_job", "compact", "run_job", "merge_all", "merge_runs"])
        self.assertEqual(path.count("merge_runs"), 1)
        self.assertLessEqual(cause["waited_for"]["wait_ns"], cause["example"]["time_ns"])
        self.assertGreater(cause["waited_for"]["time_ns"], cause["waited_for"]["wait_ns"] / 3)

    def test_a_lock_and_its_holder(self):
        self.check_cause("lock", "thread", "update", self.assert_waited_for_helper)
        self.assertRegex(self.text(), r"for thread \d+ .*\n.* > compact")

    @a_variant
    def test_a_reply_from_another_thread(self):
        self.check_cause("pipe", "thread", "await_reply", self.assert_waited_for_helper)

    @a_variant
    def test_the_verdict_names_no_builtin_of_v8(self):
        self.check_cause("builtin", "path", "Builtins_Enter")
        self.assertIn("another path, through rehash", " ".join(self.text().split()))

    @a_variant
    def test_a_joined_thread(self):
        def names_its_work(cause):
            self.assertIsNotNone(cause["waited_for"])
            self.assertIn("compute", cause["waited_for"]["path"])
        self.check_cause("join", "thread", "compute_in_thread", names_its_work)

    def test_a_wait_that_times_out_blames_no_thread(self):
        self.check_cause("timeout", "thread", "await_signal",
                         lambda cause: self.assertIsNone(cause["waited_for"]))
        self.assertIn("may have timed out", " ".join(self.text().split()))

    @a_variant
    def test_preemption_does_not_hide_why_a_call_ran_long(self):
        self.require_kernel_events()
        self.check_cause("crowded", "loop", "parse",
                         lambda cause: self.assertGreater(cause["preempted_share"], 0.5))
        self.assertIn("and preemption meanwhile", " ".join(self.text().split()))

    @a_variant
    def test_preemption(self):
        self.require_kernel_events()
        self.check("preempted", lambda comparison: self.assertEqual(
            (comparison["verdict"], comparison["paths"]), ("preemption", [])))

    @a_variant
    def test_two_causes_are_two_groups(self):
        def judge(comparison):
            path, wait = sorted(comparison["causes"][:2], key=lambda cause: cause["kind"])
            self.assert_cause(path, "path", "rehash", SLOW_CALLS / 2)
            self.assert_cause(wait, "system_call", "wait_for_disk", SLOW_CALLS / 2)
        self.check("two", judge)

    @a_variant
    def test_without_a_cause_no_culprit_is_named(self):
        for reason, options in ("none", ()), ("none", CYC), ("varied", ()), ("logged", ()):
            self.check(reason, lambda comparison: self.assertEqual(
                comparison["paths"] if comparison else [], []), options)
