"""Files that a release wrote must open in every later one, so those in tests/released never change.

Version 1 is the bundle of a generated recording, partial results of that recording, and a recording
of modelled.s by the software source, with its program and its folder of generated code.
"""

import json
import shutil

import exports
from exports import read_callgrind
from harness import ROOT, Case

FOLDER = ROOT / "tests/released/1"
BUNDLE = FOLDER / "bundle.tar.gz"


def without_times(members):
    return {key: value for key, value in members.items()
            if not key.endswith(("_ns", "cycles", "ipc"))}


def as_list(value):
    return value if isinstance(value, list) else [value]


class Version1(Case):
    def merged(self, name, *options):
        return self.ptscope("merge", *sorted(FOLDER.glob(f"{name}*")), *options).stdout

    def assert_merges_as(self, name, command, *members):
        """That release gave the time between two stamps to one function, so times are left out."""
        merged, fresh = (json.loads(text, object_hook=without_times) for text in (
            self.merged(name, "--json"), self.ptscope(*command, "--json", "-i", BUNDLE).stdout))
        for member in members:
            self.assertTrue(merged[member])
            self.assertCountEqual(as_list(merged[member]), as_list(fresh[member]), member)

    def test_the_bundle(self):
        self.require_option("libarchive")
        profile = json.loads(self.ptscope("profile", "--json", "-i", BUNDLE).stdout)
        self.assertEqual((profile["trace"]["instructions"], profile["trace"]["gaps"]), (3471, 0))

    def test_the_partials(self):
        self.require_option("libarchive")
        self.assert_merges_as("profile", ["profile", "--by", "line"], "trace", "functions", "lines")
        self.assertEqual(json.loads(self.merged("profile"))["functions"][0]["self_time_ns"], 5486)
        self.assert_merges_as("latency", ["latency", "--compare", "alpha_1"], "functions", "calls",
                              "total", "self", "callees")
        fresh = self.ptscope("export", "--format", "callgrind", "-i", BUNDLE).stdout
        self.assertEqual(read_callgrind(self.merged("export")), read_callgrind(fresh))
        self.assert_same_text(self.merged("whole"),
                              self.ptscope("export", "--format", "folded", "-i", BUNDLE).stdout)


class ModelledRecording(exports.ExportCase):
    INPUT = "-i", "tmp/v1/perf.data", "--symfs", "."

    def setUp(self):
        super().setUp()
        shutil.unpack_archive(FOLDER / "modelled.tar.gz", self.dir)

    def test_it_is_whole_with_its_generated_code(self):
        done = self.ptscope("profile", "--json", *self.INPUT)
        answer = json.loads(done.stdout)
        self.assertEqual(answer["trace"]["gaps"], 0)
        self.assertEqual(sorted(row["self_instructions"] for row in answer["functions"]),
                         [20 * 4, 14 + 20 * 4, 20 * 202])
        self.assertIn(b"modelled", self.ptscope("profile", *self.INPUT).stdout)
        self.assertIn(b"modelled", self.ptscope("script", *self.INPUT).stderr)

    def test_its_exports_say_that_time_is_modelled(self):
        note = "modelled, not measured"
        for timeline in (exports.read_perfetto(self.export("perfetto", *self.INPUT)),
                         exports.read_chrome(self.export("chrome", *self.INPUT))):
            self.assertIn(note, timeline.note)
            self.assertEqual(timeline.counters, [])
        self.assertIn(note, self.export("callgrind", *self.INPUT).decode())
        values, comments = exports.read_pprof(self.export("pprof", *self.INPUT))
        self.assertEqual(exports.by_leaf(values["modelled_time"]),
                         self.profile("self_time_ns", *self.INPUT))
        self.assertIn(note, comments[0])
        self.export("sqlite", *self.INPUT)
        self.assertIn(("time", "modelled"), self.query("SELECT * FROM about"))
        done = self.ptscope("export", "--format", "folded", "--weight", "time", *self.INPUT)
        self.assertIn(b"modelled", done.stderr)
