"""`profile`'s views, on a program that is small enough to count by eye."""

import os
import pty

from asking import AskingCase

# main calls walk, which calls itself once; each of the two calls leaf. Then main tail-calls leaf.
PROGRAM = """
== code
        .globl main, walk, leaf
start:  call main
done:   hlt
main:   call walk
        jmp leaf
walk:   call leaf
        jz 1f
        call walk
1:      ret
leaf:   nop
        ret

== trace
psb; mode_exec 64; psbend; pge main
tnt TNTTTT
tip done
fup done; pgd
"""


def counts(row):
    return row["calls"], row["self_instructions"], row["total_instructions"]


class Profile(AskingCase):
    def setUp(self):
        super().setUp()
        self.scenario(PROGRAM)

    def test_recursion_counts_each_instruction_once_and_a_tail_call_ends_its_caller(self):
        rows = {row["name"]: counts(row) for row in self.ask("profile")["functions"]}
        self.assertEqual(rows["main"], (1, 2, 13))
        self.assertEqual(rows["walk"], (2, 7, 11))
        self.assertEqual(rows["leaf"], (3, 6, 6))

    def test_callers_add_up_to_the_function(self):
        rows = self.ask("profile", "--callers", "walk")["callers"]
        self.assertEqual([(row["caller"]["name"], *counts(row)) for row in rows],
                         [("main", 1, 4, 11), ("walk", 1, 3, 0)])

    def test_callees(self):
        rows = self.ask("profile", "--callees", "walk")["callees"]
        self.assertEqual([(row["callee"]["name"], *counts(row)) for row in rows],
                         [("leaf", 2, 4, 4), ("walk", 1, 3, 0)])
        self.assertIn("called nothing", self.text("profile", "--callees", "leaf"))

    def test_dsos_threads_and_lines_each_hold_every_instruction(self):
        profile = self.ask("profile", "--by", "line")
        for rows in "dsos", "threads", "lines":
            self.assertEqual(sum(row["instructions"] for row in profile[rows]), 15, rows)
        self.assertEqual(profile["threads"][0]["tid"], 100)

    def test_a_trace_without_time_has_null_times(self):
        row = self.ask("profile")["functions"][0]
        self.assertEqual([row[key] for key in ("self_time_ns", "total_cycles", "ipc")], [None] * 3)
        self.assertNotIn("time", self.text("profile"))

    def test_order_and_limit(self):
        for key, first in ("self", "walk"), ("total", "main"), ("calls", "leaf"):
            rows = self.ask("profile", "--sort", key, "--limit", "1")["functions"]
            self.assertEqual([row["name"] for row in rows], [first])
        self.assertIn("--limit 0 shows all", self.text("profile", "-n", "1"))

    def test_several_recordings_add_up(self):
        rows = self.ask("profile", "-i", "perf.data", "-i", "perf.data")["functions"]
        self.assertEqual(counts(rows[0]), (4, 14, 22))

    def on_terminal(self, **env):
        reader, writer = pty.openpty()
        with os.fdopen(reader, "rb", 0) as screen, os.fdopen(writer, "wb") as output:
            self.ptscope("profile", stdout=output, env={"TERM": "xterm", "NO_COLOR": "", **env})
            output.write(b"END")
            output.flush()
            shown = b""
            while not shown.endswith(b"END"):
                shown += screen.read(1 << 16)
        return shown.decode()

    def test_a_terminal_gets_its_width_and_no_colour_if_it_says_so(self):
        self.assertIn("\033[", self.on_terminal())
        plain = self.on_terminal(NO_COLOR="1", COLUMNS="40")
        self.assertNotIn("\033", plain)
        self.assertLessEqual(max(map(len, plain.splitlines())), 40)
        self.assertIn("walk", plain)

    def test_a_filter_that_selects_nothing_is_pointed_out(self):
        self.assertIn(b"nothing ran", self.ptscope("profile", "--tid", "77").stderr)
        self.assertNotIn(b"nothing ran", self.ptscope("profile").stderr)

    def test_wrong_requests(self):
        self.assert_refused(["profile", "--callers", "wakl"], "walk")
        self.assert_refused(["profile", "--by", "file"], "function, dso, thread or line")
        self.assert_refused(["profile", "--by", "dso", "--callers", "walk"], "only one of")
        self.assert_refused(["profile", "--shard", "0/2"], "K/N")


class Depth(AskingCase):
    def test_the_callers_outlast_a_recursion_beyond_the_limit(self):
        groups = 11_500  # of six calls
        self.scenario("""
== code
        .globl main, dive, leaf
main:   call dive
        call leaf
done:   hlt
dive:   jz 1f
        call dive
1:      ret
leaf:   ret

== trace
psb; mode_exec 64; psbend; pge main
""" + "tnt NNNNNN\n" * groups + "tnt TTTTTT\n" * groups + "tnt TTT; fup done; pgd\n")
        dives = 6 * groups + 1
        rows = {row["name"]: counts(row) for row in self.ask("profile")["functions"]}
        self.assertEqual(rows, {"main": (1, 2, 3 * dives + 2), "leaf": (1, 1, 1),
                                "dive": (dives, 3 * dives - 1, 3 * dives - 1)})
        callers = self.ask("profile", "--callers", "leaf")["callers"]
        self.assertEqual([row["caller"]["name"] for row in callers], ["main"])
