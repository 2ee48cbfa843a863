"""How the time between two stamps is shared, and that the tracer's own time goes to nobody."""

import json
import shutil
from collections import Counter

import exports
from asking import AskingCase
from harness import BUILD, ROOT
from ptgen.generate import generate
from tracing import BuildingCase

PROGRAM = """
== setup
terms tsc
{setup}
== code
.globl main, long, tiny, copy
main:   call long
        call tiny
        call copy
end:    hlt
long:   .rept 97
        nop
        .endr
store:  mov [rdi], eax
        ret
tiny:   jz over
over:   ret
copy:   nop
string: rep movsb
        ret
== trace
psb; tsc 1000; mode_exec 64; psbend; pge main
"""
SOFTWARE = "description ptscope software source, version 2\nswitches task"
PAUSE, PAGE_FAULT, SLOW_INSTRUCTION = (number << 56 for number in (1, 2, 8))


class KnownTimes(AskingCase, exports.ExportCase):
    """Written by hand, so they test the arithmetic and not what a tracer or hardware does."""

    def costs(self, first, last="", setup=""):
        """`first` precedes the return of long, the 100th instruction, and `last` copy's."""
        text = PROGRAM.format(setup=setup)
        labels = self.scenario(text + "tnt TTTT; fup end; pgd")
        marks = {"fault": PAGE_FAULT + labels["store"], "slow": SLOW_INSTRUCTION + labels["string"]}
        self.scenario(f"{text}{first.format(**marks)}; tnt TTT; {last.format(**marks)}; tnt T\n"
                      "fup end; pgd")
        answer = self.ask("profile", "--by", "line")
        lines = Counter()
        for row in answer["lines"]:
            lines[row["name"]] += row["time_ns"]
        self.assertEqual(dict(lines),
                         {row["name"]: row["self_time_ns"] for row in answer["functions"]})
        return {row["name"]: (row["self_time_ns"], row["self_away_ns"])
                for row in answer["functions"]}

    def test_each_instruction_gets_an_equal_share(self):
        self.assertEqual(self.costs("tsc 1200", "tsc 1221"),
                         {"main": (2 + 2 * 3, 0), "long": (198, 0), "tiny": (6, 0), "copy": (9, 0)})

    def test_hardware_gives_a_long_wait_to_a_string_instruction(self):
        costs = self.costs("tsc 1100", "tsc 8100")
        self.assertEqual((costs["tiny"], costs["copy"]), ((2, 0), (7000 - 4, 0)))

    def test_the_software_source_says_which_instruction_was_slow(self):
        self.assertEqual(self.costs("tsc 1100", "tsc 8100", SOFTWARE)["copy"], (3000, 0))
        costs = self.costs("tsc 1100", "tsc 1160; mnt {slow}; tsc 8100", SOFTWARE)
        self.assertEqual((costs["tiny"], costs["copy"]), ((20, 0), (7000 - 40, 0)))

    def test_a_page_fault_goes_to_its_instruction(self):
        costs = self.costs("tsc 1099; mnt {fault}; tsc 9000", setup=SOFTWARE)
        self.assertEqual((costs["main"], costs["long"]), ((1, 0), (7999, 0)))

    def test_time_switched_out_is_not_busy(self):
        costs = self.costs("at 1050; switch_out; at 6050; switch_in 100; tsc 6100", setup=SOFTWARE)
        self.assertEqual(costs["long"], (99, 5000))

    def test_the_library_reports_a_pause_and_no_frequency(self):
        frequency, pause = 1 << 4, 1 << 9
        for setup, pauses in (SOFTWARE, [5000]), ("", []):
            self.costs(f"cbr 20; tsc 6100; mnt {PAUSE + 5000}", "", f"{setup}\nnonturbo_ratio 20")
            lines = self.execute(BUILD / "tests/library/list_events", "read", frequency | pause, 1,
                                 0, 0, "perf.data").stdout.splitlines()
            events = [tuple(map(int, line.split(b"\t")[7:9])) for line in lines]
            self.assertEqual([value for kind, value in events if kind == pause], pauses)
            self.assertEqual(any(value for kind, value in events if kind == frequency), not setup)
            self.assertEqual(b"MHz" in self.ptscope("power").stdout, not setup)

    def test_a_pause_is_in_no_length(self):
        costs = self.costs(f"tsc 6100; mnt {PAUSE + 5000}", setup=SOFTWARE)
        self.assertEqual(costs["long"], (99, 0))
        call = self.ask("latency", "long")["slowest"][0]
        self.assertEqual((call["time_ns"], call["end_ns"] - call["start_ns"]), (99, 5099))
        self.assertIn(b"leave out 5.00 us", self.ptscope("profile").stderr)
        self.assertEqual(exports.read_folded(self.export("folded", "--weight", "time")),
                         {("main",): 1, ("main", "long"): 99})
        self.export("sqlite")
        self.assertEqual(self.query("SELECT duration_ns FROM calls_view WHERE function = 'long'"),
                         [(99,)])
        slices = exports.read_chrome(self.export("chrome")).slices
        self.assertIn((("main", "long", "[tracer]"), "tracer", 1100, 6100),
                      [(one.stack, one.category, one.begin, one.end) for one in slices])

    def test_the_lines_of_generated_traces_have_all_the_time(self):
        for seed in 30, 31, 33:
            self.dir = self.dir / str(seed)
            self.dir.mkdir()
            generate(seed, self.dir)
            answer = self.ask("profile", "--by", "line")
            self.assertEqual(sum(row["time_ns"] or 0 for row in answer["lines"]),
                             sum(row["self_time_ns"] or 0 for row in answer["functions"]), seed)


class Recorded(AskingCase, BuildingCase):
    def test_modelled_time_comes_out_at_a_nanosecond_an_instruction(self):
        shutil.unpack_archive(ROOT / "tests/released/1/modelled.tar.gz", self.dir)
        hottest = self.ask("profile", "-i", "tmp/v1/perf.data", "--symfs", ".")["functions"][0]
        self.assertAlmostEqual(hottest["self_time_ns"] / hottest["self_instructions"], 1, delta=0.2)
        self.assertIsNone(hottest["ipc"])

    def test_a_first_call_is_not_charged_for_its_translation(self):
        (self.dir / "new.s").write_text("""
            .globl _start
            .type once, @function
            _start: call once; mov $60, %eax; xor %edi, %edi; syscall
            once:   .rept 2000; dec %ecx; jz 1f; 1: ; .endr; ret
            .size once, . - once""")
        self.execute("gcc", "-nostdlib", "-static", "new.s", "-o", "new")
        shares = []
        for options in (), ("-e", "intel_pt/cyc/u"), ():
            self.record("./new", options=options)
            call = self.ask("latency", "once")["slowest"][0]
            shares.append(call["traced_ns"] / (call["end_ns"] - call["start_ns"]))
            profile = self.ptscope("profile", "--json").stdout
            self.assertIsNone(json.loads(profile)["functions"][0]["ipc"])
        self.assertLess(min(shares), 0.5)
