"""How soon `view` answers, beside `profile`. The requests are the page's; no browser draws them."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import workloads
from measure import Bench, duration, print_table, with_ratio

INSTRUCTIONS = 2e9
PIXELS = 2880  # a screen of 1920, and the margins that the page asks for
PLACES = 0.1, 0.5, 0.9
NARROWEST = 100  # nanoseconds
ROUNDS = 3


class Viewer:
    def __init__(self, bench: Bench, recording: Path) -> None:
        start = time.perf_counter()
        self.process = subprocess.Popen([bench.ptscope, "view", "-i", recording], text=True,
                                        env={"HOME": str(bench.scratch)}, stdout=subprocess.PIPE,
                                        stderr=subprocess.DEVNULL)
        assert self.process.stdout
        self.url = self.process.stdout.readline().strip()
        self.opener = build_opener(ProxyHandler({}))
        while (answer := self.ask("summary")).startswith(b'{"progress"'):
            time.sleep(0.05)
        self.summary: dict[str, Any] = json.loads(answer)
        self.time_window(0, self.summary["length"])
        self.overview_seconds = time.perf_counter() - start

    def ask(self, route: str) -> bytes:
        with self.opener.open(self.url + route) as response:
            return bytes(response.read())

    def time_window(self, start: int, width: int) -> float:
        lanes = ",".join(map(str, range(len(self.summary["lanes"]))))
        began = time.perf_counter()
        self.ask(f"window?from={start}&to={start + width}&pixels={PIXELS}&lanes={lanes}")
        return time.perf_counter() - began

    def time_zooms(self) -> list[float]:
        """Halves the window from the whole trace down to a few calls, at each place."""
        length = self.summary["length"]
        widths = [length >> shift for shift in range(1, 64) if length >> shift >= NARROWEST]
        return [self.time_window(int((length - width) * place), width)
                for place in PLACES for width in widths]

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()


def row_for(bench: Bench, name: str, recording: Path) -> list[str]:
    profile = bench.seconds([bench.ptscope, "profile", "-i", recording], enough=10)
    overviews, rounds = [], []
    for _ in range(ROUNDS):
        viewer = Viewer(bench, recording)
        try:
            overviews.append(viewer.overview_seconds)
            rounds.append(viewer.time_zooms())
        finally:
            viewer.close()
    zooms = [min(times) for times in zip(*rounds)]
    times = min(overviews), statistics.median(zooms), max(zooms)
    return [name, f"{viewer.summary['instructions'] / 1e9:.1f} G", duration(profile),
            *(with_ratio(seconds, seconds / profile) for seconds in times)]


def table(bench: Bench) -> None:
    rows = []
    for make in workloads.gzip, workloads.python3, workloads.cc1:
        print(f"bench: viewing {make.__name__}", file=sys.stderr)
        program = make(bench, INSTRUCTIONS * bench.scale)
        bench.run([bench.ptscope, "record", "--source=software", "--", *program],
                  stdout=subprocess.DEVNULL)
        rows.append(row_for(bench, make.__name__, bench.scratch / "perf.data"))
    print_table("Viewing: wall time until the server has answered (times that of profile)",
                ["program", "instructions", "profile", "overview", "median zoom", "slowest zoom"],
                rows)
