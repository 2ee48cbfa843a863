"""How fast ptscope is beside perf and libipt."""

import ctypes
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from contents import read_contents
from inputs import Input, per_cpu, sampled, traced
from measure import Bench, Command, duration, print_table, with_ratio
from workloads import cc1, gzip, ptscope, python3

DECODE = "script --itrace=e"
JOBS = "1", "2"


@dataclass(frozen=True)
class Work:
    input: Input
    command: str
    perf_command: str = ""  # empty if perf runs the same command


def programs(bench: Bench, instructions: float) -> Iterator[Input]:
    yield traced(bench, gzip, instructions)
    yield traced(bench, python3, instructions)
    yield traced(bench, cc1, 75e6)


def errors(bench: Bench) -> Iterator[Work]:
    for make in gzip, python3:
        yield Work(traced(bench, make, 1e9), DECODE)
    for make in gzip, python3:
        yield Work(traced(bench, make, 500e6, "cyc"), DECODE)
    yield Work(per_cpu(bench, 500e6), DECODE)
    yield Work(traced(bench, cc1, 75e6), DECODE)


def branches(bench: Bench) -> Iterator[Work]:
    return (Work(trace, "script --itrace=b") for trace in programs(bench, 100e6))


def instructions(bench: Bench) -> Iterator[Work]:
    return (Work(trace, "script --itrace=i1i -F ip") for trace in programs(bench, 100e6))


def calls(bench: Bench) -> Iterator[Work]:
    return (Work(trace, "script --call-trace") for trace in programs(bench, 1e9))


def profile(bench: Bench) -> Iterator[Work]:
    return (Work(traced(bench, make, 1e9), "profile", "report --itrace=i1000i --stdio")
            for make in (gzip, python3))


def samples(bench: Bench) -> Iterator[Work]:
    return (Work(sampled(bench), command) for command in ("script", "report --stdio"))


def lines(bench: Bench) -> Iterator[Work]:
    yield Work(traced(bench, ptscope, 100e6), "script --itrace=i1000i -F ip,sym,srcline")


PARTS: dict[str, Callable[[Bench], Iterator[Work]]] = {
    part.__name__: part
    for part in (errors, branches, instructions, calls, profile, samples, lines)}


def save_vdso(bench: Bench) -> Path:
    """Every process has the same one."""
    (start, end), = re.findall(r"(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text())
    path = bench.scratch / "vdso"
    path.write_bytes(ctypes.string_at(int(start, 16), int(end, 16) - int(start, 16)))
    return path


@functools.cache
def size_and_peer(bench: Bench, source: Input) -> tuple[str, Command]:
    """The input's size, and libipt's command for it, which gets the trace and maps ready-made."""
    contents = read_contents(source.path)
    if not contents.trace:
        return f"{contents.samples / 1e6:.2f} M samples", []
    trace = source.path.with_suffix(".pt")
    trace.write_bytes(contents.trace)
    files = {"[vdso]": save_vdso(bench)}
    maps = [str(word) for mapping in contents.mappings
            if (file := files.get(mapping.path, Path(mapping.path))).is_file()
            for word in (file, mapping.offset, mapping.size, mapping.address)]
    if found := bench.run([bench.ptscope, *DECODE.split(), "-i", source.path]):
        raise SystemExit(f"bench: the trace of {source.name} has errors:\n{found}")
    libipt: Command = [bench.build / "bench/libipt_walk", trace, *maps]
    return f"{int(bench.run(libipt)) / 1e6:.0f} M", libipt


def row_for(bench: Bench, work: Work) -> list[str]:
    print(f"bench: {work.command} on {work.input.name}", file=sys.stderr)
    size, libipt = size_and_peer(bench, work.input)
    source: Command = ["-i", work.input.path]
    perf = bench.seconds(["perf", *(work.perf_command or work.command).split(), *source])
    peer = bench.seconds(libipt) if work.command == DECODE else None
    ours = [bench.seconds([bench.ptscope, *work.command.split(), *source, "--jobs", jobs])
            for jobs in JOBS]

    native = work.input.native_seconds
    return [work.command, work.input.name, size, duration(native) if native else "", duration(perf),
            with_ratio(peer, perf / peer) if peer else "",
            *(with_ratio(seconds, perf / seconds) for seconds in ours)]


def table(bench: Bench, parts: Iterable[str] = PARTS) -> None:
    print_table("Wall time, with output to /dev/null (times as fast as perf)",
                ["work", "input", "instructions", "native", "perf", "libipt",
                 *(f"--jobs {jobs}" for jobs in JOBS)],
                [row_for(bench, work) for part in parts for work in PARTS[part](bench)])
