"""`power`, on generated traces: no public recording from hardware has sleep events."""

import re
from collections import Counter

from asking import AskingCase

# Times are in nanoseconds, and the base frequency is 1000 MHz.
SLEEPS = """
== setup
cpus 2
switches cpu_wide
terms tsc,pwr_evt,branch=0
== trace
on 0; task 100; at 500; itrace_start
psb; tsc 1000; cbr 20; psbend
tsc 2000; mwait 0x20 1; pwre 2; exstop fup=1; fup 0x1000
tsc 5000; pwrx 2 2 1
tsc 6000; cbr 5; exstop
at 7000; switch_out 200; switch_in 200
tsc 8000; mwait 0x50 1; pwre 5; exstop fup=1; fup 0x1000
tsc 9000; pwrx 0 5 5
tsc 10000; mwait 0 1; pwre 0; exstop fup=1; fup 0x1000
tsc 10500; mwait 0x20 1; pwre 2; exstop fup=1; fup 0x1000
tsc 11000; pwrx 2 2 8
on 1; task 300; at 500; itrace_start
psb; tsc 1000; cbr 10; psbend
tsc 2000; exstop
tsc 2200; pwrx 0 0 8
psb; tsc 4000; cbr 10; psbend
"""

FUNCTIONS = """
== setup
terms tsc
== code
.globl quick, slow
quick:  nop
        jz quick
        syscall
slow:   jz slow
        syscall
== trace
psb; tsc 1000; cbr {first}; psbend; mode_exec 64; pge quick; tnt TTTN; pgd
tsc 2000; cbr {second}; pge slow; tnt TTN; tsc 2600; pgd
tsc 3000; cbr {first}; pge quick; tnt N; pgd
"""


def frequencies(cpu):
    return {row["mhz"]: (row["entries"], row["time_ns"], row["awake_ns"])
            for row in cpu["frequencies"]}


class Power(AskingCase):
    def test_residency_of_each_cpu(self):
        self.scenario(SLEEPS)
        first, second = self.ask("power")["cpus"]
        self.assertEqual(frequencies(first), {2000: (1, 5000, 2000), 500: (1, 5000, 3500)})
        self.assertEqual([(row["state"], row["sleeps"], row["time_ns"], row["longest_ns"])
                          for row in first["c_states"]], [(3, 2, 3500, 3000), (6, 1, 1000, 1000)])
        self.assertEqual(first["wake_reasons"],
                         {"interrupt": 2, "timer": 0, "store": 1, "hardware": 1, "unstated": 0})
        self.assertEqual((first["unpaired_sleeps"], first["other_stops"]), (1, 1))
        self.assertEqual((second["cpu"], frequencies(second)), (1, {1000: (1, 3000, 2800)}))
        self.assertRegex(self.text("power"), r"C3 +2 +3.00 us +3.50 us +35.0%")

    def test_selections(self):
        self.scenario(SLEEPS)
        self.assertEqual([cpu["cpu"] for cpu in self.ask("power", "--cpu", "1")["cpus"]], [1])
        cpu, = self.ask("power", "--tid", "200")["cpus"]
        self.assertEqual(frequencies(cpu), {500: (0, 4000, 2500)})
        cpu, = self.ask("power", "--time", "0.0000045,0.0000065")["cpus"]
        self.assertEqual(frequencies(cpu), {2000: (0, 1500, 1000), 500: (1, 500, 500)})

    def low(self, *options, first, second):
        self.scenario(FUNCTIONS.format(first=first, second=second))
        low = self.ask("power", *options)["low"]
        return low["below_mhz"], {row["name"]: row["instructions"] for row in low["functions"]}

    def test_what_ran_at_a_low_frequency(self):
        self.assertEqual(self.low(first=10, second=4), (1000, {"slow": 4}))
        self.assertEqual(self.low(first=10, second=10), (1000, {}))
        self.assertEqual(self.low(first=20, second=12), (1600, {"slow": 4}))
        self.assertEqual(self.low("--below", "2001", first=20, second=12),
                         (2001, {"quick": 12, "slow": 4}))

    def test_without_time_there_are_only_counts(self):
        self.scenario("== setup\nterms pwr_evt,branch=0\n== trace\n"
                      "psb; cbr 20; psbend; mwait 0; pwre 0; exstop fup=1; fup 0x1000; pwrx 0 0 1")
        state, = self.ask("power")["cpus"][0]["c_states"]
        self.assertEqual((state["sleeps"], state["time_ns"]), (1, None))

    def sums_of_perf(self, path):
        """The time at each frequency but the last, and asleep, from the events that perf prints."""
        text = self.perf("script", "-i", path, "--itrace=p", "--ns", "-F", "time,event,synth")
        times, sleeps, frequency, asleep = Counter(), Counter(), None, None
        for line in text.stdout.decode().splitlines():
            seconds, event, rest = re.match(r"\s*([\d.]+):\s+(\w+):(.*)", line).groups()
            now = int(seconds.replace(".", ""))
            if event == "cbr":
                if frequency:
                    times[frequency[0]] += now - frequency[1]
                frequency = int(re.search(r"freq: +(\d+)", rest)[1]), now
            elif event == "mwait":
                asleep = now
            elif event == "pwrx":
                sleeps[int(re.search(r"deepest cstate: (\d+)", rest)[1])] += now - asleep
        return times, sleeps, frequency

    def test_the_sums_of_perfs_events(self):
        for name, truth in (("power", "power"), ("power-slow-mtc", "power-slow-mtc"),
                            ("power-vm", "power")):
            with self.subTest(name):
                times, sleeps, (last, since) = self.sums_of_perf(
                    self.shared(f"scenarios/{truth}.data"))
                answer = self.ask("power", "-i", self.shared(f"scenarios/{name}.data"))
                cpu, = answer["cpus"]
                times[last] += answer["trace"]["start_ns"] + cpu["time_ns"] - since
                self.assertEqual({row["mhz"]: row["time_ns"] for row in cpu["frequencies"]}, times)
                self.assertEqual({row["encoded"]: row["time_ns"] for row in cpu["c_states"]},
                                 sleeps)
                self.assertIsNone(answer["low"]["functions"])
