"""Runs the recorder on the mock kernel, and makes up a program's trace for it."""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, PTSCOPE
from ptgen import image, packets
from recorder import PATIENCE, RecorderCase

from . import sysfs
from .kernel import Kernel, Thread

SHIM = BUILD / "tests/libmock_shim.so"

PROGRAM = """
.globl work, other
.type work, @function
work:   jz skip
slow:   nop
skip:   jc work
done:  syscall
.size work, . - work
.type other, @function
other:  ret
.size other, . - other
"""


class MockCase(RecorderCase):
    """`start` runs a recorder, `run_code` gives it trace, and `finish` ends the command."""

    def setUp(self):
        super().setUp()
        if not SHIM.exists():
            self.skipTest("the mock kernel is built for x86-64 only")
        self.random = random.Random(1)
        self.proc = self.dir / "root/proc"
        self.tracefs = sysfs.write_tracefs(self.dir / "tracefs")
        self.use_pmus(intel_pt=sysfs.pt_pmu(), cpu=sysfs.core_pmu())

    def use_pmus(self, **pmus):
        self.sysfs = sysfs.write_sysfs(Path(tempfile.mkdtemp(dir=self.dir)), **pmus)

    @property
    def trees(self):
        return {"SYSFS_PATH": str(self.sysfs), "TRACEFS_PATH": str(self.tracefs)}

    def build_program(self):
        self.image = image.build(self.dir / "program", PROGRAM, 0x10000000)

    def launch(self, *command, kernel=None, **options):
        """Starts a program on a new mock kernel, whose options are `kernel`."""
        self.kernel = Kernel(**(kernel or {}))
        self.addCleanup(self.kernel.shut_down)
        sysfs.write_files(self.proc, {"sys/kernel/perf_event_paranoid": -1,
                                      "sys/kernel/perf_event_max_sample_rate": 100000})
        if not (self.proc / "kallsyms").exists():
            sysfs.write_files(self.proc, {"kallsyms": "ffffffff81000000 T _text\n"
                                                      "ffffffff81001000 T _etext"})
        # Stock perf looks for the CPUs in /sys, whatever SYSFS_PATH says.
        self.proc.with_name("sys").unlink(missing_ok=True)
        self.proc.with_name("sys").symlink_to(self.sysfs)
        far_end = self.kernel.far_end.fileno()
        environment = {
            **os.environ, **self.trees, "HOME": str(self.dir), "LC_ALL": "C",
            "LD_PRELOAD": str(SHIM), "ASAN_OPTIONS": "verify_asan_link_order=0",
            "PERF_CONFIG_NOSYSTEM": "1",
            "MOCK_SOCKET": str(far_end), "MOCK_ROOT": str(self.proc.parent),
            "MOCK_RELEASE": "{}.{}.0".format(*self.kernel.version)}
        self.process = subprocess.Popen(
            [str(word) for word in command], cwd=self.dir, env=environment, stdin=subprocess.PIPE,
            stderr=subprocess.PIPE, pass_fds=(far_end,), **options)
        self.addCleanup(self.process.__exit__, None, None, None)
        self.addCleanup(self.process.kill)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_ended = self.process.poll() is not None
            with self.kernel.lock:
                if condition():
                    return
            if has_ended:
                self.fail(f"the recorder ended early: {self.process.stderr.read().decode()}")
            self.assertLess(time.monotonic(), deadline, "the recorder does not respond")
            time.sleep(0.001)

    def start(self, *arguments, **options):
        """Returns once the recorder waits for data. The command runs until `finish`."""
        self.launch(PTSCOPE, "record", *arguments, "cat", **options)
        self.wait_until(lambda: self.kernel.polls)

    def start_program(self, *arguments, **options):
        """Like `start`, and the command seems to be our program. Returns its thread."""
        self.build_program()
        self.start(*arguments, **options)
        thread = self.execute_command()
        with self.kernel.lock:
            self.kernel.map(thread, self.image)
        return thread

    def execute_command(self):
        """The mock cannot see the real exec(), so this stands for it. Returns the thread."""
        with self.kernel.lock:
            pid = max(event.tid for event in self.kernel.events.values())
            self.kernel.execute(Thread(pid, pid, 0), "program")
        return Thread(pid, pid, 0)

    def finish(self):
        """Ends the command. Returns what the recorder said."""
        message = self.process.communicate(timeout=PATIENCE)[1].decode()
        self.assertEqual(self.process.returncode, 0, message)
        return message

    def refusal(self, *arguments, **kernel):
        """The one line with which the recorder gives up on a kernel."""
        self.launch(PTSCOPE, "record", *arguments, "true", kernel=kernel)
        message = self.process.communicate(timeout=PATIENCE)[1].decode()
        self.assertGreater(self.process.returncode, 0, message)
        self.assertEqual(message.count("\n"), 1, message)
        self.assertFalse((self.dir / "perf.data").exists())
        return message

    def make_trace(self, extra):
        """One run of `work` with random branches: the packets, and the instructions' addresses."""
        labels = self.image.labels
        outcomes, addresses = [], []
        for left in reversed(range(200)):
            skips = self.random.random() < 0.5
            outcomes += [skips, left > 0]
            addresses += [labels["work"], *[labels["slow"]] * (not skips), labels["skip"]]
        data = packets.PSB + packets.tsc(self.kernel.tick()) + packets.mode_exec(64)
        data += packets.PSBEND + packets.ip(packets.TIP_PGE, labels["work"]) + extra
        data += b"".join(packets.tnt(outcomes[i:i + 6]) for i in range(0, len(outcomes), 6))
        return data + packets.ip(packets.TIP_PGD), addresses + [labels["done"]]

    def run_code(self, thread, extra=b""):
        """Returns (tid, address) for each instruction. `extra` is packets to go among them."""
        with self.kernel.lock:
            data, addresses = self.make_trace(extra)
            self.kernel.trace(thread, data)
        return [(thread.tid, address) for address in addresses]

    def decoded(self):
        """(tid, address) for each instruction that stock perf finds."""
        rows = self.script("--itrace=i1i", "-F", "tid,ip")
        return [(int(tid), int(ip, 16)) for tid, ip in rows]

    def assert_same_run(self, actual, expected):
        self.assertTrue(expected)
        self.assert_same_text(*("".join(f"{row}\n" for row in rows) for rows in (actual, expected)))
