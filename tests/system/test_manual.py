"""Holds every command to one shape: its help, its page, and what it says to a mistyped word."""

import os
import re
import shlex

from harness import ROOT, Case

LONG_OPTION = re.compile(r"(?<![\w-])--(\[no-\])?([a-zA-Z][\w-]*)")
# Described once, on the page of script.
SHARED_OPTIONS = {"--help"} | {
    f"--{name}"
    for name in re.findall(r'\{"([\w-]+)", ', (ROOT / "src/cli/input_options.h").read_text())}


def options_named(text):
    names = set()
    for negation, name in LONG_OPTION.findall(text):
        names |= {f"--{name}", f"--no-{name}"} if negation else {f"--{name}"}
    return names


class Manual(Case):
    def text(self, *arguments):
        return self.ptscope(*arguments).stdout.decode()

    def commands(self):
        names = self.text("--list-cmds").split()
        self.assertIn("record", names)
        return [name for name in names if name != "help"]

    def options(self, command):
        return set(self.text(command, "--list-opts").split())

    def test_help_has_a_usage_and_an_example(self):
        for command in self.commands():
            with self.subTest(command):
                text = self.text(command, "--help")
                self.assertEqual({self.text(command, "-h"), self.text("help", command)}, {text})
                self.assertTrue(text.startswith(f"usage: ptscope {command}"))
                self.assertLessEqual(max(map(len, text.splitlines())), 100)
                example = re.search(rf"^example: ptscope ({command}\b.*)$", text, re.M)
                self.assertTrue(example, "no example")
                # Options are checked in order, so a last --help is reached only past good ones.
                words = re.split(r" (?:--|\||>|&&) ", example[1])[0]
                self.assertEqual(self.text(*shlex.split(words), "--help"), text)

    def test_a_page_opens_with_the_summary_and_the_usage(self):
        overview = self.text("--help")
        for command in self.commands():
            with self.subTest(command):
                summary = re.search(rf"^  {command} +(.*)$", overview, re.M)[1]
                usage = self.text(command, "--help").split("\n\n")[0]
                expected = f"# {command}: {summary}\n\n" + re.sub(r"(?m)^.{7}", "    ", usage)
                page = (ROOT / f"docs/commands/{command}.md").read_text()
                self.assertEqual("\n\n".join(page.split("\n\n")[:2]), expected)

    def test_every_option_is_described(self):
        for command in self.commands():
            with self.subTest(command):
                page = (ROOT / f"docs/commands/{command}.md").read_text()
                described = options_named(page + self.text(command, "--help"))
                exempt = {"--help"} if command == "script" else SHARED_OPTIONS
                self.assertEqual(self.options(command) - described - exempt, set())

    def test_help_names_only_options_that_exist(self):
        for command in self.commands():
            with self.subTest(command):
                lines = re.findall(r"(?m)^ +-.*", self.text(command, "--help"))
                named = {name for name in options_named("\n".join(lines)) if "KIND" not in name}
                self.assertEqual(named - self.options(command), set())

    def test_a_mistyped_command_gets_a_suggestion(self):
        for command in self.commands():
            swapped = command[0] + command[2] + command[1] + command[3:]
            for words in [swapped], ["help", swapped], [command + "s"]:
                self.assert_refused(words, f"did you mean '{command}'?")
        self.assert_refused(["--verison"], "did you mean '--version'?")
        self.assert_refused(["xylophone"], "unknown command 'xylophone'; see 'ptscope --help'")

    def test_a_mistyped_option_gets_a_suggestion(self):
        for command in self.commands():
            option = max(sorted(self.options(command)), key=len)
            for typed in option + "q", option[:3] + option[4:] + "=1":
                self.assert_refused([command, typed], f"'{typed}'; did you mean '{option}'?")

    def test_other_slips_are_named(self):
        for words, phrase in (
                (["script", "--call"], "did you mean '--call-ret-trace' or '--call-trace'?"),
                (["config", "-user"], "'-u'; did you mean '--user'?"),
                (["script", "--xylophone"], "'--xylophone'; see 'ptscope script --help'"),
                (["script", "--" + "x" * 5000], "unknown option"),
                (["script", "-vZv"], "unknown option '-Z'"),
                (["script", "--ns", "-i"], "'-i' needs a value"),
                (["script", "--ns=1"], "'--ns' takes no value"),
                (["script", "--stitch-lbr"], "'--stitch-lbr' is unsupported"),
                (["script", "--stich-lbr"], "see 'ptscope script --help'")):
            self.assert_refused(words, phrase)

    def test_a_pipe_that_nobody_meant_is_explained(self):
        for command in "script", "profile":
            self.assert_refused([command], "is a pipe", "-i perf.data", input=b"echo next\n")
            self.assertNotIn(b"pipe", self.ptscope(command, "-i-", input=b"", status=1).stderr)

    def test_no_binary_output_goes_to_a_terminal(self):
        ours, terminal = os.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, terminal)
        for line in ("record -o - true", "inject", "repair -o -", "bundle -o -", "import x -o -",
                     "profile --partial -"):
            self.assert_refused(line.split(), "is a terminal", stdout=terminal)

    def test_every_link_leads_somewhere(self):
        def anchors(page):
            return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                    for title in re.findall(r"(?m)^#+ (.*)", page.read_text())}

        for page in *ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"):
            prose = re.sub(r"(?m)`[^`\n]*`|^    .*", "``", page.read_text())
            for path, anchor in re.findall(r"\]\(([^():#\s]*)#?([\w-]*)\)", prose):
                with self.subTest(page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_options_of_a_traced_command_are_its_own(self):
        self.assertIn("type", self.text("record", "--dry-run", "ls", "--help", "--xylophone"))
