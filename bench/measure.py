"""Times commands, and prints tables."""

import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

# A command is run again, and its best time taken, until it has had this many runs or seconds.
MOST_RUNS, ENOUGH_SECONDS = 5, 3.0


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path
    scale: float

    @property
    def ptscope(self) -> Path:
        return self.build / "ptscope"

    def run(self, command: Command, stdout: int = subprocess.PIPE) -> str:
        """Ends the benchmark if the command fails, since its time would mean nothing."""
        # With the scratch folder as home, neither configuration nor caches of the user count.
        environment = {"HOME": str(self.scratch), "PATH": "/usr/bin:/bin", "PYTHONHASHSEED": "0"}
        done = subprocess.run(command, cwd=self.scratch, env=environment, stdin=subprocess.DEVNULL,
                              stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"bench: {' '.join(map(str, command))} failed:\n{done.stderr}")
        return done.stdout

    def seconds(self, command: Command, enough: float = ENOUGH_SECONDS) -> float:
        times: list[float] = []
        while len(times) < MOST_RUNS and sum(times) < enough:
            start = time.perf_counter()
            self.run(command, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - start)
        return min(times)


def duration(seconds: float) -> str:
    return f"{seconds:.3f} s"


def with_ratio(seconds: float, ratio: float) -> str:
    return f"{duration(seconds)} ({ratio:.{2 if ratio < 10 else 1}f}x)"


def print_table(caption: str, headings: list[str], rows: list[list[str]]) -> None:
    """In Markdown, so that it can go into the docs as it is."""
    widths = [max(map(len, column)) for column in zip(headings, *rows)]
    print(f"\n{caption}\n")
    for row in headings, ["-" * width for width in widths], *rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
