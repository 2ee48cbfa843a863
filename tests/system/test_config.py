"""`ptscope config`, and the settings that `script` takes from the same files."""

import os

from harness import Case

CLEAN = "[intel-pt]\n\ttsc_art_ratio = 100:1\n\tmax_nonturbo_ratio = 24\n"
LISTED = "intel-pt.tsc_art_ratio=100:1\nintel-pt.max_nonturbo_ratio=24\n"

SAME_AS_CLEAN = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "quotes": CLEAN.replace("100:1", '"100:1"').replace("24", '"2"4'),
    "comments": "# one\n; two\n" + CLEAN.replace("\n", " # three ; four\n"),
    "spaces": "\n  [ intel-pt ]  \n\n tsc_art_ratio\t=\t100:1  \nmax_nonturbo_ratio=24\n\n",
    "capitals": CLEAN.upper(),
    "one line": CLEAN.replace("]\n", "]"),
    "continued line": CLEAN.replace("100:", "100:\\\n"),
    "set twice": "[intel-pt]\ntsc_art_ratio = 7:7\n" + CLEAN,
}


class ConfigCase(Case):
    def setUp(self):
        super().setUp()
        self.file = self.dir / ".perfconfig"

    def execute(self, *command, env=None, **options):
        isolated = {"PERF_CONFIG_NOSYSTEM": "1", "PERF_CONFIG": "", **(env or {})}
        return super().execute(*command, env=isolated, **options)

    def write(self, text):
        self.file.write_bytes(text.encode())

    def config(self, *arguments, **options):
        done = self.ptscope("config", *arguments, **options)
        self.assertEqual(done.stderr, b"")
        return done.stdout.decode()

    def perf_config(self):
        return self.perf("config", env={"PERF_CONFIG": str(self.file)}).stdout.decode()


class Reading(ConfigCase):
    def test_lists_as_perf_does(self):
        self.write('[colors]\ntop = red,   default\n[report]\nsort = "a  ;b" c\\"d\n'
                   '[colors]\nmedium = green\ntop = blue\n[man "Viewer"]\npath = /x\n')
        self.assertEqual(self.config("--list"),
                         'colors.top=blue\ncolors.medium=green\nreport.sort=a  ;b c"d\n'
                         'man.Viewer.path=/x\n')
        self.assertEqual(self.config(), self.perf_config())

    def test_gets_by_name_in_any_case(self):
        self.write(CLEAN)
        self.assertEqual(self.config("Intel-PT.TSC_ART_RATIO", "no.such"), LISTED.split()[0] + "\n")

    def test_the_way_a_file_is_written_changes_nothing(self):
        for name, text in SAME_AS_CLEAN.items():
            with self.subTest(name):
                self.write(text)
                self.assertEqual(self.config(), LISTED)

    def test_the_environment_chooses_the_files(self):
        self.write(CLEAN)
        (self.dir / "other").write_text("[a]\nb = c\n")
        self.assertEqual(self.config(env={"PERF_CONFIG": "other"}), "a.b=c\n")
        self.assertEqual(self.config("--user", env={"PERF_CONFIG": "other"}), LISTED)
        self.assertEqual(self.config(env={"PERF_CONFIG": os.devnull}), "")
        self.assertEqual(self.config(env={"PERF_CONFIG_NOGLOBAL": "1"}), "")

    def test_a_malformed_line_is_named_and_spoils_no_other(self):
        self.write("stray = 1\n[colors]\ntop red\n[broken\nx = 1\n" + CLEAN)
        done = self.ptscope("config")
        self.assertEqual(done.stdout.decode(), LISTED)
        places = [line.split()[1] for line in done.stderr.decode().splitlines()]
        self.assertEqual(places, [f"{self.file}:{line}:" for line in (1, 3, 4, 5)])

    def test_utf16_is_named(self):
        self.file.write_text(CLEAN, encoding="utf-16")
        self.assertIn(b"UTF-16", self.ptscope("config").stderr)
        self.assert_refused(["config", "a.b=c"], "UTF-16")

    def test_another_users_file_is_ignored(self):
        if os.geteuid():
            self.skipTest("only root can give a file away")
        self.write(CLEAN)
        os.chown(self.file, 1234, 1234)
        done = self.ptscope("config")
        self.assertEqual(done.stdout, b"")
        self.assertIn(b"another user", done.stderr)

    def test_control_characters_are_escaped(self):
        self.write("[a]\nb = \x1b[2J\n")
        self.assertEqual(self.config(), "a.b=\\x1b[2J\n")


class Setting(ConfigCase):
    def test_creates_a_file_that_perf_reads(self):
        self.assertEqual(self.config(*LISTED.split()), "")
        self.assertEqual(self.file.read_text(), CLEAN)
        self.assertEqual(self.perf_config(), LISTED)

    def test_keeps_every_other_byte(self):
        self.write('\ufeff# mine\r\n[Intel-PT] ; why\r\n  Max-Loops="5" # old\r\n'
                   '\r\n[x]\r\n?\r\ny=1')
        self.config("intel-pt.max-loops=7", "intel-pt.mispred-all=on", "x.z=2", "new.w=3")
        self.assertEqual(self.file.read_bytes().decode(),
                         "\ufeff# mine\r\n[Intel-PT] ; why\r\n  Max-Loops = 7 # old\r\n"
                         "\tmispred-all = on\r\n\r\n[x]\r\n?\r\ny=1\r\n\tz = 2\r\n"
                         "[new]\r\n\tw = 3\r\n")

    def test_replaces_the_line_that_wins_however_it_is_written(self):
        extra = {"broken": CLEAN.replace("= 100:1", '= "100:1'),
                 "bare": CLEAN.replace(" = 100:1", "")}
        for name, text in {**SAME_AS_CLEAN, **extra}.items():
            with self.subTest(name):
                self.write(text)
                self.config("intel-pt.tsc_art_ratio=188:2")
                self.assertEqual(self.config(), LISTED.replace("100:1", "188:2"))

    def test_a_new_variable_lands_in_its_section_on_a_line_of_its_own(self):
        for text in ("[a][b]", "[a][broken\n", "[a]\nx = 1\\", "[a]\nx = 1\\\n",
                     "[b]\r\nx = \\\r\n", "[b]\rx = 1\\\r"):
            with self.subTest(text):
                self.write(text)
                self.ptscope("config", "a.y=2")
                self.assertEqual(self.ptscope("config", "a.y").stdout, b"a.y=2\n")

    def test_any_value_comes_back(self):
        for value in ("a # b", " padded ", 'say "x"', "back\\slash\\", "two  spaces", "x=y;z", "é"):
            with self.subTest(value):
                self.assertEqual(self.config(f"a.b={value}", "a.b"), f"a.b={value}\n")
                self.assertEqual(self.perf_config(), f"a.b={value}\n")

    def test_keeps_a_link_and_the_mode(self):
        target = self.dir / "dotfile"
        target.write_text("")
        target.chmod(0o640)
        self.file.symlink_to(target)
        self.config("a.b=c")
        self.assertTrue(self.file.is_symlink())
        self.assertEqual((target.read_text(), target.stat().st_mode & 0o777),
                         ("[a]\n\tb = c\n", 0o640))

    def test_perf_config_names_the_file_to_set(self):
        self.config("a.b=c", env={"PERF_CONFIG": "other"})
        self.assertEqual([path.name for path in self.dir.iterdir()], ["other"])

    def test_a_bad_word_changes_nothing(self):
        for word, phrase in (("intel-pt.tsc_art_ratio=100", "N:D"),
                             ("intel-pt.tsc_art_ratio=100:0", "N:D"),
                             ("intel-pt.tsc_art_ratio=-1:2", "N:D"),
                             ("intel-pt.tsc_art_ratio=4294967296:1", "N:D"),
                             ("intel-pt.max_nonturbo_ratio=256", "1 to 255"),
                             ("intel-pt.max_nonturbo_ratio=2.4", "1 to 255"),
                             ("intel-pt.mispred-all=maybe", "true or false"),
                             ("intel-pt.max-loops=2g", "whole number"),
                             ("intel-pt.cache-divisor=0", "whole number"),
                             ("nodot=1", "SECTION.NAME"), ("a.b]\n[c.d=1", "SECTION.NAME"),
                             ("a.b=", "needs a value")):
            with self.subTest(word):
                self.assert_refused(["config", "good.one=1", word], phrase)
                self.assertFalse(self.file.exists())

    def test_bad_usage(self):
        self.assert_refused(["config", "--user", "--system"], "together")
        self.assert_refused(["config", "--list", "a.b"], "--list")
        self.assert_refused(["config", "a.b=c"], "HOME", env={"HOME": ""})
        self.assert_refused(["config", "a.b=c"], "cannot write", env={"PERF_CONFIG": "no/file"})


class Script(ConfigCase):
    def script(self, name):
        path = self.shared(f"scenarios/{name}")
        return self.ptscope("script", "--ns", "--itrace=pwe", "-i", path)

    def test_missing_ratios_are_inferred_or_configured(self):
        expected = self.perf("script", "-f", "--ns", "--itrace=pwe", "-i",
                             self.shared("scenarios/power.data"),
                             env={"PERF_CONFIG": os.devnull}).stdout
        inferred = self.script("power-vm.data")
        self.assert_same_text(inferred.stdout, expected, "inferred")
        self.assertRegex(inferred.stderr.decode(), r"\A.*100:1.*intel-pt.tsc_art_ratio.*\n\Z")

        self.write(CLEAN)
        configured = self.script("power-vm.data")
        self.assert_same_text(configured.stdout, expected, "configured")
        self.assertEqual(configured.stderr, b"")

        self.write(CLEAN.replace("100:1", "50:1").replace("24", "12"))
        self.assertNotEqual(self.script("power-vm.data").stdout, expected)
        self.assert_same_text(self.script("power.data").stdout, expected, "recorded")

    def import_trace(self):
        (self.dir / "trace").write_bytes(b"\x02\x82" * 8 + b"\x02\x23")
        self.ptscope("import", "trace")

    def test_a_bad_value_names_its_file_line_and_form(self):
        self.import_trace()
        for value in ("= 100/1", '= "100:1', "100:1", ""):
            with self.subTest(value):
                self.write(f"[colors]\r\ntop = red\r\n[intel-pt]\r\ntsc_art_ratio {value}\r\n")
                self.assert_refused(["script"], f"{self.file}:4:", "intel-pt.tsc_art_ratio", "N:D")

    def test_other_variables_are_left_alone_but_a_near_miss_is_noted(self):
        self.import_trace()
        self.write("[intel-pt]\nall-switch-events = 7up\n[report]\nmax-loops = x\n")
        self.assertEqual(self.ptscope("script").stderr, b"")
        self.write("[intel-pt]\ntsc-art-ratio = 100:1\n")
        self.assertIn(b":2: ignoring intel-pt.tsc-art-ratio", self.ptscope("script").stderr)
