"""How code is grouped into functions and named, and `profile --annotate`."""

import os
import re
import shutil

from asking import AskingCase
from harness import BUILD
from tracing import TracingCase

JIT = BUILD / "tests" / "traced" / "jit"

# Each of two files has a static function with a cold part, under one name.
PART = """
#include <stdlib.h>
#include <string.h>
static long values[4];
__attribute__((cold, noinline)) static void rare(long i) {{ values[0] += i; }}
__attribute__((noinline, noclone)) static long sum(long count)
{{
    long total = 0;
    for (long i = 0; i < count; i++) {{
        total += ((volatile long *)values)[i & 3];
        if (i == 7)
            rare(i);
    }}
    return total;
}}
long {name}(const char *text) {{ return sum({count}) + strlen(text); }}
"""
MAIN = """
#include <stdlib.h>
long first(const char *), second(const char *);
int main(int argc, char **argv)
{
    void *volatile memory = malloc(argc);
    free(memory);
    return first(argv[0]) + second(argv[0]) == 0;
}
"""
LABELS = """
== code
.globl _start, __outer, outer, outer64, inner, loose
.type outer, @function; .type __outer, @function; .type outer64, @function
_start: call outer
        call loose
end:    hlt
__outer: outer64:
outer:  nop
inner:  nop
        ret
.size outer, . - outer; .size __outer, . - outer; .size outer64, . - outer
loose:  ret
== trace
psb; psbend; mode_exec 64; pge _start; tnt TT; fup end; pgd
"""
KERNEL = """
== kernel {source}
.globl entry, work, work.cold
entry:  call work
end:    hlt
work:   jmp work.cold
back:   ret
work.cold: nop
        jmp back
== trace
psb; psbend; mode_exec 64; pge entry; tnt T; fup end; pgd
"""


class FunctionCase(AskingCase):
    def costs(self, dso, *options):
        """The name, calls and self instructions of each of a binary's functions."""
        return sorted((row["name"], row["calls"], row["self_instructions"])
                      for row in self.ask("profile", *options)["functions"]
                      if re.fullmatch(dso, row["dso"]))


class Generated(FunctionCase):
    def test_aliases_and_labels(self):
        self.scenario(LABELS)
        self.assertEqual(self.costs("program"),
                         [("_start", 1, 2), ("loose", 1, 1), ("outer", 1, 3)])
        listing, = self.ask("profile", "--annotate", "__outer")["functions"]
        self.assertEqual((listing["name"], listing["executed"]), ("outer", 3))

    def test_a_cold_part_in_the_kernel(self):
        for source, options in ("vmlinux", ("--vmlinux", "vmlinux")), ("kcore", ()):
            with self.subTest(source):
                self.setUp()
                self.scenario(KERNEL.format(source=source))
                self.assertIn(("work", 1, 4), self.costs(".*", *options))


class Compiled(FunctionCase, TracingCase):
    def build(self, *options):
        (self.dir / "first.c").write_text(PART.format(name="first", count=100))
        (self.dir / "second.c").write_text(PART.format(name="second", count=1000))
        (self.dir / "main.c").write_text(MAIN)
        self.execute("gcc", "-O2", "-g", "first.c", "second.c", "main.c", "-o", "program", *options)
        self.assertEqual(self.execute("nm", "program").stdout.count(b" sum.cold\n"), 2)

    def test_stripping_changes_only_the_names(self):
        self.build("-fcf-protection", "-Wl,-z,ibtplt")
        self.record("./program")
        named = self.costs("program")
        self.assertEqual([calls for name, calls, _ in named if name == "sum"], [1, 1])
        self.assertEqual([name for name, _, _ in named if "cold" in name or "@" in name], [])
        libc = self.costs(r"libc\.so.*")
        self.assertLessEqual({"malloc", "free"}, {name for name, _, _ in libc})

        main = self.symbols("program")["main"]
        self.execute("strip", "program")
        stripped = self.costs("program", "--symfs", "/")
        self.assertIn(f"program+{main:#x}", [name for name, _, _ in stripped])
        for name, *costs in named:
            if name in ("main", "first", "second", "sum", "rare"):
                self.assertIn(costs, [row for _, *row in stripped], name)

    def test_a_static_programs_stubs_are_named_by_their_resolvers(self):
        self.build("-static")
        self.record("./program")
        listing, = self.ask("profile", "--annotate", "first")["functions"]
        self.assertEqual([row["target"] for row in listing["instructions"] if row["target"]],
                         ["sum", "strlen@plt"])

    def test_annotation(self):
        self.build("-no-pie")
        self.record("./program", options=(
            "-d", "-e", "{intel_pt//u,mem-loads/aux-output,period=7/uppp}"))
        second, first = self.ask("profile", "--annotate", "sum")["functions"]
        for listing, file, count in (first, "first.c", 100), (second, "second.c", 1000):
            rows = listing["instructions"]
            self.assertEqual({row["file"] for row in rows}, {str(self.dir / file)})
            self.assertLessEqual({1, count}, {row["count"] for row in rows})
            self.assertIn((count, 1), [(row["count"], row["taken"]) for row in rows])
            self.assertEqual([row["count"] for row in rows if row["cold"] and row["target"]], [1])
        self.assertEqual([executed for name, _, executed in self.costs("program") if name == "sum"],
                         [first["executed"], second["executed"]])

        listed = {int(row["address"], 16) for row in second["instructions"]}
        printed = self.perf("script", "--itrace=o", "-F", "ip,addr").stdout.decode().splitlines()
        expected = [(ip, address) for address, ip in
                    ([int(word, 16) for word in line.split()] for line in printed) if ip in listed]
        self.assertGreater(len(expected), 100)
        self.assertCountEqual(expected, [
            (int(row["address"], 16), int(data["address"], 16)) for row in second["instructions"]
            for event in row["samples"] for data in event["addresses"]
            for _ in range(data["count"])])

        text = self.text("profile", "--annotate", "sum")
        for phrase in "second.c:10  total +=", "cold part", " 0.1% ", "of mem-loads":
            self.assertIn(phrase, text)
        self.assert_refused(["profile", "--annotate", "sun"], "did you mean 'sum'")
        self.assert_refused(["profile", "--annotate", "sum", "--by", "dso"], "--annotate")

    def test_annotation_of_a_trace_without_branches(self):
        self.scenario("""== setup\nterms tsc,branch=0\n== code
.globl main
main:   nop
load:   mov eax, [rax]
== trace
pebs_event loads ip,addr; at 500; hardware_id loads 0
psb; tsc 1000; psbend; block basic 0=load 1=1; block memory 0=0x5000; bep""")
        listing, = self.ask("profile", "--annotate", "main")["functions"]
        self.assertEqual([(row["count"], [event["addresses"] for event in row["samples"]])
                          for row in listing["instructions"][:2]],
                         [(None, []), (None, [[{"address": "0x5000", "count": 1}]])])
        self.assertIn("1 at 0x5000", self.text("profile", "--annotate", "main"))

    def test_a_generated_function_is_one_function(self):
        for mode in "with_perf_map", "with_jitdump":
            with self.subTest(mode):
                self.record(JIT, mode)
                for path in self.dir.glob("perf-*.map"):
                    self.addCleanup(os.unlink, shutil.move(path, "/tmp"))
                self.assertIn(("count_down", 5, 55), self.costs(".*"))
                listing, = self.ask("profile", "--annotate", "count_down")["functions"]
                self.assertEqual([row["count"] for row in listing["instructions"]],
                                 [5, 15, 15, 15, 5])
