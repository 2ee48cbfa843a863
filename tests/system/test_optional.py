"""A build without any optional library works, and names the library of whatever it refuses."""

import re
import unittest

from harness import BUILD, PTSCOPE, ROOT, SANITIZED, Case
from ptgen import perfdata, tracepoint
from ptgen.scenario import Scenario
from samples import BASE, Samples

BARE = BUILD / "tests/bare/ptscope_bare"
OPTION = re.compile(r" *(\S+): \[ (on |OFF) \]  # .+")


@unittest.skipIf(SANITIZED, "the program without libraries is not built with sanitizers")
class Bare(Case):
    def setUp(self):
        super().setUp()
        Scenario((ROOT / "tests/scenarios/flow/returns.scenario").read_text(), self.dir)

    def ptscope(self, *arguments, **options):
        return self.execute(BARE, *arguments, **options)

    def test_each_library_is_listed_and_documented(self):
        lines = self.ptscope("version", "--build-options").stdout.decode().splitlines()
        listed = dict(OPTION.fullmatch(line).groups() for line in lines[1:])
        self.assertEqual(set(listed.values()), {"OFF"})
        documented = re.findall(r"(?m)^\| `(\w+)` \| (?:lib|zlib)",
                                (ROOT / "docs/users/install.md").read_text())
        self.assertEqual(sorted(documented), sorted(map(str.upper, listed)))

    def test_view_writes_a_page_without_its_server(self):
        self.assert_refused(["view"], "libmicrohttpd")
        self.assertEqual(self.ptscope("view", "-o", "-").stdout,
                         self.execute(PTSCOPE, "view", "-o", "-").stdout)

    def test_it_decodes_as_the_full_build_does(self):
        for words in (["script", "--itrace=i1ibe"], ["report", "--itrace=i1i"], ["check"],
                      ["profile", "--json"], ["view", "-o", "-"]):
            expected = self.execute(PTSCOPE, *words).stdout
            self.assertIn(b"instructions", expected)
            self.assertEqual(self.ptscope(*words).stdout, expected)

    def test_what_needs_a_library_is_refused(self):
        for words, library in ((["record", "-o", "new", "-e", "inst_retired.any_p", "true"],
                                "libpfm4"),
                               (["export", "--format", "sqlite", "-o", "new"], "sqlite"),
                               (["export", "--format", "pprof", "-o", "new"], "nanopb"),
                               (["export", "--format", "perfetto", "-o", "new"], "nanopb"),
                               (["bundle", "-o", "new"], "libarchive"),
                               (["view"], "libmicrohttpd"),
                               (["list", "vendor"], "libpfm4")):
            with self.subTest(words):
                self.assert_refused(words, f"built without {library}")
                self.assertFalse((self.dir / "new").exists())

    def test_a_tracepoint_is_shown_without_its_payload(self):
        samples = Samples()
        samples.file.events[0] = perfdata.Event("sched:sched_switch", perfdata.TYPE_TRACEPOINT,
                                                tracepoint.ID, {"ip", "tid", "time"}, ids=[1])
        samples.at([BASE])
        samples.write(self.dir / "perf.data")
        done = self.ptscope("script", "-F", "event,trace")
        self.assertIn(b"sched:sched_switch", done.stdout)
        self.assertIn(b"built without libtraceevent", done.stderr)
