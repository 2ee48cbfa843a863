"""inject, evlist and buildid-list. Stock perf reads what inject writes, and is the oracle."""

import shutil

from harness import ROOT, SANITIZED, Case
from ptgen.generate import generate
from ptgen.scenario import Scenario
from samples import BASE, SampleCase, Samples, function

EVERYTHING = "--itrace=i1ibxwpoIegl4"
SEAM_AT_EVERY_PSB = ("--jobs", "3", "--chunk-size", "1")


class InjectCase(Case):
    def build(self, name):
        """Returns the scenario's checks. The folder then holds nothing else."""
        for path in self.dir.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir).checks

    def inject(self, *options, source="perf.data", output="ours"):
        return self.ptscope("inject", "-i", source, "-o", output, *options)

    def read(self, name, *words):
        return self.perf(*words, "-i", name).stdout

    def assert_injects_as_perf(self, *options, source="perf.data"):
        self.perf("inject", "-f", "-i", source, "-o", "theirs", *options)
        self.inject(*options, source=source)
        for words in (("script", "--ns", "--show-mmap-events", "--show-task-events"),
                      ("script", "-F", "ip,brstack"), ("evlist", "-v")):
            if "brstack" in words[-1] and "l" not in options[0]:
                continue
            expected = self.read("theirs", *words)
            self.assertTrue(expected)
            self.assert_same_text(self.read("ours", *words), expected, " ".join(words))


class Inject(InjectCase):
    def test_each_kind_of_sample(self):
        for name in ("events/cbr", "events/event-trace", "events/power", "events/ptwrite",
                     "events/tsx", "errors/overflow", "errors/lost-data", "pebs/several-events",
                     "system/aux-samples", "system/fork-exec", "system/kernel-module",
                     "time/timeless"):
            with self.subTest(name):
                self.build(name)
                self.assert_injects_as_perf(EVERYTHING)
                self.assert_script_matches_perf("-i", "ours")

    def test_the_usual_samples(self):
        self.build("itrace/periods")
        self.assert_injects_as_perf("--itrace")

    def test_a_real_recording(self):
        """perf's inject finds one error more in it than perf's script does."""
        source = self.shared("data/pt/perf.data.intel_pt-4.14")
        self.inject("--itrace=ibpe", source=source)
        words = ("script", "-f", "--ns", "-F", "comm,tid,time,event,ip")
        expected = self.read(source, *words, "--itrace=ibpe")
        self.assertEqual(sorted(self.read("ours", *words).splitlines()),
                         sorted(expected.splitlines()))

    def test_what_perf_itself_gets_wrong(self):
        """Its inject garbles the last branches of PEBS, and ignores changes to the kernel."""
        for name in "pebs/every-field", "system/ksymbol", "system/text-poke":
            with self.subTest(name):
                self.build(name)
                self.inject("--itrace=i1ioe")
                words = ("script", "-F", "ip,brstack")
                self.assertCountEqual(self.read("ours", *words).split(),
                                      self.perf(*words, "--itrace=i1ioe").stdout.split())

    def test_the_bytes_do_not_depend_on_the_workers(self):
        for seed in range(2 if SANITIZED else 4):
            with self.subTest(seed=seed):
                self.build("flow/returns")
                (self.dir / "perf.data").unlink()
                generate(seed, self.dir)
                one, many = (self.inject(EVERYTHING, *options, output="-").stdout
                             for options in (("--jobs", "1"), SEAM_AT_EVERY_PSB))
                self.assertGreater(len(one), 10000)
                self.assertTrue(one == many)

    def test_strip_leaves_one_event(self):
        self.build("system/switch-cpu-wide")
        self.inject("--itrace=i1ile", "--strip")
        self.assertRegex(self.read("ours", "evlist"), rb"\Ainstructions:\w*\n\Z")
        words = ("script", "-F", "comm,pid,tid,cpu,time,ip,sym,dso,brstack")
        self.assert_same_text(self.read("ours", *words), self.perf(*words, "--itrace=i1ile").stdout)
        self.assertNotRegex(self.read("ours", "report", "--stats"), rb"SWITCH|AUX")

    def test_strip_keeps_the_events_of_pebs(self):
        self.build("pebs/several-events")
        self.inject("--itrace=o", "--strip")
        words = ("script", "-F", "event,ip,period")
        expected = self.perf(*words, "--itrace=o").stdout.split()
        self.assertTrue(expected)
        self.assertEqual(self.read("ours", *words).split(), expected)

    def test_events_that_had_no_identifiers_get_them(self):
        (self.dir / "trace").write_bytes(b"\x02\x82" * 8 + b"\x02\x03\x1e\x00\x02\x23")
        self.ptscope("import", "-o", "perf.data", "trace")
        self.inject("--itrace=bp")
        attrs = self.read("ours", "evlist", "-v").splitlines()
        self.assertEqual([line for line in attrs if b"IDENTIFIER" not in line], [])
        self.assertRegex(self.read("ours", "script"), rb"cbr: 30")

    def test_pipes_and_a_plain_copy(self):
        self.build("system/fork-exec")
        words = ("script", "--itrace=b", "-F", "comm,tid,ip,addr,sym")
        expected = self.perf(*words).stdout
        self.inject(output="copy")
        self.assert_same_text(self.read("copy", *words), expected)

        stream = self.inject(output="-").stdout
        samples = self.ptscope("inject", "--itrace=b", input=stream).stdout
        self.assert_same_text(self.perf(*words, "-i", "-", input=samples).stdout, expected)

    def test_ordinary_samples_pass_through(self):
        for name in "callgraph-3.8", "group_desc-4.14", "lost_samples-4.4", "branch-4.14":
            with self.subTest(name):
                source = self.shared(f"data/sampling/perf.data.{name}")
                self.inject(source=source)
                for words in ("script", "--show-mmap-events"), ("evlist", "-g"), ("buildid-list",):
                    self.assert_same_text(self.read("ours", *words),
                                          self.read(source, *words, "-f"))

    def test_jit(self):
        check, = self.build("system/jitdump")
        self.inject("--jit")
        self.assertEqual(check.summarise(self.read("ours", "script", *check.arguments).decode()),
                         check.expected)
        files = sorted(self.dir.glob("jitted-*.so"))
        self.assertEqual(len(files), 2)
        for path in files:
            done = self.execute("objdump", "-d", path)
            self.assertRegex(done.stdout, rb"(?s)<(draft|optimised)>:.*syscall")
            self.assertEqual(done.stderr, b"")

        # The new recording stands without the dump, for ptscope too.
        next(self.dir.glob("jit-*.dump")).unlink()
        self.assert_script_matches_perf("-i", "ours", *check.arguments)

    def test_a_failure_loses_nothing(self):
        self.build("flow/returns")
        (self.dir / "ours").write_text("older")
        samples = Samples()
        samples.at([BASE])
        samples.write(self.dir / "plain")
        self.assert_refused(["inject", "-i", "plain", "-o", "ours", "--itrace=i", "--strip"],
                            "no Intel PT")
        self.assert_refused(["inject", "-i", "perf.data", "-o", "ours", "--strip"], "--itrace")
        self.assert_refused(["inject", "-i", "perf.data", "-o", "/dev/full"], "No space")
        self.assertEqual((self.dir / "ours").read_text(), "older")

        before = (self.dir / "perf.data").read_bytes()
        self.inject("--itrace=b", output="perf.data")
        self.assertEqual((self.dir / "perf.data.old").read_bytes(), before)
        self.assertIn(b"branches", self.read("perf.data", "script"))


class Lists(InjectCase):
    LISTS = (("evlist",), ("evlist", "-v"), ("evlist", "-F"), ("evlist", "-g"), ("buildid-list",),
             ("buildid-list", "-H"))

    def assert_lists_as_perf(self, path):
        for words in self.LISTS:
            with self.subTest(words, path=path):
                self.assert_same_text(self.ptscope(*words, "-i", path).stdout,
                                      self.read(path, *words, "-f"))

    def test_a_trace(self):
        self.build("pebs/several-events")
        self.assert_lists_as_perf("perf.data")

    def test_what_perf_records_here(self):
        done = self.perf("record", "-N", "-o", "perf.data", "-k", "monotonic", "-e",
                         "{cpu-clock,task-clock}:u", "--", "sh", "-c", "seq 1000000 | cksum",
                         status=None)
        if done.returncode:
            self.skipTest(f"perf cannot record here: {done.stderr[:80]}")
        self.assert_lists_as_perf("perf.data")

    def test_real_recordings(self):
        for name in "pt/perf.data.intel_pt-4.14", "sampling/perf.data.branch-4.14":
            self.assert_lists_as_perf(self.shared(f"data/{name}"))

    def test_an_elf_file(self):
        path = shutil.which("sh")
        self.assertEqual(self.ptscope("buildid-list", "-i", path).stdout,
                         self.read(path, "buildid-list"))


class Fetching(SampleCase):
    """debuginfod's protocol is paths under a URL, so a folder serves."""

    ID = "ab" * 20

    def setUp(self):
        super().setUp()
        self.program = self.assemble("program", ".text\n" + function("_start"),
                                     f"--build-id=0x{self.ID}", "-pie")
        samples = Samples()
        samples.mmap(self.dir / "elsewhere", BASE, 0x2000, build_id=self.ID)
        samples.at([BASE + 0x1000])
        samples.write(self.dir / "perf.data")
        self.env = {"DEBUGINFOD_URLS": f"file://{self.dir}/server",
                    "DEBUGINFOD_CACHE_PATH": str(self.dir / "cache")}

    def symbol(self, *words, env=None):
        done = self.ptscope(*words, "script", "-F", "ip,sym",
                            env={"DEBUGINFOD_URLS": "", **(env or {})})
        return done.stdout.split()[-1]

    def test_symbols(self):
        self.place(self.program, f"server/buildid/{self.ID}/debuginfo")
        self.assertEqual(self.symbol(), b"[unknown]")
        self.assertEqual(self.symbol(env=self.env), b"_start")

    def test_a_file_with_another_id_is_not_used(self):
        other = self.assemble("other", ".text\n" + function("_start"), "--build-id", "-pie")
        self.place(other, f"server/buildid/{self.ID}/debuginfo")
        self.assertEqual(self.symbol(env=self.env), b"[unknown]")

    def test_code(self):
        self.place(self.program, f"server/buildid/{self.ID}/executable")
        done = self.ptscope("script", "-F", "ip,sym,insn", env=self.env)
        self.assertEqual(done.stdout.split()[-3:], [b"_start", b"insn:", b"90"])

    def test_the_global_option_names_the_cache(self):
        self.place(self.program, f"kept/.build-id/ab/{self.ID[2:]}/elf")
        self.assertEqual(self.symbol("--buildid-dir", "kept"), b"_start")
