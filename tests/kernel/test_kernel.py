"""The recorder on a real kernel, with the test module in the place of the processor's PMUs.

`python3 test_kernel.py VERSION [Class[.test]]...` boots that kernel. Recordings are made in the
guest, and decoded here. The truth is the rounds that the workload prints as traced.
"""

import json
import re
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from guest import Guest, output_of  # noqa: E402
from harness import BUILD, PTSCOPE, Case  # noqa: E402

# What every script can use. `start` returns once the recorder obeys `tell`.
# After `settle`, it has drained its rings and looked at the CPUs.
PRELUDE = """
await() { while [ ! -e "$1" ]; do usleep 5000; done; }
tell() { echo "$1" >&4; read -r _ <&5; }
start() {
    mkfifo control ack
    exec 4<>control 5<>ack
    ptscope record -N --control fifo:control,ack "$@" &
    recorder=$!
    tell ping
}
settle() { tell ping; usleep 60000; tell ping; tell ping; }
as_user() { su user -c "$*"; }
echo 2 >/proc/sys/kernel/perf_event_paranoid
echo 0 >/sys/module/test_pmus/parameters/hides_ratios
"""
RECORD = "ptscope record -N"
PERF_RECORD = "perf record -q -N"
BOTH_CPUS = "cpu 0 work 150 cpu 1 work 150 cpu 0 work 150"


def by_thread(rounds):
    return sorted(rounds, key=lambda pair: pair[0])


class GuestCase(Case):
    guest = labels = None

    def run_in_guest(self, script):
        """Returns standard error. The files that the script has made are in the test's folder."""
        self.guest.run(PRELUDE + script, self.dir)
        message = self.read("stderr")
        self.assertEqual(self.read("status"), "0\n", message)
        self.assertNotRegex(self.read("kernel.log"), "WARNING|BUG")
        return message

    def read(self, name):
        return (self.dir / name).read_text()

    def served(self, name="stdout"):
        return by_thread(tuple(map(int, line.split())) for line in self.read(name).splitlines())

    def script(self, *options, file="perf.data", tool=None):
        return (tool or self.ptscope)("script", "-i", file, "--symfs", self.guest.root,
                                      *options).stdout.decode()

    def ask(self, *command, status=0):
        return json.loads(self.ptscope(*command, "--json", "--symfs", self.guest.root,
                                       status=status).stdout)

    def decoded(self, **options):
        """The thread and the number of each whole round in a recording."""
        rounds, bits = [], {}
        for line in self.script("--itrace=i1i", "-F", "tid,ip", **options).splitlines():
            tid, address = line.split()
            label = self.labels.get(int(address, 16))
            if label == "":
                bits[tid] = [0]
            elif label == "_one" and tid in bits:
                bits[tid][-1] = 1
            elif label == "_next" and tid in bits:
                bits[tid].append(0)
            elif label == "_end" and len(seen := bits.pop(tid, [])) == 17:
                rounds.append((int(tid), sum(bit << place for place, bit in enumerate(seen))))
        return by_thread(rounds)

    def numbers(self, **options):
        return [number for _, number in self.decoded(**options)]

    def assert_has_served(self, count, file="perf.data", listing="stdout"):
        served = self.served(listing)
        self.assertEqual(len(served), count)
        for tool in self.ptscope, self.perf:
            self.assertEqual(self.decoded(file=file, tool=tool), served, tool.__name__)

    def causes(self):
        return [group["cause"] for group in self.ask("check", status=None)["gaps"]]


class Targets(GuestCase):
    def test_a_command_with_threads_and_children_on_each_cpu(self):
        self.run_in_guest(f"{RECORD} workload new process new thread {BOTH_CPUS}")
        self.assert_has_served(4 * 450)
        self.assertEqual(self.causes(), [])

    def test_a_ring_that_wraps_many_times(self):
        steps = " ".join(f"work 100 create {n} await after{n}" for n in range(12))
        self.run_in_guest(f"""start -m ,4 workload cpu 0 {steps}
            for n in $(seq 0 11); do await $n; tell ping; tell ping; touch after$n; done
            wait $recorder""")
        self.assert_has_served(1200)
        self.assertEqual(self.causes(), [])

    def test_per_thread(self):
        self.run_in_guest(f"{RECORD} --per-thread workload {BOTH_CPUS}")
        self.assert_has_served(450)

    def test_a_running_process(self):
        for layout in "", "--per-thread":
            with self.subTest(layout):
                self.run_in_guest(f"""workload new thread create up await go {BOTH_CPUS} &
                    await up; start {layout} -p $!; touch go; wait $recorder""")
                self.assert_has_served(2 * 450)

    def test_all_cpus_and_one(self):
        for target, count in ("-a", 450), ("-C 1", 150):
            with self.subTest(target):
                self.run_in_guest(f"start {target}; workload {BOTH_CPUS}; tell stop; wait")
                self.assert_has_served(count)

    def test_a_child_that_is_cut_off(self):
        self.run_in_guest(f"""{RECORD} sh -c 'workload work 5 create up await go &
            while [ ! -e up ]; do usleep 5000; done'; touch go""")
        self.assertEqual(self.causes(), ["cut_off"])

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
            start --delay=-1 workload work 10 create 1 await on work 10 create 2 await off work 10
            await 1; tell enable; touch on; await 2; tell disable; touch off; wait $recorder""")
        self.assert_has_served(10)
        self.assertEqual(self.numbers(), list(range(10, 20)))

    def test_a_killed_recorder(self):
        self.run_in_guest("""
            start -m ,8 workload work 700 create up await go work 5 create over
            await up; settle; kill -KILL $recorder; wait $recorder || true
            touch go; await over""")
        numbers = self.numbers()
        self.assertGreater(len(numbers), 400)
        self.assertEqual(numbers, list(range(len(numbers))))
        self.assertIn("damaged_file", self.causes())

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
        message = self.run_in_guest(
            f"{RECORD} --snapshot-at handle --longer-than 400ms --max-snapshots 2 workload "
            f"{'handle 0 ' * 20} handle 500 sleep 600 {'handle 0 ' * 5} handle -800 await never")
        lengths = [float(text) for text in re.findall(r"handle took ([\d.]+) ms", message)]
        self.assertEqual((len(lengths), lengths[0] >= 500, lengths[1] >= 800), (2, True, True))
        self.assertEqual(self.numbers(), list(range(2 * 28)))

    def test_a_long_call_that_does_not_fit(self):
        message = self.run_in_guest(
            f"taskset 2 {RECORD} -e intel_pt/psb_period=0/u -m ,2 --snapshot-at take_steps "
            "--longer-than 100ms workload cpu 0 sleep 200 work 1000")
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
                self.run_in_guest(f"{RECORD} -e '{{intel_pt//u,{events}}}' workload cpu 1 work 140")
                self.assert_has_served(140)
                rows = self.samples("--itrace=o", "-F", "event,period,ip,sym")
                self.assertEqual([sum(row[0] == period for row in rows) for period in ("7", "10")
                                  ][:len(counts)], counts)
                self.assertEqual({row[-1] for row in rows}, {"work"})
                self.assertEqual(self.samples("--itrace=o", "-F", "event,period,ip,sym",
                                              tool=self.perf), rows)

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
        for tool in self.ptscope, self.perf:
            names = self.script("--no-itrace", "-F", "event", tool=tool).split()
            self.assertEqual(names.count("syscalls:sys_enter_ioctl:"), 20)
            self.assertIn("page-faults/period=1,time=0/u:", names)

    def test_precise(self):
        message = self.run_in_guest(f"""{RECORD} -o 1.data -e cycles/precise=1/u true
            {RECORD} -o most.data -e cycles:uP true; {RECORD} -e cycles/precise=3/u true || true""")
        self.assertIn(b"precise_ip: 1", self.perf("evlist", "-v", "-i", "1.data").stdout)
        self.assertIn(b"precise_ip: 2", self.perf("evlist", "-v", "-i", "most.data").stdout)
        self.assertIn("a lower precise=", message)

    def test_hidden_ratios_come_from_the_configuration(self):
        message = self.run_in_guest(f"""echo 1 >/sys/module/test_pmus/parameters/hides_ratios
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


class Selftest(GuestCase):
    def test_it_fails_on_a_processor_that_does_not_trace_what_runs(self):
        """The module traces only the rounds of the workload, and none of selftest's program."""
        self.run_in_guest("ptscope selftest || echo status $?")
        self.assertRegex(self.read("stdout"), r"(?s)two threads +FAILED, the number of calls.*"
                                              r"cycle counts +not available.*status 1\n$")


class Permissions(GuestCase):
    def test_an_ordinary_user_at_each_paranoid_level(self):
        requests = {"user": ("", 2), "kernel": ("-e intel_pt//uk", 1), "cpus": ("-a", 0)}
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
                    self.assertIn(f"perf_event_paranoid={highest}", self.read(f"{name}.err"))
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
        for options in ("-e intel_pt//u", "-e intel_pt//u --per-thread", "-e intel_pt//u -a",
                        "-e intel_pt/mtc_period=6,noretcomp/u --snapshot=e", f"-e {pebs}",
                        "-e intel_pt//u --filter 'filter work @ /bin/workload'"):
            with self.subTest(options):
                self.run_in_guest(f"""{RECORD} {options} workload {BOTH_CPUS} >ours
                    {PERF_RECORD} {options} -o perfs.data workload {BOTH_CPUS} >perfs""")
                self.assert_has_served(450, listing="ours")
                self.assert_has_served(450, "perfs.data", "perfs")
                ours, perfs = self.attrs("perf.data"), self.attrs("perfs.data")
                # The manual has this one difference, in the intel_pt event.
                self.assertEqual([mine ^ theirs for mine, theirs in zip(ours, perfs)],
                                 [{"exclude_guest: 1"}] + [set()] * (len(perfs) - 1))
                self.assertEqual(len(ours), len(perfs))


class UnderLockdown(GuestCase):
    """Lockdown cannot be undone, so the name of this class comes last."""

    def test_kcore_before_and_after(self):
        message = self.run_in_guest(f"""
            {RECORD} --kcore workload work 5; test -s perf.data/kcore_dir/kcore
            mv perf.data/data copy; rm -r perf.data
            echo confidentiality >/sys/kernel/security/lockdown
            {RECORD} --kcore true || {RECORD} -e cpu-clock -I true || true""")
        self.assert_has_served(5, "copy")
        self.assertEqual(message.count("lockdown"), 2, message)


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
