"""What the tests of `record` share, on the real kernel and on the mock."""

import os
import select
import shutil

from harness import Case

PATIENCE = 120  # seconds, and only so that a hang is a failure


class RecorderCase(Case):
    def require_events(self, *events, wrapper=()):
        """Skips the test unless stock perf can count the events here."""
        if not shutil.which("perf"):
            self.skipTest("perf is not installed")
        done = self.execute(*wrapper, "perf", "stat", "-e", ",".join(events), "true", status=None)
        if done.returncode or b"<not supported>" in done.stderr:
            self.skipTest(f"this kernel does not give this user {', '.join(events)}")

    def script(self, *arguments, path="perf.data"):
        """Stock perf's output, as the words of each line."""
        text = self.perf("script", "-i", path, *arguments).stdout.decode()
        return [line.split() for line in text.splitlines()]

    def control_options(self):
        """Makes the FIFOs for `command`, and returns the options that name them."""
        self.channel = []
        for name in "commands", "replies":
            os.mkfifo(self.dir / name)
            self.channel.append(os.open(self.dir / name, os.O_RDWR))
            self.addCleanup(os.close, self.channel[-1])
        return "--control", "fifo:commands,replies"

    def command(self, line):
        os.write(self.channel[0], f"{line}\n".encode())
        self.assertTrue(select.select(self.channel[1:], [], [], PATIENCE)[0], "no reply")
        self.assertEqual(os.read(self.channel[1], 100), b"ack\n\0")
