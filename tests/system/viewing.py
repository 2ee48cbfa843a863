"""What the tests of `ptscope view` share: running its server, and asking it as the page does."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
from collections import namedtuple
from urllib.parse import urlsplit

from harness import BUILD, PTSCOPE, ROOT
from ptgen.scenario import Scenario
from tracing import TracingCase

TRACED = BUILD / "tests" / "traced"
MOST_PIXELS = 16384
UNTIMED = ("-e", "intel_pt/tsc=0,mtc=0/u")
INLINED, SAMPLED, CUT = 1 << 7, 1 << 8, 1 << 9  # flags of a call
Call = namedtuple("Call", "depth name flags instructions tick duration length paused begin end")


# 600 calls of `handle`, of which every 100th purges. `mix` is inlined in two functions, once inside
# `hash`, which also makes a call. Each line that a test looks for ends in a comment that names it.
INLINING_SOURCE = """\
#define INLINED static inline __attribute__((always_inline))
#define SEPARATE __attribute__((noipa))
static volatile unsigned sink;
INLINED void mix(unsigned turns)
{
    for (unsigned i = 0; i < turns; i++)
        sink = sink * 31 + i; /* mixing */
}
SEPARATE void note(void) { sink++; }
INLINED void hash(unsigned request)
{
    mix(20 + request % 2);
    note();
    sink ^= request;
}
SEPARATE void purge(unsigned turns) { mix(turns); }
SEPARATE void handle(unsigned request) /* </script><b>bold</b> */
{
    hash(request); /* hashing */
    if (request % 100 == 99) /* deciding */
        purge(PURGE_TURNS); /* purging */
    sink++;
}
SEPARATE void _start(void)
{
    for (unsigned request = 0; request < 600; request++)
        handle(request);
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
"""


def line_of(comment):
    return INLINING_SOURCE[:INLINING_SOURCE.index(f"/* {comment} */")].count("\n") + 1


def flame_of(account, names):
    """The instructions of each stack."""
    stack, stacks = [], {}
    for depth, subject, _, instructions, _ in account["flame"]:
        stack[depth:] = [subject if isinstance(subject, str) else names[subject]]
        stacks[tuple(stack)] = instructions
    return stacks


def embedded(page, name="snapshot"):
    """Data that a saved page holds."""
    return json.loads(re.search(rf'<script id="{name}"[^>]*>(.*?)</script>', page.decode())[1])


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().decode().strip()
        if not self.url:
            raise AssertionError(process.stderr.read().decode())
        self.address = urlsplit(self.url)

    def request(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(self.address.netloc, timeout=300)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def ask(self, route):
        response = self.request(self.address.path + route)
        if response.status != 200:
            raise AssertionError(f"{route}: {response.status} {response.body}")
        return json.loads(response.body)

    def wait(self):
        while "progress" in (summary := self.ask("summary")):
            time.sleep(0.01)
        self.summary = summary
        self.names = [function["name"] for function in summary["functions"]]
        return self

    def window(self, lane, start=0, end=None, pixels=MOST_PIXELS):
        end = end or self.summary["length"]
        return self.ask(f"window?from={start}&to={end}&pixels={pixels}&lanes={lane}")

    def calls(self, *window):
        return [Call(depth, self.names[function], flags, instructions, tick, duration, length,
                     paused, tick + early / 1000, tick + duration + late / 1000)
                for depth, function, flags, instructions, tick, duration, early, late, length,
                paused in self.window(*window)["lanes"][0]["calls"]]

    def tracks(self, *window):
        """For each track, its points as (tick, value)."""
        return {name: [(tick, value) for tick, _, _, value in points]
                for name, points in self.window(*window)["lanes"][0]["tracks"].items()}

    def stop(self, number=signal.SIGINT):
        """Returns what it wrote to standard error, and its exit status."""
        self.process.send_signal(number)
        return self.process.communicate(timeout=300)[1].decode(), self.process.returncode


class ViewingCase(TracingCase):
    def start(self, *arguments):
        """A server that must end cleanly, unless the test itself stops it."""
        self.require_option("libmicrohttpd")
        server = Server(subprocess.Popen(
            [PTSCOPE, "view", *map(str, arguments)], cwd=self.dir, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env={**os.environ, "HOME": str(self.dir)}))

        def end():
            if server.process.returncode is None:
                errors, status = server.stop()
                self.assertEqual(status, 0, errors)
        self.addCleanup(end)
        return server

    def serve(self, *arguments):
        return self.start(*arguments).wait()

    def record_inlining(self, *options, purge_turns=50000, program="inlining"):
        (self.dir / "inlining.c").write_text(INLINING_SOURCE)
        self.execute("gcc", "-O2", "-g", "-static", "-nostdlib", f"-DPURGE_TURNS={purge_turns}",
                     "inlining.c", "-o", program)
        return self.record(f"./{program}", options=options)

    def make_scenario(self, name):
        Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir)
