"""What the tests of the viewer's page share. PTSCOPE_BROWSER=firefox runs them in Firefox."""

import os
import unittest
from urllib.parse import parse_qs, urlsplit

from browser import Browser
from harness import SANITIZED
from viewing import ViewingCase

GUTTER = 84  # the width of the names of the tracks

IS_AT_REST = """new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(
    () => resolve(document.getElementById('timeline').ariaBusy === 'false'))))"""


def start_browser() -> Browser:
    """Firefox needs a module that the other tests do not, and runs only if it is asked for."""
    if os.environ.get("PTSCOPE_BROWSER") == "firefox":
        from firefox import Firefox
        return Firefox()
    from chromium import Chromium, find_chromium
    if not find_chromium():
        raise unittest.SkipTest("Chromium is not installed")
    return Chromium()


@unittest.skipIf(SANITIZED, "the page runs once, with the plain build")
class BrowsingCase(ViewingCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.browser = start_browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        problems = self.browser.problems.copy()
        self.browser.problems.clear()
        self.assertEqual(problems, [])

    def open(self, url, **options):
        self.browser.open(url, **options)
        self.settle()

    def settle(self):
        self.browser.wait_for(lambda: self.browser.evaluate(IS_AT_REST))

    def labels(self, canvas="#timeline"):
        self.settle()
        return [label["text"] for label in self.browser.drawn(canvas)]

    def place_of(self, text, canvas="#timeline"):
        self.settle()
        return next((label["x"] + 4, label["y"]) for label in self.browser.drawn(canvas)
                    if label["text"] == text)

    def wait_for_text(self, selector, text):
        self.browser.wait_for(lambda: text in self.browser.text(selector))

    def go_to_longest(self, name):
        self.browser.press("/", *name, "Enter")
        self.wait_for_text("#call", "Selected call")

    def column(self, index):
        return [row.split("\t")[index] for row in self.browser.text("#function-rows").splitlines()]

    def view(self):
        """What the URL holds, once it has caught up."""
        self.settle()
        self.browser.evaluate("new Promise((resolve) => setTimeout(resolve, 200))")
        fragment = urlsplit(self.browser.evaluate("location.href")).fragment
        return {name: values[0] for name, values in parse_qs(fragment).items()}
