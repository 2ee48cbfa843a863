"""The recordings that are decoded. Each is made when it is first needed, and then kept."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL

import workloads
from measure import Bench, Command
from serving import SOCKET, redis

PTGEN = Path(__file__).resolve().parents[1] / "tests/system"
# About a millisecond of python3.
TURN_SIZE, PYTHON_INSTRUCTIONS_PER_TURN = 80_000, 0.9e6
REDIS_COMMANDS, REDIS_REQUESTS_EACH = "set,get,lpush,zadd", 25_000


@dataclass(frozen=True)
class Input:
    name: str
    path: Path
    native_seconds: float | None = None
    injected: Path | None = None  # perf needs this copy if the program generates code
    has_threads: bool = False  # libipt takes only one stream


Workload = Callable[[Bench, float], Command]


def new_path(bench: Bench, name: str) -> Path:
    print(f"bench: making {name}", file=sys.stderr)
    return bench.scratch / f"{len(list(bench.scratch.glob('*.data')))}.data"


@functools.cache
def traced(bench: Bench, make: Workload, instructions: float, terms: str = "") -> Input:
    name = f"{make.__name__}, {terms}" if terms else make.__name__
    path, program = new_path(bench, name), make(bench, instructions * bench.scale)
    bench.run([bench.ptscope, "record", "--source=software", "-e", f"intel_pt/{terms}/u",
               "-o", path, "--", *program], stdout=DEVNULL)
    os.sync()  # Otherwise writing the file back would slow the first command that is timed.
    return Input(name, path, bench.seconds(program))


@functools.cache
def traced_node(bench: Bench, instructions: float) -> Input:
    source, injected = traced(bench, workloads.node, instructions), new_path(bench, "node for perf")
    bench.run([bench.ptscope, "inject", "--jit", "-i", source.path, "-o", injected])
    return replace(source, injected=injected, has_threads=True)


@functools.cache
def traced_redis(bench: Bench) -> Input:
    """Each request runs through much code once, and makes system calls."""
    path = new_path(bench, "redis")
    with redis(bench, [bench.ptscope, "record", "--source=software", "-o", path, "--"]):
        bench.run(["redis-benchmark", "-s", SOCKET, "-t", REDIS_COMMANDS, "-r", "100000",
                   "-n", str(max(int(REDIS_REQUESTS_EACH * bench.scale), 1))])
    os.sync()
    return Input("redis", path, has_threads=True)


@functools.cache
def spread(bench: Bench, name: str, source: Input, *options: str) -> Input:
    """A real program's flow under an invented schedule. ptgen/spread.py has the options."""
    path = new_path(bench, name)
    bench.run(["env", f"PYTHONPATH={PTGEN}", sys.executable, "-B", "-m", "ptgen.spread",
               source.path, path, *options])
    return Input(name, path)


def per_cpu(bench: Bench, instructions: float, cyc: bool = False) -> Input:
    """Twelve processes of python3 take turns on eight CPUs."""
    turns = max(int(instructions * bench.scale / PYTHON_INSTRUCTIONS_PER_TURN), 1)
    return spread(bench, "python3, 8 CPUs" + ", cyc" * cyc,
                  traced(bench, workloads.python3, 100e6, "cyc" * cyc), "--cpus=8", "--tasks=12",
                  f"--turns={turns}", f"--turn-size={TURN_SIZE}", *["--cyc"] * cyc)


@functools.cache
def sampled(bench: Bench) -> Input:
    """A million ordinary samples and no trace. Their call chains are python3's true ones."""
    source = traced(bench, workloads.python3, 1e9)
    path = new_path(bench, "samples")
    bench.run([bench.ptscope, "inject", "-i", source.path, "-o", path, "--itrace=i1000ig16",
               "--strip"])
    return Input("python3, call chains", path)
