"""What the tests of `ptscope view` share: running its server, and asking it as the page does."""

import http.client
import json
import os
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
Call = namedtuple("Call", "depth name flags instructions tick duration length paused begin end")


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

    def make_scenario(self, name):
        Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir)
