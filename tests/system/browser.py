"""What the tests do with a browser. chromium.py and firefox.py speak each one's protocol."""

import json
import tempfile
import time
from abc import ABC, abstractmethod
from typing import Any, Callable

PATIENCE = 120  # seconds; only a failing test waits that long
Point = tuple[float, float]

# A canvas has no text to query, so the tests note what each one last drew, where, and on what.
NOTE_DRAWN_TEXT = """
const {fillRect, fillText, scale} = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.scale = function (...factors) {
    this.canvas.drawn = [];
    scale.apply(this, factors);
};
CanvasRenderingContext2D.prototype.fillRect = function (x, y, width, height) {
    this.canvas.bar = {colour: this.fillStyle, width};
    fillRect.call(this, x, y, width, height);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const {left, top} = this.canvas.getBoundingClientRect();
    this.canvas.drawn.push(
        {text, x: left + this.getTransform().e + x, y: top + y, ...this.canvas.bar});
    fillText.call(this, text, x, y);
};
"""
IS_LOADED = "document.readyState === 'complete' && location.href !== 'about:blank'"


class Browser(ABC):
    """One tab. `problems` gathers its uncaught exceptions and policy violations."""

    def __init__(self) -> None:
        self.profile = tempfile.TemporaryDirectory(prefix="ptscope-browser-",
                                                   ignore_cleanup_errors=True)
        self.problems: list[Any] = []
        self.requests: list[str] = []
        self.start()

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def resize(self, width: int, height: int) -> None: ...

    @abstractmethod
    def add_script(self, source: str) -> None:
        """Runs a script before those of each page in this tab."""

    @abstractmethod
    def replace_tab(self) -> None:
        """A page may rewrite its URL at any time, and that can cancel a navigation away from it."""

    @abstractmethod
    def navigate(self, url: str) -> None: ...

    @abstractmethod
    def evaluate(self, expression: str) -> Any: ...

    @abstractmethod
    def screenshot(self) -> bytes: ...

    @abstractmethod
    def point(self, x: float, y: float) -> None: ...

    @abstractmethod
    def wheel(self, x: float, y: float, down: int) -> None: ...

    @abstractmethod
    def drag(self, start: Point, end: Point, shift: bool = False) -> None: ...

    @abstractmethod
    def press(self, *keys: str, shift: bool = False) -> None: ...

    def wait_for(self, probe: Callable[[], Any]) -> Any:
        """Returns the first true value that the probe gives."""
        deadline = time.monotonic() + PATIENCE
        while not (value := probe()):
            if self.problems or time.monotonic() > deadline:
                raise AssertionError(f"waited in vain: {self.problems}\n{self.text('body')}")
            time.sleep(0.02)
        return value

    def open(self, url: str, script: str = "", width: int = 1280) -> None:
        """Loads a page in a new tab, with a script to run before the page's own."""
        self.replace_tab()
        self.resize(width, 800)
        self.add_script(NOTE_DRAWN_TEXT + script)
        self.requests.clear()
        self.navigate(url)
        self.wait_for(lambda: self.evaluate(IS_LOADED))

    def text(self, selector: str) -> str:
        """What can be seen of an element."""
        return self.evaluate(f"(found => found?.checkVisibility() ? found.innerText : '')"
                             f"(document.querySelector({json.dumps(selector)}))")

    def drawn(self, selector: str) -> list[dict[str, Any]]:
        """The texts on a canvas, each with its place on the page and the bar beneath it."""
        return self.evaluate(f"document.querySelector('{selector} canvas').drawn ?? []")

    def click(self, selector: str) -> None:
        middle = self.evaluate(f"(box => [box.x + box.width / 2, box.y + box.height / 2])(document"
                               f".querySelector({json.dumps(selector)}).getBoundingClientRect())")
        self.drag(middle, middle)
