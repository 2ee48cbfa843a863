"""Runs the commands of docs/users/tour.md as written, and expects the output that it shows.

Each section is a test. A line after `$ ` runs in bash, and one after `# ` on the mock kernel. What
follows it must be among the lines of its output, in order; spacing is free, and `...` stands for
anything. Numbers vary with the compiler, so but for those of source lines they are compared only
where the recording is made up.
"""

import os
import platform
import re
import shlex
import shutil
import unittest
from pathlib import Path

from attaching import may_attach
from harness import BUILD, ROOT
from mock_kernel import sysfs
from mock_kernel.case import MockCase

NUMBER = re.compile(r"(?<!\.c:)\b(?:0x)?[0-9a-f,.]*\d[0-9a-f,.]*\b")
TOOLS = [BUILD, *os.environ["PATH"].split(":"), *sorted(Path("/usr/lib").glob("llvm-*/bin"))]
PATH = ":".join(map(str, TOOLS))


def steps(section):
    """(prompt, command, lines shown) for each command."""
    found = []
    for line in re.findall(r"(?m)^    (.*\S.*)$", section):
        if line[:2] in ("$ ", "# "):
            found.append((line[0], line[2:], []))
        else:
            found[-1][2].append(line)
    return found


@unittest.skipUnless(platform.machine() == "x86_64", "the software source needs x86-64")
class Tour(MockCase):
    preamble = ""  # the commands so far that change the shell itself

    def setUp(self):
        super().setUp()
        self.without_pt = sysfs.write_sysfs(self.dir / "without-pt")

    def provide_redis(self):
        """Debian's redis-tools has the server under another name, and starts no service."""
        if not (server := shutil.which("redis-check-rdb")) or not may_attach():
            self.skipTest("redis-tools is not installed, or Yama lets only root attach")
        (self.dir / "redis-server").symlink_to(server)
        self.addCleanup(self.execute, "redis-cli", "-s", "redis.sock", "shutdown", status=None)

    def run_in_bash(self, command):
        program = command.split()[0]
        if program in ("perf2bolt", "llvm-bolt") and not shutil.which(program, path=PATH):
            self.skipTest(f"the commands from {program} on, which is not installed")
        if program == "redis-server":
            self.provide_redis()
        status = re.search(r"# status (\d+)$", command)
        if program in ("export", "unset") or program.endswith("()"):
            self.preamble += f"{command}\n"
        # The page shows the software source, so PT is hidden on a machine that has it.
        env = {"PATH": f"{PATH}:{self.dir}", "PYTHONDONTWRITEBYTECODE": "1",
               "SYSFS_PATH": str(self.without_pt)}
        return self.execute("bash", "-c", self.preamble + command,
                            status=int(status[1]) if status else 0, env=env).stdout.decode()

    def run_on_the_mock(self, command):
        words = shlex.split(command)
        self.assertEqual(words[:2], ["ptscope", "record"])
        self.launch(BUILD / "ptscope", *words[1:])
        self.finish()
        self.assertIn(b"intel_pt", self.ptscope("evlist").stdout)

    def assert_shows(self, output, shown, is_exact):
        def plain(line):
            return " ".join((line if is_exact else NUMBER.sub("N", line)).split())

        lines = map(plain, output.splitlines())
        for line in shown:
            pattern = ".*".join(re.escape(plain(part)) for part in line.split("..."))
            if line != "...":
                self.assertTrue(any(re.fullmatch(pattern, ours) for ours in lines),
                                f"{line!r} is not in its place in:\n{output}")

    def follow(self, section):
        for name in "examples", "tests":
            (self.dir / name).symlink_to(ROOT / name)
        self.assertTrue(steps(section))
        for prompt, command, shown in steps(section):
            if prompt == "#":
                self.run_on_the_mock(command)
            else:
                self.assert_shows(self.run_in_bash(command), shown, "ptgen" in section)


def add_test(section):
    name = re.sub(r"\W+", "_", section.partition("\n")[0].lower())
    setattr(Tour, f"test_{name}", lambda self: self.follow(section))


for text in (ROOT / "docs/users/tour.md").read_text().split("\n## ")[1:]:
    add_test(text)
