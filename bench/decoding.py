"""How fast ptscope is beside perf and libipt."""

import ctypes
import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from contents import read_contents
from inputs import Input, per_cpu, sampled, traced, traced_node, traced_redis
from measure import Bench, Command, duration, print_table, with_ratio
from workloads import cc1, gzip, ptscope, python3

DECODE = "script --itrace=e"
CALLS, REPORT = "script --call-trace", "report --itrace=i1000i --stdio"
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


def timed(bench: Bench) -> Input:
    return traced(bench, python3, 1e9, "cyc")


def errors(bench: Bench) -> Iterator[Work]:
    for make in gzip, python3:
        yield Work(traced(bench, make, 1e9), DECODE)
    yield Work(traced(bench, gzip, 500e6, "cyc"), DECODE)
    yield Work(timed(bench), DECODE)
    yield Work(per_cpu(bench, 500e6), DECODE)
    yield Work(traced(bench, cc1, 75e6), DECODE)
    yield Work(traced_node(bench, 1e9), DECODE)
    yield Work(traced_redis(bench), DECODE)


def branches(bench: Bench) -> Iterator[Work]:
    return (Work(trace, "script --itrace=b") for trace in programs(bench, 100e6))


def instructions(bench: Bench) -> Iterator[Work]:
    return (Work(trace, "script --itrace=i1i -F ip") for trace in programs(bench, 100e6))


def calls(bench: Bench) -> Iterator[Work]:
    traces = *programs(bench, 1e9), timed(bench), traced_node(bench, 1e9), traced_redis(bench)
    return (Work(trace, CALLS) for trace in traces)


def profile(bench: Bench) -> Iterator[Work]:
    traces = (traced(bench, gzip, 1e9), traced(bench, python3, 1e9), timed(bench),
              traced_node(bench, 1e9), traced_redis(bench))
    return (Work(trace, "profile", REPORT) for trace in traces)


def periodic(bench: Bench) -> Iterator[Work]:
    for command in REPORT, "inject --itrace=i1000il --strip -o /dev/null":
        yield Work(timed(bench), command)


def samples(bench: Bench) -> Iterator[Work]:
    return (Work(sampled(bench), command) for command in ("script", "report --stdio"))


def lines(bench: Bench) -> Iterator[Work]:
    yield Work(traced(bench, ptscope, 100e6), "script --itrace=i1000i -F ip,sym,srcline")


PARTS: dict[str, Callable[[Bench], Iterator[Work]]] = {
    part.__name__: part
    for part in (errors, branches, instructions, calls, profile, periodic, samples, lines)}


def save_vdso(bench: Bench) -> Path:
    """Every process has the same one."""
    (start, end), = re.findall(r"(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text())
    path = bench.scratch / "vdso"
    path.write_bytes(ctypes.string_at(int(start, 16), int(end, 16) - int(start, 16)))
    return path


@functools.cache
def size_of(bench: Bench, source: Input) -> str:
    if samples := read_contents(source.path).samples:
        return f"{samples / 1e6:.2f} M samples"
    if found := bench.run([bench.ptscope, *DECODE.split(), "-i", source.path]):
        raise SystemExit(f"bench: the trace of {source.name} has errors:\n{found}")
    profiled = json.loads(bench.run([bench.ptscope, "profile", "--json", "-i", source.path]))
    return f"{profiled['trace']['instructions'] / 1e6:.0f} M"


def libipt_command(bench: Bench, source: Input) -> Command:
    """libipt gets the trace and the maps ready-made."""
    contents = read_contents(source.path)
    trace = source.path.with_suffix(".pt")
    trace.write_bytes(contents.trace)
    files = {"[vdso]": save_vdso(bench)}
    maps = [str(word) for mapping in contents.mappings
            if (file := files.get(mapping.path, Path(mapping.path))).is_file()
            for word in (file, mapping.offset, mapping.size, mapping.address)]
    return [bench.build / "bench/libipt_walk", trace, *maps]


def row_for(bench: Bench, work: Work) -> list[str]:
    print(f"bench: {work.command} on {work.input.name}", file=sys.stderr)
    size = size_of(bench, work.input)
    source: Command = ["-i", work.input.path]
    perf = bench.seconds(["perf", *(work.perf_command or work.command).split(), "-i",
                          work.input.injected or work.input.path])
    has_peer = work.command == DECODE and not work.input.has_threads
    peer = bench.seconds(libipt_command(bench, work.input)) if has_peer else None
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
