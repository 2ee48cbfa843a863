"""Call stacks where V8 rewrites frames: deoptimisation, on-stack replacement and exceptions.

The scenarios copy the branches that node was seen to take. They pin the rules down, and show
nothing about any V8 as it is today. The last tests run whichever node is installed.
"""

import json

from asking import ALONE, SEAM_AT_EVERY_PSB, AskingCase
from tracing import BuildingCase

BUILTINS = {
    "deopt": "DeoptimizationEntry_Eager", "notify": "NotifyDeoptimized",
    "enter": "InterpreterEnterAtBytecode", "osr": "InterpreterOnStackReplacement",
    "construct": "JSConstructStubGeneric", "prologue": "BaselineOutOfLinePrologue",
    "throw": "CEntry_Return1"}

# `hot` is the function that is rewritten. Every branch in this code takes its target from a TIP.
CODE = f"""
== code
.globl main, hot, inner, outer, handler, work
.globl {", ".join("Builtins_" + name for name in BUILTINS.values())}
main:   call rax
in_main: nop
end:    hlt
hot:    call rax
in_hot: ret
inner:  nop
in_inner: ret
outer:  nop
in_outer: ret
calling: call rax
        ret
handler: call rax
in_handler: ret
work:   ret
Builtins_{BUILTINS["deopt"]}: ret
Builtins_{BUILTINS["notify"]}: ret
Builtins_{BUILTINS["enter"]}: jmp rax
Builtins_{BUILTINS["osr"]}: ret
Builtins_{BUILTINS["construct"]}: nop
constructed: ret
Builtins_{BUILTINS["prologue"]}: ret
Builtins_{BUILTINS["throw"]}: jmp rax
"""

PROGRAM = """
function work() { return process.getuid(); }
function spoil(f) { if (f) %DeoptimizeFunction(f); }
%NeverOptimizeFunction(work);
%NeverOptimizeFunction(spoil);
function leaf(o) { const x = o.a; work(); return x; }
function Made(o) { this.x = leaf(o); work(); }
function eagerly(o) { [o].forEach(leaf); work(); }
function making(o) { const made = new Made(o); work(); return made; }
function spoiling(f) { spoil(f); work(); }
function lazily(f) { spoiling(f); work(); }
function thrower(n) { if (!n) throw 1; thrower(n - 1); }
function catching(o) { try { thrower(o.a); } catch { work(); } work(); }
function looping(n) { let s = 0; for (let i = 0; i < n; i++) s += i & 3; work(); return s; }

for (const f of [leaf, Made, spoiling]) %PrepareFunctionForOptimization(f);
for (const [f, value] of [[eagerly, {a: 1}], [making, {a: 1}], [lazily, 0], [catching, {a: 1}]]) {
    %PrepareFunctionForOptimization(f); f(value); f(value);
    %OptimizeFunctionOnNextCall(f); f(value);
}
function watched() {
    const odd = {b: 1, a: 2};
    eagerly(odd); making(odd); lazily(lazily); catching(odd); looping(100000);
}
watched();
process.getgid();
"""


class Scenarios(AskingCase):
    maxDiff = None

    def check(self, targets, stacks):
        """`hot` is called once, and the branches then go to these targets until it returns."""
        tips = "; ".join("tip " + (f"Builtins_{BUILTINS[name]}" if name in BUILTINS else name)
                         for name in f"hot {targets} in_main".split())
        self.scenario(f"{CODE}== trace\npsb; mode_exec 64; psbend; pge main; {tips}; fup end; pgd")
        short = {f"Builtins_{name}": key for key, name in BUILTINS.items()}
        for options in ALONE, SEAM_AT_EVERY_PSB:
            folded = self.text("export", "--format", "folded", *options)
            self.assertEqual({" ".join(short.get(name, name) for name in line.split()[0].split(";"))
                              for line in folded.splitlines()},
                             {"main", *(f"main {stack}" for stack in stacks)})
        answer = self.ask("latency", "hot")
        self.assertEqual((answer["calls"], any(answer["left_out"].values())), (1, False))
        self.assertEqual(answer["slowest"][0]["instructions"], answer["trace"]["instructions"] - 2)

    def test_a_deoptimised_function_keeps_its_frame(self):
        self.check("deopt notify enter work in_outer",
                   {"hot", "hot deopt", "hot notify", "hot enter", "hot work", "hot outer"})

    def test_inlined_functions_and_constructors_return_one_by_one(self):
        self.check("deopt notify enter work in_inner constructed enter work in_outer",
                   {"hot", "hot deopt", "hot notify", "hot enter", "hot work", "hot inner",
                    "hot construct", "hot outer"})

    def test_a_loop_that_is_replaced_and_then_deoptimised_piles_up_no_frames(self):
        self.check("handler osr calling deopt notify enter work in_inner",
                   {"hot", "hot handler", "hot handler osr", "hot outer", "hot outer deopt",
                    "hot notify", "hot enter", "hot work", "hot inner"})

    def test_a_jump_into_the_interpreter_is_no_longjmp(self):
        """These are the branches of node 26, with a frame that is of the function below it."""
        self.check("deopt notify enter in_hot enter in_outer",
                   {"hot", "hot deopt", "hot notify", "hot enter", "hot hot", "hot outer"})

    def test_a_rebuilt_frame_catches_an_exception(self):
        self.check("deopt notify enter handler throw enter work in_outer",
                   {"hot", "hot deopt", "hot notify", "hot enter", "hot handler",
                    "hot handler throw", "hot handler enter", "hot handler work", "hot outer"})

    def test_a_prologue_passes_the_call_on(self):
        self.check("handler prologue work in_hot",
                   {"hot", "hot handler", "hot handler prologue", "hot work"})


class Node(AskingCase, BuildingCase):
    def run_node(self, *options):
        (self.dir / "a.js").write_text(PROGRAM)
        self.record(self.need("node"), "--allow-natives-syntax", "--no-concurrent-recompilation",
                    *options, "a.js")
        profile = self.ask("profile")
        calls = {row["name"]: row["calls"] for row in profile["functions"]}
        if "Builtins_JSEntry" not in calls:
            self.skipTest("this node has no symbols for V8's builtins")
        for kind in "Eager", "Lazy":
            self.assertGreater(calls[f"Builtins_DeoptimizationEntry_{kind}"], 0)

    def instructions_in_and_outside(self, function):
        """Those of the function's one call, and those of all of V8's builtins elsewhere."""
        inside = outside = 0
        for line in self.text("export", "--format", "folded").splitlines():
            stack, _, count = line.rpartition(" ")
            if f";{function};" in stack:
                inside += int(count)
            elif "Builtins_" in stack:
                outside += int(count)
        return inside, outside

    def test_the_work_stays_in_the_watched_call(self):
        self.run_node("--perf-basic-prof", "--interpreted-frames-native-stack")
        answer = self.ask("latency", "watched")
        self.assertEqual((answer["calls"], any(answer["left_out"].values())), (1, False))
        tree, = self.ask("calls", "--min-time", "0", "watched")["trees"]
        nodes = tree["nodes"]
        self.assertEqual(sum(node["calls"] for node in nodes
                             if node["name"].endswith("::GetUid")), 10)
        self.assertFalse([node for node in nodes if node["name"].endswith("::GetGid")])

        for index in 1, 2, 3:
            self.ptscope("latency", "watched", "--shard", f"{index}/3",
                         "--partial", f"part-{index}")
        self.assertEqual(json.loads(self.text("merge", "--json", "part-1", "part-2", "part-3")),
                         answer)

    def test_no_stack_is_parked_where_compiled_code_has_no_names(self):
        self.run_node()
        inside, outside = self.instructions_in_and_outside("node::Start")
        self.assertGreater(inside, 0)
        self.assertEqual(outside, 0)
