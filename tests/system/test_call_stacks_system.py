"""Call stacks without the software source: through the kernel, migration, gaps and Go's runtime.

These recordings are written by hand. They show that the rules hold for the packets and records
that Intel's manual and the kernel describe, and not that hardware makes exactly these.
"""

import json

from harness import Case
from ptgen.scenario import Scenario

PROGRAM = """
== code
.globl main, outer, inner, handler, restorer
main:   call outer
in_main: nop
end:    hlt
outer:  call inner
in_outer: ret
inner:  jz middle
middle: syscall
after:  jz last
last:   ret
handler: ret
restorer: syscall
"""

KERNEL = """
== kernel
.globl entry, work, interrupt, acknowledge
entry:  call work
        sysretq
work:   jz in_work
in_work: ret
interrupt: call acknowledge
        iretq
acknowledge: ret
"""

# Switches as Go's runtime does: mcall calls the scheduler on its own stack, and gogo jumps back.
GO = """
== code
.globl main, first, second, sleep, runtime.mcall, schedule, gogo, goexit
main:   call runtime.mcall
        hlt
first:  call sleep
in_first: nop
        ret
second: call sleep
in_second: nop
end:    hlt
sleep:   call runtime.mcall
in_sleep: ret
runtime.mcall: call rax
schedule: call gogo
gogo:   jmp rbx
goexit: call runtime.mcall
"""

GROWING = """
== code
.globl first, second, grow, leaf, runtime.morestack, runtime.newstack, gogo
first: call grow
second: call grow
grow: call runtime.morestack
grown: call leaf
leaf: nop
end: hlt
runtime.morestack: call runtime.newstack
runtime.newstack:
copying: jz copied
copied: call gogo
gogo: jmp rbx
"""

START = "psb; mode_exec 64; psbend; pge main"
PLAIN = {"main": 2, "main;outer": 2, "main;outer;inner": 4}
SYSTEM_CALL = {"main;outer;inner;entry": 2, "main;outer;inner;entry;work": 2}


class SystemStacks(Case):
    maxDiff = None

    def check(self, sections, stacks, calls, gaps=0):
        Scenario(sections, self.dir)
        for options in ("--jobs", "1"), ("--jobs", "2", "--chunk-size", "1"):
            folded = self.ptscope("export", "--format", "folded", *options).stdout.decode()
            self.assertEqual({stack: int(weight) for stack, weight in
                              (line.replace("_[k]", "").split() for line in folded.splitlines())},
                             stacks)
            profile = json.loads(self.ptscope("profile", "--json", *options).stdout)
            counted = {row["name"]: row["calls"] for row in profile["functions"]}
            self.assertEqual({name: counted[name] for name in calls}, calls)
            self.assertEqual(profile["trace"]["gaps"], gaps)
        decoded = self.perf("script", "--itrace=i1i", "-F", "event").stdout.count(b"instructions")
        self.assertEqual(sum(stacks.values()), decoded)

    def latency(self, function):
        answer = json.loads(self.ptscope("latency", "--json", function).stdout)
        return {"calls": answer["calls"],
                **{reason: count for reason, count in answer["left_out"].items() if count}}

    def test_a_system_call_is_a_call(self):
        self.check(f"""{PROGRAM}{KERNEL}== trace
            {START}; tnt T; tip entry; tnt TT; tip after; tnt TTT; fup end; pgd""",
                   PLAIN | SYSTEM_CALL, {"outer": 1, "inner": 1, "entry": 1, "work": 1})

    def test_interrupts_lie_on_top_of_user_and_kernel_code(self):
        self.check(f"""{PROGRAM}{KERNEL}== trace
            {START}; tnt T; fup middle; tip interrupt; tnt T; tip middle
            tip entry; tnt T; fup in_work; tip interrupt; tnt T; tip in_work
            tnt T; tip after; tnt TTT; fup end; pgd""",
                   PLAIN | SYSTEM_CALL | {
                       "main;outer;inner;interrupt": 2,
                       "main;outer;inner;interrupt;acknowledge": 1,
                       "main;outer;inner;entry;work;interrupt": 2,
                       "main;outer;inner;entry;work;interrupt;acknowledge": 1},
                   {"inner": 1, "work": 1, "interrupt": 2, "acknowledge": 2})

    def test_an_interrupt_at_a_first_instruction_makes_no_second_call(self):
        self.check(f"""{PROGRAM}{KERNEL}== trace
            {START}; fup inner; tip interrupt; tnt T; tip inner
            tnt T; tip entry; tnt TT; tip after; tnt TTT; fup end; pgd""",
                   PLAIN | SYSTEM_CALL | {"main;outer;inner;interrupt": 2,
                                          "main;outer;inner;interrupt;acknowledge": 1},
                   {"inner": 1, "interrupt": 1})

    def test_the_kernel_delivers_a_signal(self):
        self.check(f"""{PROGRAM}{KERNEL}== trace
            {START}; tnt T; tip entry; tnt TT; tip handler
            tip restorer; tip entry; tnt TT; tip after
            tnt T; tip in_outer; tip in_main; fup end; pgd""",
                   PLAIN | SYSTEM_CALL | {
                       "main;outer;inner;handler": 1, "main;outer;inner;restorer": 1,
                       "main;outer;inner;restorer;entry": 2,
                       "main;outer;inner;restorer;entry;work": 2},
                   {"inner": 1, "handler": 1, "entry": 2})

    def test_only_the_kernel_is_traced(self):
        self.check(f"""{KERNEL}== setup\nuser False\n== trace
            psb; mode_exec 64; psbend; pge entry; tnt TT; pgd
            pge interrupt; tnt T; pgd; pge entry; tnt TT; pgd""",
                   {"entry": 4, "entry;work": 4, "interrupt": 2, "interrupt;acknowledge": 1},
                   {"entry": 2, "work": 2, "interrupt": 1})

    def test_a_static_call_goes_to_its_target(self):
        self.check("""== kernel
.globl entry, __SCT__hook, hook
entry:  call __SCT__hook
        sysretq
__SCT__hook: jmp hook
hook:   ret
== setup\nuser False\n== trace
psb; mode_exec 64; psbend; pge entry; tnt T; pgd""", {"entry": 2, "entry;hook": 2}, {"hook": 1})

    def test_stacks_follow_two_threads_that_trade_cpus(self):
        for switches in "cpu_wide", "task", "sched_switch":
            with self.subTest(switches):
                self.check(f"""== setup\ncpus 2\nswitches {switches}\nterms tsc{PROGRAM}== trace
                    task 100/101; comm second
                    on 0; task 100; at 1000; itrace_start
                    psb; tsc 1100; psbend; mode_exec 64; pge main; tnt T; pgd
                    at 2000; switch_out 100/101; at 2500; switch_in 100/101
                    tsc 3100; pge after; tnt T; tip in_outer; fup in_outer; pgd
                    on 1; task 100/101; at 1000; itrace_start
                    psb; tsc 1200; psbend; mode_exec 64; pge outer; tnt T; pgd
                    at 2100; switch_out 100; at 2600; switch_in 100
                    tsc 3000; pge after; tnt T; tip in_outer; tip in_main; fup end; pgd""",
                           PLAIN | {"outer": 1, "outer;inner": 4}, {"inner": 2, "outer": 2})
                self.assertEqual(self.latency("inner"), {"calls": 2})

    def test_goroutines_wait_and_end_and_one_resumes_on_another_thread(self):
        self.check(f"""== setup\ncpus 2\nswitches cpu_wide\nterms tsc{GO}== trace
            task 100/101; comm second
            on 0; task 100; at 1000; itrace_start; psb; tsc 1100; psbend; mode_exec 64; pge main
            tip schedule; tip first; tip schedule; tip second; tip schedule; tip in_sleep
            tip in_first; tip goexit; tip schedule; fup schedule; pgd
            on 1; task 100/101; at 1000; itrace_start; psb; tsc 2000; psbend; mode_exec 64
            pge schedule; tip in_sleep; tip in_second; fup end; pgd""",
                   {"main": 1, "main;runtime.mcall": 1, "schedule": 4, "schedule;gogo": 4,
                    "first": 3, "first;sleep": 2, "first;sleep;runtime.mcall": 1,
                    "second": 2, "second;sleep": 2, "second;sleep;runtime.mcall": 1,
                    "goexit": 1, "goexit;runtime.mcall": 1},
                   {"first": 1, "second": 1, "sleep": 2, "schedule": 5})
        self.assertEqual(self.latency("sleep"), {"calls": 2})

    def test_a_goroutine_goes_on_where_its_stack_has_grown_though_another_waits_alike(self):
        self.check(f"""== setup\ncpus 2\nswitches cpu_wide\nterms tsc{GROWING}== trace
            task 100/101; comm second
            on 0; task 100; at 1000; itrace_start; psb; tsc 1100; psbend; mode_exec 64; pge first
            fup copying; pgd
            on 1; task 100/101; at 1000; itrace_start; psb; tsc 2000; psbend; mode_exec 64
            pge second; tnt T; tip grown; fup end; pgd""",
                   {"first": 1, "first;grow": 1, "first;grow;runtime.morestack": 1, "second": 1,
                    "second;grow": 2, "second;grow;runtime.morestack": 1, "second;grow;leaf": 1,
                    "runtime.newstack": 2, "runtime.newstack;gogo": 1}, {"grow": 2, "leaf": 1})

    def test_an_overflow_within_a_function_keeps_the_stack(self):
        self.check(f"""{PROGRAM}== trace
            {START}; tnt T; ovf; fup after; tnt T; tip in_outer; tip in_main; fup end; pgd""",
                   PLAIN | {"main;outer;inner": 3}, {"outer": 1, "inner": 1}, gaps=1)
        self.assertEqual(self.latency("inner"), {"calls": 0, "spans_gap": 1})

    def test_an_overflow_that_hides_a_return(self):
        self.check(f"""{PROGRAM}== trace
            {START}; tnt T; ovf; fup in_outer; tip in_main; fup end; pgd""",
                   PLAIN | {"main;outer;inner": 1}, {"outer": 1, "inner": 1}, gaps=1)
        self.assertEqual(self.latency("outer"), {"calls": 0, "spans_gap": 1})

    def test_lost_data_spoils_only_the_calls_around_it(self):
        self.check(f"""== setup\nterms tsc{PROGRAM}== trace
            psb; tsc 1000; mode_exec 64; psbend; pge main; tnt T; pgd
            at 2000; aux truncated=1
            psb; tsc 3000; mode_exec 64; fup outer; psbend; tnt T; pgd
            pge after; tnt TT; tip in_main; fup end; pgd""",
                   PLAIN | {"main;outer": 3, "main;outer;inner": 6}, {"inner": 2}, gaps=1)
        self.assertEqual(self.latency("inner"), {"calls": 1, "spans_gap": 1})
