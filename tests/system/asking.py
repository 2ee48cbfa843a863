"""What the tests of the questions share."""

import json

from harness import Case
from ptgen.scenario import Scenario

ALONE = "--jobs", "1"
SEAM_AT_EVERY_PSB = "--jobs", "3", "--chunk-size", "1"


class AskingCase(Case):
    def ask(self, *arguments, status=0):
        """The JSON answer, which must not depend on how the work is cut up."""
        alone = self.ptscope(*arguments, "--json", *ALONE, status=status)
        parallel = self.ptscope(*arguments, "--json", *SEAM_AT_EVERY_PSB, status=alone.returncode)
        self.assert_same_text(parallel.stdout, alone.stdout, " ".join(map(str, arguments)))
        return json.loads(alone.stdout)

    def text(self, *arguments, **options):
        return self.ptscope(*arguments, **options).stdout.decode()

    def scenario(self, text):
        """Makes perf.data, and returns the labels' addresses."""
        return Scenario("\n" + text, self.dir).labels
