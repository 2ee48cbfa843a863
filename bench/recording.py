"""What recording costs: the software source beside callgrind, and sampling beside perf."""

import re

import workloads
from contents import read_contents
from measure import Bench, Command, duration, print_table, with_ratio

INSTRUCTIONS = 2e9
SAMPLED_INSTRUCTIONS = 10e9
SAMPLING = ["-e", "cpu-clock", "-c", "50000", "-g"]


def software_table(bench: Bench) -> None:
    rows = []
    for make in workloads.gzip, workloads.python3:
        program = make(bench, INSTRUCTIONS * bench.scale)
        native = bench.seconds(program)
        callgrind = bench.seconds(["valgrind", "--tool=callgrind",
                                   "--callgrind-out-file=callgrind.out", *program])
        ours = bench.seconds([bench.ptscope, "record", "--source=software", "--", *program])
        profile = (bench.scratch / "callgrind.out").read_text()
        instructions, = re.findall(r"^totals: (\d+)", profile, flags=re.MULTILINE)
        size = (bench.scratch / "perf.data").stat().st_size
        rows.append([make.__name__, f"{int(instructions) / 1e9:.2f} G", duration(native),
                     with_ratio(callgrind, callgrind / native), with_ratio(ours, ours / native),
                     f"{size / 1e6:.0f} MB"])
    print_table("The software source: wall time (times as long as native)",
                ["program", "instructions", "native", "callgrind", "ptscope record", "perf.data"],
                rows)


def sampling_table(bench: Bench) -> None:
    program = workloads.python3(bench, SAMPLED_INSTRUCTIONS * bench.scale)
    native = bench.seconds(program)
    rows = [["none", duration(native), "", ""]]
    recorders: dict[str, Command] = {"perf": ["perf", "record"],
                                     "ptscope": [bench.ptscope, "record"]}
    for name, recorder in recorders.items():
        seconds = bench.seconds([*recorder, *SAMPLING, "--", *program])
        contents = read_contents(bench.scratch / "perf.data")
        rows.append([name, with_ratio(seconds, seconds / native), str(contents.samples),
                     str(contents.lost)])
    print_table(f"record {' '.join(SAMPLING)} of python3: wall time (times as long as native)",
                ["recorder", "time", "samples", "lost"], rows)
