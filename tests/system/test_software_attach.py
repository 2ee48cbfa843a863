"""The software source on processes that are running already."""

import ctypes
import json
import os
import random
import time
from pathlib import Path

from attaching import AttachingCase, Load
from harness import BUILD, PTSCOPE
from tracing import GENERATED, MACHINE, RECORD, about_the_tracer

ATTACHED = BUILD / "tests/traced/attached"
ROUNDS = int(os.environ.get("PTSCOPE_ATTACH_ROUNDS", 3))
PTRACE_SEIZE = 0x4206
SIGNAL_STATE = "SigBlk", "SigIgn", "SigCgt", "TracerPid"


class Threads(AttachingCase):
    def start(self, *arguments):
        self.process = self.spawn(ATTACHED, *arguments)
        self.pid = int(self.process.stdout.readline())
        self.assert_well()

    def assert_well(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        self.assertEqual(self.process.stdout.readline(), "well\n")

    def functions(self):
        answer = json.loads(self.ptscope("profile", "--json").stdout)
        return {row["name"] for row in answer["functions"] if row["self_instructions"]}

    def test_each_thread_is_traced_from_where_it_was(self):
        self.start()
        before = self.status(self.pid, *SIGNAL_STATE)
        recorder = self.attach("-p", self.pid, "--snapshot=e")
        self.assertEqual(self.status(self.pid, "TracerPid"), ["0"])
        self.assert_well()
        self.assert_well()  # by now each thread has come back from its first wait
        self.assertEqual(self.interrupt(recorder), "")
        self.assertFalse(self.has_tracer(self.pid))
        self.assertEqual(self.status(self.pid, *SIGNAL_STATE), before)
        self.assert_well()
        self.assert_no_trace_errors()
        self.assertLessEqual({"main", "computes", "waits_for_a_futex", "waits_in_epoll",
                              "waits_with_another_mask", "on_signal"}, self.functions())

    def test_one_thread_for_a_while(self):
        self.start()
        recorder = self.attach("-t", self.pid, "--", "head", "-c1")
        self.assert_well()
        recorder.stdin.close()
        self.finish(recorder)
        self.assertFalse(self.has_tracer(self.pid))
        self.assert_well()
        self.assertEqual({"main", "computes", "on_signal"} & self.functions(), {"main"})

    @about_the_tracer
    def test_the_recorder_is_killed_at_any_moment(self):
        # A recorder that has just stopped a thread cannot hide that from epoll_wait any more.
        self.start("interruptible")
        start = time.monotonic()
        self.interrupt(self.attach("-p", self.pid, "--snapshot"))
        rng, longest = random.Random(0), time.monotonic() - start
        for _ in range(10 * ROUNDS):
            recorder = self.spawn(PTSCOPE, *RECORD, "-p", self.pid, "--snapshot")
            time.sleep(rng.uniform(0, longest))
            recorder.kill()
            recorder.communicate()
            self.assert_well()
        self.wait_until(lambda: self.assert_well() or not self.has_tracer(self.pid), "it has left")

    def test_threads_that_sleep_leave_when_the_recorder_is_killed(self):
        self.start()
        before = self.status(self.pid, *SIGNAL_STATE)
        recorder = self.attach("-p", self.pid, "--snapshot")
        self.assert_well()
        recorder.kill()
        self.wait_until(lambda: not self.has_tracer(self.pid), "it has left")
        self.wait_until(lambda: self.status(self.pid, *SIGNAL_STATE) == before, "it is as before")
        self.assert_well()

    def test_a_second_recorder_is_refused(self):
        self.start()
        recorder = self.attach("-p", self.pid, "--snapshot")
        self.assert_refused((*RECORD, "-p", self.pid, "-o", "second"), "being recorded already")
        self.assert_well()
        self.interrupt(recorder)


class OddStates(AttachingCase):
    def start(self, *command):
        process = self.spawn(*command)
        pid = int(process.stdout.readline())
        self.wait_until(lambda: self.status(pid, "State") == ["S (sleeping)"], "it waits")
        return process

    def test_a_blocked_write_is_not_cut_short(self):
        process = self.start(MACHINE, "writes_at_length")
        self.interrupt(self.attach("-p", process.pid))
        self.assertEqual((len(process.stdout.read()), process.wait()), (1 << 20, 0))

    def test_code_that_was_patched_before(self):
        process = self.start(GENERATED, "is_patched_and_waits")
        recorder = self.attach("-p", process.pid)
        process.stdin.close()
        self.finish(recorder)
        self.assertEqual(self.ptscope("script", "--itrace=e").stdout, b"")
        branches = self.ptscope("script", "--itrace=b", "-F", "flags,ip,sym", "-S", "hooked")
        self.assertEqual(branches.stdout.count(b"jcc"), 10)

    def test_ptwrite_outlasts_the_recorder(self):
        recorder = self.spawn(PTSCOPE, *RECORD, MACHINE, "marks_requests_and_waits")
        recorder.stdout.readline()
        recorder.kill()
        recorder.wait()
        recorder.stdin.close()
        self.assertEqual(recorder.stdout.read(), "done\n")


class Refusals(AttachingCase):
    def test_a_sandbox_leaves_the_process_untouched(self):
        process = self.spawn(MACHINE, "waits_in_a_sandbox")
        pid = int(process.stdout.readline())
        self.wait_until(lambda: self.status(pid, "State") == ["S (sleeping)"], "it reads")
        maps = Path(f"/proc/{pid}/maps").read_text()
        self.assert_refused((*RECORD, "-p", pid), "seccomp")
        self.assertEqual(Path(f"/proc/{pid}/maps").read_text(), maps)
        self.assertFalse((self.dir / "perf.data").exists())
        process.stdin.close()
        self.assertEqual(process.wait(), 0)

    def test_binaries_are_cached_before_the_process_is_stopped(self):
        """That takes long for a large one. Here a debugger keeps the recorder from stopping it."""
        process = self.spawn("cat")
        self.assertEqual(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, process.pid, None, None), 0)
        self.assert_refused(("record", "--source=software", "-p", process.pid), "being traced")
        copies = [path.read_bytes() for path in self.dir.glob(".debug/.build-id/*/*/elf")]
        self.assertTrue(Path(f"/proc/{process.pid}/exe").read_bytes() in copies)
        process.stdin.close()
        self.assertEqual(process.wait(), 0)

    def test_no_such_process(self):
        self.assert_refused((*RECORD, "-p", 2**22), "no task")


@about_the_tracer
class Servers(AttachingCase):
    def assert_loses_nothing(self, pid, connect):
        """The recordings end in turn by Ctrl-C, by the end of a command, and by SIGKILL."""
        loads = [Load(connect(), first) for first in (0, 10**9)]

        def wait_for_answers():
            wanted = [load.answered + 20 for load in loads]
            self.wait_until(lambda: all(load.failure or load.answered > count
                                        for load, count in zip(loads, wanted)), "it answers")
            self.assertEqual([load.failure for load in loads], [None, None])

        for number in range(ROUNDS):
            wait_for_answers()
            recorder = self.attach("-p", pid, *(("--", "head", "-c1") if number % 3 == 1 else ()))
            wait_for_answers()
            if number % 3 == 2:
                recorder.kill()
                recorder.communicate()
                continue
            recorder.stdin.close()
            self.assertEqual(self.finish(recorder) if number % 3 else self.interrupt(recorder), "")
            self.assertFalse(self.has_tracer(pid))
            self.assertEqual(self.ptscope("script", "--itrace=e").stdout, b"")
        wait_for_answers()
        for load in loads:
            load.is_wanted = False
            load.join()

    def test_redis(self):
        self.assert_loses_nothing(*self.start_redis())

    def test_nginx(self):
        self.assert_loses_nothing(*self.start_nginx())

    def test_go(self):
        self.assert_loses_nothing(*self.start_go())

    def test_java(self):
        self.assert_loses_nothing(*self.start_java())
