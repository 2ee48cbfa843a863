"""`check`, `tail` and `power` on generated recordings, against `script` and across --jobs.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import re
from collections import Counter, defaultdict
from unittest.mock import ANY

from asking import AskingCase
from harness import SANITIZED
from ptgen.generate import generate, truth
from seeds import add_seed_test, add_seed_tests

QUICK_SEEDS = "0-2" if SANITIZED else "0-11"
# Switches after data that was lost in the kernel; a damaged timestamp; a buffer that ends before
# a deferred TIP.
RARE_CASES = (5395,), (7030,), (7000, "damaged"), (7632, "damaged")
LENGTH = 150
PAIRED_SWITCHES = "cpu_wide", "sched_switch"


class Generated(AskingCase):
    """Has a test for each seed, and for every fourth another with a flaw."""

    def check_seed(self, seed, flaw):
        generated = generate(seed, self.dir, flaw)
        plan = generated.plan
        audit = self.ask("check", status=None)
        power = self.ask("power")
        if not flaw:
            self.check_gaps(plan, audit)
            self.check_events(power)
        if plan.has_control_flow:
            self.ask("tail")
            self.check_instructions(generated, audit)

    def check_gaps(self, plan, audit):
        errors = self.text("script", "--itrace=e")
        expected = Counter(overflow=errors.count(" code 7: "),
                           lost_aux_data=errors.count(" code 8: "))
        # Only the switch records show a run that a snapshot has overwritten.
        self.assertEqual({group["cause"]: group["count"] for group in audit["gaps"]
                          if group["cause"] != "overwritten"}, +expected)
        if not plan.has_gaps:
            self.assertEqual(audit["decoded"]["share"], 1)

    def check_events(self, power):
        events = self.text("script", "--itrace=p", "-F", "event").split()
        cpus = power["cpus"]
        self.assertEqual(sum(row["entries"] for cpu in cpus for row in cpu["frequencies"]),
                         events.count("cbr:"))
        self.assertEqual(sum(row["sleeps"] for cpu in cpus for row in cpu["c_states"]),
                         events.count("pwrx:"))

    def tails(self, length):
        """Each CPU has an idle task of its own, so those are left out."""
        return {thread["tid"]: [int(row["address"], 16) for row in thread["instructions"]
                                if row["kind"] != "gap"]
                for thread in self.ask("tail", "--instructions", "-n", length)["threads"]
                if (thread["tid"] or 0) > 0}

    def takes_impossible_time(self, generated):
        """Like perf, `script` then looks for the code among the mappings of a later time."""
        text = self.text("script", "--itrace=i1ie", "-F", "time", "--ns")
        return truth.has_false_time(generated, text)

    def flaw_explains_count(self, generated, audit, count):
        """Whether the analyses rightly have another number of instructions than `script`."""
        plan = generated.plan
        causes = {group["cause"] for group in audit["gaps"]}
        # After a gap, `script` can have another thread than they have, and so lack its code.
        if plan.flaw and causes and plan.setup.kernel and plan.setup.switches in PAIRED_SWITCHES:
            return True
        if plan.flaw != "damaged":
            return False
        # If the PSB after lost data is damaged, `script` goes on from the address before the loss.
        if {"lost_aux_data", "bad_packet"} <= causes and audit["trace"]["instructions"] < count:
            return True
        return "timeless" not in plan and self.takes_impossible_time(generated)

    def check_instructions(self, generated, audit):
        plan, threads = generated.plan, defaultdict(list)
        for line in self.text("script", "--itrace=i1i", "-F", "tid,event,flags,ip").splitlines():
            tid, event, *words = line.split()
            if event.startswith("instructions"):
                # As in perf, a conditional branch out of a filter has its target's address there.
                address = next(word for word in words if re.fullmatch("[0-9a-f]{4,}|0", word))
                is_misplaced = words[:3] == ["tr", "end", "jcc"]
                threads[int(tid)].append(ANY if is_misplaced else int(address, 16))
        count = sum(map(len, threads.values()))
        if audit["trace"]["instructions"] != count:
            self.assertTrue(self.flaw_explains_count(generated, audit, count),
                            f"script has {count} instructions")

        shown = self.tails(LENGTH)
        if plan.flaw:
            return
        if plan.setup.kernel and "per_cpu" in plan and ("overflow" in plan or "lost" in plan):
            self.check_threads_after_gaps(generated)
            return
        for tid in (tid for tid in {*threads, *shown} if tid > 0):
            self.assertEqual(shown.get(tid), threads[tid][-LENGTH:], f"thread {tid}")

    def check_threads_after_gaps(self, generated):
        """Unlike perf, the analyses go on changing threads at __switch_to after a gap."""
        def is_certain(tid, address):
            return tid > 0 and not (generated.plan.windowed and address >> 63)

        true = Counter((step.tid, step.ip) for steps in generated.truth.values() for step in steps
                       if step.target is None and is_certain(step.tid, step.ip))
        shown = Counter((tid, address) for tid, addresses in self.tails(100_000).items()
                        for address in addresses if is_certain(tid, address))
        self.assertEqual(shown, true)


add_seed_tests(Generated, QUICK_SEEDS)
for case in RARE_CASES:
    add_seed_test(Generated, *case)
