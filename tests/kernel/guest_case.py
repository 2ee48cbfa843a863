"""Runs a script in the guest, and decodes here what it has recorded."""

import json

from harness import Case

# What every script can use. `start` returns once the recorder obeys `tell`.
# After `settle`, it has drained its rings and looked at the CPUs.
PRELUDE = """
await() { while [ ! -e "$1" ]; do usleep 5000; done; }
tell() { echo "$1" >&4; read -r _ <&5; }
start_with() {
    mkfifo -m 666 control ack
    exec 4<>control 5<>ack
    "$@" &
    recorder=$!
    tell ping
}
start() { start_with ptscope record -N --control fifo:control,ack "$@"; }
start_as_user() { start_with as_user ptscope record -N --control fifo:control,ack "$@"; }
settle() { tell ping; usleep 60000; tell ping; tell ping; }
set_flag() { echo "$2" >"/sys/module/test_pmus/parameters/$1"; }
as_user() { su user -c "$*"; }
echo 2 >/proc/sys/kernel/perf_event_paranoid
for flag in hides_ratios has_gaps lacks_aux_output; do set_flag $flag 0; done
"""
RECORD = "ptscope record -N"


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
        return (self.dir / name).read_text(errors="backslashreplace")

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
            decoded = self.decoded(file=file, tool=tool)
            errors = decoded != served and self.script("--itrace=e", file=file, tool=tool)[:2000]
            self.assertEqual(decoded, served, f"{tool.__name__}: {errors}")

    def trace_info(self, file="perf.data"):
        """What perf reads in AUXTRACE_INFO."""
        dump = self.script("-D", file=file, tool=self.perf)
        lines = dump.split("PERF_RECORD_AUXTRACE_INFO type: 1\n")[1].split("\n\n")[0].splitlines()
        return {line[:21].strip(): line[21:].strip() for line in lines}

    def assert_says(self, name, *phrases):
        """The file has one line, which holds every phrase."""
        message = self.read(name)
        self.assertEqual(message.count("\n"), 1, message)
        for phrase in phrases:
            self.assertIn(phrase, message)

    def causes(self):
        return [group["cause"] for group in self.ask("check", status=None)["gaps"]]
