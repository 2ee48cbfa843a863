"""In a trace of the kernel, the analyses find the right thread wherever the trace resumes.

These recordings are written by hand, so they say nothing of how far a real switch record lies from
its branch.
"""

import shutil
from collections import defaultdict

from asking import AskingCase

# Each thread runs only the function of its name. A sched_switch sample has no second record that
# would put a wrong thread right.
START = """
== setup
cpus 1
switches sched_switch
terms tsc
{setup}

== code
.globl user
user:   jmp rax

== kernel
.globl first, second, third, schedule, perf_trace_sched_switch, __switch_to
first:  jmp rax
second: jmp rax
third:  jmp rax
schedule: call rax
perf_trace_sched_switch: jmp rax
__switch_to: jmp rax

== trace
task 300; comm third; task 200; comm second; task 100; comm first
at 500; itrace_start
psb; tsc 1000; psbend; mode_exec 64; pge first
tip schedule; tip perf_trace_sched_switch; tip __switch_to; tip first
at 1100; switch_out 100
"""
# The record of this switch is later than any time that the trace shows before its branch.
END = """
tsc 8000; tip schedule; tip perf_trace_sched_switch; tip __switch_to; tip third
at 8100; task 200; switch_out 300
tsc 9000; tip third; fup third; pgd
"""
ANNOUNCEMENT = "tsc 2000; tip schedule; tip perf_trace_sched_switch"
RECORD = "at 5000; switch_out 200"


class Resuming(AskingCase):
    def check(self, trace, *options, setup=""):
        """Returns the threads that ran each function."""
        shutil.rmtree(self.dir / "perf.data", ignore_errors=True)
        labels = self.scenario(START.format(setup=setup) + trace + END)
        names = {address: name for name, address in labels.items()}
        found = defaultdict(set)
        for thread in self.ask("tail", "--instructions", *options)["threads"]:
            for row in thread["instructions"]:
                if row["kind"] != "gap":
                    found[names[int(row["address"], 16)]].add(thread["tid"])
        self.assertEqual((found["second"], found["third"]), ({200}, {300}))
        return found

    def test_a_range_opens_before_the_record(self):
        self.check(f"""{ANNOUNCEMENT}; tsc 2500; tip perf_trace_sched_switch
            tip __switch_to; tip second; {RECORD}""", "--time", "0.000002400,")

    def test_a_range_opens_between_the_record_and_its_branch(self):
        found = self.check(f"""{ANNOUNCEMENT}; {RECORD}; tsc 5100; tip first; tsc 5200; tip first
            tsc 5300; tip first; tip __switch_to; tip second""", "--time", "0.000005250,")
        self.assertEqual(found["first"], {100})

    def test_the_trace_before_a_range_is_skipped_up_to_the_middle_of_a_switch(self):
        for time in 4900, 5100:
            with self.subTest(time):
                self.check(f"""{ANNOUNCEMENT}; {RECORD}
                    psb; tsc {time}; mode_exec 64; fup perf_trace_sched_switch; psbend
                    tip first; tip __switch_to; tip second
                    tsc 6000; tip second""", "--time", "0.000005500,")

    def test_an_overflow_ends_in_the_middle_of_a_switch(self):
        for time in 4900, 5100:
            with self.subTest(time):
                self.check(f"""ovf; tsc {time}; fup perf_trace_sched_switch; {RECORD}
                    tip __switch_to; tip second""")

    def test_an_overflow_in_user_space_hides_a_switch(self):
        self.check(f"tsc 2000; tip user; tip user; ovf; {RECORD}; tsc 6000; fup second; tip second")

    def test_a_switch_falls_between_two_snapshots(self):
        trace = f"""tsc 2000; tip first; tip first; at 3000; aux; {RECORD}
            psb; tsc 6000; mode_exec 64; fup second; psbend; tip second"""
        self.check(trace, setup="snapshot 1")
