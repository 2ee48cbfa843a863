"""Drives headless Firefox through WebDriver BiDi, on a WebSocket of the loopback interface."""

import base64
import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import websocket

from browser import PATIENCE, Browser, Point

# No name resolves, so that Firefox reaches nothing but the tests' own servers.
PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5,
               "general.smoothScroll": False, "dom.ipc.processPrelaunch.enabled": False,
               "dom.navigation.navigationRateLimit.count": 0}
# WebDriver names these keys by characters for private use.
KEYS = {"Enter": "\ue006", "Shift": "\ue008", "Escape": "\ue00c", "PageDown": "\ue00f",
        "End": "\ue010", "ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014",
        "ArrowDown": "\ue015"}

# Firefox does not put a violation of the policy in the log that WebDriver reads.
REPORT_VIOLATIONS = """addEventListener('securitypolicyviolation',
    (event) => console.error(`the policy blocked ${event.blockedURI}`));"""


def find_firefox() -> str:
    return os.environ.get("PTSCOPE_FIREFOX") or shutil.which("firefox-esr") or "firefox"


def move_to(x: float, y: float) -> dict[str, Any]:
    return {"type": "pointerMove", "x": round(x), "y": round(y)}


def key_action(kind: str, key: str) -> dict[str, Any]:
    return {"type": kind, "value": KEYS.get(key, key)}


class Firefox(Browser):
    def start(self) -> None:
        profile = Path(self.profile.name)
        (profile / "user.js").write_text("".join(
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
            for name, value in PREFERENCES.items()))
        self.process = subprocess.Popen(
            [find_firefox(), "--headless", "--no-remote", "--profile", profile,
             "--remote-debugging-port", "0"], env={**os.environ, "HOME": str(profile)},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            self._connect(profile / "WebDriverBiDiServer.json")
        except BaseException:
            self.process.kill()
            raise

    def _connect(self, announcement: Path) -> None:
        deadline = time.monotonic() + PATIENCE
        while not (announcement.exists() and announcement.read_text().endswith("}")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("Firefox does not start")
            time.sleep(0.05)
        port = json.loads(announcement.read_text())["ws_port"]
        self.socket = websocket.create_connection(
            f"ws://127.0.0.1:{port}/session", PATIENCE, suppress_origin=True,
            http_no_proxy=["127.0.0.1"])
        self.last_id = 0
        self._call("session.new", capabilities={})
        self.context = None

    def replace_tab(self) -> None:
        old = self.context
        self.context = self._call("browsingContext.create", type="tab")["context"]
        if old:
            self._call("browsingContext.close", context=old)
        self._call("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"],
                   contexts=[self.context])
        self.add_script(REPORT_VIOLATIONS)

    def close(self) -> None:
        self.socket.close()
        self.process.terminate()
        self.process.wait(PATIENCE)
        self.profile.cleanup()

    def _note(self, method: str | None, details: Any) -> None:
        if method == "log.entryAdded" and details["level"] == "error":
            self.problems.append(details["text"])
        elif method == "network.beforeRequestSent":
            self.requests.append(details["request"]["url"])

    def _call(self, method: str, **parameters: Any) -> Any:
        self.last_id += 1
        self.socket.send(json.dumps({"id": self.last_id, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv())).get("id") != self.last_id:
            self._note(message.get("method"), message.get("params"))
        if "error" in message:
            raise RuntimeError(f"{method}: {message['message']}")
        return message["result"]

    def resize(self, width: int, height: int) -> None:
        self._call("browsingContext.setViewport", context=self.context,
                   viewport={"width": width, "height": height})

    def add_script(self, source: str) -> None:
        self._call("script.addPreloadScript", functionDeclaration=f"() => {{{source}}}",
                   contexts=[self.context])

    def navigate(self, url: str) -> None:
        self._call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression: str) -> Any:
        answer = self._call(
            "script.evaluate", target={"context": self.context}, awaitPromise=True,
            expression=f"Promise.resolve({expression}).then((it) => JSON.stringify(it ?? null))")
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['exceptionDetails']}")
        return json.loads(answer["result"]["value"])

    def screenshot(self) -> bytes:
        answer = self._call("browsingContext.captureScreenshot", context=self.context)
        return base64.b64decode(answer["data"])

    def _act(self, device: str, actions: list[dict[str, Any]], shift: bool = False) -> None:
        if shift:
            self._act("key", [key_action("keyDown", "Shift")])
        self._call("input.performActions", context=self.context,
                   actions=[{"type": device, "id": device, "actions": actions}])
        if shift:
            self._act("key", [key_action("keyUp", "Shift")])

    def point(self, x: float, y: float) -> None:
        self._act("pointer", [move_to(x, y)])

    def wheel(self, x: float, y: float, down: int) -> None:
        self._act("wheel", [{**move_to(x, y), "type": "scroll", "deltaX": 0, "deltaY": down}])

    def drag(self, start: Point, end: Point, shift: bool = False) -> None:
        self._act("pointer", [move_to(*start), {"type": "pointerDown", "button": 0},
                              move_to(*end), {"type": "pointerUp", "button": 0}], shift)

    def press(self, *keys: str, shift: bool = False) -> None:
        self._act("key", [key_action(kind, key) for key in keys for kind in ("keyDown", "keyUp")],
                  shift)
