"""Drives headless Chromium through the DevTools protocol, on a pair of pipes."""

import fcntl
import json
import os
import select
import shutil
import subprocess
import tempfile
import time

PATIENCE = 120  # seconds; only a failing test waits that long
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-extensions",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]
COMMANDS_FD, REPLIES_FD = 3, 4
SHIFT = 8
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40, "PageDown": 34, "End": 35}

# A canvas has no text to query, so the tests note what each one last drew, and where.
NOTE_DRAWN_TEXT = """
const {fillText, scale} = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.scale = function (...factors) {
    this.canvas.drawn = [];
    scale.apply(this, factors);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const {left, top} = this.canvas.getBoundingClientRect();
    this.canvas.drawn.push({text, x: left + this.getTransform().e + x, y: top + y});
    fillText.call(this, text, x, y);
};
"""


def find_chromium():
    names = os.environ.get("PTSCOPE_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


class Browser:
    """One tab. `problems` gathers its uncaught exceptions and policy violations."""

    def __init__(self, width=1280, height=800):
        self.profile = tempfile.TemporaryDirectory(prefix="ptscope-browser-",
                                                   ignore_cleanup_errors=True)
        self.problems, self.requests = [], []
        self.unread, self.last_id, self.session = b"", 0, None
        self._start()
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target,
                                 flatten=True)["sessionId"]
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)
        self.call("Page.addScriptToEvaluateOnNewDocument", source=NOTE_DRAWN_TEXT)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def _start(self):
        (its_commands, self.commands), (self.replies, its_replies) = os.pipe(), os.pipe()

        def place_pipes():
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

    def close(self):
        """Chromium ends when its pipe does."""
        os.close(self.commands)
        self.process.wait(PATIENCE)
        os.close(self.replies)
        self.profile.cleanup()

    def _read(self):
        while b"\0" not in self.unread:
            is_ready = select.select([self.replies], [], [], PATIENCE)[0]
            if not (more := is_ready and os.read(self.replies, 65536)):
                raise RuntimeError("Chromium does not answer")
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def _note(self, method, details):
        if method == "Runtime.exceptionThrown":
            self.problems.append(details["exceptionDetails"])
        elif method == "Log.entryAdded" and details["entry"]["source"] == "security":
            self.problems.append(details["entry"]["text"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])

    def call(self, method, **parameters):
        self.last_id += 1
        session = {"sessionId": self.session} if self.session else {}
        command = {"id": self.last_id, "method": method, "params": parameters, **session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (message := self._read()).get("id") != self.last_id:
            self._note(message.get("method"), message.get("params"))
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['exceptionDetails']}")
        return answer["result"].get("value")

    def wait_for(self, probe):
        """Returns the first true value that the probe gives."""
        deadline = time.monotonic() + PATIENCE
        while not (value := probe()):
            if self.problems or time.monotonic() > deadline:
                raise AssertionError(f"waited in vain: {self.problems}\n{self.text('body')}")
            time.sleep(0.02)
        return value

    def open(self, url):
        """Loads the page afresh, even if only the fragment is new."""
        self.call("Page.navigate", url="about:blank")
        self.requests.clear()
        self.call("Page.navigate", url=url)
        self.wait_for(lambda: self.evaluate("document.readyState") == "complete")

    def text(self, selector):
        """What can be seen of an element."""
        return self.evaluate(f"(found => found?.checkVisibility() ? found.innerText : '')"
                             f"(document.querySelector({json.dumps(selector)}))")

    def drawn(self, selector):
        """The texts on a canvas, each with its place on the page."""
        return self.evaluate(f"document.querySelector('{selector} canvas').drawn ?? []")

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def drag(self, start, end, **more):
        self.mouse("Pressed", *start, button="left", clickCount=1, **more)
        self.mouse("Moved", *end, button="left", **more)
        self.mouse("Released", *end, button="left", clickCount=1, **more)

    def click(self, selector):
        middle = self.evaluate(f"(box => [box.x + box.width / 2, box.y + box.height / 2])(document"
                               f".querySelector({json.dumps(selector)}).getBoundingClientRect())")
        self.drag(middle, middle)

    def press(self, *keys, modifiers=0):
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            for kind in "keyDown", "keyUp":
                self.call("Input.dispatchKeyEvent", type=kind, key=key, modifiers=modifiers,
                          text=text * (kind == "keyDown"),
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))
