"""Runs a real server, and other commands, in the background."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Iterator

from measure import Bench, Command

SOCKET = "socket"


@contextlib.contextmanager
def running(bench: Bench, command: Command) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, cwd=bench.scratch, env=bench.environment, text=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


@contextlib.contextmanager
def redis(bench: Bench, tracer: Command = ()) -> Iterator[subprocess.Popen[str]]:
    """Gives the server, or the tracer that has started it, once it listens."""
    program = bench.scratch / "redis-server"
    if not program.exists():
        # Debian's redis-tools has the server under another name.
        program.symlink_to("/usr/bin/redis-check-rdb")
    with running(bench, [*tracer, program, "--port", "0", "--unixsocket", SOCKET,
                         "--save", ""]) as server:
        while server.poll() is None and not (bench.scratch / SOCKET).exists():
            time.sleep(0.01)
        yield server
        bench.run(["redis-cli", "-s", SOCKET, "shutdown"])
        server.wait()
