"""`diff`, and `profile` and `latency` over several builds, on builds that differ in known ways."""

import json
import os
import shutil

from tracing import SOURCES, TracingCase

REQUESTS = 400
PAIRS = int(os.environ.get("PTSCOPE_ROUNDS", 3))


class BuildsCase(TracingCase):
    def trace(self, name, *flags, program="server", source="regressions.c", arguments=()):
        self.execute("gcc", "-D_GNU_SOURCE", "-O2", "-g", "-pthread", *flags, SOURCES / source,
                     "-o", "new")
        os.replace(self.dir / "new", self.dir / program)
        # The build-id cache keeps the binary, which the next build replaces.
        self.ptscope("record", "--source=software", "-o", name, f"./{program}", *arguments)

    def ask(self, *arguments, status=0):
        return json.loads(self.ptscope(*arguments, "--json", status=status).stdout)

    def text(self, *arguments, status=0):
        return self.ptscope(*arguments, status=status).stdout.decode()


def row_of(answer, name):
    [row] = [row for row in answer["functions"] if row["name"] == name]
    return row


class Diff(BuildsCase):
    def setUp(self):
        super().setUp()
        self.trace("perf.data.old")

    def test_more_instructions_in_a_renamed_binary(self):
        self.trace("perf.data", "-DTURNS=900", program="other")
        answer = self.ask("diff", "--function", "handle")
        first = answer["functions"][0]
        self.assertEqual((first["name"], first["dso"], first["has_changed"]),
                         ("parse", "other", True))
        self.assertEqual([first[side]["calls"] for side in ("before", "after")], [REQUESTS] * 2)
        self.assertAlmostEqual(first["after"]["instructions"] / first["before"]["instructions"], 3,
                               delta=0.02)
        self.assertEqual(row_of(answer, "handle")["change"]["instructions"], 0)
        self.assertEqual((answer["new_paths"], answer["vanished_paths"]), ([], []))
        for side, name in ("before", "perf.data.old"), ("after", "perf.data"):
            self.assertEqual(answer[side]["instructions"],
                             self.ask("profile", name)["trace"]["instructions"])
            self.assertEqual(answer["latency"][side]["p50_ns"],
                             self.ask("latency", "handle", name)["latency"]["p50_ns"])

    def test_the_limit(self):
        self.trace("perf.data", "-DTURNS=900")
        growth = 100 * self.ask("diff")["growth"]["instructions"]
        only = "diff", "--metric", "instructions", "--fail-over"
        self.assertEqual(self.ask(*only, f"{growth - 1}%", status=1)["over_limit"],
                         ["instructions"])
        self.assertEqual(self.ask(*only, f"{growth + 1}%")["over_limit"], [])
        self.ptscope(*only, "0%", "perf.data", "perf.data.old")
        for wrong in "", "-5%", "ten", "1e3", "5%%", "1.2.3":
            self.ptscope(*only, wrong, status=129)
        self.ptscope("diff", "a", "b", "c", status=129)

    def test_a_recording_with_gaps_passes_no_limit(self):
        whole = (self.dir / "perf.data.old").read_bytes()
        (self.dir / "perf.data").write_bytes(whole[:len(whole) * 3 // 4])
        self.assertIn(b"cannot tell", self.ptscope("diff", "--fail-over", "50%", status=1).stderr)

    def test_a_larger_copy_takes_longer(self):
        self.trace("perf.data", "-DCOPIED=921600")
        answer = self.ask("diff", "--fail-over", "25%", "--metric", "time", "--function", "handle",
                          status=1)
        self.assertRegex(answer["functions"][0]["name"], "memcpy|memmove")
        self.assertTrue(answer["latency"]["median_has_changed"])

    def test_a_new_sleep(self):
        self.trace("perf.data", "-DSLEEP=2000000")
        answer = self.ask("diff", "--fail-over", "25%", status=1)
        self.assertEqual(answer["over_limit"], ["time"])
        # Since 2.41, glibc makes every system call that can be cancelled in one function.
        self.assertRegex(answer["functions"][0]["name"], "nanosleep|syscall_cancel")

    def test_new_and_vanished_paths(self):
        self.trace("perf.data", "-DVALIDATES")
        for key, order in (("new_paths", ()), ("vanished_paths", ("perf.data", "perf.data.old"))):
            self.assertEqual([(path["path"][-3:], path["calls"])
                              for path in self.ask("diff", *order)[key]],
                             [(["main", "handle", "validate"], REQUESTS)])
        lines = self.text("diff", "--function", "handle").splitlines()
        self.assertRegex(lines[0], r"^Verdict: instructions grew .* in validate\.$")
        self.assertLessEqual(len(lines), 50)
        self.assertLessEqual(max(map(len, lines)), 120)

    def test_folded_stacks_are_those_of_export(self):
        self.trace("perf.data", "-DVALIDATES")
        rows = [line.rsplit(" ", 2) for line in self.text("diff", "--folded").splitlines()]
        for column, name in (1, "perf.data.old"), (2, "perf.data"):
            own = {row[0]: row[column] for row in rows if ";main" in row[0] and row[column] != "0"}
            lines = self.text("export", "--format", "folded", "--no-inline", name).splitlines()
            self.assertEqual(own, dict(line.rsplit(" ", 1) for line in lines if ";main" in line))

    def test_stripped_builds_have_no_functions_to_match(self):
        self.trace("perf.data.old", "-s")
        self.trace("perf.data", "-s", "-falign-functions=256")
        answer = self.ask("diff", "--metric", "instructions")
        self.assertEqual([row["name"] for row in answer["functions"] if row["has_changed"]], [])

    def test_times_with_and_without_cyc_are_not_compared(self):
        self.record("./server", options=("-e", "intel_pt/cyc/u"))
        self.assertIsNone(self.ask("diff")["growth"]["time"])
        self.ptscope("diff", "--metric", "time", status=1)

    def test_runs_of_one_build_pass(self):
        for _ in range(PAIRS):
            self.record("./server")
            self.assertEqual(self.ask("diff", "--fail-over", "25%")["over_limit"], [])
            shutil.copy(self.dir / "perf.data", self.dir / "perf.data.old")

    def test_the_answer_does_not_depend_on_the_jobs(self):
        self.trace("perf.data", "-DSLEEP=1000")
        self.assertEqual(self.ask("diff", "--jobs", "1"),
                         self.ask("diff", "--jobs", "3", "--chunk-size", "4096"))


class SeveralBuilds(BuildsCase):
    def setUp(self):
        super().setUp()
        for name, level in ("a", "-O2"), ("b", "-O1"):
            self.trace(name, level, source="causes.c", arguments=["path"])

    def test_a_function_has_one_row(self):
        rows = [row_of(self.ask("profile", *names), "parse") for names in ("a", "b", "ab")]
        for key in "calls", "self_instructions", "total_instructions", "self_time_ns":
            self.assertEqual(rows[0][key] + rows[1][key], rows[2][key])
        callees = [line.split()[-2] for line in
                   self.text("profile", "--callees", "handle", "a", "b").splitlines()[4:]]
        self.assertEqual(sorted(callees), sorted(set(callees)))

    def test_slow_calls_have_one_cause(self):
        answer = self.ask("latency", "--compare", "handle", "a", "b")
        self.assertEqual([row["calls"] for row in answer["functions"]], [8000])
        self.assertEqual([row["calls"] for row in answer["callees"] if row["name"] == "rehash"],
                         [40])
        cause = answer["comparison"]["causes"][0]
        self.assertIn("rehash", cause["paths"][0]["path"])
        self.assertGreater(cause["slow"]["calls"], 25)
        self.assertEqual(cause["deciding_branches"][0]["name"], "check_cache")
        for name in "ab":
            self.ptscope("latency", "--compare", "handle", name, "--json", "--partial",
                         f"{name}.part")
        self.assertEqual(self.ask("merge", "a.part", "b.part"), answer)
