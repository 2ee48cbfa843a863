"""Shards and partial results of real programs, and what `merge` refuses."""

import json
import os
import shutil

from harness import PTSCOPE, ROOT
from test_interruptions import room_for
from tracing import TracingCase

SHARDS = ["part-1", "part-2", "part-3"]


def commands_of(heading):
    """The first block of commands under a heading of the manual's page."""
    section = (ROOT / "docs/commands/merge.md").read_text().split(f"## {heading}\n\n")[1]
    return section.split("\n\n")[0]


class Merge(TracingCase):
    def setUp(self):
        super().setUp()
        self.record("ls", "-l", "/usr/bin")

    def write_shards(self, *arguments):
        for index, name in enumerate(SHARDS, 1):
            self.ptscope(*arguments, "--shard", f"{index}/{len(SHARDS)}", "--partial", name)

    def test_each_view_is_that_of_one_run_without_the_recording(self):
        for view in [], ["--by", "line", "--json"], ["--callers", "malloc", "-n", "3"]:
            with self.subTest(view):
                whole = self.ptscope("profile", *view).stdout
                self.write_shards("profile", *view)
                (self.dir / "perf.data").rename(self.dir / "away")
                self.assert_same_text(self.ptscope("merge", *SHARDS).stdout, whole)
                (self.dir / "away").rename(self.dir / "perf.data")

    def test_shards_share_the_work(self):
        def instructions(*options):
            done = self.ptscope("profile", "--json", *options)
            return json.loads(done.stdout)["trace"]["instructions"]
        parts = [instructions("--shard", f"{index}/3") for index in (1, 2, 3)]
        self.assertEqual(sum(parts), instructions())
        self.assertLess(max(parts), 2 * sum(parts) / 3)

    def test_one_build_id_at_two_paths_is_one_binary(self):
        shutil.copy(shutil.which("ls"), self.dir / "ls")
        self.record("./ls", "/", options=["-o", "copy.data"])
        for name in "perf.data", "copy.data":
            self.ptscope("profile", "-i", name, "--partial", f"{name}.part")
        merged = self.ptscope("merge", "--json", "copy.data.part", "perf.data.part").stdout
        whole = self.ptscope("profile", "--json", "-i", "perf.data", "-i", "copy.data").stdout
        self.assert_same_text(merged, whole)
        self.assertEqual([dso["dso"] for dso in json.loads(merged)["dsos"]].count("ls"), 1)

    def test_the_recipe_for_gnu_parallel(self):
        self.need("parallel")
        (self.dir / "perf.data").rename(self.dir / "big.data")
        merged = self.execute("sh", "-ec", commands_of("With GNU parallel"),
                              env={"PATH": f"{PTSCOPE.parent}:{os.environ['PATH']}"})
        self.assert_same_text(merged.stdout, self.ptscope("profile", "-i", "big.data").stdout)

    def test_sets_that_are_not_whole_or_do_not_belong_together(self):
        self.write_shards("profile")
        self.assert_refused(["merge", "part-1", "part-3"], "shard 2/3", "missing")
        self.assert_refused(["merge", *SHARDS, "part-3"], "shard 3/3", "twice")
        self.ptscope("profile", "--by", "dso", "--partial", "other")
        self.assert_refused(["merge", *SHARDS, "other"], "different options")
        self.ptscope("latency", "malloc", "--partial", "other")
        self.assert_refused(["merge", *SHARDS, "other"], "'latency'", "'profile'")
        self.ptscope("profile", "--time", "50%/1", "--shard", "2/3", "--partial", "part-2")
        self.assert_refused(["merge", *SHARDS], "missing")

    def test_a_partial_of_latency_that_does_not_fit_on_the_disk(self):
        line = "latency", "--compare", "malloc", "--shard", "1/2", "--partial", "part"
        self.ptscope(*line)
        good, files = (self.dir / "part").read_bytes(), set(self.dir.iterdir())
        self.assert_refused(line, "part", "too large", preexec_fn=room_for(len(good) // 2))
        self.assertEqual(((self.dir / "part").read_bytes(), set(self.dir.iterdir())), (good, files))

    def test_files_that_are_no_partial_of_ours(self):
        self.ptscope("profile", "--partial", "part")
        good = (self.dir / "part").read_bytes()
        middle = len(good) // 2
        for contents, phrase in [(b"", "not a partial"), (good[:20], "cut short"),
                                 (good[:-1], "cut short"),
                                 (good[:middle] + bytes(9) + good[middle + 9:], "damaged"),
                                 (good[:16] + b"\x63" + good[17:], "version 99")]:
            (self.dir / "bad").write_bytes(contents)
            self.assert_refused(["merge", "bad"], "bad: ", phrase)
        self.assert_refused(["merge", "perf.data"], "not a partial")
        self.assert_refused(["merge", "-o", "part", "part"], "part")
        self.assert_refused(["profile", "--partial", "perf.data"], "perf.data")
