"""Drives headless Chromium through the DevTools protocol, on a pair of pipes."""

import base64
import fcntl
import json
import os
import select
import shutil
import subprocess
from typing import Any

from browser import PATIENCE, Browser, Point

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-extensions",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]
COMMANDS_FD, REPLIES_FD = 3, 4
SHIFT = 8
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40, "PageDown": 34, "End": 35}


def find_chromium() -> str | None:
    names = os.environ.get("PTSCOPE_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


class Chromium(Browser):
    def start(self) -> None:
        self.unread, self.last_id, self.session, self.target = b"", 0, None, None
        self._launch()

    def replace_tab(self) -> None:
        old, self.session = self.target, None
        self.target = self._call("Target.createTarget", url="about:blank")["targetId"]
        if old:
            self._call("Target.closeTarget", targetId=old)
        self.session = self._call("Target.attachToTarget", targetId=self.target,
                                  flatten=True)["sessionId"]
        for domain in "Page", "Runtime", "Log", "Network":
            self._call(f"{domain}.enable")
        self._call("Emulation.setFocusEmulationEnabled", enabled=True)

    def _launch(self) -> None:
        (its_commands, self.commands), (self.replies, its_replies) = os.pipe(), os.pipe()

        def place_pipes() -> None:
            ends = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, REPLIES_FD + 1)
                    for fd in (its_commands, its_replies)]
            os.dup2(ends[0], COMMANDS_FD)
            os.dup2(ends[1], REPLIES_FD)

        # Chromium refuses to run as root inside its sandbox.
        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            [find_chromium(), *flags, f"--user-data-dir={self.profile.name}"], close_fds=False,
            preexec_fn=place_pipes, env={**os.environ, "HOME": self.profile.name},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        os.close(its_commands)
        os.close(its_replies)

    def close(self) -> None:
        """Chromium ends when its pipe does."""
        os.close(self.commands)
        self.process.wait(PATIENCE)
        os.close(self.replies)
        self.profile.cleanup()

    def _read(self) -> Any:
        while b"\0" not in self.unread:
            is_ready = select.select([self.replies], [], [], PATIENCE)[0]
            if not (more := is_ready and os.read(self.replies, 65536)):
                raise RuntimeError("Chromium does not answer")
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def _note(self, method: str | None, details: Any) -> None:
        if method == "Runtime.exceptionThrown":
            self.problems.append(details["exceptionDetails"])
        elif method == "Log.entryAdded" and details["entry"]["source"] == "security":
            self.problems.append(details["entry"]["text"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])

    def _call(self, method: str, **parameters: Any) -> Any:
        self.last_id += 1
        session = {"sessionId": self.session} if self.session else {}
        command = {"id": self.last_id, "method": method, "params": parameters, **session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (message := self._read()).get("id") != self.last_id:
            self._note(message.get("method"), message.get("params"))
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def resize(self, width: int, height: int) -> None:
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                   deviceScaleFactor=1, mobile=False)

    def add_script(self, source: str) -> None:
        self._call("Page.addScriptToEvaluateOnNewDocument", source=source)

    def navigate(self, url: str) -> None:
        self._call("Page.navigate", url=url)

    def evaluate(self, expression: str) -> Any:
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True,
                            awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['exceptionDetails']}")
        return answer["result"].get("value")

    def screenshot(self) -> bytes:
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])

    def _mouse(self, kind: str, x: float, y: float, **more: Any) -> None:
        self._call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def point(self, x: float, y: float) -> None:
        self._mouse("Moved", x, y)

    def wheel(self, x: float, y: float, down: int) -> None:
        self._mouse("Wheel", x, y, deltaX=0, deltaY=down)

    def drag(self, start: Point, end: Point, shift: bool = False) -> None:
        held = {"button": "left", "modifiers": SHIFT * shift}
        self._mouse("Pressed", *start, clickCount=1, **held)
        self._mouse("Moved", *end, **held)
        self._mouse("Released", *end, clickCount=1, **held)

    def press(self, *keys: str, shift: bool = False) -> None:
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            for kind in "keyDown", "keyUp":
                self._call("Input.dispatchKeyEvent", type=kind, key=key, modifiers=SHIFT * shift,
                           text=text * (kind == "keyDown"),
                           windowsVirtualKeyCode=KEY_CODES.get(key, 0))
