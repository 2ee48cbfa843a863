"""What the software source costs: for programs, for a live server, and for many threads."""

import csv
import statistics
import subprocess
from pathlib import Path

import workloads
from measure import Bench, Command, duration, megabytes, print_table, with_ratio
from serving import SOCKET, redis, running

INSTRUCTIONS = 4e9
RELEASE = "ac33575"
WATCH = ["--snapshot-at", "processCommand", "--longer-than", "100ms"]
# With a pipeline the server is the limit. Without one, the kernel and the client share the work.
PIPELINES = [(16, 2_000_000), (1, 200_000)]
SERVER_ROUNDS = 5

CROWD = """
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

static pthread_barrier_t barrier;

static void *meet(void *unused)
{
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int argc, char **argv)
{
    int threads = atoi(argv[1]), mappings = atoi(argv[2]);
    for (int i = 0; i < mappings; i++) {
        char *code = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *code = 0xc3;
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
        ((void (*)(void))code)();
    }
    pthread_t *started = calloc(threads + 1, sizeof(*started));
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    pthread_barrier_init(&barrier, 0, threads + 1);
    for (int i = 0; i < threads; i++)
        if (pthread_create(&started[i], &small, meet, 0))
            return 1;
    meet(0);
    for (int i = 0; i < threads; i++)
        pthread_join(started[i], 0);
}
"""


def build_release(bench: Bench) -> Path | None:
    """Builds it once, from the history. Its own script installs what it needs."""
    folder = bench.build / "released"
    if not (folder / "build/ptscope").exists():
        archive = subprocess.run(["git", "-C", bench.build.parent, "archive", RELEASE],
                                 capture_output=True, check=False)
        if archive.returncode:
            print(f"\nThe released ptscope is left out: this clone lacks commit {RELEASE}.")
            return None
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        subprocess.run([folder / "dev", "build"], stdout=subprocess.DEVNULL, check=True)
    return folder / "build/ptscope"


def recorder(ptscope: Path, *options: str) -> Command:
    return [ptscope, "record", "--source=software", *options, "--"]


def programs_table(bench: Bench) -> None:
    tracers = {"ptscope": recorder(bench.ptscope),
               "--snapshot": recorder(bench.ptscope, "--snapshot=e"),
               "cyc": recorder(bench.ptscope, "-e", "intel_pt/cyc/u"),
               "uftrace": ["uftrace", "record", "--force", "-P", "."]}
    if released := build_release(bench):
        tracers["released"] = recorder(released)
    programs = {make.__name__: make(bench, INSTRUCTIONS * bench.scale)
                for make in (workloads.gzip, workloads.python3, workloads.cc1)}
    programs["python3 -c pass"] = ["/usr/bin/python3", "-c", "pass"]

    rows = []
    for name, program in programs.items():
        native = bench.seconds(program)
        rows.append([name, duration(native)])
        for tracer in tracers.values():
            # Or a run would be charged for deleting the output of the one before it.
            seconds = bench.seconds([*tracer, *program], enough=10,
                                    before=["sh", "-c", "rm -rf perf.data* uftrace.data*"])
            rows[-1].append(with_ratio(seconds, seconds / native))
    print_table("The software source: wall time (times as long as native)",
                ["program", "native", *tracers], rows)


def load(bench: Bench, pipeline: int, requests: int) -> tuple[float, float]:
    """Returns the requests a second, and the p99 in milliseconds."""
    report = bench.run(["redis-benchmark", "-s", SOCKET, "--csv", "-t", "set", "-r", "100000",
                        "-P", str(pipeline), "-n", str(int(requests * bench.scale))])
    row = next(csv.DictReader(report.splitlines()))
    return float(row["rps"]), float(row["p99_latency_ms"])


def watched_load(bench: Bench, pid: int, pipeline: int, requests: int) -> tuple[float, float]:
    command: Command = [bench.ptscope, "record", "--source=software", "-p", str(pid), *WATCH]
    with running(bench, command) as watcher:
        assert watcher.stderr
        first_note = watcher.stderr.readline()
        load(bench, pipeline, requests // 10)
        result = load(bench, pipeline, requests)
        if watcher.poll() is not None:
            raise SystemExit(f"bench: the recorder has ended:\n{first_note}{watcher.stderr.read()}")
        return result


def server_table(bench: Bench) -> None:
    rows = []
    with redis(bench) as server:
        for pipeline, requests in PIPELINES:
            runs = [(*load(bench, pipeline, requests),
                     *watched_load(bench, server.pid, pipeline, requests))
                    for _ in range(SERVER_ROUNDS)]
            rate, p99, watched_rate, watched_p99 = (
                statistics.median(run[column] for run in runs) for column in range(4))
            rows.append([str(pipeline), f"{rate:,.0f}",
                         f"{watched_rate:,.0f} ({watched_rate / rate:.2f}x)", f"{p99:.2f} ms",
                         f"{watched_p99:.2f} ms ({watched_p99 / p99:.2f}x)"])
    print_table(f"redis-server under 50 clients, alone and with record -p PID {' '.join(WATCH)}",
                ["pipeline", "SETs a second", "watched", "p99", "watched"], rows)


def growth_table(bench: Bench) -> None:
    (bench.scratch / "crowd.c").write_text(CROWD)
    bench.run(["gcc", "-O2", "-pthread", "crowd.c", "-o", "crowd"])
    rows = []
    for threads, mappings in (1000, 0), (10_000, 0), (0, 1000), (0, 10_000):
        program = ["./crowd", *(str(int(count * bench.scale)) for count in (threads, mappings))]
        traced = [*recorder(bench.ptscope), *program]
        # It reports the larger of the recorder and the program.
        bench.run(["time", "-f", "%M", "-o", "peak", *traced])
        peak = int((bench.scratch / "peak").read_text()) << 10
        rows.append([*program[1:], duration(bench.seconds(program)),
                     duration(bench.seconds(traced)), megabytes(peak)])
    print_table("The software source with many threads at once, or many mappings of code",
                ["threads", "mappings", "native", "recorded", "resident memory"], rows)
