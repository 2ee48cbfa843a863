"""A recording survives SIGKILL and a full disk, from either source. So does the command."""

import os
import resource
import signal

from mock_kernel.case import MockCase
from tracing import PHASES, TracingCase, is_alive

INSTRUCTIONS = "--itrace=i1i", "-F", "tid,ip"


def room_for(size):
    """Writes past it fail as on a full disk, with EFBIG for ENOSPC."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class Checks:
    def read_unfinished(self, *arguments):
        """What ptscope reads, which stock perf must read from the repaired copy."""
        self.assertEqual((self.dir / "perf.data").stat().st_mode & 0o777, 0o600)
        done = self.ptscope("script", *arguments)
        self.assertRegex(done.stderr, rb"\A.*unfinished.*\n\Z")
        self.ptscope("repair", "-o", "copy")
        self.assert_same_text(self.perf("script", "-i", "copy", *arguments).stdout, done.stdout)
        return done.stdout


class SoftwareSource(Checks, TracingCase):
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


class KernelSource(Checks, MockCase):
    def rows(self):
        lines = self.read_unfinished(*INSTRUCTIONS).splitlines()
        return [(int(tid), int(ip, 16)) for tid, ip in map(bytes.split, lines)]

    def test_sigkill(self):
        for layout in (), ("-z",):
            with self.subTest(layout):
                thread = self.start_program("-m", "1,2", *layout)
                served = []
                for _ in range(3):
                    served += self.run_code(thread, 9000)
                    ring = self.kernel.tracer(thread).ring
                    self.wait_until(lambda: ring.unread_trace == 0)
                self.process.kill()
                self.assertEqual(self.process.wait(), -signal.SIGKILL)
                self.assert_same_run(self.rows(), served)

    def test_a_full_disk(self):
        limit = 20_000
        self.build_program()
        self.start("-m", "1,2")
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        thread = self.execute_command()
        with self.kernel.lock:
            self.kernel.map(thread, self.image)
            ring = self.kernel.tracer(thread).ring  # the recorder may turn it off at any drain
        served, drained = [], 0
        while (self.dir / "perf.data").stat().st_size < limit:
            drained = len(served)
            served += self.run_code(thread, 9000)
            self.wait_until(lambda: ring.unread_trace == 0
                            or (self.dir / "perf.data").stat().st_size == limit)
        self.assertIn("File too large", self.finish(thread, status=1))
        rows = self.rows()
        self.assertGreaterEqual(len(rows), drained)
        self.assert_same_run(rows, served[:len(rows)])
        self.assert_same_run(self.decoded()[:drained], served[:drained])
