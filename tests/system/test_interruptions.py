"""A recording survives SIGKILL and a full disk under the software source. So does the command.

tests/kernel has the same for the kernel's rings.
"""

import os
import resource
import signal

from tracing import PHASES, TracingCase, is_alive


def room_for(size):
    """Writes past it fail as on a full disk, with EFBIG for ENOSPC."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class SoftwareSource(TracingCase):
    def read_unfinished(self, *arguments):
        """What ptscope reads, which stock perf must read from the repaired copy."""
        self.assertEqual((self.dir / "perf.data").stat().st_mode & 0o777, 0o600)
        done = self.ptscope("script", *arguments)
        self.assertRegex(done.stderr, rb"\A.*unfinished.*\n\Z")
        self.ptscope("repair", "-o", "copy")
        self.assert_same_text(self.perf("script", "-i", "copy", *arguments).stdout, done.stdout)
        return done.stdout

    def test_sigkill(self):
        self.addCleanup(os.umask, os.umask(0))
        recorder, pid = self.start_recording("sh", "-c", f"'{PHASES}' waits; :")
        self.wait_until(
            lambda: b"phase_a" in self.ptscope("script", "--itrace=c", status=None).stdout,
            "the trace is in the file")
        recorder.kill()
        recorder.wait()
        self.assertTrue(is_alive(pid))
        os.kill(pid, signal.SIGTERM)
        recorder.communicate(timeout=60)  # its pipes close once the shell has run on to its end
        self.assertIn(b"phase_a", self.read_unfinished("--itrace=ce", "-F", "tid,addr,ip,sym"))
        self.assertIn(bytes(PHASES), self.ptscope("buildid-list").stdout)

    def test_a_full_disk(self):
        script = "n=0; while [ $n -lt 200000 ]; do n=$((n + 1)); done; sleep 0; echo $n"
        done = self.record("sh", "-c", script, status=1, preexec_fn=room_for(200_000), timeout=60)
        self.assertRegex(done.stderr, b"cannot write perf.data: File too large\n$")
        self.assertEqual(done.stdout, b"200000\n")
        self.assertGreater(self.read_unfinished("--itrace=i1000ie", "-F", "ip").count(b"\n"), 100)
        self.perf("script", "--itrace=e")
