"""The name in the source finds a function of an optimised program, inlined or not."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

from attaching import AttachingCase
from harness import PTSCOPE
from tracing import RECORD, TracingCase, a_variant

INLINED = """
volatile int n;
__attribute__((noinline)) void leaf(void) { n++; }
static inline __attribute__((always_inline)) void inner(int i) { n += i; leaf(); n ^= i; }
static inline __attribute__((always_inline)) void handle(int i) { n--; inner(i); n++; }
int main(void) { for (int i = 0; i < 500; i++) { handle(i); leaf(); } return 0; }
"""
SLOW = """
volatile int n;
static inline void rehash(void) { for (int k = 0; k < 5000; k++) n += k; }
__attribute__((noinline)) void serve(int i) { n++; if (i % 100 == 50) rehash(); }
static inline void stop(void) { *(volatile int *)(long)(n & 0) = 1; }
int main(void) { for (int i = 0; i < 1000; i++) serve(i); stop(); return 0; }
"""
OVERLOADS = """
volatile int n;
__attribute__((noinline)) void add(int x) { n += x; }
__attribute__((noinline)) void add(double x) { n += x; }
__attribute__((target_clones("avx2", "default"))) int scale(int x) { return x + n; }
template <class...> __attribute__((noinline)) void assemble() { n = 1; }
int main()
{
    for (int i = 0; i < 7; i++) { add(i); n = scale(i); }
    for (int i = 0; i < 3; i++) { add(0.5 * n); assemble<TYPES>(); }
}
"""
PARTS = """
#include <stdio.h>
volatile int n, one = 1;
int work(int x)
{
    if (x % 4) return 0;
    for (int i = 0; i < 3; i++) {
        printf("%d", n); printf("%d", x); puts("a"); printf("%d%d", x, i); puts("b");
    }
    return 1;
}
int (*volatile p)(int) = work;
int main() { for (int i = 0; i < 40; i++) { n += work(i); n += work(i + one); n += p(i); } }
"""
MOVES = r"""
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>
volatile int n;
__attribute__((noinline, section("alone"), aligned(4096))) void moved(void) { n++; }
__asm__(".section alone,\"ax\"\n.subsection 9\n.balign 4096\n.text");
int main(void)
{
    void *copy = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    moved();
    mprotect(memcpy(copy, moved, 4096), 4096, PROT_READ | PROT_EXEC);
    mremap(copy, 4096, 4096, MREMAP_FIXED | MREMAP_MAYMOVE, moved);
    moved();
}
"""
RECOVERS = """package main
//go:noinline
func guarded() { defer func() { recover() }(); panic("expected") }
func main() { for i := 0; i < 20; i++ { guarded() } }
"""
JAVA = """
public class A {
    static class Inner { long n; void handle(int i) { n += i; } void handle(String s) { n++; } }
    public static void main(String[] arguments) {
        Inner inner = new Inner();
        for (int i = 0; i < 30; i++) inner.handle(i);
        for (int i = 0; i < 10; i++) inner.handle("");
    }
}
"""
PYTHON = """
class Server:
    def handle(self): pass
def handle(): pass
for _ in range(30): Server().handle()
for _ in range(10): handle()
"""
# Its program and its /tmp are in no place that the recorder can see, and its number is 1.
CONTAINER = ("unshare", "--mount", "--pid", "--fork", "sh", "-c",
             "exec 3<p; mount -t tmpfs none /tmp; cd /tmp; cat <&3 >inside; chmod +x inside; "
             "exec /tmp/inside")
CONTAINED = r"""
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static inline __attribute__((always_inline)) void handle(void (*code)(void)) { code(); code(); }
int main(void)
{
    char *code = mmap(0, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[32];
    strcpy(code, "\x90\xc3");
    sprintf(name, "/tmp/perf-%d.map", getpid());
    dprintf(creat(name, 0600), "%lx 2 generated\n", (long)code);
    dprintf(1, "ready\n");
    while (read(0, name, 1) == 1)
        handle((void (*)(void))code);
}
"""


class Names(TracingCase):
    def build(self, source, *command, name="p.c"):
        (self.dir / name).write_text(source)
        self.execute(self.need(command[0]), *command[1:], name, "-o", "p")

    def answer(self, *arguments):
        return json.loads(self.ptscope(*arguments, "--json").stdout)

    def calls(self, name):
        return self.answer("latency", name)["calls"]

    def own_instructions_by_addr2line(self):
        lines = self.ptscope("script", "--itrace=i1i", "-F", "ip,dso").stdout.decode().splitlines()
        runs = Counter(line.split()[0] for line in lines if line.endswith("/p)"))
        text = self.execute("addr2line", "-afi", "-e", "p", *runs).stdout.decode()
        own = Counter()
        for address, frames in re.findall(r"^0x0*(\w+)\n((?:(?!0x).*\n)+)", text, re.M):
            names = frames.splitlines()[::2]
            own[names[0]] += runs[address] * (len(names) > 1)
        return +own

    def test_inlined_code_is_counted_as_addr2line_names_it(self):
        for compiler, *flags in ("gcc",), ("gcc", "-flto"), ("gcc", "-gdwarf-4"):
            with self.subTest(flags):
                self.build(INLINED, compiler, "-O2", "-g", "-no-pie", *flags)
                self.record("./p")
                own, _ = self.own_instructions()
                self.assertEqual(set(own), {"handle", "inner"})
                self.assertEqual(own, self.own_instructions_by_addr2line())

    def own_instructions(self):
        done = self.ptscope("profile", "--json")
        rows = json.loads(done.stdout)["source_functions"]
        return {row["name"]: row["self_instructions"] for row in rows
                if row["dso"] == "p" and row.get("inlined")}, done.stderr

    def test_a_package_of_split_units_names_what_plain_dwarf_does(self):
        (self.dir / "first.c").write_text(SLOW.replace("main", "first"))
        (self.dir / "p.c").write_text(INLINED.replace("volatile", "extern volatile"))
        # Without a section for start-up code, a unit's range lists start from its own address.
        for compiler, packer, *flags in (("gcc", "dwp", "-gdwarf-4"),
                                         ("gcc", "dwp", "-gdwarf-4", "-fno-reorder-functions"),
                                         ("clang", "llvm-dwp", "-gdwarf-5"),
                                         ("clang", "llvm-dwp", "-gdwarf-5", "-ffunction-sections")):
            with self.subTest((compiler, flags)):
                build = self.need(compiler), "-O2", *flags, "-no-pie", "first.c", "p.c", "-o", "p"
                self.execute(*build)
                self.record("./p")
                expected = self.own_instructions_by_addr2line()
                self.assertEqual(set(expected), {"handle", "inner"})
                self.execute(*build, "-gsplit-dwarf")
                self.record("./p")
                parts = sorted(self.dir.glob("*.dwo"))
                self.execute(self.need(packer), "-o", "p.dwp", *parts)
                self.execute(packer, "-o", "other.dwp", parts[0])
                self.execute("rm", *parts)
                self.assertEqual(self.own_instructions()[0], expected)

                self.execute("mv", "other.dwp", "p.dwp")
                own, notes = self.own_instructions()
                self.assertEqual(own, {})
                self.assertRegex(notes, rb"inlined functions of \S+ are not known: .*p.dwp")

    def test_inlined_frames_in_every_answer(self):
        self.build(INLINED, "gcc", "-O2", "-g", "-gsplit-dwarf")
        self.record("./p")
        folded = self.ptscope("export", "--format", "folded").stdout
        self.assertRegex(folded, rb";main;handle_\[i\];inner_\[i\];leaf \d+\n")
        self.assertNotIn(b"_[i]",
                         self.ptscope("export", "--format", "folded", "--no-inline").stdout)
        self.assertIn(b"handle (inlined)", self.ptscope("profile").stdout)
        self.assertEqual(self.calls("inner"), 500)
        self.assertIn(b" inner (inlined)\n", self.ptscope("export", "--format", "callgrind").stdout)

        with_them, without = self.answer("profile"), self.answer("profile", "--no-inline")
        self.assertEqual({key: with_them[key] for key in without}, without)
        self.assertEqual(self.answer("profile", "--chunk-size", "1", "--jobs", "3"), with_them)
        for question in ["profile"], ["latency", "inner"]:
            for shard in "123":
                self.ptscope(*question, "--json", "--shard", f"{shard}/3", "--partial", shard)
            self.assertEqual(json.loads(self.ptscope("merge", *"123").stdout),
                             self.answer(*question))

    def test_calls_diff_and_annotate_take_an_inlined_function(self):
        self.build(INLINED, "gcc", "-O2", "-g")
        self.record("./p")
        self.assertRegex(self.ptscope("calls", "inner").stdout,
                         rb"function\n.* 500 .* inner \(inlined\)\n.* 500 .* leaf\n$")
        changes = self.ptscope("diff", "--function", "inner", "perf.data", "perf.data").stdout
        self.assertRegex(changes, rb"calls of inner \(inlined\)\n.*\n +500 +500 +whole calls")
        listing, = self.answer("profile", "--annotate", "inner")["functions"]
        self.assertEqual((listing["name"], listing["inlined_function"], listing["executed"]),
                         ("main", "inner", self.own_instructions()[0]["inner"]))
        self.assertEqual({row["line"] for row in listing["instructions"]}, {4})

    def test_a_slow_path_and_a_final_stack_name_inlined_functions(self):
        self.build(SLOW, "gcc", "-O2", "-g")
        self.record("./p", status=None, options=["-e", "intel_pt/tsc=0/u"])
        self.assertIn(b"rehash (inlined)", self.ptscope("latency", "--compare", "serve").stdout)
        for shard in "12":
            self.ptscope("latency", "--compare", "serve", "--shard", f"{shard}/2", "--partial",
                         shard)
        self.assertIn(b"rehash (inlined)", self.ptscope("merge", *"12").stdout)
        self.assertNotIn(b"rehash",
                         self.ptscope("latency", "--compare", "serve", "--no-inline").stdout)
        self.assertRegex(self.ptscope("tail", status=None).stdout,
                         rb"stop \(inlined\) +\S*p.c:5 .*\n +#0 +main +\S*p.c:6 ")

    def test_inline_changes_perfs_call_chains_no_more_than_in_perf(self):
        self.require_reference_perf("makes other call chains")
        self.build(INLINED, "gcc", "-O2", "-g")
        self.record("./p")
        for option in "--inline", "--no-inline":
            self.assertIn(b" main+", self.assert_script_matches_perf("--itrace=i97ig", option))
            graphs = "report", "--stdio", "-q", "--itrace=i97ig", "-g", "-S", "leaf", option
            ours, theirs = (tool(*graphs, "--no-children").stdout.rstrip()
                            for tool in (self.ptscope, self.perf))
            self.assertIn(b"main", ours)
            self.assert_same_text(ours, theirs)

    def test_javascript_in_all_its_tiers(self):
        (self.dir / "a.js").write_text("function handle(i) { return i * 2; }\n"
                                       "for (let i = 0; i < 300; i++) handle(i);")
        self.record(self.need("node"), "--perf-basic-prof", "--interpreted-frames-native-stack",
                    "a.js")
        self.remove_perf_map()
        self.assertEqual(self.calls("handle"), 300)

    def remove_perf_map(self):
        """The recording has its own copy."""
        comm = self.ptscope("script", "--no-itrace", "--show-task-events").stdout.decode()
        os.remove(f"/tmp/perf-{re.search(r'COMM exec: .*:([0-9]+)/', comm)[1]}.map")

    @a_variant
    def test_java_methods_and_their_overloads(self):
        (self.dir / "A.java").write_text(JAVA)
        self.execute(self.need("javac"), "A.java")
        # The calls that the JVM interprets are not seen, so these methods are compiled at once.
        self.record("java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-Xcomp",
                    "-XX:TieredStopAtLevel=1", "-XX:CompileOnly=A$Inner::handle", "A")
        self.remove_perf_map()
        self.assertEqual(self.calls("Inner.handle"), 40)
        done = self.ptscope("latency", "--json", "A.Inner.handle(String)")
        self.assertEqual(json.loads(done.stdout)["calls"], 10)
        self.assertNotIn(b"no code", done.stderr)

    def test_python_functions_by_their_classes_and_modules(self):
        python = self.need("python3")
        if self.execute(python, "-c", "import sys; sys.activate_stack_trampoline",
                        status=None).returncode:
            self.skipTest("python3 is older than 3.12")
        (self.dir / "app.py").write_text(PYTHON)
        self.record(python, "-S", "-X", "perf", "app.py")
        self.remove_perf_map()
        expected = {"handle": 10, "app.handle": 10, "Server.handle": 30}
        self.assertEqual({name: self.calls(name) for name in expected}, expected)

    def test_a_runtime_without_its_map_gets_a_note(self):
        shutil.copy(self.need("true"), self.dir / "java")
        self.assertIn(b"add -XX:+UnlockDiagnosticVMOptions", self.record("./java").stderr)
        self.assertNotIn(b"-XX", self.record("./java", "-XX:+DumpPerfMapAtExit").stderr)
        shutil.copy(self.need("true"), self.dir / "python3.12")
        self.assertIn(b"add -X perf", self.record("./python3.12", "-W1", "perf.py").stderr)
        self.assertNotIn(b"-X", self.record("./python3.12", "-X", "perf", "a.py").stderr)

    def test_generated_code_cannot_set_off_a_snapshot(self):
        self.build(INLINED, "gcc", "-O1")
        self.execute("mv", "p", "node")
        self.assert_refused([*RECORD, "--snapshot-at", "serve", "./node"], "may move")
        self.assertIn(b"a function of node itself",
                      self.record("./node", options=["--snapshot-at", "main"]).stderr)

    def test_overloads_clones_and_long_names(self):
        types = [f"OneOfManyComponentTypes{i}" for i in range(60)]
        source = "".join(f"struct {name} {{}};" for name in types)
        self.build(source + OVERLOADS.replace("TYPES", ",".join(types)), "g++", "-O1", name="p.cc")
        self.record("./p")
        expected = {"p:add": 10, "add(int)": 7, "add( double )": 3, "scale": 7, "assemble": 3}
        self.assertEqual({name: self.calls(name) for name in expected}, expected)
        self.assertIn(b"add(double)", self.ptscope("profile").stdout)
        self.assert_refused(["latency", "add(char)"], "'add(double)'", "'add(int)'")
        listed = self.ptscope("latency", "add").stdout.decode()
        double = re.search(r"(?m)^ +3 .* (p:0x\w+)$", listed)
        for name in "add(double)", double[1]:
            self.record("./p", options=["--snapshot-at", name, "--max-snapshots", 1], status=None)
            calls = self.ptscope("script", "--itrace=c", "-F", "addr").stdout.decode()
            self.assertEqual(re.findall(r"\w{4,}", calls)[-1][-3:], double[1][-3:])
        self.assert_refused(["record", "--source=software", "--snapshot-at", "scael", "./p"],
                            "did you mean 'scale'")

    def test_an_address_filter_takes_a_name_of_the_source(self):
        self.build(OVERLOADS.replace("TYPES", "int, char"), "g++", "-O1", name="p.cc")
        for typed, calls in (("add(double)", {"add": 3}), ("scale", {"scale": 7}),
                             ("assemble<int, char>, filter add(int)", {"add": 7, "assemble": 3})):
            self.record("./p", options=["--filter", f"filter {typed}"])
            returns = self.ptscope("script", "--itrace=b", "-F", "flags,ip,sym").stdout.decode()
            self.assertEqual(Counter(re.findall(r"return +\w+ (\w+)", returns)), calls)

    def test_a_function_that_is_partly_inlined_is_counted_once_for_each_call(self):
        self.build(PARTS, "gcc", "-O2", "-g")
        self.record("./p")
        self.assertEqual(self.calls("work"), 120)

    def test_debuginfod_gives_the_dwarf_of_a_binary_with_symbols(self):
        self.require_option("debuginfod")
        self.build(INLINED, "gcc", "-O2", "-g", "-Wl,--build-id=0x1234567812345678")
        served = self.dir / "buildid" / "1234567812345678"
        served.mkdir(parents=True)
        self.execute("objcopy", "--only-keep-debug", "p", served / "debuginfo")
        self.execute("strip", "-g", "p")
        self.record("./p")
        self.assertNotIn(b" handle (inlined)", self.ptscope("profile").stdout)
        done = self.ptscope("profile", env={"DEBUGINFOD_URLS": f"file://{self.dir}"})
        self.assertIn(b" handle (inlined)", done.stdout)

    def test_text_that_moves_to_anonymous_memory_keeps_its_names(self):
        self.build(MOVES, "gcc", "-O1", "-fno-toplevel-reorder")
        self.record("./p")
        self.assertEqual(self.calls("moved"), 2)

    def test_mini_debuginfo(self):
        self.require_option("liblzma")
        self.build(INLINED, "gcc", "-O1")
        self.execute("objcopy", "--only-keep-debug", "p", "names")
        self.execute(self.need("xz"), "names")
        self.execute("strip", "p")
        self.execute("objcopy", "--add-section", ".gnu_debugdata=names.xz", "p")
        self.record("./p")
        self.assertEqual(self.calls("leaf"), 1000)

    def lines_that_ran(self):
        self.record("./p")
        rows = self.answer("profile", "--by", "line")["lines"]
        return {row["line"] for row in rows if row["dso"] == "p" and row["line"]}

    def test_a_dropped_function_has_no_lines(self):
        dropped = "".join(f"n += {i};\n" for i in range(1500))
        self.build(f"volatile int n; void dropped(void) {{\n{dropped}}}\n"
                   "int main() { return n; }",
                   "gcc", "-O1", "-g", "-ffunction-sections", "-Wl,--gc-sections")
        self.assertEqual(self.lines_that_ran(), {1503})

    def test_a_second_segment_of_code_has_its_lines(self):
        self.build('__attribute__((section("far"))) int f(void) { return 0; }\n'
                   "int main() { return f(); }",
                   "gcc", "-g", "-no-pie", "-Wl,--section-start=far=0x900000")
        self.assertEqual(self.lines_that_ran(), {1, 2})

    def test_a_goroutine_keeps_its_stack_after_recover(self):
        (self.dir / "p.go").write_text(RECOVERS)
        self.execute(self.need("go"), "build", "-o", "p", "p.go")
        self.record("./p")
        self.assertEqual(self.calls("guarded"), 20)


class RunningRuntimes(AttachingCase):
    def test_one_without_its_map_gets_a_note(self):
        for name, advice in (("node", "with --perf-basic-prof"), ("python3.12", "with -X perf"),
                             ("java", "Compiler.perfmap")):
            shutil.copy(self.need("bash"), self.dir / name)
            process = self.spawn(f"./{name}", "-c", "echo; read")
            process.stdout.readline()
            command = *RECORD, "-p", process.pid, "true"
            self.assertIn(advice, self.ptscope(*command).stderr.decode())
            with open(f"/tmp/perf-{process.pid}.map", "w") as perf_map:
                self.addCleanup(os.remove, perf_map.name)
            self.assertNotIn("own functions", self.ptscope(*command).stderr.decode())


class Containers(AttachingCase):
    def test_a_program_and_its_perf_map_are_found_inside(self):
        if self.execute("unshare", "--mount", "--pid", "--fork", "mount", "-t", "tmpfs", "none",
                        "/tmp", status=None).returncode:
            self.skipTest("this user may not make namespaces")
        (self.dir / "p.c").write_text(CONTAINED)
        self.execute("gcc", "-O2", "-g", "p.c", "-o", "p")
        container = self.spawn(*CONTAINER)
        self.assertEqual(container.stdout.readline(), "ready\n")
        (self.dir / "p").unlink()
        pid = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().strip()
        recorder = self.spawn(PTSCOPE, "--buildid-dir", "cache", "record", "--source=software",
                              "-p", pid)
        self.assertIn("software source", recorder.stderr.readline())
        container.communicate("x" * 25)
        self.finish(recorder)
        for name, count in ("handle", 25), ("generated", 50):
            answer = self.ptscope("--buildid-dir", "cache", "latency", "--json", name).stdout
            self.assertEqual(json.loads(answer)["calls"], count)
