"""`profile` and `merge` on generated recordings: the truth's counts, however the work is cut.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import json
from collections import Counter

from harness import SANITIZED, Case
from ptgen.generate import generate
from seeds import add_seed_test, add_seed_tests

QUICK_SEEDS = "30-33" if SANITIZED else "30-45"
# A thread that appears on one CPU after its snapshot on another has ended; a seam between a CBR
# packet and its step; a seam between a jump and the mapping of its target.
RARE_CASES = (83, None), (89, None), (148, "hasty")
PARALLEL = [("--jobs", "3", "--chunk-size", "1"), ("--jobs", "2", "--chunk-size", "700")]


class Generated(Case):
    def merged(self, count, *arguments):
        names = [f"part-{index}" for index in range(1, count + 1)]
        for index, name in enumerate(names, 1):
            self.ptscope(*arguments, "--shard", f"{index}/{count}", "--partial", name)
        return self.ptscope("merge", *reversed(names)).stdout

    def check_sums(self, profile):
        total = profile["trace"]["instructions"]
        self.assertEqual(sum(each["self_instructions"] for each in profile["functions"]), total)
        for rows in "dsos", "threads":
            self.assertEqual(sum(each["instructions"] for each in profile[rows]), total)
        for function in profile["functions"]:
            self.assertLessEqual(function["self_instructions"], function["total_instructions"])
            self.assertLessEqual(function["total_instructions"], total)

    def check_truth(self, generated, profile):
        true = Counter(step.tid for steps in generated.truth.values() for step in steps
                       if step.target is None)
        self.assertEqual(profile["trace"]["instructions"], true.total())
        if not generated.plan.has_gaps:
            counted = Counter()
            for thread in profile["threads"]:
                counted[thread["tid"]] += thread["instructions"]
            self.assertEqual(+counted, true)

    def check_seed(self, seed, flaw):
        generated = generate(seed, self.dir, flaw)
        done = self.ptscope("profile", "--json", "--jobs", "1", status=None)
        if done.returncode:
            self.assertIn(b"does not hold every branch", done.stderr)
            self.assertFalse(generated.plan.has_truth)
            return
        profile = json.loads(done.stdout)
        self.check_sums(profile)
        if generated.plan.has_truth:
            self.check_truth(generated, profile)
        for options in PARALLEL:
            self.assert_same_text(self.ptscope("profile", "--json", *options).stdout, done.stdout,
                                  " ".join(options))
        slow = self.ptscope("profile", "--json", env=self.without_fast_paths())
        self.assert_same_text(done.stdout, slow.stdout, "against no fast paths")
        for count in () if flaw else (1, 2 + seed % 2):
            self.assert_same_text(self.merged(count, "profile", "--json"), done.stdout,
                                  f"{count} shards")


add_seed_tests(Generated, QUICK_SEEDS)
for case in RARE_CASES:
    add_seed_test(Generated, *case)
