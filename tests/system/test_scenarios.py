"""Runs each file in tests/scenarios through ptscope and through stock perf."""

from harness import ROOT, Case
from ptgen.scenario import Scenario

ONE_JOB = ("--jobs", "1")
SEAM_AT_EVERY_PSB = ("--jobs", "2", "--chunk-size", "1")


class ScenarioCase(Case):
    maxDiff = None

    def check_scenario(self, text):
        checks = Scenario(text, self.dir).checks
        self.assertTrue(checks, "the scenario expects nothing")
        for check in checks:
            with self.subTest(" ".join(check.arguments)):
                self.check_output(check)

    def check_output(self, check):
        outputs = []
        for options, env in ((ONE_JOB, {}), (SEAM_AT_EVERY_PSB, {}),
                             (ONE_JOB, self.without_fast_paths())):
            ours = self.ptscope("script", *check.arguments, *options, env=env).stdout.decode()
            self.assertEqual(check.summarise(ours), check.expected, (options, env))
            outputs.append(ours)

        if check.perf_differs:
            self.require_reference_perf("may no longer differ")
        theirs = self.perf("script", *check.arguments, status=None).stdout.decode()
        if check.perf_differs:
            self.assertNotEqual(check.summarise(theirs), check.expected, "perf does not differ")
            return
        for ours in outputs:
            self.assert_same_text(ours, theirs, "against perf")


class Scenarios(ScenarioCase):
    """Has a test for each file: errata/skd007.scenario is test_errata_skd007."""


def add_test(path):
    name = f"test_{path.parent.name}_{path.stem}".replace("-", "_")
    setattr(Scenarios, name, lambda self: self.check_scenario(path.read_text()))


for scenario_file in (ROOT / "tests/scenarios").glob("*/*.scenario"):
    add_test(scenario_file)
