"""The limit on a thread's open calls. It is too long to be a scenario file, which seeds fuzzers."""

from test_scenarios import ScenarioCase

LIMIT = 1 << 20
CALLS_PER_LINE = 32

RECURSION = """
== code
.globl main, again, back
main:   nop
again:  jz done
        call again
back:   hlt
done:   hlt

== trace
psb; mode_exec 64; fup main; psbend
""" + f"tnt {'N' * CALLS_PER_LINE}\n" * (LIMIT // CALLS_PER_LINE + 1)


class DeepestStack(ScenarioCase):
    def test_the_call_after_the_limit_drops_all_others(self):
        """A thread keeps at most 2^20 open calls, so that a trace cannot use up memory."""
        call_past_limit = 1 + 2 * (LIMIT + 1)
        self.check_scenario(RECURSION + f"""
== script --itrace=i{call_past_limit}ig3 -F event,ip,sym
instructions:u:
    1003 again
    1008 back
    1008 back

== script --itrace=i{call_past_limit + 1}ig3 -F event,ip,sym
perf differs: it has no limit
instructions:u:
    1001 again
    1008 back
""")
