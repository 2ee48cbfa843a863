"""A traced command behaves as it would untraced, or the user is told why not."""

import json
import os
import shutil
import signal
import struct

from harness import PTSCOPE
from tracing import (MACHINE, PHASES, RECORD, SIGNALS, SOURCES, TracingCase, about_the_tracer,
                     is_alive)

THREADED_PYTHON = """
import _thread
results, locks = [], [_thread.allocate_lock() for _ in range(3)]
def work(n):
    results.append(sum(range(5000 * n)))
    locks[n].release()
for n, lock in enumerate(locks):
    lock.acquire()
    _thread.start_new_thread(work, (n,))
for lock in locks:
    lock.acquire()
print(sorted(results))
"""


def program_32_bit():
    """An i386 executable that exits with status 6."""
    base, headers = 0x8048000, 52 + 32
    code = bytes.fromhex("b801000000 bb06000000 cd80")
    size = headers + len(code)
    return (struct.pack("<4s3B9xHHIIIII6H", b"\x7fELF", 1, 1, 1, 2, 3, 1, base + headers, 52, 0, 0,
                        52, 32, 1, 0, 0, 0)
            + struct.pack("<8I", 1, 0, base, base, size, size, 5, 4096) + code)


@about_the_tracer
class RealPrograms(TracingCase):
    def check(self, program, *arguments, **settings):
        self.need(program)
        self.assert_runs_as_untraced(program, *arguments, **settings)
        self.assert_no_trace_errors()

    def test_xz_with_two_threads(self):
        self.check("xz", "-T2", "-0", "--block-size=4096", input=bytes(range(256)) * 50)

    def test_threaded_python(self):
        self.check("/usr/bin/python3", "-I", "-S", "-c", THREADED_PYTHON)

    def test_sqlite(self):
        self.check("sqlite3", ":memory:", "create table t(a); insert into t values (1), (2);"
                                          "select sum(a) from t")

    def test_git(self):
        self.check("git", "diff", "--no-index", SOURCES / "accesses.s", SOURCES / "branches.s")

    def test_make_and_gcc(self):
        (self.dir / "one.c").write_text("int one(void) { return 1; }\n")
        self.check("make", "--always-make", "one.o", env={"CC": "gcc", "MAKEFLAGS": ""})

    def check_runtime(self, program, *arguments):
        """Stock perf would need the generated code injected first."""
        self.need(program)
        self.assert_runs_as_untraced(program, *arguments)
        self.assertEqual(self.ptscope("script", "--itrace=e").stdout, b"")

    def test_the_jvm(self):
        self.check_runtime("java", "-XX:-UsePerfData", "-version")

    def test_node(self):
        self.check_runtime("node", "-p", "let n = 0; for (let i = 0; i < 3e5; i++) n += i % 7; n")


@about_the_tracer
class Behaviour(TracingCase):
    """Each mode of these programs prints what it observes, which must be what it does untraced."""

    def check(self, program, *modes):
        for mode in modes:
            with self.subTest(mode):
                traced = self.assert_runs_as_untraced(program, mode)
                self.assertTrue(traced.stdout)
                self.assertEqual(self.ptscope("script", "--itrace=e").stdout, b"")

    def test_signals(self):
        self.check(SIGNALS, "masks", "actions", "restarts", "queued_in_order", "cancels",
                   "nests_on_the_alternate_stack", "survives_overflow", "returns_to_no_address",
                   "stops_and_continues", "has_a_full_queue", "is_sent_the_signal_of_a_fault")

    def test_the_processor(self):
        self.check(MACHINE, "rounds", "identifies_the_processor", "serialises_with_iret",
                   "patches_the_next_instruction", "patches_through_a_pointer",
                   "reaches_far_data", "checks_alignment")

    def test_the_kernel(self):
        self.check(MACHINE, "shares_memory_with_a_child", "has_many_threads",
                   "prefixes_a_system_call", "writes_to_its_mapped_file")

    def test_the_32_bit_system_calls(self):
        if self.execute(MACHINE, "uses_the_old_interface", status=None).returncode:
            self.skipTest("the kernel has none")
        self.check(MACHINE, "uses_the_old_interface")

    def test_the_vdso_is_traced(self):
        self.assert_traces_exactly(MACHINE, "reads_the_clock")
        self.assertIn([b"([vdso])"], [line.split()[1:] for line in self.perf(
            "script", "--itrace=b", "-F", "ip,dso").stdout.splitlines()])


class Surroundings(TracingCase):
    def test_the_process_is_the_programs_own(self):
        self.assert_runs_as_untraced(
            "sh", "-c", "readlink /proc/$$/exe; cat /proc/$$/comm /proc/$$/cmdline; ls /proc/$$/fd;"
                        "grep -E 'TracerPid|Threads|SigBlk|SigIgn' /proc/self/status")

    def test_limits_reach_a_child(self):
        self.assert_runs_as_untraced("sh", "-c",
                                     "ulimit -n 8; ulimit -s 4096; cat /proc/self/limits")

    def test_the_environment_is_untouched(self):
        for extra in {}, {"LD_PRELOAD": ""}:
            with self.subTest(extra):
                self.assert_runs_as_untraced("sh", "-c", "env; env -i env; exec env", env=extra)

    def test_no_temporary_folder_is_needed(self):
        self.assert_runs_as_untraced("cat", "/proc/self/cmdline", env={"TMPDIR": "/no/such/folder"})

    def test_a_program_keeps_its_name(self):
        traced = self.assert_runs_as_untraced("sh", "-c", "echo $0; ls --no-such-option")
        self.assertIn(b"\nls: ", traced.stderr)

    def test_a_thread_gets_the_name_that_another_gives_it(self):
        if b"does not allow" in self.record(MACHINE, "names_a_thread").stderr:
            self.skipTest("the kernel's software events are not allowed here")
        self.assertIn(["named"], self.rows("c", "comm"))

    def test_no_descriptor_is_in_the_way(self):
        self.assert_runs_as_untraced(
            "sh", "-c", "for n in 3 4 5 6 7 8 9; do test -e /dev/fd/$n && echo $n; done; "
                        "exec 3>&1 4>&1 5>&1 6>&1 7>&1 8>&1 9>&1; exec echo fine")

    def test_the_signal_mask_is_inherited(self):
        self.assert_runs_as_untraced("sh", "-c", "kill -USR2 $$; echo survived")

    def test_the_file_looks_like_perfs(self):
        self.record("true")
        self.assertEqual(os.listdir(self.dir), ["perf.data"])
        self.assertEqual(self.perf("evlist").stdout.split()[:2], [b"intel_pt//u", b"dummy:u"])
        self.assertIn(b"config: 0x300e601", self.perf("evlist", "-v").stdout)
        self.assertIn(b"/true\n", self.perf("buildid-list").stdout)
        self.assertEqual(self.perf("script", "--itrace=b").stderr, b"")


class Obstacles(TracingCase):
    def create(self, name, contents, mode=0o755):
        (self.dir / name).write_bytes(contents)
        (self.dir / name).chmod(mode)
        return f"./{name}"

    def assert_not_recorded(self, command, *phrases):
        self.assert_refused((*RECORD, "--", command), *phrases)
        self.assertFalse((self.dir / "perf.data").exists())

    def test_a_missing_command(self):
        self.assert_not_recorded("no-such-command", "no-such-command")
        self.assert_not_recorded(self.create("script", b"#!/no/such/shell\n"), "/no/such/shell")
        self.assert_not_recorded(self.create("loop", b"#!./loop\n"), "too many levels")

    def test_a_32_bit_program(self):
        self.assert_not_recorded(self.create("old", program_32_bit()), "32-bit", "64-bit build")

    def test_a_setuid_program(self):
        program = self.create("mighty", PHASES.read_bytes(), 0o4755)
        self.assert_not_recorded(program, "setuid", "copy")

    def test_such_a_child_runs_untraced(self):
        with open(shutil.which("echo"), "rb") as echo:
            self.create("mighty", echo.read(), 0o4755)
        traced = self.record("sh", "-c", "./mighty one; exec ./mighty two")
        self.assertEqual(traced.stdout, b"one\ntwo\n")
        self.assertRegex(traced.stderr, rb"^.*\n.*untraced: ./mighty is setuid.*\n$")
        self.assert_no_trace_errors()
        gap, = json.loads(self.ptscope("check", "--json", status=1).stdout)["gaps"]
        self.assertEqual((gap["cause"], gap["count"]), ("untraced", 2))

    def test_a_process_that_meets_one_goes_on_untraced(self):
        for mode, phrase in (("uses_gs", b"GS segment"), ("uses_seccomp", b"seccomp filter"),
                             ("uses_the_trap_flag", b"trap flag")):
            with self.subTest(mode):
                traced = self.record(MACHINE, mode)
                self.assertEqual(traced.stdout, b"slept 0\nhandled\n")
                self.assertRegex(traced.stderr, b"^.*\n.*untraced: machine .*" + phrase + b".*\n$")
                self.assert_no_trace_errors()
                self.assertIn(phrase, self.ptscope("check", status=1).stdout)
                self.assertRegex(self.ptscope("tail").stdout, b"went on untraced.*" + phrase)
                self.assertRegex(self.ptscope("profile").stderr, phrase + rb"(?s:.*) \d gap")

    def test_restartable_sequences(self):
        self.execute("gcc", "-xc", "-", "-o", "restarts", input=b"""
            __attribute__((section("__rseq_cs"), used)) static char descriptor[32] = {1};
            int main(void) { return 5; }""")
        self.assertIn(b"restartable sequences", self.record("./restarts", status=5).stderr)

    def test_too_little_address_space(self):
        traced = self.record("sh", "-c", "ulimit -v 16000; exec echo fine")
        self.assertEqual(traced.stdout, b"fine\n")
        self.assertIn(b"ulimit -v", traced.stderr)

    def test_a_missing_tracer(self):
        alone = shutil.copy(PTSCOPE, self.dir)
        message = self.execute(alone, *RECORD, "true", status=1).stderr
        self.assertRegex(message, b"^[^\n]*needs ptscope-tracer[^\n]*\n$")


class Endings(TracingCase):
    def test_a_killed_command_leaves_its_trace(self):
        recorder, pid = self.start_recording(PHASES, "waits")
        os.kill(pid, signal.SIGKILL)
        self.assertEqual(recorder.wait(), 128 + signal.SIGKILL)
        self.assertEqual(self.phases(), "a")

    def test_a_signal_to_the_recorder_ends_the_command(self):
        recorder, pid = self.start_recording(PHASES, "waits")
        recorder.send_signal(signal.SIGINT)
        self.assertEqual(recorder.wait(), 128 + signal.SIGTERM)
        self.assertFalse(is_alive(pid))
        self.assertEqual(self.phases(), "a")

    def test_a_child_may_outlive_the_command(self):
        os.mkfifo(self.dir / "go")
        recorder, _ = self.start_recording("sh", "-c", "(read x < go; exec echo later) & echo 1")
        self.assertEqual(recorder.wait(), 0)
        (self.dir / "go").write_text("\n")
        output, message = recorder.communicate()
        self.assertEqual(output, b"later\n")
        self.assertIn(b"no longer traced", message)
        self.assertIn(b"process cut off: 1 gap", self.ptscope("check", status=1).stdout)
        self.assert_no_trace_errors()
