"""Starts processes for the software source to attach to, and puts servers under load."""

import http.client
import itertools
import os
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

from harness import BUILD, PTSCOPE
from tracing import RECORD, SOURCES, BuildingCase


def may_attach():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return os.geteuid() == 0 or not scope.exists() or scope.read_text() == "0\n"


def ask_over_http(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def ask(word):
        connection.request("GET", f"/{word}")
        return connection.getresponse().read().decode().lstrip("/")
    ask.close = connection.close
    return ask


def ask_redis(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(path))
    stream = connection.makefile("rw", newline="\r\n")
    connection.close()  # the stream keeps it open

    def ask(word):
        stream.write(f"SET key{word} {word}\nGETDEL key{word}\n")
        stream.flush()
        return [stream.readline().strip() for _ in range(3)][2]
    ask.close = stream.close
    return ask


class Load(threading.Thread):
    """Asks a server for one number after another, and expects each back."""

    def __init__(self, ask, first):
        super().__init__(daemon=True)
        self.ask, self.first = ask, first
        self.answered, self.failure, self.is_wanted = 0, None, True
        self.start()

    def run(self):
        try:
            for number in map(str, itertools.count(self.first)):
                if (answer := self.ask(number)) != number:
                    raise ValueError(f"{answer!r} for {number}")
                self.answered += 1
                if not self.is_wanted:
                    return
        except (OSError, ValueError, http.client.HTTPException) as failure:
            self.failure = failure
        finally:
            self.ask.close()


class AttachingCase(BuildingCase):
    def setUp(self):
        super().setUp()
        if not may_attach():
            self.skipTest("Yama lets only root attach")

    def spawn(self, *command):
        process = subprocess.Popen([str(word) for word in command], cwd=self.dir, text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE, start_new_session=True)

        def end():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass
        self.addCleanup(end)
        return process

    def attach(self, *options):
        """Returns the recorder once it is recording."""
        recorder = self.spawn(PTSCOPE, *RECORD, *options)
        note = recorder.stderr.readline()
        if "the program's own functions" in note:
            note = recorder.stderr.readline()
        self.assertIn("recording with the software source", note)
        return recorder

    def interrupt(self, recorder):
        recorder.send_signal(signal.SIGINT)
        return self.finish(recorder)

    def finish(self, recorder):
        """Returns the rest of its notes."""
        notes = recorder.stderr.read()
        self.assertEqual(recorder.wait(), 0, notes)
        return notes

    def has_tracer(self, pid):
        return "SYSV" in Path(f"/proc/{pid}/maps").read_text()

    def status(self, pid, *names):
        text = Path(f"/proc/{pid}/status").read_text()
        return [re.search(rf"^{name}:\s*(.*)", text, re.MULTILINE)[1] for name in names]

    def start_go(self):
        """These return the process that serves, and how to connect to it."""
        self.execute(self.need("go"), "build", "-o", "responder", SOURCES / "responder.go",
                     env={"GOCACHE": str(BUILD / "go-cache")})
        return self.start_responder("./responder")

    def start_java(self):
        self.execute(self.need("javac"), "-d", ".", SOURCES / "Responder.java")
        return self.start_responder("java", "-Xmx64m", "-XX:-UsePerfData", "Responder")

    def start_responder(self, *command):
        server = self.spawn(*command)
        port = int(server.stdout.readline())
        return server.pid, lambda: ask_over_http(port)

    def start_redis(self):
        # Debian's redis-tools has the server under this name, and unlike redis-server, it starts
        # no service.
        (self.dir / "redis-server").symlink_to(self.need("redis-check-rdb"))
        server = self.spawn("./redis-server", "--port", 0, "--unixsocket", "socket", "--save", "")
        self.wait_until((self.dir / "socket").exists, "redis listens")
        return server.pid, lambda: ask_redis(self.dir / "socket")

    def start_nginx(self):
        """As root, its worker belongs to another user."""
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        (self.dir / "nginx.conf").write_text(
            "daemon off; pid pid; events {} http { access_log off; keepalive_requests 1000000000;"
            + "".join(f"{kind}_temp_path temporary;"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
            + f"server {{ listen 127.0.0.1:{port}; return 200 $uri; }} }}")
        master = self.spawn(self.need("nginx"), "-p", self.dir, "-c", "nginx.conf", "-e", "log").pid
        children = Path(f"/proc/{master}/task/{master}/children")
        self.wait_until(children.read_text, "nginx has a worker")
        return int(children.read_text()), lambda: ask_over_http(port)
