"""The known ways in which `script` differs from perf 6.1 on a generated recording.

docs/users/perf-compatibility.md describes each. Any other difference is a failure.
"""

import re

ERROR = re.compile(rb" instruction trace error .* pid (?P<pid>\S+) tid (?P<tid>\S+) .* code (\d+):")
# Bad packet, no instruction and mismatch, after which a decoder must find the flow again.
LOST_FLOW = b"3", b"5", b"6"
CPU = re.compile(rb" \[\d+\] ")
SWITCH = re.compile(rb" => +\w+ __switch_to\+0x0 ")
# It shows every branch, every event and every error.
EVERYTHING = "--itrace=bxwpoIe", "--ns"


def lost_data_without_a_time(theirs):
    """perf gives the error of an AUX record that has no time 2^64 - 1 ns, and we give it 0."""
    return re.sub(rb"time 18446744073\.709551615( .* code 8:)", rb"time 0\1", theirs)


def errors_of_skipped_streams(ours, theirs, arguments):
    """Returns perf's output less the other threads' errors that we lack, under --pid or --tid.

    Those options may spare us whole streams.
    """
    selected = {name: arguments[arguments.index(f"--{name}") + 1].encode()
                for name in ("pid", "tid") if f"--{name}" in arguments}
    shown = set(ours.splitlines(True))
    return b"".join(line for line in theirs.splitlines(True)
                    if line in shown or not (error := ERROR.match(line))
                    or all(error[name] == value for name, value in selected.items()))


def common_lines(one, other):
    pairs = list(zip(one.splitlines(), other.splitlines()))
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))


def recovery_after_an_error(ours, theirs):
    """Takes the outputs of EVERYTHING, which must differ, but only from a loss of the flow on.

    The two decoders estimate that error's time differently, and may resume at different packets.
    """
    count = common_lines(ours, theirs) + 1
    start = ours.splitlines()[:count] + theirs.splitlines()[:count]
    errors = filter(None, map(ERROR.match, start))
    return ours != theirs and any(error[3] in LOST_FLOW for error in errors)


def cpu_dropped_at_a_switch(ours, theirs):
    """Takes the outputs of EVERYTHING, which must agree until perf has dropped a CPU.

    It does so at a branch to __switch_to that comes before the previous switch's last record.
    """
    count = common_lines(ours, theirs)
    lacking = CPU.search(b"".join(ours.splitlines()[count:count + 1]))
    if not lacking:
        return False
    branches = [(number, line) for number, line in enumerate(theirs.splitlines())
                if lacking[0] in line and b" branches:" in line]
    return bool(branches) and branches[-1][0] < count and bool(SWITCH.search(branches[-1][1]))


def damage_that_misleads_perf(ours, theirs, intact):
    """Takes the outputs of EVERYTHING, which must differ, but not before perf's has gone wrong.

    `intact` is perf's for the recording without its damage. Damage need not cause an error at once.
    """
    return ours != theirs and common_lines(ours, theirs) >= common_lines(theirs, intact)
