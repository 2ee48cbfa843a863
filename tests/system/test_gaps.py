"""Whatever is missing from a trace is a gap in every command, and no call is timed across it."""

import json
import os
import random
import sqlite3

from asking import AskingCase
from harness import BUILD
from test_damage import PAGE, zeroed
from tracing import TracingCase

SERVER = """
== code
.globl main, serve
main:   call serve
back:   jmp main
serve:  jz wait
wait:   syscall
woken:  ret
"""
PER_CPU = "== setup\ncpus 2\nswitches cpu_wide\nterms tsc,noretcomp\n"


def psb(time):
    return f"psb; tsc {time}; psbend; mode_exec 64"


def request(time):
    """Ends the call that is waiting, and waits in the next."""
    return f"tsc {time}; pge woken; tip back; tnt T; pgd"


def move(time, source, target):
    return (f"on {source}; task 100; at {time}; switch_out 0\n"
            f"on {target}; task 0; switch_out 100; at {time + 10}; switch_in 100")


# The thread serves two requests on CPU 1, some on CPU 0, and one on CPU 1 again.
BEFORE = f"""{SERVER}== trace
task 100; comm server; mmap program
on 1; task 100; at 500; itrace_start
{psb(1000)}; pge main; tnt T; pgd; {request(2000)}; {request(3000)}
{move(3500, 1, 0)}
"""
AFTER = f"""
{move(9_000_000, 0, 1)}
{request(9_001_000)}; {request(9_002_000)}; at 9_900_000; aux
"""


class GapCase(AskingCase):
    def assert_gaps(self, count, function, *causes):
        """Every command counts so many, and the shards add up to the single run's answer."""
        answer = self.ask("check", status=1 if count else 0)
        self.assertEqual([group["cause"] for group in answer["gaps"]], list(causes))
        self.assertEqual(answer["trace"]["gaps"], count)
        for command in ["power"], ["tail", "--full-stack"], ["calls"]:
            self.assertEqual(self.ask(*command)["trace"]["gaps"], count, command)
        for command in ["profile"], ["latency", function]:
            whole = self.ask(*command)
            self.assertEqual(whole["trace"]["gaps"], count, command)
            for index in 1, 2, 3:
                self.ptscope(*command, "--shard", f"{index}/3", "--partial", f"part-{index}")
            merged = self.ptscope("merge", "--json", "part-1", "part-2", "part-3")
            self.assertEqual(json.loads(merged.stdout), whole)
            self.assertEqual(b"gap" in merged.stderr, count > 0)
        return whole


class OddTraces(AskingCase):
    LOOP = """
== setup
terms tsc
== code
.globl main
main:   nop
again:  jz end
        jmp again
end:    hlt
== trace
"""
    START = "psb; tsc 1000; mode_exec 64; fup main; psbend\n"

    def test_a_loss_before_the_first_psb(self):
        self.scenario(self.LOOP + "tnt TT; at 500; aux truncated=1; tip main; tnt T\n"
                      + self.START + "tnt T; fup end; pgd")
        trace = self.ask("profile")["trace"]
        self.assertEqual((trace["instructions"], trace["gaps"]), (2, 1))

    def test_a_psb_that_changes_the_mode_inside_a_loop(self):
        self.scenario(self.LOOP + self.START + "tnt NNNNNN; tnt NNNNNN; psb; mode_exec 32; psbend\n"
                      "tnt NNNNNN; tnt NNT; fup end; pgd")
        self.assertEqual(self.ask("profile")["trace"]["instructions"], 42)

    def test_a_conditional_branch_out_of_a_filter_runs_nothing_there(self):
        self.scenario("== code\n.globl main, outside\nmain: jz outside\nhlt\noutside: ret\n"
                      "== setup\nfilter filter 0x1000/3@{folder}/program\n"
                      "== trace\npsb; psbend; mode_exec 64; pge main; pgd outside")
        self.assertEqual([(row["name"], row["self_instructions"])
                          for row in self.ask("profile")["functions"]], [("main", 1)])


class OnAnotherCpu(GapCase):
    def assert_times_only_what_was_seen(self, *gaps):
        answer = self.assert_gaps(*gaps)
        self.assertLess(answer["latency"]["max_ns"], 2000)
        self.assertGreaterEqual(answer["calls"], 3)

    def test_a_whole_trace_has_the_long_call(self):
        self.scenario(f"{PER_CPU}snapshot True\n{BEFORE}{psb(3600)}; at 9_900_000; aux{AFTER}")
        self.assertGreater(self.assert_gaps(0, "serve")["latency"]["max_ns"], 8_000_000)

    def test_a_ring_that_has_wrapped_over_the_whole_run(self):
        self.scenario(f"{PER_CPU}snapshot True\n{BEFORE}{AFTER}"
                      f"on 0; task 0; tnt TT; {psb(9_500_000)}; at 9_900_000; aux")
        self.assert_times_only_what_was_seen(1, "serve", "overwritten")
        self.assertIn(b"1 gap", self.ptscope("script").stderr)

    def test_a_ring_that_starts_where_the_thread_had_paused(self):
        self.scenario(f"{PER_CPU}snapshot True\n{BEFORE}tnt TT; {psb(8_999_000)}\n"
                      f"{request(8_999_900)}; at 9_900_000; aux{AFTER}")
        self.assert_times_only_what_was_seen(1, "serve", "overwritten")

    def test_the_time_before_a_snapshot_is_no_gap(self):
        self.scenario(f"{PER_CPU}snapshot True\n{SERVER}== trace\n"
                      f"task 100; comm server; mmap program\n{move(100, 1, 0)}\n{move(200, 0, 1)}\n"
                      f"tnt TT; {psb(1000)}; {request(2000)}; {request(3000)}; at 9000; aux\n"
                      f"on 0; task 0; tnt TT; {psb(5000)}; at 9000; aux")
        self.assert_gaps(0, "serve")

    def test_a_buffer_that_was_full(self):
        self.scenario(f"{PER_CPU}{SERVER}== trace\non 0; task 0; {psb(100)}\n"
                      f"at 200; aux truncated=1{BEFORE.partition('== trace')[2]}{AFTER}"
                      f"on 0; task 0; {psb(9_500_000)}; at 9_900_000; aux")
        self.assert_times_only_what_was_seen(1, "serve", "lost_aux_data")

    def test_a_hole_whether_it_is_found_at_once_or_by_the_decoder(self):
        self.scenario(f"{PER_CPU}{SERVER}== trace\non 0; task 0; {psb(100)}; bytes {'00' * 5000}"
                      f"{BEFORE.partition('== trace')[2]}{AFTER}"
                      f"on 0; task 0; {psb(9_500_000)}; at 9_900_000; aux")
        self.assert_times_only_what_was_seen(1, "serve", "damaged_file")
        os.truncate(self.dir / "perf.data", 20 << 20)
        self.assert_times_only_what_was_seen(1, "serve", "damaged_file")


class InOneStream(GapCase):
    START = f"{SERVER}== trace\n{psb(1000)}; pge main; tnt T; pgd; {request(2000)}; {request(3000)}"

    def test_tracing_is_off_while_hardware_saves_a_snapshot(self):
        self.scenario(f"== setup\nterms tsc,noretcomp\nsnapshot True\n{self.START}\n"
                      f"at 4000; aux; again; {request(9_000_000)}; {request(9_001_000)}\n"
                      "at 9_900_000; aux")
        answer = self.assert_gaps(0, "serve")
        self.assertEqual((answer["calls"], answer["left_out"]["spans_gap"]), (3, 1))

    def test_a_return_after_a_full_buffer_does_not_go_to_a_stale_caller(self):
        self.scenario(f"== setup\nterms tsc\n{SERVER}== trace\n{psb(1000)}; pge main; tnt T; pgd\n"
                      "at 2000; aux truncated=1; tsc 3000; pge woken; tnt TT; pgd")
        self.assertEqual(self.ask("profile")["trace"]["instructions"], 3)

    def test_a_timestamp_that_damage_has_made_is_ignored(self):
        rest = "".join(f"{psb(time)}; {request(time + 500)}\n"
                       for time in range(4000, 60_000, 1000))
        self.scenario(f"== setup\nterms tsc,noretcomp\n{self.START}; tsc {2**50}\n"
                      f"pge woken; tip back; tnt T; pgd; {rest}")
        answer = self.assert_gaps(0, "serve")
        self.assertLess(answer["trace"]["end_ns"], 60_000)


class Recorded(GapCase, TracingCase):
    def test_holes_cuts_and_their_repairs(self):
        self.record(BUILD / "tests/traced/server", "deep", 5, 3000)
        path = self.dir / "perf.data"
        data = path.read_bytes()
        rng = random.Random(0)
        for third in 1, 2:
            data = zeroed(data, len(data) * third // 3 + rng.randrange(PAGE), PAGE)
        path.write_bytes(data[:len(data) * 9 // 10])
        before = self.assert_gaps(3, "checksum", "damaged_file")
        self.ptscope("export", "--format", "sqlite", "-o", "out.db")
        with sqlite3.connect(self.dir / "out.db") as database:
            self.assertEqual(database.execute("SELECT count(*) FROM gaps").fetchone(), (3,))

        self.ptscope("repair", "-o", "copy")
        self.ptscope("inject", "-i", "copy", "-o", "perf.data")
        self.assertEqual(self.assert_gaps(3, "checksum", "damaged_file")["calls"], before["calls"])
        self.assertIn(b"a copy of a file that was", self.ptscope("script", "--itrace=e").stderr)
