"""What recording costs: sampling through the kernel, beside perf."""

import itertools

import workloads
from contents import read_contents
from measure import Bench, Command, duration, print_table, with_ratio

SAMPLED_INSTRUCTIONS = 10e9
# The first costs what profiling does; the second has the smallest ring, to show what is lost.
SAMPLINGS = [["-e", "cpu-clock", "-F", "20000", "-g"],
             ["-e", "cpu-clock", "-F", "20000", "-g", "-m", "1"]]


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
