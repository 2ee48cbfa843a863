"""Compares what `script` prints with a generated run's truth."""

import re
from collections import defaultdict
from itertools import zip_longest

from .tracer import Step

# The errors that a legal trace may hold: an overflow, and lost AUX data.
EXPECTED_ERRORS = (" code 7: ", " code 8: ")


def arguments(plan):
    """The `script` options whose output `first_difference` reads."""
    fields = "tid,cpu,event,ip,addr" if "per_cpu" in plan else "tid,event,ip,addr"
    return ["--itrace=i1ibe", "-F", fields]


def parse(plan, output):
    streams = defaultdict(list)
    for line in output.splitlines():
        tid, *words = line.split()
        key = int(words.pop(0).strip("[]")) if "per_cpu" in plan else int(tid)
        if words[0].startswith("instructions"):
            streams[key].append(Step(int(tid), int(words[2], 16), None))
        elif words[0].startswith("branches"):
            target = words[words.index("=>") + 1]
            streams[key].append(Step(int(tid), int(words[1], 16), int(target, 16)))
    return streams


def agrees(plan, decoded, true):
    if decoded is None or true is None or (decoded.ip, decoded.target) != (true.ip, true.target):
        return False
    # After a gap, only the time says where in the kernel one thread gave way to the next.
    return decoded.tid == true.tid or plan.has_gaps and (true.ip or true.target) >> 63


def has_false_time(generated, output):
    """Whether `script --ns` shows a time after the run's end, as it does for a damaged TSC."""
    return any(int(time.replace(".", "")) > generated.end_ns
               for time in re.findall(r"\d+\.\d{9}", output))


def describe(step):
    if step is None:
        return "nothing"
    return f"{step.ip:x}{'' if step.target is None else f' => {step.target:x}'} in {step.tid}"


def first_difference(generated, output):
    """Describes the first difference from the truth, or returns None if there is none."""
    plan, samples = generated.plan, []
    for line in output.splitlines():
        if "instruction trace error" not in line:
            samples.append(line)
        elif not any(code in line for code in EXPECTED_ERRORS):
            return line
    streams = parse(plan, "\n".join(samples))
    for key in sorted({*streams, *generated.truth}):
        pairs = zip_longest(streams[key], generated.truth.get(key, []))
        for number, (decoded, true) in enumerate(pairs):
            if not agrees(plan, decoded, true):
                return f"stream {key}, step {number}: {describe(decoded)}, not {describe(true)}"
    return None
