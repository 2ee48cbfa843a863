"""`ptscope calls`: the shape of its trees on traced programs, and their times on a known trace."""

from asking import AskingCase
from tracing import BuildingCase

PROGRAM = """
#define OWN __attribute__((noipa))
volatile int sink;
OWN void leaf(int n) { while (n--) sink++; }
OWN void other(void) { sink++; }
OWN void last(void) { leaf(1); sink++; }
OWN void forward(void) { last(); }
OWN void nest(int n) { if (n) nest(n - 1); sink++; }
OWN void mixed(void) { for (int i = 0; i < 100; i++) leaf(1), other(); sink++; }
OWN void handle(int n)
{
    leaf(1), other(), leaf(n), leaf(2), forward(), mixed(), nest(500);
    sink++;
}
int main(void) { for (int i = 0; i < 10; i++) handle(i == 7 ? 90000 : i == 3 ? 50000 : 1); }
"""
ONE_CALL = [(0, "handle", 1), (1, "leaf", 1), (1, "other", 1), (1, "leaf", 2), (1, "forward", 1),
            (2, "last", 1), (3, "leaf", 1), (1, "mixed", 1), (2, "leaf", 100), (2, "other", 100),
            (1, "nest", 1), (2, "nest", 1), (3, "nest", 499)]

KNOWN = """
== setup
terms tsc
== code
.globl main, outer, inner
main:   call outer
again:  call inner
end:    hlt
outer:  call inner
back:   ret
inner:  jz over
over:   ret
== trace
psb; tsc 1000; mode_exec 64; fup inner; psbend
tnt T; tsc 1200; tip back; tsc 1300; tip again; tnt T; tsc 1900; tnt T; fup end; pgd
"""
TWO_SNAPSHOTS = KNOWN.replace("terms tsc", "terms tsc\nsnapshot True") + """
at 2000; aux
tnt NN; psb; tsc 3000; mode_exec 64; fup inner; psbend
tnt T; tsc 3600; tip back; tsc 3700; tip again; tnt T; tsc 3900; tnt T; fup end; pgd
"""


def shape_of(tree):
    return [(node["depth"], node["name"], node["calls"]) for node in tree["nodes"]]


class Calls(AskingCase, BuildingCase):
    def record_program(self):
        """It has no timestamps, so the lengths are instructions, and the same in every run."""
        (self.dir / "tree.c").write_text(PROGRAM)
        self.execute("gcc", "-O2", "tree.c", "-o", "tree")
        self.record("./tree", options=("-e", "intel_pt/tsc=0/u"))

    def test_the_slowest_calls_keep_their_order_and_fold_repeats(self):
        self.record_program()
        answer = self.ask("calls", "--slowest", "2", "handle")
        self.assertEqual((answer["calls"], list(map(shape_of, answer["trees"]))),
                         (10, [ONE_CALL] * 2))
        self.assertEqual([tree["nodes"][0]["instructions"] for tree in answer["trees"]],
                         [call["instructions"]
                          for call in self.ask("latency", "-n", "2", "handle")["slowest"]])
        nodes = answer["trees"][0]["nodes"]
        self.assertEqual(sum(node["self_instructions"] for node in nodes), nodes[0]["instructions"])
        self.assertEqual([node["name"] for node in nodes if node["is_tail_call"]], ["last"])

        self.assertEqual(shape_of(self.ask("calls", "-n1", "--depth", "1", "handle")["trees"][0]),
                         [row for row in ONE_CALL if row[0] <= 1])
        [tree] = self.ask("calls", "-n1", "--min-time", "9000", "handle")["trees"]
        self.assertEqual(shape_of(tree),
                         [(0, "handle", 1), (1, "leaf", 2)])

    def test_all_calls_fold_into_one_tree(self):
        self.record_program()
        tree, = self.ask("calls", "--depth", "1", "handle")["trees"]
        self.assertEqual(shape_of(tree), [(0, "handle", 10), (1, "leaf", 30), (1, "other", 10),
                                          (1, "forward", 10), (1, "mixed", 10), (1, "nest", 10)])

    def test_a_whole_program_fits_a_screen_and_misses_nothing(self):
        self.record_program()
        answer = self.ask("calls")
        self.assertEqual(sum(node["self_instructions"] for node in answer["trees"][0]["nodes"]),
                         answer["trace"]["instructions"])
        lines = self.text("calls").splitlines()
        self.assertLessEqual(len(lines), 50)
        self.assertLessEqual(max(map(len, lines)), 120)
        self.assertRegex("\n".join(lines), r"(?s) main\n.* 10 .* handle\n.*--min-time 0 shows all")
        self.assertGreater(len(self.text("calls", "--min-time", "0").splitlines()), 200)

    def test_callers_that_are_found_late_come_first(self):
        self.scenario(KNOWN)
        tree, = self.ask("calls")["trees"]
        self.assertEqual([(node["depth"], node["name"], node["time_ns"], node["self_time_ns"],
                           node["start_seen"], node["end_seen"]) for node in tree["nodes"]],
                         [(0, "main", 900, 200, False, False), (1, "outer", 300, 100, False, True),
                          (2, "inner", 200, 200, False, True), (1, "inner", 400, 400, True, True)])

    def test_a_call_that_is_found_late_has_the_callees_that_ran_before(self):
        self.scenario(KNOWN)
        for options in [], ["--slowest", "1"]:
            answer = self.ask("calls", *options, "main")
            self.assertEqual((answer["calls"], answer["trees"][0]["nodes"]),
                             (1, self.ask("calls")["trees"][0]["nodes"]))
            tree, = self.ask("calls", *options, "outer")["trees"]
            self.assertEqual([(node["name"], node["time_ns"], node["self_time_ns"])
                              for node in tree["nodes"]],
                             [("outer", 300, 100), ("inner", 200, 200)])
        tree, = self.ask("calls", "--depth", "0", "main")["trees"]
        self.assertEqual(shape_of(tree), [(0, "main", 1)])

    def test_a_caller_that_is_found_in_one_snapshot_has_no_call_of_another(self):
        self.scenario(TWO_SNAPSHOTS)
        whole = self.ask("calls")
        self.assertEqual(sum(node["self_instructions"] for tree in whole["trees"]
                             for node in tree["nodes"]), whole["trace"]["instructions"])
        self.assertEqual([[(node["name"], node["time_ns"]) for node in tree["nodes"]]
                          for tree in self.ask("calls", "--slowest", "2", "outer")["trees"]],
                         [[("outer", 700), ("inner", 600)], [("outer", 300), ("inner", 200)]])

    def test_slips_are_named(self):
        self.scenario(KNOWN)
        self.assert_refused(["calls", "iner"], "did you mean 'inner'")
        self.assert_refused(["calls", "--slowest", "1"], "needs a function")
        self.assert_refused(["calls", "--min-time", "soon"], "'soon'")
