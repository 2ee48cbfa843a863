"""`record --snapshot-at FUNCTION --longer-than TIME`, with the software source."""

import json
import re
import shutil
from pathlib import Path

from attaching import AttachingCase
from harness import PTSCOPE
from tracing import GENERATED, RECORD, a_variant, about_the_tracer

WATCH = "--snapshot-at", "handle", "--longer-than", "250ms"
SLOW_NS = 300_000_000


class LongCalls(AttachingCase):
    def program(self):
        return self.build("long_calls.cc", "-g", "-pthread", compiler="g++")

    def announced(self, notes):
        """The length of each call that set off a snapshot, in nanoseconds."""
        return [float(number) * {"ms": 1e6, "s": 1e9}[unit] for number, unit in
                re.findall(r"snapshot \d+: \S*handle\S* took ([\d.]+) (m?s) in thread", notes)]

    def latency(self, name):
        return json.loads(self.ptscope("latency", "--json", name).stdout)

    def assert_catches(self, mode, slow_calls=1):
        lengths = self.announced(self.record(self.program(), mode, options=WATCH).stderr.decode())
        self.assertEqual(len(lengths), slow_calls)
        self.assertGreaterEqual(min(lengths), SLOW_NS)
        self.assert_no_trace_errors()
        answer = self.latency("handle")
        self.assertGreater(answer["calls"], 100)
        self.assertAlmostEqual(answer["latency"]["max_ns"] / max(lengths), 1, delta=0.02)

    def test_it_holds_the_call_those_before_it_and_the_other_threads(self):
        self.assert_catches("ends_in_a_tail_call")
        self.assertEqual(self.latency("handle")["calls"], 151)
        self.assertGreater(self.latency("neighbour")["calls"], 5)

    @a_variant
    def test_calls_count_as_in_latency(self):
        for mode in "throws", "jumps", "parks", "handles_a_signal", "recurses":
            with self.subTest(mode):
                self.assert_catches(mode, slow_calls=2 if mode == "recurses" else 1)

    def test_by_default_a_call_is_whole_though_it_outlasts_the_ring(self):
        def notes(*options):
            return self.record(self.program(), "outlasts_the_ring", options=options).stderr.decode()

        self.assertIn("lacks", notes(*WATCH, "-m", ",4M"))
        notes()
        whole = self.latency("handle")["slowest"][0]
        self.assertNotIn("lacks", notes(*WATCH))
        self.assert_no_trace_errors()
        watched = self.latency("handle")
        self.assertEqual(watched["calls"], 151)
        self.assertEqual(watched["slowest"][0]["instructions"], whole["instructions"])

    @a_variant
    def test_a_ring_that_is_too_small_gets_a_size_that_is_enough(self):
        def notes(size):
            return self.record(self.program(), "works_long",
                               options=(*WATCH, "-m", size)).stderr.decode()
        size, = re.findall(r"lacks the start of that call.* -m (,\d+M)", notes(",64K"))
        self.assertNotIn("lacks", notes(size))
        self.assertGreaterEqual(self.latency("handle")["latency"]["max_ns"], SLOW_NS)

    def test_it_writes_nothing_until_a_snapshot_and_ends_after_the_last(self):
        process = self.spawn(self.program(), "never_ends")
        recorder = self.attach("-p", process.pid, *WATCH[:3], "1000s")
        self.wait_until((self.dir / "perf.data").exists, "there is a recording")
        self.interrupt(recorder)
        self.assertLess((self.dir / "perf.data").stat().st_size, 30_000)

        notes = self.finish(self.attach("-p", process.pid, *WATCH, "--max-snapshots", 2))
        self.assertEqual(len(self.announced(notes)), 2)
        self.assertFalse(self.has_tracer(process.pid))
        self.assertIsNone(process.poll())

    @a_variant
    def test_only_the_latest_of_many_processes_are_written(self):
        script = f"for n in $(seq 60); do (env true; :); done; (sh -c '{self.program()}; :'; :)"
        notes = self.record("sh", "-c", script, options=(
            "--snapshot-at", f"handle@{self.program()}", *WATCH[2:])).stderr.decode()
        self.assertEqual(len(self.announced(notes)), 1)
        self.assert_no_trace_errors()
        self.assertEqual(self.latency("handle")["calls"], 151)
        tasks = self.perf("script", "--itrace=e", "--show-task-events").stdout
        self.assertLess(tasks.count(b"PERF_RECORD_FORK"), 80)

    @a_variant
    def test_a_program_that_has_been_replaced_on_the_disk(self):
        shutil.copy(self.program(), self.dir / "server")
        process = self.spawn("./server", "never_ends")
        shutil.copy(shutil.which("true"), self.dir / "upgrade")
        (self.dir / "upgrade").rename(self.dir / "server")
        self.ptscope("record", "--source=software", "-p", process.pid, *WATCH, "--max-snapshots", 2)
        self.assertGreaterEqual(self.latency("handle")["latency"]["max_ns"], SLOW_NS)

    def test_inlined_copies_are_not_passed_over_in_silence(self):
        (self.dir / "p.c").write_text(
            "volatile int sum; static void only(int n) { sum += n; } void also(int n) { sum -= n; }"
            "int main(int count, char **words) { only(count); also(count); }")
        self.execute("gcc", "-O2", "-g", "p.c", "-o", "p")
        self.assert_refused((*RECORD, "--snapshot-at", "only", "./p"), "inlined", "'main'")
        notes = self.record("./p", options=("--snapshot-at", "also")).stderr
        self.assertIn(b"also inlined, as into 'main'", notes)

    def watch_go(self, *words):
        """Asks a Go server for each word while its handler is watched, and returns the notes."""
        pid, connect = self.start_go()
        recorder = self.attach("-p", pid, "--snapshot-at", "main.handle", *WATCH[2:])
        ask = connect()
        self.addCleanup(ask.close)
        for word in words:
            self.assertEqual(ask(word), word)
        return self.interrupt(recorder)

    @a_variant
    def test_a_goroutine_is_followed_to_its_return(self):
        length, = self.announced(self.watch_go(*map(str, range(20)), "slow", "1"))
        self.assertGreaterEqual(length, SLOW_NS)

    @a_variant
    def test_a_goroutine_may_outlast_the_ring_too(self):
        self.assertNotIn("lacks", self.watch_go("1", "busy", "2"))
        self.assertEqual(self.latency("main.shuffle")["calls"], 4_000_000)

    @about_the_tracer
    def test_translations_of_changed_code_are_freed(self):
        recorder = self.spawn(PTSCOPE, *RECORD, "--snapshot=e", GENERATED, "rewrites_for_long")
        pid = int(recorder.stdout.readline())
        self.wait_until(lambda: self.has_tracer(pid), "it is traced again")
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        self.assertLess(pages * 4096, 30 << 20)
        recorder.stdin.close()
        self.assertEqual(self.finish(recorder).count("\n"), 1)
        self.assertIn(b" rewrites\n", self.ptscope("script", "--itrace=c", "-F", "ip,sym").stdout)
        self.assertIn(b"start anew", self.ptscope("check", status=1).stdout)
