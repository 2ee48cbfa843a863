"""What libptscope delivers, beside what `ptscope script` prints for the same recording."""

import re

from harness import BUILD, ROOT, SANITIZED
from ptgen import image
from ptgen.generate import generate
from ptgen.scenario import Scenario
from test_import import PATH, PROGRAM, trace_of
from tracing import TracingCase

LIST_EVENTS = BUILD / "tests/library/list_events"
FLOW, ERROR, SAMPLE, PTWRITE, FREQUENCY, MWAIT, PWRE, EXSTOP, PWRX = (1 << n for n in range(9))
EVERY_KIND = 2 * PWRX - 1
KINDS = {"ptwrite": PTWRITE, "cbr": FREQUENCY, "mwait": MWAIT, "pwre": PWRE, "exstop": EXSTOP,
         "pwrx": PWRX}

SAMPLE_LINE = re.compile(r" *(?P<pid>-?\d+)/(?P<tid>-?\d+) +(?:\[(?P<cpu>-?\d+)\] +)?"
                         r"(?:(?P<time>\d+\.\d+): +)?(?P<event>\S+): +(?P<rest>.*)")
ERROR_LINE = re.compile(r" instruction trace error type 1 (?:time (?P<time>\S+) )?cpu (?P<cpu>\S+) "
                        r"pid (?P<pid>\S+) tid (?P<tid>\S+) ip (\w+) code (\d+): (.*)")


def origin_of(match):
    return (int(match["pid"]), int(match["tid"]), int(match["cpu"] or -1),
            int((match["time"] or "0").replace(".", "")))


def parse_script(line):
    """Parses like parse_library(). Returns None for a sample that the library lacks."""
    if error := ERROR_LINE.fullmatch(line):
        return origin_of(error), ERROR, int(error[5], 16), int(error[6]), error[7]
    sample = SAMPLE_LINE.fullmatch(line)
    name, words = sample["event"], sample["rest"].split()
    if name.startswith("branches"):
        return origin_of(sample), "branch", int(words[0], 16), int(words[2], 16)
    if name.startswith("instructions"):
        return origin_of(sample), "instruction", int(words[-3], 16), int(words[-1])
    return None if name == "psb" else (origin_of(sample), KINDS.get(name, name))


def parse_library(fields):
    kind, _, pid, tid, cpu, time, address, *rest = fields
    origin, address = (int(pid), int(tid), int(cpu), int(time)), int(address, 16)
    if kind != "event":
        return origin, kind, address, int(rest[0], 16 if kind == "branch" else 10)
    if int(rest[0]) == ERROR:
        return origin, ERROR, address, int(rest[1]), rest[2]
    return origin, rest[2] if int(rest[0]) == SAMPLE else int(rest[0])


class Library(TracingCase):
    def events(self, how="read", kinds=EVERY_KIND, workers=1, times=(0, 0), source=("perf.data",)):
        done = self.execute(LIST_EVENTS, how, kinds, workers, *times, *source)
        self.assertEqual(done.stderr, b"")
        return [line.split("\t") for line in done.stdout.decode().splitlines()]

    def script(self, *options):
        """With the time and the CPU, where the recording has them."""
        for more in ",time,cpu", ",time", "":
            done = self.ptscope("script", "--itrace=i1ibewpo", "--ns", "-G", "-F",
                                "pid,tid,event,ip,addr,insnlen" + more, *options, status=None)
            if done.returncode == 0:
                return [*filter(None, map(parse_script, done.stdout.decode().splitlines()))]
        return self.fail(done.stderr)

    def check_recording(self):
        events = self.events()
        self.assertTrue(events)
        self.assert_same_text("".join(f"{parse_library(fields)}\n" for fields in events),
                              "".join(f"{sample}\n" for sample in self.script()))
        self.assertTrue(self.events(workers=3) == events, "other workers, other events")
        self.assertTrue(sorted(self.events("fold", workers=3)) == sorted(events), "the fold")
        return events

    def scenario(self, name):
        Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir)
        return self.check_recording()

    def values(self, events, kind):
        return [int(fields[8]) for fields in events
                if fields[0] == "event" and int(fields[7]) == kind]

    def test_power(self):
        events = self.scenario("events/power")
        self.assertEqual(self.values(events, MWAIT), [1 << 32 | 0x20])
        self.assertEqual(self.values(events, PWRE), [0x2100])
        self.assertEqual(self.values(events, PWRX), [0x125, 0x800])

    def test_frequency(self):
        self.assertEqual(self.values(self.scenario("events/cbr"), FREQUENCY),
                         [1000000, 1500000, 400000])

    def test_ptwrite(self):
        values = self.values(self.scenario("events/ptwrite"), PTWRITE)
        printed = self.ptscope("script", "--itrace=w", "-F", "synth").stdout.decode()
        self.assertTrue(values)
        self.assertEqual(values, [int(word, 16) for word in re.findall(r"payload: (\w+)", printed)])

    def test_pebs(self):
        self.assertEqual(self.values(self.scenario("pebs/every-field"), SAMPLE), [1000])

    def test_lost_data(self):
        self.assertEqual(self.values(self.scenario("errors/lost-data"), ERROR), [8])

    def test_transactions(self):
        events = self.scenario("events/tsx")
        printed = self.ptscope("script", "--itrace=b", "-F", "flags,ip").stdout.decode()
        flags = [int(fields[8], 16) for fields in events if fields[0] == "branch"]
        self.assertEqual([(bool(bits & 1 << 10), bool(bits & 1 << 7)) for bits in flags],
                         [("(x)" in line, "tx abrt" in line) for line in printed.splitlines()])
        self.assertTrue(any(bits & 1 << 7 for bits in flags))

    def test_only_the_kinds_asked_for(self):
        events = self.scenario("events/power")
        self.assertEqual(self.events(kinds=0), [item for item in events if item[0] != "event"])
        self.assertEqual([fields[7] for fields in self.events(kinds=PWRX)], [str(PWRX)] * 2)

    def test_generated_recordings(self):
        home = self.dir
        for seed in (1, 2) if SANITIZED else range(1, 7):
            with self.subTest(seed):
                self.dir = home / str(seed)
                self.dir.mkdir()
                generate(seed, self.dir)
                self.check_recording()

    def test_symbols_lines_and_times_of_a_real_program(self):
        (self.dir / "main.c").write_text(
            "static int square(int n) { return n * n; }\n"
            "void _start(void) {\n"
            "    for (int i = 0; i < 3000; i++)\n"
            "        square(i);\n"
            '    __asm__("syscall" :: "a"(60), "D"(0));\n}\n')
        self.execute("gcc", "-g", "-static-pie", "-nostdlib", "main.c", "-o", "main")
        self.record("./main")
        events = self.check_recording()

        ours = [f"{comm} {ip} {symbol}+0x{offset} ({binary}) {line.rpartition('/')[2]}"
                for _, comm, _, _, _, _, ip, _, symbol, offset, binary, line
                in (fields for fields in events if fields[0] == "instruction")]
        printed = self.ptscope("script", "--itrace=i1i", "-F", "comm,ip,sym,symoff,dso,srcline")
        self.assertEqual(" ".join(ours).split(), printed.stdout.decode().split())

        start, end = (int(events[len(events) * part // 3][5]) for part in (1, 2))
        window = ",".join(f"{time // 10**9}.{time % 10**9:09}" for time in (start, end))
        selected = [*map(parse_library, self.events(times=(start, end)))]
        self.assertTrue(0 < len(selected) < len(events))
        self.assertTrue(selected == self.script("--time", window))

    def test_raw_packets_with_an_elf_file(self):
        program = image.build(self.dir / "program", PROGRAM, 0x401000)
        for base, bias in (0, 0), (0x7f0000000000, 0x7f0000000000 - 0x400000):
            (self.dir / "trace").write_bytes(b"\xff" + trace_of(0x401000 + bias))
            ran = [fields for fields in self.events(source=("trace", "program", base))
                   if fields[0] == "instruction"]
            self.assertEqual([int(fields[6], 16) for fields in ran],
                             [program.labels[label] + bias for label in PATH])
            self.assertEqual(ran[1][8:11], ["entry", "1", str(self.dir / "program")])
