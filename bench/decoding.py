"""How fast `script` is, beside perf and libipt, on traces from the software source."""

import sys
from pathlib import Path
from subprocess import DEVNULL

import workloads
from contents import read_contents
from measure import Bench, Command, duration, print_table, with_ratio

INSTRUCTIONS = 100e6
DECODE_ONLY = ["--itrace=e"]
TASKS = [DECODE_ONLY, ["--itrace=b"], ["--itrace=i1i", "-F", "ip"], ["--call-trace"]]


def libipt_command(bench: Bench) -> Command:
    """libipt gets the trace and its maps ready-made, so its time holds no work on the file."""
    contents = read_contents(bench.scratch / "perf.data")
    (bench.scratch / "trace.pt").write_bytes(contents.trace)
    maps = [str(word) for mapping in contents.mappings if Path(mapping.path).is_file()
            for word in (mapping.path, mapping.offset, mapping.size, mapping.address)]
    return [bench.build / "bench/libipt_walk", "trace.pt", *maps]


def rows_for(bench: Bench, name: str, program: Command) -> list[list[str]]:
    bench.run([bench.ptscope, "record", "--source=software", "--", *program], stdout=DEVNULL)
    for decoder in "perf", str(bench.ptscope):
        if errors := bench.run([decoder, "script", *DECODE_ONLY]):
            raise SystemExit(f"bench: {decoder} cannot decode the trace of {name}:\n{errors}")
    libipt = libipt_command(bench)
    about = [name, f"{int(bench.run(libipt)) / 1e6:.0f} M", duration(bench.seconds(program))]

    rows = []
    for task in TASKS:
        perf = bench.seconds(["perf", "script", *task])
        times = [bench.seconds(libipt) if task is DECODE_ONLY else None,
                 *(bench.seconds([bench.ptscope, "script", *task, "--jobs", n]) for n in "12")]
        rows.append([*about, " ".join(task), duration(perf),
                     *(with_ratio(time, perf / time) if time else "" for time in times)])
        about = ["", "", ""]
    return rows


def table(bench: Bench) -> None:
    rows = []
    for make in workloads.gzip, workloads.python3, workloads.cc1:
        print(f"bench: decoding {make.__name__}", file=sys.stderr)
        rows += rows_for(bench, make.__name__, make(bench, INSTRUCTIONS * bench.scale))
    print_table("Decoding to /dev/null: wall time (times as fast as perf)",
                ["program", "instructions", "native", "script", "perf", "libipt",
                 "ptscope --jobs 1", "ptscope --jobs 2"], rows)
