"""`ptscope export` on small recordings whose every value is known."""

import json
import os
import resource
import signal
import subprocess
import unittest
from collections import Counter

import exports
from exports import COUNTING, STREAMING, ExportCase
from harness import PTSCOPE, ROOT, SANITIZED
from ptgen.scenario import Scenario
from samples import BASE, Samples

# The trace begins in `inner`, and then returns twice. The 3 instructions up to the stamp 1900,
# and the 9 from there to the next, share their time. After the last stamp it stands still.
CALLS = """
== setup
terms {terms}

== code
.globl main, outer, inner, quick, leaf, slow
main:   call outer
again:  call quick
        call slow
end:    hlt
outer:  call inner
back:   ret
inner:  nop
        ret
quick:  call leaf
        call leaf
        ret
leaf:   ret
slow:   jz slow
        ret

== trace
comm worker
psb; tsc 1000; mode_exec 64; fup inner; psbend
tip back
tsc 1900; tip again
tnt TTTT
tsc 5500; tnt N
tnt T
fup end; pgd
"""
STACKS = {("main",): 2, ("main", "outer"): 1, ("main", "outer", "inner"): 2, ("main", "quick"): 3,
          ("main", "quick", "leaf"): 2, ("main", "slow"): 3}
TIMES = {("main",): 800, ("main", "outer"): 300, ("main", "outer", "inner"): 600,
         ("main", "quick"): 1200, ("main", "quick", "leaf"): 800, ("main", "slow"): 800}


class ScenarioCase(ExportCase):
    def make_calls(self, terms="tsc"):
        return Scenario(CALLS.format(terms=terms), self.dir).labels

    def make(self, name):
        return Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir).labels

    def timelines(self, *options):
        return [exports.read_perfetto(self.export("perfetto", *options)),
                exports.read_chrome(self.export("chrome", *options))]


class Stacks(ScenarioCase):
    def test_folded(self):
        self.make_calls()
        self.assertEqual(self.ptscope("export", "--format", "folded").stdout.decode().splitlines(),
                         [f"{';'.join(stack)} {weight}" for stack, weight in STACKS.items()])
        self.assertEqual(exports.read_folded(self.export("folded", "--weight", "time")), TIMES)

    def test_recordings_add_up(self):
        self.make_calls()
        stacks = exports.read_folded(self.export("folded", "-i", "perf.data", "-i", "perf.data"))
        self.assertEqual(stacks, {stack: 2 * weight for stack, weight in STACKS.items()})

    @unittest.skipIf(SANITIZED, "it writes 270 MB")
    def test_a_runaway_recursion_is_cut_short(self):
        bits = "; ".join(["tnt " + "N" * 40 + " long=1"] * 500)
        Scenario(f"== code\n.globl f\nf: jz end\ncall f\nend: hlt\n== trace\n"
                 f"psb; mode_exec 64; fup f; psbend; {bits}; tnt T; fup end; pgd\n", self.dir)
        done = self.execute("sh", "-c", '"$0" export --format folded | tail -n 2', PTSCOPE)
        self.assertEqual(exports.read_folded(done.stdout), {
            ("f",) * 16384: 2, ("f",) * 16384 + ("[deeper]", "f"): 2 * (20000 - 16384) + 1})
        self.assertIn(b"deeper than 16384", done.stderr)

    def test_pprof(self):
        self.make_calls()
        values, comments = exports.read_pprof(self.export("pprof"))
        self.assertEqual(values, {
            "calls": {("main", "quick"): 1, ("main", "quick", "leaf"): 2, ("main", "slow"): 1},
            "instructions": STACKS,
            "time": TIMES})
        self.assertEqual(comments, [])

    def test_slices_nest_through_equal_times_and_late_callers(self):
        self.make_calls()
        for timeline in self.timelines():
            self.assertEqual(
                [(one.stack, one.category, one.begin, one.end) for one in timeline.slices],
                [(("main",), "found", 1000, 5500),
                 (("main", "outer"), "found", 1000, 1900),
                 (("main", "outer", "inner"), "found", 1000, 1600),
                 (("main", "quick"), "call", 2300, 4300),
                 (("main", "quick", "leaf"), "call", 2700, 3100),
                 (("main", "quick", "leaf"), "call", 3500, 3900),
                 (("main", "slow"), "call", 4700, 5500)])
            self.assertEqual(timeline.stacks(), STACKS)
            self.assertEqual((timeline.threads, timeline.note), ({100: "worker"}, None))

    def test_a_thread_that_seems_to_run_on_two_cpus_at_once(self):
        code = CALLS[CALLS.index("== code"):CALLS.index("== trace")]
        Scenario(f"""== setup\ncpus 2\nswitches task\nterms tsc\n{code}== trace
            on 0; at 500; itrace_start
            psb; tsc 1000; mode_exec 64; psbend; pge main
            tsc 3000; tnt T; tsc 5000; tnt T; fup again; pgd
            on 1; at 500; itrace_start
            psb; tsc 2000; mode_exec 64; psbend; pge quick
            tsc 4000; tnt T; tsc 6000; tnt T; fup quick+10; pgd""", self.dir)
        for timeline in self.timelines():
            self.assertEqual(timeline.stacks(), {
                ("main",): 1, ("main", "outer"): 2, ("main", "outer", "inner"): 2,
                ("quick",): 2, ("quick", "leaf"): 2})
            self.assertEqual(timeline.calls(), {"main": 1, "outer": 1, "inner": 1, "quick": 1,
                                                "leaf": 2})

    def test_short_calls_are_left_out(self):
        self.make_calls()
        for least, kept in (("401ns", "main outer inner quick slow"), ("0.9us", "main outer quick"),
                            ("901ns", "main quick"), ("0.0031ms", "main"), ("1s", "")):
            for timeline in self.timelines("--min-duration", least):
                self.assertEqual([entry.stack[-1] for entry in timeline.slices], kept.split())
            self.export("sqlite", "--min-duration", least)
            self.assertEqual(self.query("SELECT function FROM calls_view ORDER BY start_ns, depth"),
                             [(name,) for name in kept.split()])

    def test_an_instant_does_not_move_a_slice_that_is_still_short(self):
        text = CALLS.format(terms="tsc,ptw").replace("nop", "jz on; on: ptwrite eax")
        Scenario(text.replace("tip back", "tnt T; tsc 1100; ptwrite 7; tip back"), self.dir)
        for timeline in self.timelines("--min-duration", "900ns"):
            self.assertEqual([one.begin for one in timeline.slices], [1000, 1000, 2300])
            self.assertEqual([instant[1] for instant in timeline.instants], [1100])

    def test_instructions_stand_in_for_missing_time(self):
        self.make_calls("tsc=0")
        for timeline in self.timelines():
            self.assertIn("no timestamps", timeline.note)
            self.assertEqual([entry.end - entry.begin for entry in timeline.slices],
                             [13, 3, 2, 5, 1, 1, 3])
        self.assertEqual(list(exports.read_pprof(self.export("pprof"))[0]),
                         ["calls", "instructions"])
        self.assert_refused(["export", "--format", "folded", "--weight", "time"], "timestamps")
        self.assert_refused(["export", "--format", "chrome", "--min-duration", "1us"], "timestamps")

    def test_database(self):
        self.make_calls()
        self.export("sqlite")
        self.assertEqual(self.query("PRAGMA user_version"), [(1,)])
        self.assertEqual(self.sqlite_stacks(), STACKS)
        self.assertEqual(
            self.query("SELECT function, thread, duration_ns, instructions, is_exact "
                       "FROM calls_view WHERE depth < 2 ORDER BY start_ns, depth, id"),
            [("main", "worker", 4500, 13, 0), ("outer", "worker", 900, 3, 0),
             ("quick", "worker", 2000, 5, 1), ("slow", "worker", 800, 3, 1)])
        self.assertIn(("time", "measured"), self.query("SELECT * FROM about"))

    def test_every_table_and_column_is_documented(self):
        self.make_calls()
        self.export("sqlite")
        page = (ROOT / "docs/commands/export.md").read_text()
        for table, in self.query("SELECT name FROM sqlite_master WHERE type != 'index'"):
            for name in table, *(row[1] for row in self.query(f"PRAGMA table_info({table})")):
                self.assertIn(f"`{name}`", page)

    def test_hostile_names_stay_text(self):
        self.make_calls()
        hostile = b"a;b\n\"'); DROP TABLE calls;--\xff\xc3\xa9 7"
        self.execute("objcopy", "--redefine-sym", os.fsdecode(b"leaf=" + hostile), "program")
        name = "a;b\\x0a\"'); DROP TABLE calls;--\\xff\u00e9 7"
        stack = "main", "quick", name

        self.assertEqual(exports.read_folded(self.export("folded"))
                         ["main", "quick", name.replace(";", "\\x3b")], 2)
        self.assertEqual(exports.read_pprof(self.export("pprof"))[0]["instructions"][stack], 2)
        self.assertEqual(exports.read_callgrind(self.export("callgrind"))[0][name], 2)
        for timeline in self.timelines():
            self.assertEqual(timeline.stacks()[stack], 2)
        self.export("sqlite")
        self.assertEqual(self.sqlite_stacks()[stack], 2)


class Events(ScenarioCase):
    def test_power(self):
        self.make("events/power")
        for timeline in self.timelines():
            self.assertEqual(timeline.counters,
                             [("thread 100 frequency", 1000, 1000), ("thread 100 C-state", 1000, 3),
                              ("thread 100 C-state", 1000, 3), ("thread 100 C-state", 5000, 0),
                              ("thread 100 C-state", 6000, 0)])
        self.export("sqlite")
        self.assertEqual(
            self.query("SELECT time_ns, kind, c_state, wake_reason FROM power_events_view LIMIT 5"),
            [(1000, "cbr", None, None), (1000, "mwait", 3, None), (1000, "pwre", 3, None),
             (1000, "exstop", None, None), (5000, "pwrx", 6, 1)])

    def test_a_process_is_named_after_its_main_thread(self):
        Scenario("== setup\ncpus 1\nswitches task\nterms tsc\n== code\nwork: syscall\n"
                 "== trace\ncomm leader; mmap program; at 1000; fork 100/101; task 100/101;"
                 "comm helper; switch_in 100/101; psb; tsc 1100; psbend; mode_exec 64; pge work;"
                 "pgd\n", self.dir)
        self.assertEqual({event["name"]: event["args"]["name"]
                          for event in json.loads(self.export("chrome"))["traceEvents"]
                          if event["ph"] == "M"},
                         {"process_name": "leader", "thread_name": "helper"})

    def test_a_trace_without_branches(self):
        self.make("events/cbr-without-branches")
        for timeline in self.timelines():
            self.assertEqual([counter[1:] for counter in timeline.counters],
                             [(1000, 1000), (3000, 2200)])
        self.assert_refused(["export", "--format", "folded"], "every branch")

    def test_ptwrite(self):
        self.make("events/ptwrite")
        payloads = [0xdeadbeef, 0x6f6c6c6568, 0x1122334455667788]
        for timeline in self.timelines():
            self.assertEqual([(name, int(details["payload"], 16))
                              for *_, name, details in timeline.instants],
                             [("ptwrite", payload) for payload in payloads])
        self.export("sqlite")
        self.assertEqual([row[0] for row in self.query("SELECT payload FROM ptwrites")], payloads)

    def test_pebs(self):
        labels = self.make("pebs/several-events")
        for timeline in self.timelines():
            self.assertEqual([(category, name) for _, _, category, name, _ in timeline.instants],
                             [("pebs", "second"), ("pebs", "first"), ("pebs", "second")])
        self.export("sqlite")
        self.assertEqual(self.query("SELECT time_ns, period, event, ip FROM samples"),
                         [(1100, 200, "second", labels["main"]),
                          (1200, 100, "first", labels["next"]),
                          (1200, 200, "second", labels["next"])])

    def test_gaps(self):
        for name, cause in ("lost-data", "Lost trace data"), ("overflow", "Overflow packet"):
            self.make(f"errors/{name}")
            errors = self.ptscope("script", "--itrace=e").stdout.count(cause.encode())
            self.assertGreater(errors, 0)
            for timeline in self.timelines():
                self.assertEqual([details["cause"] for *_, details in timeline.instants],
                                 [cause] * errors)
            self.export("sqlite")
            self.assertEqual(self.query("SELECT cause FROM gaps"), [(cause,)] * errors)
            self.assertIn(b"gap", self.ptscope("export", "--format", "folded").stderr)

    def test_samples_without_a_trace(self):
        samples = Samples()
        samples.comm("sampled")
        samples.at([BASE, BASE + 16])
        samples.write(self.dir / "perf.data")
        self.export("sqlite")
        self.assertEqual(self.query("SELECT thread, event, ip FROM samples_view"),
                         [("sampled", "cycles", hex(BASE)), ("sampled", "cycles", hex(BASE + 16))])
        self.assert_refused(["export", "--format", "folded"], "no Intel PT")

    def test_public_recordings(self):
        for path in sorted(self.shared("scenarios").glob("*.data")):
            with self.subTest(path.name):
                self.export("sqlite", "-i", path)
                rows = self.query("SELECT event FROM samples UNION ALL "
                                  "SELECT kind FROM power_events")
                text = self.perf("script", "-i", path, "--itrace=po", "-F", "event").stdout.decode()
                self.assertTrue(rows)
                for name, count in Counter(name for name, in rows).items():
                    self.assertEqual(text.split().count(f"{name}:"), count)
                self.assertTrue(json.loads(self.export("chrome", "-i", path))["traceEvents"])


class Branches(ScenarioCase):
    def test_bolt_and_autofdo(self):
        at = self.make_calls()
        main, again, back, inner, quick, leaf, slow = (
            at[name] for name in "main again back inner quick leaf slow".split())
        branches = {(inner + 1, back): 1, (back, again): 1, (again, quick): 1, (quick, leaf): 1,
                    (leaf, quick + 5): 1, (quick + 5, leaf): 1, (leaf, quick + 10): 1,
                    (quick + 10, again + 5): 1, (again + 5, slow): 1, (slow, slow): 1,
                    (slow + 2, at["end"]): 1}
        ranges = {(inner, inner + 1): 1, (slow, slow + 2): 1, (leaf, leaf): 2,
                  **{(one, one): 1 for one in (back, again, quick, quick + 5, quick + 10, again + 5,
                                               slow)}}
        self.assertEqual(exports.read_bolt(self.export("bolt")), (branches, ranges))

        base = main - 0x1000
        theirs = [Counter({tuple(base + offset for offset in key): count
                           for key, count in listed.items()})
                  for listed in exports.read_autofdo(self.export("autofdo", "--binary", "program"))]
        self.assertEqual((theirs[0], theirs[2]), (ranges, branches))
        self.assertEqual((theirs[1].total(), theirs[1][slow, ]), (13, 2))


class Mistakes(ScenarioCase):
    def setUp(self):
        super().setUp()
        self.make_calls()

    def test_command_lines(self):
        for words, phrase in (
                ("", "--format is missing"),
                ("--format perfeto", "did you mean 'perfetto'"),
                ("--format folded --weight cycles", "cycles"),
                ("--format folded --min-duration 1us", "does not take --min-duration"),
                ("--format chrome --weight time", "does not take --weight"),
                ("--format chrome --shard 1/2", "does not take --shard"),
                ("--format chrome -i perf.data -i perf.data", "second recording"),
                ("--format chrome --min-duration 5", "ns, us, ms or s"),
                ("--format chrome --min-duration -1us", "ns, us, ms or s"),
                ("--format chrome --min-duration 1e30s", "ns, us, ms or s"),
                ("--format bolt --binary progam", "did you mean 'program'"),
                ("--format bolt --binary a,b", "one binary"),
                ("--format lcov", "-g"),
                ("--format folded -o perf.data", "perf.data")):
            with self.subTest(words):
                self.assert_refused(["export", *words.split()], phrase)

    def test_a_selection_of_nothing_is_pointed_out(self):
        for kind in *COUNTING, *STREAMING:
            with self.subTest(kind):
                self.require_format(kind)
                done = self.ptscope("export", "--format", kind, "--tid", 1, "-o", kind,
                                    status=int(kind in ("lcov", "bolt", "autofdo")))
                self.assertIn(b"nothing ran", done.stderr)

    def test_a_database_may_go_to_a_pipe_or_have_any_name(self):
        database = self.export("sqlite")
        self.assertTrue(self.ptscope("export", "--format", "sqlite").stdout == database)
        self.ptscope("export", "--format", "sqlite", "-o", "file:odd?mode=memory")
        self.assertTrue((self.dir / "file:odd?mode=memory").read_bytes() == database)

    def test_a_killed_export_leaves_no_file(self):
        self.require_option("sqlite")
        os.mkfifo(self.dir / "input")
        files = set(self.dir.iterdir())
        with subprocess.Popen([PTSCOPE, "export", "--format", "sqlite", "-i", "input", "-o", "out"],
                              cwd=self.dir) as process:
            # It opens its output first.
            with open(self.dir / "input", "wb"):
                process.kill()
        self.assertEqual(set(self.dir.iterdir()), files)

    def test_a_failure_leaves_the_old_file_alone(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

        for kind in sorted({*COUNTING, *STREAMING} - {"lcov"}):
            with self.subTest(kind):
                old, files = self.export(kind), set(self.dir.iterdir())
                words = "export", "--format", kind, "-o", kind
                self.assert_refused(words, "cannot write", kind, preexec_fn=limit_files)
                self.assert_refused([*words, "-i", "absent"], "absent")
                self.assertEqual(((self.dir / kind).read_bytes(), set(self.dir.iterdir())),
                                 (old, files))
