"""A mistake gets one clear line on stderr, and a status that is not 0."""

from harness import Case


class BadInput(Case):
    def test_commands(self):
        self.assert_refused([], "no command")
        self.assert_refused(["scrip"], "scrip")

    def test_files(self):
        (self.dir / "empty").touch()
        (self.dir / "text").write_text("not a recording, though long enough for a header\n" * 9)
        (self.dir / "folder").mkdir()
        self.assert_refused(["script"], "perf.data", "No such file")
        self.assert_refused(["script", "-i", "empty"], "empty")
        self.assert_refused(["script", "-i", "text"], "text", "perf.data")
        self.assert_refused(["script", "-i", "folder"], "folder")
        self.assert_refused(["script", "-D", "-i", "text"], "text")

    def test_a_name_cannot_reach_the_terminal_raw(self):
        self.assert_refused(["script", "-i", "a\x1b[2J\nb"], "a\\x1b[2J\\x0ab")

    def test_options(self):
        for arguments, phrase in [
            (["--frobnicate"], "--frobnicate"),
            (["-Y"], "-Y"),
            (["--ns", "-Yf"], "'-Y'"),
            (["--jobs=1", "-fYf"], "'-Y'"),
            (["-i"], "needs a value"),
            (["--ns=1"], "takes no value"),
            (["--jobs", "0"], "--jobs"),
            (["--jobs", "two"], "two"),
            (["-F", "ip,nonsense"], "nonsense"),
            (["-F", "+ip,sym"], "+ or -"),
            (["--itrace=k"], "'k'"),
            (["--itrace=i5x"], "unit"),
            (["--itrace=g0"], "1024"),
            (["--itrace=s"], "skip"),
            (["--itrace=i99999999999999999999i"], "too large"),
            (["--cpu", "1,x"], "1,x"),
        ]:
            with self.subTest(arguments=arguments):
                self.assert_refused(["script", *arguments], phrase)
