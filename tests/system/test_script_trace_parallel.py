"""`script` on the trace of a small program, beside perf: fields, filters and plug-ins."""

import os
import re
import signal
from functools import partial
from pathlib import Path

from tracing import TracingCase

PROGRAM = r"""
static inline int square(int x) { return x * x; }
__attribute__((noipa)) int leaf(int x)
{
    return square(x) + 1;
}
int (*volatile pointer)(int);
__attribute__((noipa)) static int middle(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += i % 2 ? leaf(i) : pointer(sum);
    return sum;
}
void _start(void)
{
    pointer = leaf;
    for (int i = 0; i < 40; i++)
        middle(i);
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
"""

# Built against perf's own header, so it checks our declaration of the interface too.
PLUGIN = r"""
#include <perf/perf_dlfilter.h>
#include <stdio.h>
#include <stdlib.h>
struct perf_dlfilter_fns perf_dlfilter_fns;
#define ASK perf_dlfilter_fns

static void show(const struct perf_dlfilter_al *at)
{
    if (at)
        printf(" <%s %s+%x %llx %llx-%llx %d %d %d %u:%x %d %s>", at->dso, at->sym, at->symoff,
               at->addr, at->sym_start, at->sym_end, at->sym_binding, at->is_64_bit,
               at->is_kernel_ip, at->buildid_size, at->buildid_size ? at->buildid[0] : 0,
               !!at->filtered, at->comm);
}

int start(void **data, void *context)
{
    int count;
    char **arguments = ASK.args(context, &count);
    printf("start %d %s %d\n", count, arguments[0], !ASK.resolve_ip(context));
    *data = arguments[count - 1];
    return 0;
}

int stop(void *data, void *context) { return !puts("stop"); }

int filter_event_early(void *data, const struct perf_dlfilter_sample *s, void *context)
{
    const struct perf_event_attr *attr = ASK.attr(context);
    printf("early %u %s %llx %llx %d/%d %d %llu %llu %llx %x %d %d %llu/%llu %llu %llu %u %x:%llx",
           s->size, s->event, s->ip, s->addr, s->pid, s->tid, s->cpu, s->time, s->period, s->id,
           s->flags, s->cpumode, s->misc, s->insn_cnt, s->cyc_cnt, s->brstack_nr,
           s->raw_callchain_nr, s->raw_size, attr->type, attr->config);
    show(ASK.resolve_ip(context));
    show(ASK.resolve_addr(context));
    puts("");
    return s->ip % 5 == 1;
}

int filter_event(void *data, const struct perf_dlfilter_sample *s, void *context)
{
    struct perf_dlfilter_al next = {.size = sizeof(next)};
    __u32 size, line, code = 0;
    const __u8 *bytes = ASK.insn(context, &size);
    const char *file = ASK.srcline(context, &line);
    int read = ASK.object_code(context, s->ip, &code, sizeof(code));
    printf("late %u %x %s:%u %d %x", size, bytes ? bytes[0] : 0, file, line, read, code);
    if (ASK.resolve_address(context, s->ip + 9, &next) == 0)
        show(&next);
    puts("");
    return s->ip % 3 ? 0 : atoi(data);
}
"""
PERF_HEADER = Path("/usr/include/perf/perf_dlfilter.h")
SHOW_CYCLES = Path("/usr/lib/perf-core/dlfilters/dlfilter-show-cycles.so")

MANY_SEAMS = ("--jobs", "3", "--chunk-size", "1")


class ScriptOfTrace(TracingCase):
    def trace(self, *flags, source=PROGRAM):
        (self.dir / "program.c").write_text(source.replace("    ", "\t"))
        linking = () if "-static-pie" in flags else ("-static",)
        self.execute("gcc", "-O1", "-nostdlib", *linking, *flags, "program.c", "-o", "program")
        self.record("./program", options=("-e", "intel_pt/cyc,psb_period=0/u"))

    def compare(self, *lines):
        """Each command line gives some text, which is perf's with any number of threads."""
        for line in lines:
            with self.subTest(line):
                text = self.assert_script_matches_perf(*line.split(), ours=("--jobs", "1"))
                self.assertTrue(text)
                self.assert_same_text(self.ptscope("script", *line.split(), *MANY_SEAMS).stdout,
                                      text, "in parallel")

    def lines(self, *arguments):
        text = self.ptscope("script", *arguments).stdout.decode()
        return [line.strip() for line in text.splitlines()]

    def test_fields_and_filters(self):
        self.trace("-g")
        self.compare(
            "--insn-trace -F +srcline,+insnlen --reltime", "--itrace=i1i -F +srccode",
            "--itrace=b -F +srcline,+insn --full-source-path",
            "--itrace=i50ig -F +srcline --inline", "--itrace=i50ig --stop-bt middle",
            "--itrace=i97il8 -F +brstackinsn,+srccode,+srcline",
            "--itrace=i97il -F ip,brstackinsnlen --max-blocks 3",
            "--itrace=i97il -F ip,brstackoff,dso", "--itrace=i97il -F ip,brstacksym,brstackoff",
            "--call-trace --graph-function middle", "--itrace=bi7i --graph-function leaf,none",
            "--insn-trace=raw -S leaf,_start --deltatime", "--itrace=bp --reltime --ns -L",
            "--itrace=b --dsos program -c program",
            "--header --show-mmap-events --show-task-events -F +misc --deltatime")

    def test_source_lines_of_each_kind_of_binary(self):
        for flags in ("-gdwarf-4",), ("-g", "-gz", "-static-pie"), (), ("-s",):
            self.trace(*flags)
            self.compare("--itrace=b -F ip,srcline")

    def test_first_function_from_a_header(self):
        """With DWARF 5, addr2line 2.40 and so perf put it in the including file."""
        (self.dir / "first.h").write_text("\n\nint first(int x) { return x + 1; }\n")
        self.trace("-gdwarf-5", "-fno-inline", "-fno-toplevel-reorder",
                   source='#include "first.h"\n' + PROGRAM.replace("+ 1", "+ first(x)"))
        self.assertEqual(set(self.lines("--itrace=i1i", "-S", "first", "-F", "ip,srcline")[1::2]),
                         {"first.h:3"})

    def test_symbols_by_address_and_from_a_file(self):
        self.trace()
        (self.dir / "names").write_text("leaf\nmiddle\n")
        leaf = self.symbols("program")["leaf"]
        self.compare(f"--itrace=i1i -S {leaf:x}", f"--itrace=i1i -S {leaf:#x} --addr-range 5",
                     "--itrace=b -S file://names")

    def test_command_lines_of_other_tools(self):
        self.trace()
        pid, time = self.lines("--itrace=b", "-F", "pid,time", "--ns")[500].rstrip(":").split()
        self.compare(
            "--ns --itrace=bep -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period",
            "-F pid,ip,brstack --itrace=i100il -f", "-F pid,event,addr,ip -f",
            "--show-mmap-events --no-itrace", "--show-task-events --no-itrace",
            "--show-mmap-events -F comm,pid", f"-F ip,brstack --pid {pid}", "--itrace=i1usg127",
            f"--ns --itrace=be -F-event,-period,+tid,+cpu,+time,+addr,-comm,+flags,-dso "
            f"--time={time},")

    def test_disassembly_agrees_with_objdump(self):
        def normalise(address, text):
            """Mnemonics differ in their suffixes and synonyms, and numbers in their form."""
            name = text[:3] if text[0] != "j" or text[1] == "m" else "jcc"
            return int(address, 16), (name, re.findall(r"\*|%\w+", text),
                                      re.findall(r"<(\w+)", text.partition("#")[0]))

        self.trace()
        listing = self.execute("objdump", "-d", "--no-show-raw-insn", "program").stdout.decode()
        expected = dict(normalise(*row) for row in re.findall(r"^ +(\w+):\t(.*)", listing, re.M))
        lines = self.lines("--insn-trace=disasm", "-F", "ip,disasm", *MANY_SEAMS)
        self.assertTrue(any("call *" in line for line in lines))
        for address, ours in (normalise(*line.split("\t\t")) for line in set(lines)):
            self.assertEqual(ours, expected[address])
        self.assertEqual(self.lines("--insn-trace", "--xed"), self.lines("--insn-trace=disasm"))

    def test_plugin_is_told_what_perf_tells_it(self):
        if not PERF_HEADER.exists():
            self.skipTest("perf's header for dlfilters is not installed")
        (self.dir / "plugin.c").write_text(PLUGIN)
        self.execute("gcc", "-shared", "-fPIC", "plugin.c", "-o", "plugin.so")
        self.trace("-g")
        plugin = "--dlfilter plugin.so --dlarg first --dlarg"
        self.compare(f"--itrace=bei0ns {plugin} 1 -F ip", f"--itrace=pi90ig4l4 {plugin} 1 -S leaf",
                     "--list-dlfilters")
        times = [line.rstrip(":") for line in self.lines("--itrace=b", "-F", "time", "--ns")]
        self.compare(f"-f --itrace=bei0ns --time {times[900]},{times[1800]} {plugin} 0")
        self.assert_refused(("script", "-F", "ip", *plugin.split(), "-22"), "plugin.so", "-22")

    def test_plugin_that_perf_ships(self):
        if not SHOW_CYCLES.exists():
            self.skipTest(f"{SHOW_CYCLES.name} is not installed")
        self.trace()
        self.compare(f"--itrace=bi9i --dlfilter {SHOW_CYCLES.name}",
                     f"--call-trace -S middle --dlfilter {SHOW_CYCLES}")

    def test_injected_samples_keep_their_payloads(self):
        self.trace()
        self.ptscope("inject", "--itrace=p", "-i", "perf.data", "-o", "injected.data")
        self.assertIn(b" MHz", self.assert_script_matches_perf("-i", "injected.data"))

    def test_closed_pipe_is_quiet(self):
        self.trace()
        for disposition, status in (signal.SIG_DFL, -signal.SIGPIPE), (signal.SIG_IGN, 141):
            reader, writer = os.pipe()
            os.close(reader)
            self.addCleanup(os.close, writer)
            done = self.ptscope("script", "--itrace=i1i", "-F", "ip", stdout=writer, status=status,
                                preexec_fn=partial(signal.signal, signal.SIGPIPE, disposition))
            self.assertEqual(done.stderr, b"")

    def test_refusals(self):
        self.trace()
        for line, phrase in (
                ("-s x.py", "unsupported"), ("-g python", "unsupported"), ("-l", "unsupported"),
                ("syscall-counts", "unsupported"), ("-F +metric", "unsupported"),
                ("--stitch-lbr", "'--stitch-lbr' is unsupported"), ("--guestmount x", "guest"),
                ("--reltime --deltatime", "not both"), ("--insn-trace=x", "raw or disasm"),
                ("-F tid,srcline", "need 'ip'"), ("-F +tod", "-k"), ("-F hw:trace", "no field"),
                ("--dlfilter absent.so", "absent.so"), ("--dlarg x", "--dlfilter"),
                ("--switch-on absent", "no such event"), ("--show-round-events", "--no-itrace"),
                ("-S file://absent", "absent"), ("-c ,", "no name")):
            with self.subTest(line):
                self.assert_refused(("script", *line.split()), phrase)
