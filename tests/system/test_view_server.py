"""What the server of `ptscope view` refuses, how it ends, and the page that -o writes."""

import contextlib
import copy
import signal
import socket
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import SANITIZED
from ptgen.recording import Recording, Setup
from viewing import TRACED, ViewingCase, embedded

MAX_PAGE_SIZE = 8 << 20


class Serving(ViewingCase):
    def setUp(self):
        super().setUp()
        self.make_scenario("flow/returns")

    def test_it_listens_on_loopback_alone(self):
        port = f":{self.serve().address.port:04X}"
        rows = [line.split() for table in Path("/proc/net").glob("tcp*")
                for line in table.read_text().splitlines()]
        self.assertEqual([row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"],
                         [f"0100007F{port}"])

    def test_a_request_needs_the_token_and_the_host(self):
        server = self.serve()
        path, port = server.address.path, server.address.port
        self.assertRegex(server.url, r"^http://127\.0\.0\.1:\d+/[0-9a-f]{32}/$")
        self.assertNotEqual(self.start().address.path, path)
        for host in f"127.0.0.1:{port}", f"LocalHost:{port}":
            self.assertEqual(server.request(path + "summary", Host=host).status, 200)
        for host in (f"example.com:{port}", f"localhost.example.com:{port}", "127.0.0.1", "",
                     f"127.0.0.1:{port}0"):
            self.assertEqual(server.request(path + "summary", Host=host).status, 403, host)
        for wrong in "/", "/summary", path[:-1], path[:-2] + "/", path[:-2] + "x/", "/x" + path[2:]:
            response = server.request(wrong)
            self.assertEqual(response.status, 403, wrong)
            self.assertNotIn(path[1:-2].encode(), response.body)

    def test_it_offers_nothing_but_the_trace(self):
        server = self.serve()
        path = server.address.path
        for route in "perf.data", "../perf.data", "%2e%2e/perf.data", "summary/", "/etc/passwd":
            self.assertEqual(server.request(path + route).status, 404, route)
        for method in "POST", "PUT", "DELETE", "OPTIONS":
            self.assertEqual(server.request(path, method).status, 405, method)

        page = server.request(path)
        policy = page.getheader("Content-Security-Policy")
        self.assertRegex(policy, r"^default-src 'none'; script-src 'sha256-[^ ]*'; ")
        self.assertIn("frame-ancestors 'none'", policy)
        self.assertNotIn("unsafe", policy)
        self.assertEqual(page.getheader("Referrer-Policy"), "no-referrer")
        self.assertEqual(page.getheader("X-Content-Type-Options"), "nosniff")

    def test_it_survives_bad_requests(self):
        server = self.serve()
        good = {"from": "0", "to": "9", "pixels": "9", "lanes": "0"}
        routes = ["window", "window?from", "histograms", "histograms?function=99",
                  "histograms?function=-1", "period", "period?from=0&to=9", "listing",
                  "listing?function=99", "listing?function=/etc/passwd", "comparison?function=99",
                  "listing?function=0&call=0", "listing?function=0&call=0&lane=0&tick=0&shift=0&"
                  f"duration={2**63}&instructions=12345"]
        for name in good:
            for value in "", "-1", "x", "1x", "0,", "1e3", "9" * 30, "%20":
                routes.append("window?" + "&".join(map("=".join, {**good, name: value}.items())))
        for route in routes:
            self.assertEqual(server.request(server.address.path + route).status, 400, route)

        for junk in b"", b"\xff" * 100 + b"\r\n\r\n", b"GET /" + b"a" * 40000, b"GET / HTTP/1.1\n":
            with socket.create_connection(("127.0.0.1", server.address.port)) as connection:
                with contextlib.suppress(ConnectionError):  # it need not listen to the end
                    connection.sendall(junk)
        with socket.create_connection(("127.0.0.1", server.address.port)):
            self.assertTrue(server.calls(0, 0, 2**63))
            self.assertEqual(server.calls(0, 2**62, 2**63), [])

    def test_several_clients_are_served_from_the_start(self):
        """They ask while the overview is still being made, which is what TSan needs to see."""
        self.record(TRACED / "server", "deep", 5, 100)
        server = self.start("--jobs", "2")
        with ThreadPoolExecutor(4) as clients:
            windows = list(clients.map(lambda _: copy.copy(server).wait().window(0), range(4)))
        self.assertTrue(windows[0]["lanes"][0]["calls"])
        self.assertEqual(windows, windows[:1] * 4)

    def test_a_signal_ends_it_and_frees_its_port(self):
        port = 0
        for number in signal.SIGINT, signal.SIGTERM:
            server = self.start("--port", port)
            self.assertIn(port, (0, server.address.port))
            port = server.address.port
            self.assert_refused(["view", "--port", port], f"127.0.0.1:{port}", "in use")
            self.assertEqual(server.stop(number)[1], 0)

    def test_refusals(self):
        self.require_option("libmicrohttpd")
        self.assert_refused(["view", "-i", "absent"], "absent")
        self.assert_refused(["view", "--port", "65536"], "--port")
        self.assert_refused(["view", "--port", "1", "-o", "page.html"], "--port")
        self.assert_refused(["view", "--source"], "--source", "-o")
        self.assert_refused(["view", "-o", "-", "--compare", "absent"], "no function 'absent'")
        self.assert_refused(["view", "perf.data", "second.data"], "second.data")
        self.assert_refused(["view", "--diff", "perf.data", "perf.data", "third"], "third")
        self.assert_refused(["view", "--diff", "--tid", "1"], "--diff", "--tid")
        self.assert_refused(["view", "--diff"], "perf.data.old")
        self.assert_refused(["view", "-o", "perf.data"], "perf.data")
        self.assert_refused(["view", "-o", "/dev/full"], "No space")
        self.assert_refused(["view", "-i", "absent", "-o", "page.html"], "absent")
        self.assertFalse((self.dir / "page.html").exists())

    def test_a_recording_without_a_trace_gets_no_address(self):
        self.require_option("libmicrohttpd")
        self.ptscope("inject", "-i", "perf.data", "-o", "samples.data", "--itrace=i1i", "--strip")
        done = self.ptscope("view", "-i", "samples.data", status=1)
        self.assertEqual(done.stdout, b"")
        self.assertIn(b"no Intel PT", done.stderr)

    def test_an_empty_trace_has_no_lanes(self):
        Recording(Setup()).write(self.dir / "empty.data")
        self.assertEqual(self.serve("-i", "empty.data").summary["lanes"], [])


class SavedPage(ViewingCase):
    def test_a_small_trace_is_whole(self):
        self.record(TRACED / "server", "deep", 5, 10)
        done = self.ptscope("view", "-o", "-")
        snapshot, server = embedded(done.stdout), self.serve()
        self.assertEqual((snapshot["omissions"], done.stderr), ("", b""))
        self.assertEqual(snapshot["summary"], server.summary)
        self.assertEqual(snapshot["window"]["lanes"][0], server.window(0)["lanes"][0])
        self.assertNotIn(str(TRACED).encode(), done.stdout)

    @unittest.skipIf(SANITIZED, "it is slow")
    def test_a_large_trace_is_cut_to_size_and_says_how(self):
        self.record(TRACED / "server", "deep", 10000, 100000)
        done = self.ptscope("view", "-o", "-")
        self.assertLessEqual(len(done.stdout), MAX_PAGE_SIZE)
        self.assertGreater(len(done.stdout), MAX_PAGE_SIZE / 4)
        snapshot = embedded(done.stdout)
        self.assertRegex(snapshot["omissions"], r"^most calls shorter than [\d.]+ [nu]s")
        self.assertIn(snapshot["omissions"], done.stderr.decode())
        names = [function["name"] for function in snapshot["summary"]["functions"]]
        shown = [names[call[1]] for call in snapshot["window"]["lanes"][0]["calls"]]
        self.assertEqual(shown.count("rehash"), 10)
