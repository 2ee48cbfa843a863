"""The recorder on a real kernel, with the test module in the place of the processor's PMUs.

`python3 test_kernel.py VERSION [Class[.test]]...` boots that kernel. Recordings are made in the
guest, and decoded here. The truth is the rounds that the workload prints as traced.
"""

import re
import signal
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from guest import Guest, output_of  # noqa: E402
from guest_case import RECORD, GuestCase  # noqa: E402
from harness import BUILD, PTSCOPE  # noqa: E402

PERF_RECORD = "perf record -q -N"
BOTH_CPUS = "cpu 0 work 150 cpu 1 work 150 cpu 0 work 150"


class Targets(GuestCase):
    def test_a_command_with_threads_and_children_on_each_cpu(self):
        self.run_in_guest(f"{RECORD} workload new process new thread {BOTH_CPUS}")
        self.assert_has_served(4 * 450)
        self.assertEqual(self.causes(), [])

    def test_both_rings_wrap_many_times(self):
        # Each sleep ends an AUX record, of 48 bytes or more. All that one step makes fits the
        # rings, since an ordinary user gets no records of other tasks' switches.
        steps = " ".join(f"{'work 3 sleep 1 ' * 17} create {n} spin after{n}" for n in range(24))
        for layout in "", "--per-thread", "-z":
            with self.subTest(layout):
                message = self.run_in_guest(f"""taskset -p 2 $$ >/dev/null
                    start_as_user -m 2,4 {layout} workload cpu 0 {steps}
                    for n in $(seq 0 23); do await $n; tell ping; tell ping; touch after$n; done
                    wait $recorder""")
                self.assertNotIn("lost", message)
                self.assert_has_served(24 * 17 * 3)
                self.assertEqual(self.causes(), [])
                self.assertGreater(self.script("-D").count("PERF_RECORD_AUX ") * 48, 2 * 8192)

    def test_a_pipe(self):
        # From a pipe, stock perf loses a second CPU and the last round, even of its own recordings.
        self.run_in_guest(f"{RECORD} -o - taskset 1 workload work 450 2>printed | cat >piped; "
                          "grep '^[0-9]' printed")
        self.assertEqual(self.numbers(file="piped"), list(range(450)))
        self.assertEqual(self.numbers(file="piped", tool=self.perf)[:449], list(range(449)))

    def test_per_thread(self):
        self.run_in_guest(f"{RECORD} --per-thread workload {BOTH_CPUS}")
        self.assert_has_served(450)

    def test_a_running_process(self):
        for layout in "", "--per-thread -T":
            with self.subTest(layout):
                self.run_in_guest(f"""workload new thread create up await go {BOTH_CPUS} &
                    await up; start {layout} -p $!; touch go; wait $recorder""")
                self.assert_has_served(2 * 450)

    def test_a_running_process_of_an_ordinary_user(self):
        self.run_in_guest(f"""as_user exec workload new thread create up await go {BOTH_CPUS} &
            await up; start_as_user -p $(pidof workload); touch go; wait $recorder""")
        self.assert_has_served(2 * 450)

    def test_some_threads_of_a_process(self):
        self.run_in_guest(f"""workload new thread new thread create up await go {BOTH_CPUS} &
            while [ $(ls /proc/$!/task | wc -l) != 4 ]; do usleep 5000; done
            set -- $(ls /proc/$!/task); echo $1 $3 >chosen
            start -t $1,$3; touch go; wait""")
        self.assert_has_served(2 * 450)
        self.assertEqual({str(tid) for tid, _ in self.served()}, set(self.read("chosen").split()))

    def test_all_cpus_and_one(self):
        # The workload is mapped on a CPU that -C leaves out.
        for target, count in ("-a", 450), ("-C 1", 150):
            with self.subTest(target):
                self.run_in_guest(f"""start {target}; taskset 1 workload {BOTH_CPUS}
                    tell stop; wait""")
                self.assert_has_served(count)

    def test_a_child_that_is_cut_off(self):
        self.run_in_guest(f"""{RECORD} sh -c 'workload work 5 create up await go &
            while [ ! -e up ]; do usleep 5000; done'; touch go""")
        self.assertEqual(self.causes(), ["cut_off"])

    def test_a_runtime_needs_a_jitdump_only_for_a_trace(self):
        self.run_in_guest(f"""cp /bin/workload node; {RECORD} ./node 2>trace
            {RECORD} -e cpu-clock ./node 2>samples; rm node""")
        self.assertIn("only from a jitdump", self.read("trace"))
        self.assertNotIn("jitdump", self.read("samples"))

    def test_how_the_command_ended(self):
        self.run_in_guest(f"{RECORD} workload work 1 raise 15 || true")
        ending = self.ask("tail")["threads"][0]["ending"]
        self.assertEqual((ending["signal"], ending["verdict"]), ("SIGTERM", "no_crash"))


class Interruptions(GuestCase):
    def test_a_full_ring_and_what_follows_it(self):
        # The thread that goes on at once is never switched out between the loss and the drain.
        for layout in "", "--per-thread":
            with self.subTest(layout):
                message = self.run_in_guest(f"""
                    start -m ,2 {layout} workload cpu 1 await go priority 99 work 1000 \\
                        create full spin more work 100
                    taskset -p 1 $recorder >/dev/null; taskset -p 1 $$ >/dev/null
                    kill -STOP $recorder; touch go; await full; kill -CONT $recorder
                    settle; touch more; wait $recorder""")
                self.assertIn("buffer was full", message)
                served = [number for _, number in self.served()]
                self.assertEqual(served[-100:], list(range(1000, 1100)))
                self.assertLess(len(served), 500)
                self.assertLessEqual(set(self.numbers()), set(served))
                self.assertEqual(self.numbers()[-50:], served[-50:])
                self.assertIn("lost_aux_data", self.causes())

    def test_control(self):
        self.run_in_guest("""
            start --delay=-1 workload work 10 create 1 await on work 10 create 2 await off \\
                work 10 create 3 await again work 10
            await 1; tell enable; touch on; await 2; tell disable; touch off
            await 3; tell 'enable intel_pt//u'; touch again; wait $recorder""")
        self.assert_has_served(20)
        self.assertEqual(self.numbers(), [*range(10, 20), *range(30, 40)])

    def test_the_drain_of_a_full_ring_does_not_undo_disable(self):
        self.run_in_guest("""
            start -m ,2 workload cpu 1 await go work 1000 create full await off work 10
            kill -STOP $recorder; touch go; await full; echo disable >&4; kill -CONT $recorder
            read -r _ <&5; settle; touch off; wait $recorder""")
        self.assertIn(self.served()[-1][1], range(50, 1000))

    def test_gaps_are_reported(self):
        message = self.run_in_guest(f"set_flag has_gaps 1; {RECORD} workload work 5")
        gaps = len(re.findall(r"PERF_RECORD_AUX .*\[P]", self.script("-D")))
        self.assertRegex(message, f"gaps in {gaps} place")

    def test_lost_records_are_counted_to_the_last(self):
        message = self.run_in_guest("""
            workload cpu 1 create up await a work 200 create 1 await b work 200 create 2 await c &
            await up; start -m 1 -e syscalls:sys_enter_ioctl -p $!
            kill -STOP $recorder; touch a; await 1; kill -CONT $recorder; settle
            kill -STOP $recorder; touch b; await 2; kill -CONT $recorder
            tell stop; wait $recorder""")
        kept = self.script("-F", "event").count("sys_enter_ioctl")
        self.assertIn(kept, range(1, 400))
        self.assertIn(f"lost {400 - kept} records", message)

    def test_an_interrupt_leaves_a_whole_file(self):
        # The shell ignores SIGINT in what it starts in the background, so that sends it.
        self.run_in_guest(f"""(await up; kill -INT $(pidof ptscope)) &
            {RECORD} workload work 50 create up await never || echo $? >ending""")
        self.assertEqual(self.read("ending"), f"{128 + signal.SIGTERM}\n")
        self.assert_has_served(50)
        self.assertNotIn("damaged_file", self.causes())

    def assert_has_a_start(self, least):
        """ptscope reads the first rounds, and stock perf the same from the repaired copy."""
        numbers = self.numbers()
        self.assertGreater(len(numbers), least)
        self.assertEqual(numbers, list(range(len(numbers))))
        self.assertIn("damaged_file", self.causes())
        self.assertEqual(self.read("mode"), "600\n")
        self.ptscope("repair", "-o", "copy")
        self.assertEqual(self.numbers(file="copy", tool=self.perf), numbers)

    def test_a_killed_recorder(self):
        for layout in "", "-z":
            with self.subTest(layout):
                self.run_in_guest(f"""
                    start -m ,8 {layout} workload work 700 create up await go work 5 create over
                    await up; settle; kill -KILL $recorder; wait $recorder || true
                    touch go; await over; stat -c %a perf.data >mode""")
                self.assert_has_a_start(400)

    def test_a_full_disk(self):
        message = self.run_in_guest("""mkdir ../disk; mount -t tmpfs -o size=64k disk ../disk
            start -m ,64 -o ../disk/perf.data workload work 300 create up await go work 3000 \\
                await never
            await up; settle; touch go; wait $recorder || echo $? >ending
            stat -c %a ../disk/perf.data >mode; cp ../disk/perf.data .; umount ../disk""")
        self.assertIn("No space left on device", message)
        self.assertEqual(self.read("ending"), "1\n")
        self.assert_has_a_start(300)
        self.assertEqual(self.numbers(tool=self.perf)[:300], list(range(300)))

    def test_a_cpu_that_goes_offline_and_one_that_comes_online(self):
        online = "/sys/devices/system/cpu/cpu1/online"
        for target in "-a", "":
            with self.subTest(target):
                message = self.run_in_guest(f"""
                    start {target} workload cpu 1 work 50 cpu 0 create 1 await off work 50 \\
                        create 2 await on cpu 1 work 50
                    await 1; echo 0 >{online}; settle; touch off
                    await 2; echo 1 >{online}; settle; touch on; wait $recorder""")
                self.assertEqual(self.numbers()[:100], list(range(100)))
                self.assertEqual(("CPU 1" in message, self.causes()[:1]), (True, ["lost_aux_data"]))
        message = self.run_in_guest(f"""
            echo 0 >{online}; start workload work 50 create 1 await on cpu 1 work 50
            await 1; echo 1 >{online}; settle; touch on; wait $recorder""")
        self.assert_has_served(50)
        self.assertEqual(("CPU 1" in message, self.causes()), (True, ["lost_aux_data"]))


class Snapshots(GuestCase):
    def test_two_that_overlap_and_one_after_a_wrap(self):
        for layout in "", "--per-thread":
            with self.subTest(layout):
                self.run_in_guest(f"""
                    start -e intel_pt/psb_period=0/u --snapshot=e -m ,4 {layout} workload cpu 0 \\
                        work 100 create 1 await a work 100 create 2 await b work 2000
                    await 1; kill -USR2 $recorder; settle; touch a
                    await 2; tell snapshot; touch b; wait $recorder""")
                numbers = self.numbers()
                self.assertEqual(numbers, [*range(200), *range(numbers[200], 2200)])
                self.assertIn(2200 - numbers[200], range(350, 470))
                self.assertEqual(self.numbers(tool=self.perf), numbers)
                self.assertEqual(self.causes(), [])

    def test_before_and_after_a_wrap(self):
        # A ring holds about 450 rounds. These go not round; round once; round, and past the old
        # head; and only across the ring's end.
        counts = 130, 680, 500, 130
        steps = " ".join(f"work {count} create {n} await after{n}"
                         for n, count in enumerate(counts))
        message = self.run_in_guest(f"""
            start -e intel_pt/psb_period=0/u -S -m ,4 workload cpu 0 {steps} work 10
            for n in 0 1 2 3; do await $n; tell snapshot; touch after$n; done; wait $recorder""")
        self.assertIn("4 snapshots", message)
        numbers = self.numbers()
        second, third = numbers[130], numbers[numbers.index(809) + 1]
        self.assertEqual(numbers, [*range(130), *range(second, 810), *range(third, 1440)])
        for kept in 810 - second, 1310 - third:
            self.assertIn(kept, range(350, 470))
        self.assertEqual(self.numbers(tool=self.perf), numbers)

    def test_one_without_a_psb_continues_the_last(self):
        steps = " ".join(f"work 5 create {n} await after{n}" for n in range(4))
        self.run_in_guest(f"""start -S workload cpu 0 {steps}
            for n in 0 1 2 3; do await $n; tell snapshot; tell snapshot; touch after$n; done
            wait $recorder""")
        self.assert_has_served(20)

    def test_at_exit_with_a_size(self):
        self.run_in_guest(f"{RECORD} -e intel_pt/psb_period=0/u --snapshot=e5000 -m ,4 "
                          "--per-thread workload work 1000")
        self.assertRegex(self.script("-D"), f"PERF_RECORD_AUXTRACE size: {5000:#x} ")
        numbers = self.numbers(tool=self.perf)
        self.assertEqual(numbers, list(range(1000 - max(len(numbers), 70), 1000)))

    def test_none_taken(self):
        self.assertIn("no snapshot was taken", self.run_in_guest(f"{RECORD} -S workload work 5"))
        self.assertEqual(self.numbers(), [])

    def test_each_switched_file_decodes_alone(self):
        self.run_in_guest("""
            start -e intel_pt/psb_period=0/u -S --switch-output=signal -m ,2 workload cpu 0 \\
                work 500 create 1 await after1 work 500 create 2 await after2
            for n in 1 2; do await $n; kill -USR2 $recorder; settle; touch after$n; done
            wait $recorder""")
        files = sorted(self.dir.glob("perf.data*"))
        self.assertEqual(len(files), 3)
        for file, end in zip(files, (500, 1000)):
            numbers = self.numbers(file=file, tool=self.perf)
            self.assertEqual(numbers, list(range(end - max(len(numbers), 150), end)))

    def test_at_a_function_of_a_pie_or_of_its_library(self):
        for place, other, own in (("in_program@/bin/caller", "l", "p"),
                                  ("in_library@/bin/lib.so", "p", "l")):
            with self.subTest(place):
                message = self.run_in_guest(f"""mkfifo input; exec 6<>input
                    start --snapshot-at {place} --max-snapshots 1 sh -c 'exec caller <input'
                    echo {other} >&6; settle; echo {own} >&6; wait $recorder""")
                self.assertIn("1 snapshot", message)

    def test_a_ring_that_wraps_on_one_cpu(self):
        for first in 0, 1:
            self.run_in_guest(f"taskset {1 << first} {RECORD} -e intel_pt/psb_period=0/u -m ,4 "
                              "--snapshot=e workload cpu 0 work 10 cpu 1 work 2000")
            self.assertEqual(self.causes(), ["overwritten"])

    def test_at_a_function_up_to_a_number(self):
        self.run_in_guest(f"{RECORD} --snapshot-at handle --max-snapshots 1 workload "
                          "work 30 handle 0 await never")
        self.assertEqual(self.numbers()[:30], list(range(30)))

    def test_after_a_long_call(self):
        # The second long call starts with a short one of the same function.
        message = self.run_in_guest(f"""
            start --snapshot-at handle --longer-than 1s --max-snapshots 2 workload \\
                {'handle 0 ' * 3} create 1 await after1 handle 1100 create 2 await after2 \\
                handle 0 handle -1500 await never
            for n in 1 2; do await $n; settle; touch after$n; done; wait $recorder""")
        first, second = map(float, re.findall(r"handle took ([\d.]+) s", message))
        self.assertGreaterEqual(first, 1.1)
        self.assertGreaterEqual(second, 1.5)
        self.assertEqual(self.numbers(), list(range(2 * 7)))

    def test_a_long_call_that_does_not_fit(self):
        message = self.run_in_guest("""taskset -p 2 $$ >/dev/null
            start -e intel_pt/psb_period=0/u -m ,2 --snapshot-at take_steps --longer-than 100ms \\
                workload cpu 0 create up await go sleep 100 work 1000
            await up; settle; touch go; wait $recorder""")
        self.assertIn("lacks the start of that call", message)

    def test_aux_samples(self):
        self.run_in_guest(f"{RECORD} -e '{{intel_pt//u,page-faults/period=1/u}}' --aux-sample=4096 "
                          "workload cpu 0 work 1000 fault 1 work 1000 fault 1")
        numbers = self.numbers()
        self.assertLessEqual({999, 1999}, set(numbers))
        self.assertLess(len(numbers), 1000)
        self.assertEqual(self.numbers(tool=self.perf), numbers)


class Filters(GuestCase):
    STEPS = "work 10 other 10 work 10"

    def test_a_function_of_a_command(self):
        self.run_in_guest(f"{RECORD} --filter 'filter other' workload {self.STEPS}")
        self.assert_has_served(10)

    def test_a_running_process(self):
        for text, count in ("filter other", 10), ("filter * @ /bin/workload", 30):
            with self.subTest(text):
                self.run_in_guest(f"""workload create up await go {self.STEPS} &
                    await up; start -p $! --filter '{text}'; touch go; wait $recorder""")
                self.assert_has_served(count)

    def test_each_form_reaches_the_file(self):
        symbols = output_of("nm", "-S", self.guest.root / "bin/workload")
        (work, size), (other, _) = ([int(word, 16) for word in
                                     re.search(rf"(\w+) (\w+) T {name}\n", symbols).groups()]
                                    for name in ("work", "other"))
        start, length = work - 0x400000, (self.guest.root / "bin/workload").stat().st_size
        at = "@/bin/workload"
        forms = [("filter work @ /bin/workload", f"filter {start:#x}/{size:#x}{at}"),
                 ("filter work / other @/bin/workload, tracestop other #g @ ../../bin/workload",
                  f"filter {start:#x}/{other + size - work:#x}{at},"
                  f"stop {start + other - work:#x}/{size:#x}{at}"),
                 ("filter * @ /bin/workload", f"filter 0x0/{length:#x}{at}"),
                 ("filter 4096/0x10@/bin/workload", f"filter 0x1000/0x10{at}"),
                 ("filter schedule", "filter 0xADDRESS/0x[0-9a-f]+")]
        self.run_in_guest("grep ' T schedule$' /proc/kallsyms\n" + "".join(
            f"{RECORD} -o {n}.data -e intel_pt// --filter '{text}' true\n"
            for n, (text, _) in enumerate(forms)))
        for n, (_, expected) in enumerate(forms):
            self.assertRegex(self.trace_info(f"{n}.data")["Filter string"],
                             f"^{expected}$".replace("ADDRESS", self.read("stdout").split()[0]))

    def test_tracestop(self):
        self.run_in_guest(f"{RECORD} --filter 'tracestop other' workload "
                          "work 10 other 1")
        self.assert_has_served(10)


class Features(GuestCase):
    def samples(self, *options, **settings):
        return [line.split() for line in self.script(*options, **settings).splitlines()]

    def test_pebs_via_pt_for_one_event_and_for_several(self):
        first, second = "cycles/aux-output,period=7/upp", "instructions/aux-output,period=10/upp"
        for events, counts in (first, [20]), (f"{first},{second}", [20, 14]):
            with self.subTest(events):
                self.run_in_guest(f"{RECORD} -d -e '{{intel_pt//u,{events}}}' "
                                  "workload cpu 1 work 140")
                self.assert_has_served(140)
                rows = self.samples("--itrace=o", "-F", "event,period,ip,sym")
                self.assertEqual([sum(row[0] == period for row in rows) for period in ("7", "10")
                                  ][:len(counts)], counts)
                self.assertEqual({row[-1] for row in rows}, {"work"})
                self.assertEqual(self.samples("--itrace=o", "-F", "event,period,ip,sym",
                                              tool=self.perf), rows)
                payloads = self.samples("--itrace=o", "-F", "event,addr", tool=self.perf)
                self.assertEqual(sorted(payloads), sorted(
                    [f"{event}:", f"{period * (n + 1):x}"]
                    for event, period, count in zip((first, second), (7, 10), counts)
                    for n in range(count)))

    def test_a_weak_group_breaks_up(self):
        group = "{cycles,instructions,branches,branch-misses,cache-misses}"
        self.run_in_guest(f"{RECORD} -e '{group}' true 2>refusal || {RECORD} -e '{group}:W' true")
        self.assert_says("refusal", "not in this group")
        self.assertEqual(self.perf("evlist", "-v").stdout.count(b"enable_on_exec: 1"), 5)

    def test_cbr(self):
        self.run_in_guest(f"{RECORD} workload cpu 0 work 5 ratio 12 work 5 ratio 31 work 5 "
                          "ratio 20 work 1")
        for tool in self.ptscope, self.perf:
            ratios = re.findall(r"cbr: (\d+)", self.script("--itrace=p", tool=tool))
            self.assertEqual(ratios[-3:], ["12", "31", "20"])
        listed = {row["ratio"] for cpu in self.ask("power")["cpus"] for row in cpu["frequencies"]}
        self.assertLessEqual({12, 20, 31}, listed)

    def test_sample_identifiers_tell_mixed_events_apart(self):
        self.run_in_guest(f"{RECORD} -e intel_pt//u -e page-faults/period=1,time=0/u "
                          "-e syscalls:sys_enter_ioctl workload work 20 fault 1")
        self.assert_has_served(20)
        listed = self.perf("evlist", "-v").stdout.decode().splitlines()
        self.assertTrue(all("IDENTIFIER" in line for line in listed if "sample_type" in line))
        self.assertRegex(listed[1], r"sample_type: IP\|TID\|(CPU\|)?IDENTIFIER,")
        for tool in self.ptscope, self.perf:
            names = self.script("--no-itrace", "-F", "event", tool=tool).split()
            self.assertEqual(names.count("syscalls:sys_enter_ioctl:"), 20)
            self.assertIn("page-faults/period=1,time=0/u:", names)

    def test_precise(self):
        message = self.run_in_guest(f"""{RECORD} -o 1.data -e cycles/precise=1/u true
            {RECORD} -o most.data -e cycles:uP true; {RECORD} -e cycles/precise=3/u true || true""")
        self.assertIn(b"precise_ip: 1", self.perf("evlist", "-v", "-i", "1.data").stdout)
        self.assertIn(b"precise_ip: 2", self.perf("evlist", "-v", "-i", "most.data").stdout)
        self.assertRegex(message, "so precisely.*a lower precise=.*:P")

    def test_hidden_ratios_come_from_the_configuration(self):
        message = self.run_in_guest(f"""set_flag hides_ratios 1
            {RECORD} -o without.data workload work 50 >/dev/null
            ptscope config intel-pt.tsc_art_ratio=100:1 intel-pt.max_nonturbo_ratio=20
            {RECORD} workload work 50; rm .perfconfig""")
        self.assertEqual(message.count("does not report its timing ratios"), 1)
        self.assertEqual(self.ask("check")["tracing"]["ratios"]["tsc_source"], "recorded")
        options = "--itrace=b", "--ns", "-F", "time"
        self.assertEqual(self.script(*options), self.script(*options, tool=self.perf))
        # Only the MTC in each round gives it a second time.
        self.assertGreater(len(set(self.script(*options).split())), 75)
        coarse = self.script(*options, file="without.data", tool=self.perf)
        self.assertLess(len(set(coarse.split())), 55)

    def test_each_ratio_is_the_machines_or_else_the_configured_one(self):
        self.run_in_guest(f"""set_flag hides_ratios 1; {RECORD} -o 0.data true 2>0.err
            ptscope config intel-pt.tsc_art_ratio=188:2; {RECORD} -o 1.data true 2>1.err
            ptscope config intel-pt.max_nonturbo_ratio=31; {RECORD} -o 2.data true 2>2.err
            set_flag hides_ratios 0; {RECORD} -o 3.data true; rm .perfconfig""")
        names = "TSC:CTC numerator", "TSC:CTC denominator", "Max non-turbo ratio"
        infos = [self.trace_info(f"{n}.data") for n in range(4)]
        self.assertEqual([[int(info[name]) for name in names] for info in infos],
                         [[0, 0, 0], [188, 2, 0], [188, 2, 31], [100, 1, 20]])
        self.assertIn("intel-pt.tsc_art_ratio and intel-pt.max_nonturbo_ratio", self.read("0.err"))
        self.assertIn("set intel-pt.max_nonturbo_ratio with", self.read("1.err"))
        self.assertNotIn("ratio", self.read("2.err"))


class Refusals(GuestCase):
    def test_each_names_its_cause_and_cure(self):
        pebs = "'{intel_pt//u,cycles/aux-output/upp}'"
        self.run_in_guest(f"""
            (ulimit -l 0; as_user {RECORD} -m 8,1024 true 2>memory) || true
            {RECORD} -e intel_pt/aux-action=start-paused/u true 2>action || true
            set_flag lacks_aux_output 1; {RECORD} -e {pebs} true 2>pebs || true
            start -a -o other.data; {RECORD} -a true 2>busy || true; tell stop; wait""")
        self.assert_says("memory", "8256 KiB", "ulimit -l", "mlock_kb", "-m")
        self.assert_says("action", "Linux 6.13")
        self.assert_says("pebs", "PEBS", "not hybrid", "leave out aux-output")
        self.assert_says("busy", "busy", "stop the other")
        self.assertFalse((self.dir / "perf.data").exists())


class Selftest(GuestCase):
    def test_it_fails_on_a_processor_that_does_not_trace_what_runs(self):
        """The module traces only the rounds of the workload, and none of selftest's program."""
        self.run_in_guest("ptscope selftest || echo status $?")
        self.assertRegex(self.read("stdout"), r"(?s)two threads +FAILED, the number of calls.*"
                                              r"cycle counts +not available.*status 1\n$")


class Permissions(GuestCase):
    def test_an_ordinary_user_at_each_paranoid_level(self):
        requests = {"user": ("", 2), "kernel": ("-e intel_pt//uk", 1), "CPUs": ("-a", 0)}
        for level in -1, 0, 1, 2, 3:
            with self.subTest(level):
                self.run_in_guest(f"echo {level} >/proc/sys/kernel/perf_event_paranoid\n" + "".join(
                    f"as_user {RECORD} {options} -o {name}.data workload work 20 "
                    f">{name}.out 2>{name}.err || true\n"
                    for name, (options, _) in requests.items()))
                for name, (_, highest) in requests.items():
                    if level <= highest:
                        self.assert_has_served(20, f"{name}.data", f"{name}.out")
                        continue
                    self.assert_says(f"{name}.err", f"perf_event_paranoid is {level}",
                                     f"perf_event_paranoid={highest}", name * (name != "user"))
                    self.assertEqual("CAP_PERFMON" in self.read(f"{name}.err"), level < 3)

    def test_call_chains_of_an_ordinary_user(self):
        self.run_in_guest(f"as_user {RECORD} -e page-faults/period=1/u -g workload fault 1")
        self.assertIn("take_steps", self.script())


class BesidePerf(GuestCase):
    """Stock perf records the same workload in the same guest."""

    def attrs(self, file):
        lines = self.perf("evlist", "-v", "-i", file).stdout.decode().splitlines()
        return [set(line.partition(": ")[2].split(", ")) for line in lines if "sample_type" in line]

    def test_the_attrs_and_the_traces_agree(self):
        pebs = "'{intel_pt//u,cycles/aux-output,period=7/upp}'"
        ways = ["-e intel_pt//u", "-e intel_pt//u --per-thread", "-e intel_pt//u -a",
                "-e intel_pt/mtc_period=6,noretcomp/u --snapshot=e", f"-e {pebs}",
                "-e intel_pt//u --filter 'filter work @ /bin/workload'"]
        for user, options in [*(("", way) for way in ways), ("as_user", ways[0])]:
            with self.subTest(f"{user} {options}"):
                self.run_in_guest(f"""{user} {RECORD} {options} workload {BOTH_CPUS} >ours
                    {user} {PERF_RECORD} {options} -o perfs.data workload {BOTH_CPUS} >perfs""")
                self.assert_has_served(450, listing="ours")
                self.assert_has_served(450, "perfs.data", "perfs")
                ours, perfs = self.attrs("perf.data"), self.attrs("perfs.data")
                # The manual has this one difference, in the intel_pt event.
                self.assertEqual([mine ^ theirs for mine, theirs in zip(ours, perfs)],
                                 [{"exclude_guest: 1"}] + [set()] * (len(perfs) - 1))
                self.assertEqual(len(ours), len(perfs))


class UnderLockdown(GuestCase):
    """Lockdown cannot be undone, so the name of this class comes after the others."""

    def test_kcore_before_and_after(self):
        message = self.run_in_guest(f"""
            {RECORD} --kcore workload work 5; test -s perf.data/kcore_dir/kcore
            mv perf.data/data copy; rm -r perf.data
            echo confidentiality >/sys/kernel/security/lockdown
            {RECORD} --kcore true || {RECORD} -e cpu-clock -I true || true""")
        self.assert_has_served(5, "copy")
        self.assertEqual(message.count("lockdown"), 2, message)


class WithoutAStableClock(GuestCase):
    """This cannot be undone either."""

    def test_the_recorder_says_that_times_do_not_follow_from_the_tsc(self):
        message = self.run_in_guest(f"set_flag gives_up_tsc 1; usleep 300000; {RECORD} true")
        self.assertEqual(self.trace_info()["Cap Time Zero"], "0")
        self.assertIn("--per-thread", message)


def main(version, *names):
    GuestCase.guest = guest = Guest(version, BUILD / "kernel" / version, PTSCOPE)
    try:
        symbols = re.findall(r"(\w+) T (?:work|other)(_one|_next|_end|)\n",
                             output_of("nm", guest.root / "bin/workload"))
        GuestCase.labels = {int(address, 16): label for address, label in symbols}
        return unittest.main(argv=["test_kernel", *names], exit=False, verbosity=2).result
    finally:
        guest.close()


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]).wasSuccessful())
