"""Decodes generated recordings, and compares with their truth, with perf and across --jobs.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import shlex
import sys

from harness import SANITIZED, Case
from ptgen.generate import commands, generate, truth
from seeds import add_seed_test, add_seed_tests

QUICK_SEEDS = "0-7" if SANITIZED else "0-23"
# A range that opens at an estimated time; two CPUs that wait for records of one time; a TNT
# between two MTCs while CYC is being calibrated.
RARE_CASES = 201, 310, 565
PARALLEL = [("--jobs", "3", "--chunk-size", "1"), ("--jobs", "2", "--chunk-size", "700")]


class Generated(Case):
    """Has a test for each seed, and for every fourth another with a flaw."""

    def check_seed(self, seed, flaw):
        generated = generate(seed, self.dir, flaw)
        plan = generated.plan
        if plan.has_truth:
            with self.subTest("the truth"):
                output = self.check_command(plan, truth.arguments(plan))
                self.assertIsNone(truth.first_difference(generated, output.decode()))
        for arguments in generated.commands:
            with self.subTest(shlex.join(arguments)):
                self.check_command(plan, arguments)

    def perf_finds_errors(self, arguments):
        """Even if the command hides them. The quick modes have errors of their own."""
        quick = "q" * "".join(word for word in arguments if word.startswith("--itrace")).count("q")
        done = self.perf("script", f"--itrace=e{quick}", status=None)
        return done.returncode != 0 or b"instruction trace error" in done.stdout

    def check_command(self, plan, arguments):
        theirs = self.perf("script", *arguments, status=None)
        ours = self.ptscope("script", *arguments, "--jobs", "1", status=None)
        self.assertIn(ours.returncode, (0, 1, 2) if theirs.returncode else (0,), ours.stderr)
        for options in PARALLEL:
            parallel = self.ptscope("script", *arguments, *options, status=ours.returncode)
            self.assert_same_text(parallel.stdout, ours.stdout, " ".join(options))

        if theirs.returncode == 0 and commands.perf_is_reliable(plan, arguments):
            try:
                self.assert_same_text(ours.stdout, theirs.stdout, "against perf")
            except AssertionError as difference:
                if plan.flaw != "damaged" and not self.perf_finds_errors(arguments):
                    raise
                print(f"\nnote: {self.id()} has trace errors; {shlex.join(arguments)}\n"
                      f"{difference}", file=sys.stderr)
        return ours.stdout


add_seed_tests(Generated, QUICK_SEEDS)
for number in RARE_CASES:
    add_seed_test(Generated, number)
