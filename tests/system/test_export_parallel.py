"""On generated recordings, the exports agree with `profile` and with each other, at any --jobs.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import re
from collections import Counter

import exports
from harness import SANITIZED
from ptgen.generate import generate, truth
from seeds import add_seed_test, add_seed_tests

QUICK_SEEDS = "2" if SANITIZED else "0-7"


class Generated(exports.ExportCase):
    """Has a test for each seed, and for every fourth another with a flawed trace."""

    def stable_export(self, kind, *options):
        data = self.export(kind, *options, "--jobs", "1")
        self.assertTrue(self.export(kind, *options, "--jobs", "3", "--chunk-size", "1") == data,
                        f"{kind} depends on --jobs")
        if kind in ("folded", "callgrind", "bolt") and self.merged(kind, 3, *options) != data:
            self.assertTrue(self.may_have_thread_on_two_cpus(), f"{kind} depends on --shard")
        return data

    def has_false_time(self):
        """The analyses ignore a damaged TSC, so `script` does not show their times or order."""
        return self.generated.plan.flaw == "damaged" and truth.has_false_time(
            self.generated, self.ptscope("script", "--itrace=bpwo", "--ns").stdout.decode())

    def may_have_thread_on_two_cpus(self):
        """`merge` does not promise the answer of a single run then."""
        if not self.generated.plan.flaw or "per_cpu" not in self.generated.plan:
            return False
        text = self.ptscope("script", "--itrace=b", "-F", "tid,cpu,event,flags").stdout.decode()
        running = {}
        for tid, cpu, flags in re.findall(r"(\d+) +\[(\d+)\] +branches(.*)", text):
            running.pop(cpu, None)
            if tid in running.values():
                return True
            if tid != "0" and "tr end" not in flags:
                running[cpu] = tid
        return self.has_false_time()

    def check_timelines(self, stacks, calls, options):
        perfetto = exports.read_perfetto(self.stable_export("perfetto", *options))
        chrome = exports.read_chrome(self.stable_export("chrome", *options))
        for timeline in perfetto, chrome:
            self.assertEqual(timeline.stacks(), stacks)
            self.assertEqual(timeline.calls(), calls)
        self.assertEqual(chrome.counters, perfetto.counters)
        self.assertEqual([instant[2:] for instant in chrome.instants],
                         [instant[2:] for instant in perfetto.instants])

    def check_database(self, stacks, calls, options):
        self.stable_export("sqlite", *options)
        self.assertEqual(self.sqlite_stacks(), stacks)
        rows = self.query("SELECT function, sum(calls) FROM functions_view GROUP BY 1")
        self.assertEqual(+Counter(dict(rows)), calls)
        self.assertEqual(self.query("PRAGMA foreign_key_check"), [])

    def check_events(self):
        """Compares with the samples of `script`, which other tests compare with perf's."""
        text = self.ptscope("script", "--itrace=pwo", "-F", "event").stdout.decode()
        printed = Counter(re.findall(r"(?<!\S)(?!psb:)([a-z]\S*): ", text))
        rows = self.query("SELECT event FROM samples UNION ALL SELECT kind FROM power_events "
                          "UNION ALL SELECT 'ptwrite' FROM ptwrites")
        self.assertEqual(Counter(name for name, in rows), printed)

    def has_user_code(self):
        """A branch would not show that, since an interrupt may come before any instruction."""
        text = self.ptscope("script", "--itrace=i1i", "-F", "event,ip,dso").stdout.decode()
        return any("instructions" in line and f"({self.dir}/" in line for line in text.splitlines())

    def check_counts(self, options):
        own, calls = self.profile("self_instructions", *options), self.profile("calls", *options)
        stacks = exports.read_folded(self.stable_export("folded", *options))
        self.assertEqual(exports.by_leaf(stacks), own)
        values, _ = exports.read_pprof(self.stable_export("pprof", *options))
        self.assertEqual(values["instructions"], stacks)
        self.assertEqual(exports.by_leaf(values["calls"]), calls)
        self.assertEqual(exports.read_callgrind(self.stable_export("callgrind", *options))[0], own)
        # Where only the kernel ran, or nothing, there is no program to make a profile of.
        if not options and own and self.has_user_code():
            self.stable_export("bolt")
        return stacks, calls

    def check_seed(self, seed, flaw):
        self.generated = generate(seed, self.dir, flaw)
        if self.ptscope("profile", status=None).returncode:
            self.assert_refused(["export", "--format", "folded"], "every branch")
            self.export("sqlite")
            if not self.has_false_time():
                self.check_events()
            return
        for options in [["--time", "20%-45%,60%-90%"]] * (seed % 2) + [[]]:
            if options and self.ptscope("profile", *options, status=None).returncode:
                continue
            stacks, calls = self.check_counts(options)
            self.check_timelines(stacks, calls, options)
            self.check_database(stacks, calls, options)
        if flaw != "damaged":
            self.check_events()


add_seed_tests(Generated, QUICK_SEEDS)
# Here another CPU has an event between a step and the end of the flow before that step.
add_seed_test(Generated, 5039)
# Here a range of time opens in the middle of the kernel's switch.
add_seed_test(Generated, 8011)
# In these a thread seems to run on two CPUs at once.
add_seed_test(Generated, 8108, "hasty")
add_seed_test(Generated, 8200, "damaged")
