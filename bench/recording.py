"""What recording costs: the software source beside callgrind, and sampling beside perf."""

import itertools
import math
import re

import workloads
from contents import read_contents
from measure import Bench, Command, duration, megabytes, print_table, with_ratio

# Python's start-up takes a second to translate, so it is timed at two lengths.
TRACED = [(workloads.gzip, 2e9), (workloads.python3, 2e9), (workloads.python3, 8e9)]
SAMPLED_INSTRUCTIONS = 10e9
# The first costs what profiling does; the second has the smallest ring, to show what is lost.
SAMPLINGS = [["-e", "cpu-clock", "-F", "20000", "-g"],
             ["-e", "cpu-clock", "-F", "20000", "-g", "-m", "1"]]


def software_table(bench: Bench) -> None:
    rows = []
    for make, length in TRACED:
        program = make(bench, length * bench.scale)
        native = bench.seconds(program)
        callgrind = bench.seconds(["valgrind", "--tool=callgrind",
                                   "--callgrind-out-file=callgrind.out", *program])
        # As many runs as the native time has, since the two best times are divided.
        ours = bench.seconds([bench.ptscope, "record", "--source=software", "--", *program],
                             enough=math.inf)
        profile = (bench.scratch / "callgrind.out").read_text()
        instructions, = re.findall(r"^totals: (\d+)", profile, flags=re.MULTILINE)
        size = (bench.scratch / "perf.data").stat().st_size
        rows.append([make.__name__, f"{int(instructions) / 1e9:.2f} G", duration(native),
                     with_ratio(callgrind, callgrind / native), with_ratio(ours, ours / native),
                     megabytes(size)])
    print_table("The software source: wall time (times as long as native)",
                ["program", "instructions", "native", "callgrind", "ptscope record", "perf.data"],
                rows)


def sampling_table(bench: Bench) -> None:
    program = workloads.python3(bench, SAMPLED_INSTRUCTIONS * bench.scale)
    native = bench.seconds(program)
    rows = [["", "none", duration(native), "", ""]]
    # perf's thread for BPF events would add up to a second at the end, which is not overhead.
    recorders: dict[str, Command] = {"perf": ["perf", "record", "--no-bpf-event"],
                                     "ptscope": [bench.ptscope, "record"]}
    for options, (name, recorder) in itertools.product(SAMPLINGS, recorders.items()):
        seconds = bench.seconds([*recorder, "--no-buildid-cache", *options, "--", *program])
        contents = read_contents(bench.scratch / "perf.data")
        rows.append([" ".join(options), name, with_ratio(seconds, seconds / native),
                     str(contents.samples), str(contents.lost)])
    print_table("Sampling python3 through the kernel: wall time (times as long as native)",
                ["record", "recorder", "time", "samples", "lost"], rows)
