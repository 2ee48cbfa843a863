"""Times commands, and prints tables."""

import functools
import os
import re
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

# A command is run again, and its best time taken, until it has had this many runs or seconds.
MOST_RUNS, ENOUGH_SECONDS = 5, 3.0
# A slow reader takes 10 MB a second.
POLL_SECONDS, SLOW_READ_SIZE = 0.005, 50_000


@dataclass(frozen=True)
class Usage:
    seconds: float
    main_seconds: float  # of CPU time, on the main thread alone
    memory: int  # the most anonymous memory that polling saw, in bytes


class MemoryWatch(threading.Thread):
    """The kernel keeps the peak only of all resident memory, which includes the mapped input."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self.status, self.peak, self.ended = Path(f"/proc/{pid}/status"), 0, threading.Event()

    def run(self) -> None:
        while not self.ended.wait(POLL_SECONDS):
            for kibibytes in re.findall(r"RssAnon:\s*(\d+)", self.status.read_text()):
                self.peak = max(self.peak, int(kibibytes) << 10)


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path
    scale: float

    @property
    def ptscope(self) -> Path:
        return self.build / "ptscope"

    @property
    def environment(self) -> dict[str, str]:
        """With the scratch folder as home, neither configuration nor caches of the user count."""
        return {"HOME": str(self.scratch), "PATH": "/usr/bin:/bin", "PYTHONHASHSEED": "0"}

    def run(self, command: Command, stdout: int = subprocess.PIPE) -> str:
        """Ends the benchmark if the command fails, since its time would mean nothing."""
        done = subprocess.run(command, cwd=self.scratch, env=self.environment, text=True,
                              stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE,
                              check=False)
        if done.returncode:
            raise SystemExit(f"bench: {' '.join(map(str, command))} failed:\n{done.stderr}")
        return done.stdout

    def seconds(self, command: Command, enough: float = ENOUGH_SECONDS,
                before: Command = ()) -> float:
        """`before` is run before each run, and is not timed."""
        times: list[float] = []
        while len(times) < MOST_RUNS and sum(times) < enough:
            if before:
                self.run(before)
            start = time.perf_counter()
            self.run(command, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - start)
        return min(times)

    def use(self, command: Command, slow_seconds: float = 0) -> Usage:
        """With `slow_seconds`, its output is read slowly for so long, and then it is killed."""
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=self.scratch, env=self.environment,
                              stdout=subprocess.PIPE if slow_seconds else subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            watch = MemoryWatch(process.pid)
            watch.start()
            is_cut_short = False
            while process.stdout and not is_cut_short and process.stdout.read(SLOW_READ_SIZE):
                time.sleep(POLL_SECONDS)
                is_cut_short = time.perf_counter() > start + slow_seconds
            if is_cut_short:
                process.kill()
            # Until it is reaped, /proc still has the main thread's own time.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            seconds = time.perf_counter() - start
            watch.ended.set()
            watch.join()
            main_ns = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
        if process.returncode and not is_cut_short:
            raise SystemExit(f"bench: {' '.join(map(str, command))} failed")
        return Usage(seconds, main_ns / 1e9, watch.peak)

    def best(self, command: Command) -> Usage:
        """The shortest times and the highest memory of its runs, which are made only once."""
        return best_usage(self, tuple(command))


@functools.cache
def best_usage(bench: Bench, command: tuple[str | Path, ...]) -> Usage:
    runs: list[Usage] = []
    # The first run may have to read its input from the disk.
    while len(runs) < 2 or (len(runs) < MOST_RUNS
                            and sum(run.seconds for run in runs) < ENOUGH_SECONDS):
        runs.append(bench.use(command))
    return Usage(min(run.seconds for run in runs), min(run.main_seconds for run in runs),
                 max(run.memory for run in runs))


def duration(seconds: float) -> str:
    return f"{seconds:.3f} s"


def megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB"


def with_ratio(seconds: float, ratio: float) -> str:
    return f"{duration(seconds)} ({ratio:.{2 if ratio < 10 else 1}f}x)"


def print_table(caption: str, headings: list[str], rows: list[list[str]]) -> None:
    """Prints a table in Markdown, so that it can go into the docs as it is."""
    widths = [max(map(len, column)) for column in zip(headings, *rows)]
    print(f"\n{caption}\n")
    for row in headings, ["-" * width for width in widths], *rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
