"""Exports of real programs, beside gcov, perf and `profile`, and in the tools that read them."""

import json
import re
import shutil
import unittest
from collections import Counter, defaultdict

import exports
from harness import BUILD, SANITIZED
from tracing import SOURCES, TracingCase

unless_sanitized = unittest.skipIf(SANITIZED, "other tests run the same code, and this is slow")


def numbers(text, pattern):
    """For a pattern whose groups are a number and then a name."""
    sums = Counter()
    for number, name in re.findall(pattern, text.decode(), re.MULTILINE):
        sums[name] += int(number.replace(",", ""))
    return sums


class Programs(exports.ExportCase, TracingCase):
    def trace(self, name, *flags):
        """Returns its output."""
        shutil.copy(SOURCES / f"{name}.c", self.dir)
        self.execute("gcc", "-g", *flags, f"{name}.c", "-o", name)
        return self.record(f"./{name}").stdout

    def coverage(self, *options):
        """The counts of the lines, of the branches (-1 if never reached) and of the functions."""
        files = exports.read_lcov(self.export("lcov", *options))
        self.assertEqual(list(files), [str(self.dir / "covered.c")])
        records = {kind: [value.split(",") for value in values]
                   for kind, values in files[str(self.dir / "covered.c")].items()}
        branches = defaultdict(list)
        for line, _, _, count in records["BRDA"]:
            branches[int(line)].append(-1 if count == "-" else int(count))
        return ({int(line): int(count) for line, count in records["DA"]},
                {line: sorted(counts) for line, counts in branches.items()},
                {name: int(count) for count, name in records["FNDA"]})

    def test_coverage_is_that_of_gcov(self):
        self.trace("covered")
        self.execute("gcc", "--coverage", "covered.c", "-o", "counting")
        self.execute("./counting")
        report = self.execute(self.need("gcov"), "-b", "-j", "-t", "counting-covered.gcda").stdout
        theirs = json.loads(report)["files"][0]
        lines, branches, functions = self.coverage()

        self.assertEqual(functions, {function["name"]: function["execution_count"]
                                     for function in theirs["functions"]})
        ways = {line["line_number"]: [branch["count"] for branch in line["branches"]]
                for line in theirs["lines"] if line["branches"]}
        self.assertEqual(branches, {
            line: sorted(count if counts[way ^ 1] + count else -1
                         for way, count in enumerate(counts)) for line, counts in ways.items()})
        # gcov counts a function's entry at its name, and the line table has its braces.
        source = (self.dir / "covered.c").read_text().split("\n")
        heads = {function["start_line"] for function in theirs["functions"]}
        self.assertEqual({line: count for line, count in lines.items()
                          if source[line - 1] not in "{}"},
                         {line["line_number"]: line["count"] for line in theirs["lines"]
                          if line["line_number"] not in heads})
        self.assertIn(0, lines.values())

    @unless_sanitized
    def test_the_lines_that_ran_are_those_of_profile(self):
        self.trace("covered", "-O2")
        rows = json.loads(self.ptscope("profile", "--by", "line", "--json").stdout)["lines"]
        self.assertEqual({line for line, count in self.coverage()[0].items() if count},
                         {row["line"] for row in rows if row["file"] == f"{self.dir}/covered.c"})

    def test_a_hostile_file_name_stays_on_its_line(self):
        (self.dir / "odd.c").write_text('#line 1 "/a\\nDA:9,9\\377.c"\nint main(void) {}\n')
        self.execute("gcc", "-g", "odd.c", "-o", "odd")
        self.record("./odd")
        files = exports.read_lcov(self.export("lcov"))
        self.assertEqual({name: records["DA"] for name, records in files.items()},
                         {"/a\\x0aDA:9,9\udcff.c": ["1,1"]})
        self.assertIn(" /a\\x0aDA:9,9\\xff.c\n", self.export("callgrind").decode())

    @unless_sanitized
    def test_coverage_adds_up_over_runs_and_builds(self):
        self.trace("covered")
        once = self.coverage()
        self.execute("gcc", "-g", "-no-pie", "covered.c", "-o", "other")
        self.record("./other", "word", options=("-o", "other.data"))
        both = "-i", "perf.data", "-i", "other.data"
        lines, _, functions = self.coverage(*both)
        self.assertEqual(functions, {name: 2 * calls for name, calls in once[2].items()})
        self.assertEqual([runs for line, runs in lines.items() if runs != 2 * once[0][line]], [1])
        self.assertEqual(self.coverage(*both, "--binary", "./covered"), once)

    def test_a_file_has_one_name_however_it_was_reached(self):
        self.trace("covered")
        once = self.coverage()[2]
        (self.dir / "a/b").mkdir(parents=True)
        self.execute("env", "-C", "a/b", "gcc", "-g", "-no-pie", "./..//../covered.c")
        self.record("a/b/a.out", options=("-o", "other.data"))
        self.assertEqual(self.coverage("-i", "perf.data", "-i", "other.data")[2],
                         {name: 2 * calls for name, calls in once.items()})

    @unless_sanitized
    def test_code_that_the_linker_dropped_is_not_covered(self):
        (self.dir / "unused.c").write_text("int unused(int x) { return x ? 1 : 2; }\n")
        self.trace("covered", "-ffunction-sections", "-Wl,--gc-sections", "unused.c")
        self.assertEqual(set(self.coverage()[2]), {"main", "classify", "depth_of", "never_called"})

    @unless_sanitized
    def test_genhtml(self):
        genhtml = self.need("genhtml")
        self.trace("covered")
        lines, _, _ = self.coverage()
        done = self.execute(genhtml, "--branch-coverage", "-o", "html", "lcov")
        # lcov 2 wants the line on which each function ends, which lcov 1 cannot parse.
        self.assertEqual(re.sub(rb".*\(unsupported\) Function begin/end.*\n(\s.*\n)*", b"",
                                done.stderr), b"")
        self.assertIn(f"({sum(map(bool, lines.values()))} of {len(lines)} lines)",
                      done.stdout.decode())

    def test_branches_and_ranges_are_those_of_perf(self):
        self.trace("covered", "-no-pie")
        text = self.perf("script", "--itrace=b", "-F", "ip,addr").stdout.decode()
        taken = [tuple(int(word, 16) for word in line.split("=>")) for line in text.splitlines()]
        inside = range(0x400000, 0x500000)
        branches = Counter(tuple(address * (address in inside) for address in branch)
                           for branch in taken if any(address in inside for address in branch))
        sections = self.execute("objdump", "-h", "covered").stdout.decode()
        plt = re.search(r" \.plt +(\S+) +(\S+)", sections)
        size, start = int(plt[1], 16), int(plt[2], 16)
        ranges = Counter((before[1], after[0]) for before, after in zip(taken, taken[1:])
                         if before[1] in inside and not start <= before[1] < start + size)
        for options in ("--jobs", "1"), ("--jobs", "3", "--chunk-size", "1"):
            self.assertEqual(exports.read_bolt(self.export("bolt", *options)), (branches, ranges))

    @unless_sanitized
    def test_partial_results_merge_to_the_same_bytes(self):
        self.trace("covered")
        self.record("./covered", "word", options=("-o", "other.data"))
        both = "-i", "perf.data", "-i", "other.data"
        for kind, *options in (*zip(exports.COUNTING), ("folded", "--weight=time"),
                               ("bolt", "--binary=libc.so.6")):
            with self.subTest(kind, options=options):
                whole = self.export(kind, *both, *options)
                self.assertTrue(self.merged(kind, 2, *both, *options) == whole)
        (self.dir / "covered").unlink()
        self.ptscope("merge", "-o", "merged", "part1", "part2")
        self.assertEqual((self.dir / "merged").read_bytes(), whole)

    def test_a_parked_stack_leaves_the_timeline_and_comes_back(self):
        self.record(BUILD / "tests/traced/flow_stacks", "shuffled")
        stacks = exports.read_folded(self.export("folded", "--no-inline"))
        calls = self.profile("calls")
        for timeline in (exports.read_perfetto(self.export("perfetto")),
                         exports.read_chrome(self.export("chrome"))):
            self.assertEqual((timeline.stacks(), timeline.calls()), (stacks, calls))
            self.assertIn("yield", {entry.stack[-1] for entry in timeline.slices
                                    if entry.category == "resumed"})
        self.export("sqlite")
        self.assertEqual(self.sqlite_stacks(), stacks)

    @unless_sanitized
    def test_callgrind_annotate(self):
        annotate = self.need("callgrind_annotate"), "--auto=no", "--threshold=100", "--show=Ir"
        self.trace("covered")
        self.export("callgrind", "--no-inline")
        row = r"^ *([\d,]+) \([ \d.]+%\)  \S*?:(\S+)"
        own = self.execute(*annotate, "callgrind")
        self.assertEqual(own.stderr, b"")
        self.assertEqual(numbers(own.stdout, row), self.profile("self_instructions"))

        # It lists a file under the working folder twice, by both of its names.
        (self.dir / "elsewhere").mkdir()
        inclusive = self.execute("env", "-C", "elsewhere", *annotate, "--inclusive=yes",
                                 "../callgrind").stdout
        totals = self.profile("total_instructions")
        for name in "main", "classify", "depth_of":
            self.assertEqual(numbers(inclusive, row)[name], totals[name])

    @unless_sanitized
    def test_pprof(self):
        go = self.need("go")
        self.trace("covered")
        self.export("pprof")
        top = self.execute(go, "tool", "pprof", "-top", "-nodefraction=0", "pprof").stdout
        self.assertEqual(numbers(top, r"^ *(\d+) +\S+% +\S+% +\d+ +\S+% +(\S+)$")["depth_of"],
                         self.profile("self_instructions")["depth_of"])

    @unless_sanitized
    def test_sqlite3(self):
        shell = self.need("sqlite3")
        self.trace("covered")
        self.export("sqlite")
        for column in "calls", "self_instructions":
            rows = self.execute(shell, "sqlite", f"SELECT {column}, function FROM functions_view")
            self.assertEqual(+numbers(rows.stdout, r"^(\d+)\|(.*)"), self.profile(column))
