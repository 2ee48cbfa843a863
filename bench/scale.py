"""How time and memory grow with a recording's length and breadth, and with the number of jobs."""

from collections.abc import Callable

from inputs import Input, per_cpu, sampled, spread, traced, traced_redis
from measure import Bench, Command, duration, megabytes, print_table, with_ratio
from workloads import gzip, ptscope, python3

DECODE, CALLS, PROFILE = "script --itrace=e", "script --call-trace", "profile"
REPORT = "report --stdio"
BRANCHES, INSTRUCTIONS = "script --itrace=b", "script --itrace=i1i -F ip"
# Ten times this is a trace of 2 GB.
LENGTH = 2.3e9
MANY_JOBS = 64
SLOW_READER_SECONDS = 5.0


def command_for(bench: Bench, words: str, source: Input, jobs: int = 2) -> Command:
    return [bench.ptscope, *words.split(), "-i", source.path, f"--jobs={jobs}"]


def with_all_workers(command: Command) -> Command:
    """Otherwise no more would start than this machine has CPUs."""
    return ["env", f"PTSCOPE_MAX_JOBS={MANY_JOBS}", *command]


def size_of(source: Input) -> str:
    return megabytes(source.path.stat().st_size)


def growth_cells(bench: Bench, words: str, small: Input, large: Input) -> list[str]:
    less, more = (bench.best(command_for(bench, words, source)) for source in (small, large))
    return [words, duration(less.seconds), duration(more.seconds),
            f"{more.seconds / less.seconds:.1f}x", megabytes(less.memory), megabytes(more.memory),
            f"{more.memory / less.memory:.2f}x"]


GROWTH_HEADINGS = ["work", "time", "larger", "growth", "memory", "larger", "growth"]


def middle_percent(bench: Bench, source: Input) -> str:
    """The range of time that holds a hundredth of the PSBs, and so of the trace."""
    times = bench.run(command_for(bench, "script --itrace=qqi -F time --ns", source)).split()
    return ",".join(times[len(times) * percent // 100].rstrip(":") for percent in (50, 51))


def length_tables(bench: Bench) -> None:
    short, long = traced(bench, python3, LENGTH), traced(bench, python3, 10 * LENGTH)
    print_table(f"Ten times the trace: python3, {size_of(short)} and {size_of(long)}, --jobs 2",
                GROWTH_HEADINGS,
                [growth_cells(bench, words, short, long) for words in (DECODE, CALLS, PROFILE)])

    rows = []
    for words in BRANCHES, INSTRUCTIONS, CALLS:
        usages = (bench.use(with_all_workers(command_for(bench, words, long, jobs)),
                            SLOW_READER_SECONDS) for jobs in (2, MANY_JOBS))
        rows.append([words, *(megabytes(usage.memory) for usage in usages)])
    print_table(f"Memory on {size_of(long)} of trace, into a slow pipe",
                ["work", "2 workers", f"{MANY_JOBS} workers"], rows)

    rows, part = [], f"--time={middle_percent(bench, long)}"
    for words in DECODE, CALLS, PROFILE:
        whole = bench.best(command_for(bench, words, long)).seconds
        seconds = bench.seconds([*command_for(bench, words, long), part])
        rows.append([words, duration(whole), duration(seconds), f"{seconds / whole:.1%}"])
    print_table(f"--time on 1% of {size_of(long)}, --jobs 2",
                ["work", "whole", "1%", "share"], rows)


def breadth_table(bench: Bench) -> None:
    """The trace grows with the breadth, so a linear cost grows eight or ten times."""
    source = traced(bench, gzip, 10e6 / bench.scale, "psb_period=0")
    shapes: list[tuple[str, int, int, Callable[[int], str]]] = [
        ("CPUs", 16, 128, lambda n: f"--cpus={n} --tasks={2 * n} --turns={160 * n}"),
        ("threads", 1000, 10_000, lambda n: f"--cpus=8 --per-thread --tasks={n} --turns={2 * n}"),
        ("mappings", 10_000, 100_000,
         lambda n: f"--cpus=1 --tasks=1 --mappings={n} --turns={n // 5}")]
    rows = []
    for noun, fewer, more, options in shapes:
        small, large = (spread(bench, f"{n} {noun}", source, *options(n).split())
                        for n in (fewer, more))
        rows += [[f"{fewer} and {more} {noun}", *growth_cells(bench, words, small, large)]
                 for words in (DECODE, CALLS, PROFILE)]
    print_table("Broader recordings, with as much more trace, --jobs 2",
                ["input", *GROWTH_HEADINGS], rows)


def serial_table(bench: Bench) -> None:
    """Among so many workers the main thread runs no task, so its CPU time is the serial part."""
    trace, samples = traced(bench, python3, LENGTH), sampled(bench)
    cpus, timed_cpus = per_cpu(bench, LENGTH), per_cpu(bench, LENGTH, cyc=True)
    work = [*((words, trace) for words in (DECODE, PROFILE, BRANCHES, INSTRUCTIONS, CALLS, REPORT)),
            (PROFILE, traced_redis(bench)), (DECODE, cpus), (PROFILE, cpus),
            *((words, timed_cpus) for words in (PROFILE, BRANCHES, CALLS, REPORT)),
            ("script", samples), (REPORT, samples)]
    rows = []
    for words, source in work:
        one, two, many = (bench.best(command_for(bench, words, source, jobs))
                          for jobs in (1, 2, MANY_JOBS))
        crowded = bench.best(with_all_workers(command_for(bench, words, source, MANY_JOBS)))
        share = min(crowded.main_seconds / one.seconds, 1)
        rows.append([words, source.name, *(duration(usage.seconds) for usage in (one, two, many)),
                     megabytes(crowded.memory), f"{share:.1%}",
                     f"{1 / (share + (1 - share) / MANY_JOBS):.1f}x"])
    print_table("Serial share, and Amdahl's bound",
                ["work", "input", "--jobs 1", "--jobs 2", f"--jobs {MANY_JOBS}",
                 f"memory of {MANY_JOBS} workers", "serial", f"predicted for {MANY_JOBS} cores"],
                rows)


def questions_table(bench: Bench) -> None:
    """PyObject_Str has many short calls, and the others few long ones. ptscope is much inlined."""
    python, timed = traced(bench, python3, 1e9), traced(bench, python3, 1e9, "cyc")
    own = traced(bench, ptscope, 1e9)
    work = [(python, "latency --compare PyObject_Str"), (timed, "latency --compare PyObject_Str"),
            (python, "latency --compare _PyEval_EvalFrameDefault"),
            (own, "latency --compare decoder_run"),
            (traced_redis(bench), "latency --compare processCommand"),
            *((source, "profile --no-inline") for source in (python, own)),
            *((timed, words) for words in ("profile --time 0%-100%", "profile --by line", "check",
                                           "power"))]
    rows = []
    for source, words in work:
        profile = bench.seconds(command_for(bench, PROFILE, source))
        seconds = bench.seconds(command_for(bench, words, source))
        rows.append([words, source.name, duration(profile), with_ratio(seconds, seconds / profile)])
    print_table("Beside profile, --jobs 2 (times as long)", ["work", "input", "profile", "time"],
                rows)
