"""Files that a release wrote must open in every later one, so those in tests/released never change.

Version 1 is the bundle of a generated recording, and partial results of that recording.
"""

import json

from harness import ROOT, Case

FOLDER = ROOT / "tests/released/1"
BUNDLE = FOLDER / "bundle.tar.gz"


class Version1(Case):
    def assert_merges_as(self, name, *command):
        merged = self.ptscope("merge", *sorted(FOLDER.glob(f"{name}*")),
                              *(word for word in command if word == "--json"))
        self.assert_same_text(merged.stdout, self.ptscope(*command, "-i", BUNDLE).stdout)

    def test_the_bundle(self):
        self.require_option("libarchive")
        profile = json.loads(self.ptscope("profile", "--json", "-i", BUNDLE).stdout)
        self.assertEqual((profile["trace"]["instructions"], profile["trace"]["gaps"]), (3471, 0))

    def test_the_partials(self):
        self.require_option("libarchive")
        self.assert_merges_as("profile", "profile", "--by", "line", "--json")
        self.assert_merges_as("latency", "latency", "--compare", "alpha_1", "--json")
        self.assert_merges_as("export", "export", "--format", "callgrind")
        self.assert_merges_as("whole", "export", "--format", "folded")
