"""Decodes generated recordings, and compares with their truth, with perf, across --jobs, and with
the decoder's fast paths off.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import shlex
import shutil

import perf_differences as known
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
        plan, self.seed = generated.plan, seed
        if plan.has_truth:
            with self.subTest("the truth"):
                output = self.ptscope("script", *truth.arguments(plan)).stdout
                self.assertIsNone(truth.first_difference(generated, output.decode()))
        for arguments in [truth.arguments(plan)] * plan.has_truth + generated.commands:
            with self.subTest(shlex.join(arguments)):
                self.check_command(plan, arguments)

    def perf_on_intact_recording(self, arguments):
        """The recording must be made in this folder, since the output has the programs' paths."""
        path, kept = self.dir / "perf.data", self.dir / "damaged.data"
        path.rename(kept)
        generate(self.seed, self.dir, "damaged", spares_trace=True)
        output = self.perf("script", *arguments).stdout
        if path.is_dir():
            shutil.rmtree(path)
        kept.rename(path)
        return output

    def flaw_explains_difference(self, plan, arguments):
        """A command may hide the errors, so this looks at all that is decoded at its depth."""
        letters = "".join(word for word in arguments if word.startswith("--itrace"))
        itrace, *others = known.EVERYTHING
        everything = [itrace + "".join(letter for letter in letters if letter in "qZ"), *others]
        ours = self.ptscope("script", *everything).stdout
        theirs = known.lost_data_without_a_time(self.perf("script", *everything).stdout)
        if known.recovery_after_an_error(ours, theirs):
            return True
        if known.cpu_dropped_at_a_switch(ours, theirs):
            return True
        return plan.flaw == "damaged" and known.damage_that_misleads_perf(
            ours, theirs, known.lost_data_without_a_time(self.perf_on_intact_recording(everything)))

    def compare_with_perf(self, plan, arguments, ours, theirs):
        theirs = known.lost_data_without_a_time(theirs)
        theirs = known.errors_of_skipped_streams(ours, theirs, arguments)
        if ours != theirs and not (plan.flaw and self.flaw_explains_difference(plan, arguments)):
            self.assert_same_text(ours, theirs, "against perf")

    def check_command(self, plan, arguments):
        ours = self.ptscope("script", *arguments, "--jobs", "1", status=None)
        self.assertIn(ours.returncode, (0, 1, 2), ours.stderr)
        for options in PARALLEL:
            parallel = self.ptscope("script", *arguments, *options, status=ours.returncode)
            self.assert_same_text(parallel.stdout, ours.stdout, " ".join(options))
        slow = self.ptscope("script", *arguments, "--jobs", "1", status=ours.returncode,
                            env=self.without_fast_paths())
        self.assert_same_text(ours.stdout, slow.stdout, "against no fast paths")

        if plan.flaw or self.seed in RARE_CASES:
            self.require_reference_perf("differs after errors and in rare cases")
        if b"|OP " in ours.stdout:
            self.require_reference_perf("names the levels of memory in other words")
        theirs = self.perf("script", *arguments, status=None)
        self.assertTrue(theirs.returncode or not ours.returncode, ours.stderr)
        if theirs.returncode == 0 and commands.perf_is_reliable(plan, arguments):
            self.compare_with_perf(plan, arguments, ours.stdout, theirs.stdout)


add_seed_tests(Generated, QUICK_SEEDS)
for number in RARE_CASES:
    add_seed_test(Generated, number)
# A second switch before the first one's last record.
add_seed_test(Generated, 6284, "hasty")
# Two snapshots that are joined in the middle of a packet, whose rest looks like a CYC.
add_seed_test(Generated, 6908, "hasty")
