"""`record` on this machine's own kernel. Each test skips where that refuses its events."""

import os
import resource
import signal
import subprocess
from collections import Counter
from pathlib import Path

from harness import PTSCOPE
from recorder import PATIENCE, RecorderCase

# Each byte of input, or else the one run, makes 200 stores and 200 system calls.
SOURCE = """
#include <unistd.h>
volatile long counter;
__attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 100000; i++); }
__attribute__((noinline)) void work(void)
{
    for (int i = 0; i < 200; i++) {
        spin();
        counter = getppid();
    }
}
int main(int argc, char **argv)
{
    if (argc == 1)
        return work(), 3;
    for (char byte; read(0, &byte, 1) > 0; write(1, &byte, 1))
        work();
}
"""
MOUNT_TRACEFS = ("unshare", "--mount", "sh", "-c",
                 'mount -t tracefs nodev /sys/kernel/tracing && exec "$@"', "sh")


class LiveCase(RecorderCase):
    def build_program(self, *options):
        (self.dir / "work.c").write_text(SOURCE)
        self.execute("gcc", "-O0", "-no-pie", "-Wl,--build-id", *options, "-o", "work", "work.c")

    def spawn(self, *command, **options):
        environment = {**os.environ, "HOME": str(self.dir)}
        process = self.enterContext(subprocess.Popen(
            [str(word) for word in command], cwd=self.dir, env=environment,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0,
            **options))
        self.addCleanup(process.kill)
        return process

    def work_once(self, process):
        process.stdin.write(b"!")
        self.assertEqual(process.stdout.read(1), b"!")


class Live(LiveCase):
    def setUp(self):
        super().setUp()
        self.require_events("cpu-clock:u", "mem:0x1000:w:u")
        self.build_program()
        symbols = self.execute("nm", "work").stdout.decode().split()
        self.stores = f"mem:0x{symbols[symbols.index('counter') - 2]}:w:u"

    def stores_in(self, path="perf.data"):
        """Counts the samples, which must all be named right."""
        rows = self.script("-F", "comm,ip,sym", path=path)
        self.assertLessEqual({(row[0], row[2]) for row in rows}, {("work", "work")})
        return len(rows)

    def tracefs_wrapper(self):
        wrapper = () if os.path.exists("/sys/kernel/tracing/README") else MOUNT_TRACEFS
        self.require_events("syscalls:sys_enter_getppid", wrapper=wrapper)
        return wrapper

    def test_three_sample_types_together(self):
        clock, call = "cpu-clock/call-graph=fp/u", "syscalls:sys_enter_getppid"
        self.execute(*self.tracefs_wrapper(), PTSCOPE, "record", "-e", clock, "-e", call,
                     "-e", self.stores, "./work", status=3)
        attrs = self.perf("evlist", "-v").stdout.decode().splitlines()[:3]
        self.assertEqual(len({line.split("sample_type: ")[1].split(",")[0] for line in attrs}), 3)

        rows = self.script("-F", "event,ip,sym", "--hide-call-graph")
        found = Counter((row[0][:-1], row[-1]) for row in rows)
        self.assertEqual(found[self.stores, "work"], 200)
        self.assertEqual(sum(count for (event, _), count in found.items() if event == call), 200)
        self.assertGreater(found[clock, "spin"], 0)
        chains = self.perf("script", "-F", "ip,sym").stdout.decode()
        self.assertRegex(chains, r"spin\n.* work\n.* main\n")

    def test_tracepoint_patterns_filters_and_pipe(self):
        arguments = ("-e", "syscalls:sys_enter_writ[e]", "--filter", "count == 3", "-o", "-",
                     "sh", "-c", "echo ab; echo abc")
        data = self.execute(*self.tracefs_wrapper(), PTSCOPE, "record", *arguments).stdout
        text = self.perf("script", "-i", "-", input=data).stdout.decode()
        self.assertEqual(text.count("sys_enter_write"), 1)
        self.assertRegex(text, "count(: 0x0*|=)3")

    def test_layouts(self):
        for options in (), ("--per-thread",), ("-z",), ("-d", "-I", "--switch-events"):
            with self.subTest(options):
                self.ptscope("record", "-e", self.stores, *options, "./work", status=3)
                self.assertEqual(self.stores_in(), 200)

    def test_children(self):
        for options, expected in ((), 400), (("--no-inherit",), 0):
            self.ptscope("record", "-e", self.stores, *options, "sh", "-c", "./work; ./work; :")
            self.assertEqual(self.stores_in(), expected)

    def test_overwrite_keeps_the_last(self):
        one_ring = "taskset", "-c", min(os.sched_getaffinity(0))
        self.ptscope("record", "-m1", "-e", self.stores[:-2] + "/overwrite/u", *one_ring, "./work",
                     status=3)
        self.assertEqual(self.stores_in(), 4096 // 40)

    def test_whole_machine(self):
        if self.perf("stat", "-a", "-e", "cs", "true", status=None).returncode:
            self.skipTest("this user may not watch CPUs")
        self.ptscope("record", "-a", "-N", "-e", "cs", "-c", "1", "sleep", "0.01")
        self.assertIn(["sleep"], self.script("-F", "comm"))

    def test_attach_ends_with_the_process(self):
        control = self.control_options()
        for flag in "-p", "-t":
            target = self.spawn("./work", "wait")
            self.work_once(target)
            recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, flag, target.pid, *control)
            self.command("ping")
            self.work_once(target)
            target.stdin.close()
            self.assertEqual(recorder.wait(PATIENCE), 0)
            self.assertEqual(self.stores_in(), 200)

    def test_control_by_descriptor(self):
        commands, replies = os.pipe(), os.pipe()
        for fd in commands + replies:
            self.addCleanup(os.close, fd)
        self.channel = commands[1], replies[0]
        recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, "-D", "-1",
                              f"--control=fd:{commands[0]},{replies[1]}", "./work", "wait",
                              pass_fds=(commands[0], replies[1]))
        for command in "enable", "disable", "enable", "stop":
            self.work_once(recorder)
            self.command(command)
        self.assertEqual(recorder.wait(PATIENCE), 0)
        self.assertEqual(self.stores_in(), 400)

    def test_interrupt(self):
        recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, "./work", "wait",
                              start_new_session=True)
        self.work_once(recorder)
        os.killpg(recorder.pid, signal.SIGINT)
        self.assertIn(recorder.wait(PATIENCE), (128 + signal.SIGINT, 128 + signal.SIGTERM))
        self.assertEqual(self.stores_in(), 200)
        self.assertIn(b"/work\n", self.perf("buildid-list").stdout)

    def test_switch_output(self):
        recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, "--switch-output",
                              "sh", "-c", "./work wait; :")
        for _ in range(3):
            self.work_once(recorder)
            recorder.send_signal(signal.SIGUSR2)
            self.assertIn(b"wrote perf.data.2", recorder.stderr.readline())
        recorder.communicate()
        self.assertEqual([self.stores_in(path) for path in sorted(self.dir.glob("perf.data*"))],
                         [200, 200, 200, 0])

    def test_switch_output_by_size_and_time(self):
        for limit in "2K", "1s":
            recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, "-m", "2", "-o", limit,
                                  "--per-thread", f"--switch-output={limit}", "./work", "wait")
            self.work_once(recorder)
            self.work_once(recorder)
            self.assertIn(b"wrote", recorder.stderr.readline())
            recorder.communicate()
            self.assertGreater(len(list(self.dir.glob(f"{limit}.*"))), 1)

    def test_losses_add_up(self):
        recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, "-m", "1", "--per-thread",
                              *self.control_options(), "./work", "wait")
        self.work_once(recorder)
        recorder.send_signal(signal.SIGSTOP)
        os.waitpid(recorder.pid, os.WUNTRACED)
        self.work_once(recorder)
        recorder.send_signal(signal.SIGCONT)
        self.command("ping")
        message = recorder.communicate()[1].decode()
        self.assertIn(f"lost {400 - self.stores_in()} records", message)

    def test_the_cache_outlives_the_binary(self):
        self.ptscope("record", "-e", self.stores, "./work", status=3)
        (self.dir / "work").write_bytes(b"overwritten in place")
        self.assertEqual(self.stores_in(), 200)
        self.assertEqual(len(list(self.dir.glob(".debug/.build-id/*/*/vdso"))), 1)

    def test_the_cache_is_where_the_configuration_says(self):
        (self.dir / ".perfconfig").write_text(f"[buildid]\ndir = {self.dir}/cache\n")
        self.ptscope("record", "-e", self.stores, "./work", status=3)
        (self.dir / "work").write_bytes(b"overwritten in place")
        self.assertEqual(self.stores_in(), 200)
        self.assertEqual(len(list(self.dir.glob("cache/.build-id/*/*/vdso"))), 1)
        self.assertFalse((self.dir / ".debug").exists())

    def test_a_binary_that_is_removed_while_recording(self):
        recorder = self.spawn(PTSCOPE, "record", "-e", self.stores, *self.control_options(),
                              "./work", "wait")
        self.work_once(recorder)
        self.command("ping")
        (self.dir / "work").unlink()
        recorder.communicate()
        self.assertEqual(self.stores_in(), 200)

    def test_the_old_file_is_kept(self):
        (self.dir / "perf.data").write_text("first")
        (self.dir / "broken").write_text("#!/no/such/interpreter\n")
        (self.dir / "broken").chmod(0o755)
        for command in "missing", "./broken", "./work.c":
            self.assert_refused(["record", "-e", "cs:u", command], "cannot run", command)
        self.assert_refused(["record", "-e", "cs:u", "work.c"], f"{self.dir}/work.c",
                            "Permission denied", env={"PATH": f"/missing:{self.dir}:/bin"})
        self.assert_refused(["record", "-e", "cs:u", "-p", "4194304"], "no process 4194304")
        self.assert_refused(["record", "-e", "cs:u", "--control", "fd:99", "true"], "'99'")
        self.assert_refused(["record", "-e", "cs:u"], "no command")
        self.assertEqual((self.dir / "perf.data").read_text(), "first")
        self.ptscope("record", "-e", "cs:u", "true")
        self.assertEqual((self.dir / "perf.data.old").read_text(), "first")

    def test_a_file_that_cannot_grow(self):
        self.assert_refused(
            ["record", "-N", "-e", self.stores, "./work"], "cannot write perf.data",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))

    def test_the_command_is_left_as_it_was(self):
        probe = "sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n"
        self.assertEqual(self.ptscope("record", "-e", "cs:u", *probe).stdout,
                         self.execute(*probe).stdout)
        self.ptscope("record", "-e", "cs:u", "sh", "-c", "kill -KILL $$", status=128 + 9)


class RealProcessorTrace(LiveCase):
    def setUp(self):
        super().setUp()
        if not Path("/sys/bus/event_source/devices/intel_pt").exists():
            self.skipTest("this machine has no Intel PT")
        self.require_events("intel_pt//u")
        self.build_program()

    def calls_to_spin(self):
        return sum(row[-1] == "spin" for row in self.script("--itrace=c", "-F", "addr,sym"))

    def test_filtered_trace(self):
        for layout in (), ("--per-thread",):
            self.ptscope("record", "--source=hardware", "--filter", "filter work", *layout,
                         "./work", status=3)
            self.assertEqual(self.calls_to_spin(), 200)
            self.assert_script_matches_perf("--itrace=be")

    def test_snapshot_at_exit(self):
        self.ptscope("record", "--source=hardware", "--snapshot=e131072", "./work", status=3)
        self.assertGreater(self.calls_to_spin(), 0)
        self.assert_script_matches_perf("--itrace=cre")
