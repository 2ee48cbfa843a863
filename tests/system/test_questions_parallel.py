"""`check`, `tail` and `power` on generated recordings, against `script` and across --jobs.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import re
from collections import Counter, defaultdict
from unittest.mock import ANY

from asking import AskingCase
from harness import SANITIZED
from ptgen.generate import generate
from seeds import add_seed_tests

QUICK_SEEDS = "0-2" if SANITIZED else "0-11"
LENGTH = 150


class Generated(AskingCase):
    """Has a test for each seed, and for every fourth another with a flaw."""

    def check_seed(self, seed, flaw):
        plan = generate(seed, self.dir, flaw).plan
        audit = self.ask("check", status=None)
        power = self.ask("power")
        if not flaw:
            self.check_gaps(plan, audit)
            self.check_events(power)
        if plan.has_control_flow:
            self.ask("tail")
            self.check_instructions(audit, self.ask("tail", "--instructions", "-n", LENGTH), flaw)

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

    def check_instructions(self, audit, tail, flaw):
        threads = defaultdict(list)
        for line in self.text("script", "--itrace=i1i", "-F", "tid,event,flags,ip").splitlines():
            tid, event, *words = line.split()
            if event.startswith("instructions"):
                # As in perf, a conditional branch out of a filter has its target's address there.
                address = next(word for word in words if re.fullmatch("[0-9a-f]{4,}|0", word))
                is_misplaced = words[:3] == ["tr", "end", "jcc"]
                threads[int(tid)].append(ANY if is_misplaced else int(address, 16))
        self.assertEqual(audit["trace"]["instructions"], sum(map(len, threads.values())))
        if flaw:
            return
        shown = {thread["tid"]: [int(row["address"], 16) for row in thread["instructions"]
                                 if row["kind"] != "gap"] for thread in tail["threads"]}
        # Each CPU has an idle task of its own.
        for tid in (tid for tid in {*threads, *shown} if tid and tid > 0):
            self.assertEqual(shown.get(tid), threads[tid][-LENGTH:], f"thread {tid}")


add_seed_tests(Generated, QUICK_SEEDS)
