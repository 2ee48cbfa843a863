"""Calls that are open while tracing pauses, in threads that have a buffer each.

The recordings are written by hand, so they test the rules and the arithmetic, and not what a tracer
or hardware does. Without fast paths no pause is paired, and each answer is compared with that.
"""

import json

from asking import AskingCase

PROGRAM = """
== setup
terms tsc
threads {threads}
== code
.globl main, serve, read, handler, first, second, swapcontext
main:   call serve
        call serve
end:    hlt
serve:  call read
        call read
        ret
read:   syscall
resumed: ret
elsewhere: ret
handler: nop
in_handler: hlt
first:  call swapcontext
switched: call read
done:   hlt
second: call swapcontext
        hlt
swapcontext: nop
switch: ret
== trace
"""
START = "psb; tsc 1000; cbr 20; mode_exec 64; psbend; pge main"


def system_call(enters, returns, to="resumed"):
    return f"tsc {enters}; pgd; tsc {returns}; pge {to}"


class Pauses(AskingCase):
    def answer(self, *arguments):
        answer = self.ask(*arguments)
        self.assertEqual(answer, json.loads(self.text(*arguments, "--json",
                                                      env=self.without_fast_paths())))
        return answer

    def profile(self, trace, *columns, threads=(100,)):
        self.scenario(PROGRAM.format(threads=list(threads)) + trace)
        return {row["name"]: tuple(row[column] for column in columns)
                for row in self.answer("profile")["functions"]}

    def test_the_time_in_the_kernel_is_not_busy(self):
        trace = f"""{START}; {system_call(1003, 1103)}; tnt T; {system_call(1106, 1306)}
            tnt TT; {system_call(1311, 1711)}; tnt T; {system_call(1714, 2514)}
            tnt TT; tsc 2516; fup end; pgd"""
        self.assertEqual(self.profile(trace, "calls", "self_away_ns", "total_time_ns"),
                         {"main": (1, 0, 16), "serve": (2, 0, 14), "read": (4, 1500, 8)})
        answer = self.answer("latency", "--compare", "serve")
        self.assertEqual((answer["total"]["time_ns"], answer["total"]["traced_ns"]), (1514, 14))
        self.assertEqual([call["time_ns"] for call in answer["slowest"]], [1207, 307])

    def test_a_thread_that_goes_on_elsewhere_has_been_interrupted(self):
        self.profile(f"""{START}; {system_call(1003, 1103)}; tnt T
            {system_call(1106, 1306, "handler")}; fup in_handler; pgd""")
        self.assertIn("main;serve;read;handler 1\n",
                      self.text("export", "--format", "folded", "--weight", "instructions"))

    def test_a_call_that_goes_on_at_another_of_its_instructions_has_a_gap(self):
        self.profile(f"""{START}; {system_call(1003, 1103)}; tnt T
            {system_call(1106, 1306, "elsewhere")}; tnt TT; fup serve; pgd""")
        answer = self.answer("latency", "read")
        self.assertEqual((answer["calls"], answer["left_out"]["spans_gap"]), (1, 1))

    def test_a_child_starts_on_the_stack_that_its_parent_has_paused_on(self):
        profile = self.profile(f"""{START}; {system_call(1003, 1103)}; tnt T
            {system_call(1106, 1306)}; tnt TT; fup serve; pgd
            at 1200; fork 200/200; task 200/200
            psb; tsc 2000; mode_exec 64; psbend; pge resumed; fup resumed; pgd
            pge resumed; tip end; fup end; pgd""", "total_instructions", threads=(100, 200))
        self.assertEqual(profile["serve"], (8,))

    def test_a_loss_that_is_reported_in_a_pause_spoils_the_open_calls(self):
        self.profile(f"""{START}; {system_call(1003, 1103)}; tnt T; {system_call(1106, 1306)}
            tnt TT; fup serve; pgd; at 1200; aux truncated=1""")
        answer = self.answer("latency", "read")
        self.assertEqual((answer["calls"], answer["left_out"]["spans_gap"]), (1, 1))

    def test_a_stack_whose_clock_is_ahead_of_its_new_thread_s_has_not_waited(self):
        profile = self.profile(f"""psb; tsc 1000; mode_exec 64; psbend; pge first; tip second
            tsc 9000; fup swapcontext; pgd
            task 100/101; comm other; psb; tsc 2000; mode_exec 64; psbend
            pge swapcontext; tip switched
            {system_call(2004, 2500)}; tnt T; tsc 2501; fup done; pgd""",
                               "calls", "self_away_ns", threads=(100, 101))
        self.assertEqual(profile["read"], (1, 0))
