"""The software source's trace holds exactly the instructions that ran."""

import os
import json
import random
import re
import shutil
import signal
from collections import Counter

from harness import BUILD, SANITIZED
from stepping import random_program, single_step
from tracing import (FAULTS, GENERATED, LINE_SIZE, PHASES, SOURCES, TASKS, TracingCase,
                     about_the_tracer)


@about_the_tracer
class RandomPrograms(TracingCase):
    """They branch, call and fault at random, and are checked without the tracer's own list."""

    def build(self, seed, name, **shape):
        (self.dir / "random.s").write_text(random_program(random.Random(seed), **shape))
        self.execute("gcc", "-static", "-nostdlib", "-no-pie", "random.s", "-o", name)
        return self.dir / name

    def stepped(self, program):
        return single_step(program) or self.skipTest("ptrace is not allowed here")

    def addresses(self, decoder):
        text = decoder("script", "--itrace=i1ie", "-F", "ip").stdout
        self.assertNotIn(b"error", text)
        return [int(word, 16) for word in text.split()]

    def assert_same(self, got, expected):
        self.assert_same_text(*("".join(f"{ip:x}\n" for ip in ips) for ips in (got, expected)))

    def test_equal_single_stepping(self):
        for seed, terms in enumerate(3 * ["", "psb_period=0", "psb_period=0,cyc", "noretcomp"]):
            with self.subTest(seed=seed):
                program = self.build(seed, "random", rounds=5)
                self.assert_runs_as_untraced(program, options=("-e", f"intel_pt/{terms}/u"))
                self.assert_same(self.addresses(self.ptscope), self.stepped(program))

    def assert_fitted_blocks_run_the_same(self, *command):
        """With a counter, every block ends at its first branch, and none is ever made again."""
        counting = "-e", "{intel_pt//u,branches/aux-output,period=1000000000/uppp}"
        counts = []
        for options in counting, ():
            self.assert_runs_as_untraced(*command, options=options)
            rows = json.loads(self.ptscope("profile", "--json").stdout)["functions"]
            # How far a library's string functions get depends on addresses, which are random.
            counts.append(sorted((row["name"], row["calls"], row["self_instructions"])
                                 for row in rows if row["dso"] == os.path.basename(command[0])))
            self.assertTrue(counts[-1])
        self.assertEqual(*counts)
        self.assert_no_trace_errors()

    def test_fitted_blocks_of_random_programs(self):
        for seed in range(3):
            with self.subTest(seed=seed):
                self.assert_fitted_blocks_run_the_same(self.build(seed, "hot", rounds=4000))

    def test_fitted_blocks_across_libraries(self):
        script = "n=0; while [ $n -lt 5000 ]; do n=$((n + 1)); x=${x#?}$((n % 7)); done; echo $x"
        self.assert_fitted_blocks_run_the_same(self.need("dash"), "-c", script)

    def test_a_timer_adds_only_its_handler(self):
        for seed in range(4):
            with self.subTest(seed=seed):
                self.record(self.build(seed, "quiet", rounds=200))
                expected = self.addresses(self.ptscope)
                program = self.build(seed, "ticking", rounds=200, tick_us=100)
                self.assert_runs_as_untraced(program)
                at = self.symbols(program)
                handler = range(at["on_tick"], at["tick_end"])
                got = self.addresses(self.ptscope)
                self.assertIn(handler.start, got)
                self.assert_same([ip for ip in got if ip not in handler], expected)

    def test_a_timer_never_repeats_the_exit(self):
        """A signal must come within a few microseconds, so one run proves little."""
        program = self.build(0, "ticking", rounds=1, tick_us=40)
        exit_call = self.symbols(program)["on_fault"] - len(b"\x0f\x05")
        for _ in range(10 if SANITIZED else 100):
            self.record(program)
            got = self.addresses(self.ptscope)
            self.assertEqual(got.index(exit_call), len(got) - 1)


@about_the_tracer
class Instructions(TracingCase):
    def test_equal_single_stepping(self):
        program = self.assemble("branches")
        stepped = single_step(program)
        if stepped is None:
            self.skipTest("ptrace is not allowed here")
        for terms in "", "psb_period=0", "psb_period=0,cyc", "noretcomp":
            with self.subTest(terms):
                self.assert_traces_exactly(program, options=("-e", f"intel_pt/{terms}/u"))
                (listed,) = self.listed().values()
                self.assertEqual([int(word, 16) for word in listed.split()], stepped)

    def test_a_branch_to_the_next_instruction_keeps_its_outcome(self):
        self.record(self.assemble("branches"))
        taken = self.rows("b", "flags,ip,addr")
        self.assertEqual(sum(row[0] == "jcc" and int(row[3], 16) == int(row[1], 16) + 2
                             for row in taken), 1)

    def test_ls(self):
        self.assert_traces_exactly("ls", SOURCES)

    def test_gzip(self):
        self.assert_traces_exactly("gzip", "-c", input=(SOURCES / "faults.c").read_bytes())

    def check_long_run(self, *command, **settings):
        """perf prints too slowly for all of these millions, so it gives every 101st."""
        self.assert_runs_as_untraced(*command, recorder=self.record_with_list, **settings)
        self.assert_decodes_to_list(self.ptscope)
        (listed,) = self.listed().values()
        expected = b"".join(listed[at:at + LINE_SIZE]
                            for at in range(100 * LINE_SIZE, len(listed), 101 * LINE_SIZE))
        self.assert_same_text(self.perf("script", "--itrace=i101ie", "-F", "ip").stdout, expected)

    def test_python(self):
        self.check_long_run("/usr/bin/python3", "-I", "-S", "-c", "print(6 * 7)")

    def test_cc1(self):
        cc1 = self.execute("gcc", "-print-prog-name=cc1").stdout.decode().strip()
        self.check_long_run(cc1, "-quiet", "-nostdinc", "-fno-builtin", "-fsyntax-only", "-o", "-",
                            input=b"int triple(int x) { return 3 * x; }")


@about_the_tracer
class Faults(TracingCase):
    def test_each_kind_of_fault_is_exact(self):
        output = self.assert_traces_exactly(FAULTS, "recovers").stdout
        self.assertEqual(output.count(b"signal 0"), 0)

    def test_a_handler_can_resume_the_instruction(self):
        self.assertEqual(self.assert_traces_exactly(FAULTS, "resumes").stdout, b"42 7\n")

    def test_asynchronous_signals(self):
        self.assert_traces_exactly(FAULTS, "is_interrupted")

    def test_a_crash_is_traced_up_to_the_instruction_before_it(self):
        traced = self.assert_traces_exactly(FAULTS, "crashes")
        self.assertEqual(traced.returncode, 128 + signal.SIGSEGV)
        last = self.perf("script", "--itrace=i1i", "-F", "ip,sym,insn").stdout.splitlines()[-1]
        self.assertEqual(last.split()[1:], [b"crash_here", b"insn:", b"90"])

    def test_abort(self):
        self.assert_traces_exactly(FAULTS, "aborts")

    def test_a_call_through_null(self):
        """Without perf, which takes an interrupt at address 0 for one with no address."""
        self.assert_runs_as_untraced(FAULTS, "calls_null", recorder=self.record_with_list)
        self.assert_decodes_to_list(self.ptscope)

    def test_exceptions(self):
        self.execute("g++", SOURCES / "throws.cc", "-static", "-o", "throws")
        self.assertEqual(self.assert_traces_exactly("./throws").returncode, 4)


class Tasks(TracingCase):
    def test_threads(self):
        self.assert_traces_exactly(TASKS, "threads")
        names = {tid: comm for comm, tid, *_ in self.rows("c", "comm,tid")}
        self.assertEqual(sorted(names.values()), ["tasks", "worker", "worker", "worker"])

    def test_fork_and_exec(self):
        self.assertIn(b"a name of its own", self.assert_traces_exactly(TASKS, "children").stdout)
        self.assertEqual(len(self.listed()), 3)

    @about_the_tracer
    def test_a_signal_just_before_an_exec_does_not_repeat_it(self):
        """The recorder takes long to get ready for an exec, so many signals come meanwhile."""
        program = self.assemble("signal_before_exec")
        self.assert_traces_exactly(program, "first")
        (listed,) = self.listed().values()
        runs, at = Counter(int(word, 16) for word in listed.split()), self.symbols(program)
        self.assertEqual((runs[at["failing_exec"]], runs[at["last_exec"]]), (200, 1))
        self.assertGreater(runs[at["on_signal"]], 0)

    def record_failing_untraced_execs(self):
        """The program that they name is setuid, so the recorder expects to lose the thread."""
        program = self.assemble("signal_before_untraced_exec")
        shutil.copy(program, self.dir / "mighty")
        (self.dir / "mighty").chmod(0o4755)
        self.assertIn(b"setuid", self.record_with_list(program, "mighty").stderr)
        return program

    @about_the_tracer
    def test_a_signal_just_before_an_untraced_exec_does_not_repeat_it(self):
        at = self.symbols(self.record_failing_untraced_execs())
        self.assert_decodes_to_list(self.ptscope)
        (listed,) = self.listed().values()
        runs = Counter(int(word, 16) for word in listed.split())
        self.assertEqual(runs[at["failing_exec"]], 10000)
        self.assertGreater(runs[at["on_signal"]], 0)

    @about_the_tracer
    def test_an_untraced_exec_that_fails_leaves_no_gap(self):
        self.record_failing_untraced_execs()
        self.assertEqual(json.loads(self.ptscope("check", "--json").stdout)["gaps"], [])

    def test_exec_in_a_thread(self):
        self.assert_traces_exactly(TASKS, "execs_in_a_thread")

    def test_exit_ends_the_other_threads(self):
        self.assert_traces_exactly(TASKS, "exits_before_its_thread")

    def test_libraries_that_share_an_address(self):
        bodies = {"first": "return 1;", "second": "int n = 0; while (n < 2) n++; return n;"}
        for name, body in bodies.items():
            self.execute("gcc", "-shared", "-fPIC", "-xc", "-", "-o", f"{name}.so",
                         input=f"int answer(void) {{ {body} }}".encode())
        self.assertEqual(self.assert_traces_exactly(TASKS, "libraries").stdout, b"1\n2\n1\n")

    def test_a_script_with_a_pipeline(self):
        script = self.dir / "script"
        script.write_text('#!/bin/sh -e\necho "$0" "$@"\nsort | uniq -c\nexit 7\n')
        script.chmod(0o755)
        self.assert_traces_exactly(script, "one two", input=b"b\na\nb\n")
        self.assertEqual(len(self.listed()), 3)


class GeneratedCode(TracingCase):
    def check(self, mode, output):
        traced = self.assert_runs_as_untraced(GENERATED, mode, recorder=self.record_with_list)
        self.assertEqual(traced.stdout.split(), output.split())
        self.assert_decodes_to_list(self.ptscope)
        self.perf("inject", "--jit", "-i", "perf.data", "-o", "injected.data")
        self.assert_decodes_to_list(self.perf, "-i", "injected.data")

    def test_rewritten_in_place(self):
        self.check("rewrites", b"1 2 1 2")

    def test_a_loop_is_the_same_without_fast_paths(self):
        self.check("loops", b"500 1000")
        for terms in "", "cyc":
            self.record(GENERATED, "loops", options=["-e", f"intel_pt/{terms}/u"])
            for command in ["script", "--itrace=be", "--ns"], ["profile", "--json"]:
                self.assert_same_text(self.ptscope(*command).stdout,
                                      self.ptscope(*command, env=self.without_fast_paths()).stdout)

    def test_a_recording_needs_no_folder_and_none_outlives_it(self):
        def folders():
            return set(self.dir.glob("*.jit-*"))

        self.record(GENERATED, "rewrites")
        expected = self.ptscope("script", "--itrace=be").stdout
        shutil.copy(self.dir / "perf.data", self.dir / "copy")
        (self.dir / "piped").write_bytes(self.ptscope("repair", "-o", "-").stdout)
        first = folders()
        self.record(GENERATED, "rewrites")
        (self.dir / "perf.data").rename(self.dir / "renamed")
        self.assertEqual(len(folders()), 2)

        (self.dir / "perf.data.old").unlink()
        (self.dir / "killed.jit-abcdef").mkdir()
        self.record("true")
        self.assertEqual((len(folders()), folders() & first), (2, set()))
        for name in "copy", "piped":
            self.assert_same_text(self.ptscope("script", "--itrace=be", "-i", name).stdout,
                                  expected)
        self.ptscope("inject", "--jit", "-i", "copy", "-o", "injected.data")
        self.assertNotIn(b"error", self.perf("script", "--itrace=e", "-i", "injected.data").stdout)

    def test_writable_and_executable_by_turns(self):
        self.check("flips_protection", b"1 2 1")

    def test_written_through_a_second_mapping(self):
        self.check("maps_twice", b"1 2")

    def test_a_patched_file(self):
        self.check("patches_itself", b"7 7 2")

    def test_inherited_by_a_child(self):
        self.check("forks", b"1 1 1")

    def test_nothing_is_saved_for_other_programs(self):
        self.record(PHASES, "plain")
        self.assertEqual(os.listdir(self.dir), ["perf.data"])


@about_the_tracer
class Libipt(TracingCase):
    def test_it_counts_the_same_instructions(self):
        walker = BUILD / "bench" / "libipt_walk"
        if not walker.exists():
            self.skipTest("libipt is not installed")
        for terms in "", "cyc,psb_period=0":
            for command in ("ls", SOURCES), (FAULTS, "recovers"), (FAULTS, "is_interrupted"):
                with self.subTest(terms=terms, command=command):
                    self.record_with_list(*command, options=("-e", f"intel_pt/{terms}/u"))
                    (listed,) = self.listed().values()
                    counted = self.execute(walker, self.raw_trace(), *self.sections()).stdout
                    self.assertEqual(int(counted), len(listed) // LINE_SIZE)

    def raw_trace(self):
        dump = self.perf("script", "-D", "--itrace=e").stdout.decode()
        data = (self.dir / "perf.data").read_bytes()
        records = re.findall(r"0x(\w+) \[0x(\w+)\]: PERF_RECORD_AUXTRACE size: 0x(\w+)", dump)
        spans = [[int(word, 16) for word in record] for record in records]
        (self.dir / "trace").write_bytes(b"".join(data[at + header:at + header + size]
                                                  for at, header, size in spans))
        return "trace"

    def copy_of_vdso(self):
        with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb") as memory:
            bounds = re.search(r"(?m)^(\w+)-(\w+) .*\[vdso]$", maps.read()).groups()
            start, end = (int(bound, 16) for bound in bounds)
            (self.dir / "vdso").write_bytes(os.pread(memory.fileno(), end - start, start))
        return "vdso"

    def sections(self):
        maps = self.perf("script", "--show-mmap-events", "--itrace=e").stdout.decode()
        found = re.findall(r"\[(0x\w+)\((0x\w+)\) @ (\w+) .*r-xp (.*)", maps)
        # Since 2.41, glibc's malloc calls the vdso.
        files = {"[vdso]": self.copy_of_vdso()}
        return [word for start, size, offset, path in found if path[0] == "/" or path in files
                for word in (files.get(path, path), offset, size, start)]
