"""Times ptscope beside its peers, in one run on inputs that it makes. Use an idle machine."""

import argparse
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import decoding
import recording
import scale
import software
import viewing
from measure import Bench

TABLES: dict[str, Callable[[Bench], None]] = {
    "decoding": decoding.table, "length": scale.length_tables, "breadth": scale.breadth_table,
    "serial": scale.serial_table, "questions": scale.questions_table,
    "software": software.programs_table,
    "server": software.server_table, "growth": software.growth_table,
    "sampling": recording.sampling_table, "viewing": viewing.table}


def describe_machine(bench: Bench) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{models[0]}, {len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.1f}; "
            f"{bench.run(['perf', '--version']).strip()}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE",
                        help=f"any of {', '.join(TABLES)}; all by default. For only some rows of "
                             f"decoding: {', '.join(decoding.PARTS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each input")
    options = parser.parse_args()
    known = [*TABLES, *decoding.PARTS]
    for name in options.tables:
        if name not in known:
            parser.error(f"there is no table '{name}'; choose from {', '.join(known)}")

    build = Path(__file__).resolve().parents[1] / "build"
    with tempfile.TemporaryDirectory(prefix="ptscope-bench-") as scratch:
        bench = Bench(build, Path(scratch), options.scale)
        print(describe_machine(bench), flush=True)
        if parts := [name for name in options.tables if name in decoding.PARTS]:
            decoding.table(bench, parts)
        for name in options.tables or TABLES:
            if name in TABLES:
                TABLES[name](bench)


if __name__ == "__main__":
    main()
