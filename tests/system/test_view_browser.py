"""The page of `ptscope view`, used in a headless browser through its mouse and keyboard.

What is drawn where depends on the trace's times, so these traces are generated and not measured.
"""

import json
import os
import re
import shlex
import signal
from urllib.parse import urlencode, urlsplit

from browsing import GUTTER, BrowsingCase
from ptgen.recording import Recording, Setup
from ptgen.scenario import Scenario

# The names of the program, and of its `rehash`.
FUNCTION = "</script><b>x"
PROGRAM = "<i>&amp\"'<!--"

# `checksum` takes 2 instructions a round, and 1 to return.
REQUESTS_CODE = """.globl _start, main, handle, parse, rehash, checksum
_start:   call main
          hlt
main:     nop
request:  call handle
          jnz request
          syscall
handle:   call parse
          cmp ebx, 25
          jne 1f
          call rehash
1:        ret
parse:    mov ecx, 50
          call checksum
          ret
rehash:   mov ecx, 20000
          call checksum
          ret
checksum: dec ecx
          jnz checksum
          ret
"""

ROW_IS_IN_SIGHT = """((row, frame) => row.top >= frame.top && row.bottom <= frame.bottom + 1)(
    ...['[aria-selected=true]', '#functions'].map(
        (selector) => document.querySelector(selector).getBoundingClientRect()))"""

# Two calls of `leaf` have as many instructions and end at one tick, but only one spans a tick.
TWO_TICKS = """== setup
terms tsc
== code
.globl main, leaf
main: call leaf
      call leaf
      syscall
leaf: jz 1f
1:    ret
== trace
psb; tsc 1000; psbend; mode_exec 64; pge main
tnt T; tsc 6000; tnt TTT; tsc 7000; pgd
"""

DEEP = ("== code\n" + "".join(f".globl f{n}\nf{n}: call f{n + 1}\nhlt\n" for n in range(60)) +
        ".globl f60\nf60: syscall\n== trace\npsb; psbend; mode_exec 64; pge f0; pgd\n")

# Answers the page's first question as a server does that has far to go.
STILL_DECODING = """
const {fetch: realFetch} = window;
window.fetch = (url) => window.isDecoded ? realFetch(url) : Promise.resolve(
    Response.json({progress: 0.42}));
"""


def trace_of_requests(is_timed):
    """200 calls of `handle`, of which every 50th is slow. The clock ticks every 160 branches."""
    def checksum(rounds):
        return "T" * (rounds - 1) + "NTT"  # and then it and its caller return

    lines, branches = ["psb; tsc 1000; psbend; mode_exec 64; pge _start"], 0
    for request in range(200):
        if request % 10 == 9:
            lines.append(f"psb; tsc {1000 + branches // 160 * 320}; mode_exec 64; fup request;"
                         "psbend")
        outcomes = (checksum(50) + ("N" + checksum(20000) if request % 50 == 24 else "T") +
                    ("TT" if request < 199 else "TN"))
        while outcomes:
            count = min(40 - branches % 40, len(outcomes))
            lines.append(f"tnt {outcomes[:count]}")
            outcomes, branches = outcomes[count:], branches + count
            if is_timed and branches % 160 == 0:
                lines.append(f"tsc {1000 + 2 * branches}")
    return "\n".join([*lines, "pgd"])


class Page(BrowsingCase):
    def record_requests(self, renaming=f"rehash={FUNCTION}", is_timed=True):
        Scenario(f"== setup\nterms tsc={int(is_timed)}\n"
                 f"== code {shlex.quote(PROGRAM)}\n{REQUESTS_CODE}"
                 f"== trace\ncomm {PROGRAM}; mmap {PROGRAM}\n{trace_of_requests(is_timed)}\n",
                 self.dir)
        self.execute("objcopy", "--redefine-sym", renaming, PROGRAM)

    def open_server(self):
        """The overview keeps so few calls that every close look must be decoded."""
        self.record_requests()
        self.server = self.serve("--max-calls", 100)
        self.open(self.server.url)

    def test_zooms_from_the_overview_to_one_call(self):
        self.open_server()
        browser = self.browser
        self.assertNotIn("modelled time", browser.text("#chips"))
        self.assertIn("main", self.labels())
        self.assertNotIn("parse", self.labels())

        # The 100th call of parse, as `script` has it, independently of the page.
        calls = self.ptscope("script", "--itrace=c", "--ns", "-F", "time,ip,addr,sym").stdout
        seconds = [line.split(":")[0].strip() for line in calls.decode().splitlines()
                   if line.endswith(" parse")][99]
        tick = int(seconds.replace(".", "")) - int(self.server.summary["origin"].replace(".", ""))

        # The wheel keeps what is under the pointer in its place, so each round finds it better.
        start, end = 0, self.server.summary["length"]
        while end - start > 2000 and start < tick < end:
            width = browser.evaluate("document.getElementById('timeline').clientWidth") - GUTTER
            browser.wheel(GUTTER + (tick - start) / (end - start) * width, 200, -400)
            view = self.view()
            start, end = float(view.get("from", 0)), float(view["to"])
        self.assertLess(start, tick)
        self.assertLess(tick, end)
        self.assertLessEqual({"main", "handle", "parse", "checksum"}, set(self.labels()))
        self.assertIn("placed by instruction count", browser.text("#status"))

        place = self.place_of("parse")
        browser.point(*place)
        self.assertRegex(browser.text("#tooltip"), r"^parse\nTime\n")
        browser.drag(place, place)
        self.wait_for_text("#function-name", "parse")
        browser.press("ArrowUp", shift=True)
        self.wait_for_text("#function-name", "handle")
        self.assertEqual({urlsplit(url).netloc for url in browser.requests} - {""},
                         {self.server.address.netloc})

    def test_keys_and_drags_move_the_view_and_the_url_restores_it(self):
        self.open_server()
        browser, length = self.browser, self.server.summary["length"]
        browser.point(5, 5)
        browser.press("w", "w", "d", "t")
        view = self.view()
        span = float(view["to"]) - float(view["from"])
        self.assertAlmostEqual(span, length / 1.5 ** 2, delta=1)
        self.assertAlmostEqual(float(view["from"]), (length - span) / 2 + 0.15 * span, delta=1)
        browser.drag((300, 400), (400, 400))
        self.assertLess(float(self.view()["from"]), float(view["from"]))
        browser.drag((300, 400), (800, 400), shift=True)
        self.assertLess(float(self.view()["to"]) - float(self.view()["from"]), span / 2)

        def appearance():
            return self.labels(), self.labels("#ruler"), browser.evaluate(
                "getComputedStyle(document.body).backgroundColor")
        seen, url = appearance(), browser.evaluate("location.href")
        self.open(self.server.url + "#tab=x&weight=x&from=x&call=99_0_5&root=7_7")
        self.assertEqual(browser.text("#weight [aria-pressed=true]"), "Instructions")
        self.assertNotEqual(appearance()[1], seen[1])
        self.assertNotEqual(appearance()[2], seen[2])
        self.open(url)
        self.assertEqual(appearance(), seen)

        browser.press("0")
        self.assertNotIn("to", self.view())
        browser.evaluate("history.back()")
        browser.wait_for(lambda: appearance() == seen)
        browser.press("?")
        self.assertIn("zoom in and out", browser.text("#help"))

    def test_searches_sorts_and_follows_a_histogram_bar(self):
        self.open_server()
        browser = self.browser
        browser.press("3")
        self.assertEqual(self.column(0)[0], "checksum")
        browser.click("th:nth-child(3) button")
        calls = [int(count.replace(",", "")) for count in self.column(2)]
        self.assertEqual(calls, sorted(calls, reverse=True))

        browser.press("/", *"no such")
        self.assertIn("No function matches", browser.text("#functions"))
        browser.press("Escape", "/", *"HANDLE <i>")
        self.assertEqual(self.column(0), ["handle"])
        browser.click("#function-rows td")
        browser.click("#measure [value=instructions]")
        browser.wait_for(lambda: browser.evaluate("document.querySelectorAll('.bar').length") == 2)
        self.assertTrue(browser.evaluate("document.querySelector('.bar:last-child').ariaLabel")
                        .endswith(": 4 calls"))

        # These lengths follow from REQUESTS_CODE.
        for bar, instructions, callee in ("last", "40,113", FUNCTION), ("first", "108", "parse"):
            browser.click(f".bar:{bar}-child")
            self.wait_for_text("#call", f"Instructions\n{instructions}\n")
            self.assertLessEqual({"main", "handle", callee, "checksum"}, set(self.labels()))
            view = self.view()
            start, end = float(view.get("from", 0)), float(view["to"])
            widths = [call.end - call.begin for call in self.server.calls(0, int(start), int(end))
                      if call.name == "handle"]
            self.assertLess(end - start, 5 * max(widths))

    def test_the_panels_count_the_view_on_request(self):
        self.open_server()
        browser = self.browser
        browser.press("/", *FUNCTION, "Enter")
        self.wait_for_text("#call", "Selected call")
        self.assertEqual(self.column(2), ["4"])
        browser.press("v")
        browser.wait_for(lambda: self.column(2) == ["2"])  # the next begins in view

        browser.press("Escape", "2")
        place = self.place_of(FUNCTION, "#flame")
        browser.drag(place, place)
        browser.click("#scope [value=trace]")
        browser.point(*self.place_of(FUNCTION, "#flame"))
        self.assertIn("Calls\n4", browser.text("#tooltip"))

    def test_a_long_name_loses_its_arguments_and_scopes_first(self):
        name = "outer::box<" + ", ".join(["std::pair<int, int>"] * 20) + ">::operator<<"
        self.record_requests(f"rehash={name}")
        self.open(self.serve().url)
        self.assertIn("outer::box<>::operator<<", self.labels("#flame"))
        self.browser.press("/", *"pair")
        self.assertEqual(self.column(0), ["outer::box<>::operator<<"])

        trait = "::".join(["long"] * 20) + "::Write<fn() -> u8>"
        self.record_requests(f"rehash=<text::Page<u8> as {trait}>::write::<u8>")
        self.open(self.serve().url)
        self.assertIn("text::Page<>::write", self.labels())

    def assert_names_stay_text(self):
        browser = self.browser
        self.assertIn(PROGRAM, self.labels())
        place = self.place_of("main", "#flame")
        browser.drag(place, place)
        self.assertIn(FUNCTION, self.labels("#flame"))
        browser.point(*self.place_of(FUNCTION, "#flame"))
        self.assertEqual(browser.text("#tooltip h3"), FUNCTION)

        browser.press("/", *FUNCTION, "Enter")
        self.wait_for_text("#call", PROGRAM)
        self.assertEqual((self.column(0), self.column(1)), ([FUNCTION], [PROGRAM]))
        self.assertEqual(browser.text("#function-name"), FUNCTION)
        self.assertIn(FUNCTION, self.labels())
        self.assertEqual(browser.evaluate("document.querySelectorAll('b, i').length"), 0)

    def test_names_stay_text(self):
        self.open_server()
        self.assert_names_stay_text()

    def test_a_saved_page_works_from_a_file_and_says_what_it_lacks(self):
        self.record_requests()
        self.ptscope("view", "-o", "whole.html")
        self.record_requests(is_timed=False)
        self.ptscope("view", "-o", "cut.html", "--max-calls", 100)
        (self.dir / "perf.data").unlink()
        self.open((self.dir / "whole.html").as_uri())
        self.assertEqual(self.browser.text("#omissions"), "")
        self.assert_names_stay_text()
        self.assertLessEqual({url.split(":")[0] for url in self.browser.requests}, {"file", "data"})

        self.open((self.dir / "cut.html").as_uri())
        self.assertIn("most calls shorter than", self.browser.text("#omissions"))
        self.browser.press("/", *"parse", "ArrowDown")
        self.browser.wait_for(lambda: self.browser.text("#histogram-axis"))
        self.browser.click(".bar:first-child")
        self.wait_for_text("#call", "left out of this page")
        self.wait_for_text("#status", "may be left out")

    def test_tracks_have_names_and_tooltips(self):
        self.make_scenario("events/power")
        self.open(self.serve().url)
        self.assertLessEqual({"Frequency", "1000 MHz", "C-state"}, set(self.labels()))
        x, y = self.place_of("C-state")
        self.browser.point(x + 300, y)
        self.assertEqual(self.browser.text("#tooltip").splitlines(),
                         ["C-state: C6", "At", "0.000001000 s", "Time", "4 µs"])

    def test_sleeps_that_begin_while_tracing_is_off_have_their_own_states(self):
        self.make_scenario("events/sleeps-while-off")
        self.open(self.serve().url)
        self.assertEqual([label for label in self.labels() if re.fullmatch(r"C\d+", label)],
                         ["C3", "C6"])
        cpu, = json.loads(self.ptscope("power", "--json").stdout)["cpus"]
        times = {row["state"]: row["time_ns"] for row in cpu["c_states"]}
        for state in 3, 6:
            self.browser.point(*self.place_of(f"C{state}"))
            self.assertEqual(self.browser.text("#tooltip").splitlines()[-1],
                             f"{times[state] / 1000:g} µs")

        for scenario in "events/mwait-while-off", "quirks/stale-pwre":  # They have no timestamps.
            self.make_scenario(scenario)
            self.open(self.serve().url)
            self.assertIn("program", self.labels())
            self.assertFalse({"C-state", "Frequency"} & set(self.labels()))

    def test_a_thousand_threads(self):
        threads = range(1000, 2000)
        Scenario("== setup\ncpus 1\nswitches task\nterms tsc\n"
                 "== code\n.globl work\nwork: nop\nsyscall\n"
                 "== trace\ncomm pool; mmap program\n" + "".join(
                     f"task 100; at {tid}000; fork 100/{tid}; switch_in 100/{tid}; psb;"
                     f"tsc {tid}100; psbend; mode_exec 64; pge work; tsc {tid}500; pgd\n"
                     for tid in threads), self.dir)
        self.open(self.serve().url)
        self.assertIn("1,000 threads", self.browser.text("#chips"))
        self.assertIn("thread 1000 of", "".join(self.labels()))
        self.browser.evaluate("location.hash = 'from=700200&to=701800'")
        self.wait_for_text("#status", "hiding 998 threads")
        self.assertEqual([label.split()[1] for label in self.labels() if "process" in label],
                         ["1700", "1701"])
        self.assertEqual(self.labels().count("work"), 2)

    def test_loading_empty_and_error_states(self):
        browser = self.browser
        Recording(Setup()).write(self.dir / "empty.data")
        browser.open(self.serve("-i", "empty.data").url, STILL_DECODING)
        self.wait_for_text("#curtain", "42%")
        browser.evaluate("window.isDecoded = true")
        self.wait_for_text("#curtain", "Nothing was traced")

        self.make_scenario("events/cbr-without-branches")
        self.open(self.serve().url)
        self.assertIn("no trace of branches", browser.text("#status"))
        self.assertEqual(browser.text("#panels"), "")

        self.open_server()
        self.server.stop()
        browser.press(*"wwwwwwww")
        self.wait_for_text("#problem", "does not answer")
        self.assertIn("main", self.labels())

    def test_a_stopped_server_leaves_nothing_of_the_last_function(self):
        self.open_server()
        browser = self.browser
        self.go_to_longest("handle")
        browser.press("5")
        self.wait_for_text("#code", "cmp")
        self.wait_for_text("#verdict", "Verdict")
        self.server.stop()
        browser.press("/", *"parse", "ArrowDown")
        browser.click("#tabs [value=source]")
        for place in "#problem", "#verdict", "#source":
            self.wait_for_text(place, "does not answer")
        self.assertEqual((browser.text("#function-name"), browser.text("#code")), ("parse", ""))
        self.assertEqual(browser.evaluate("document.querySelectorAll('.bar').length"), 0)

    def open_scenario(self, text, *arguments):
        Scenario(text, self.dir)
        self.server = self.serve(*arguments)
        self.open(self.server.url)

    def selected(self):
        """The call that the URL names."""
        lane, depth, position = map(float, self.view()["call"].split("_"))
        calls = self.server.calls(int(lane), max(int(position) - 50, 0), int(position) + 50)
        return next(call for call in calls
                    if call.depth == depth and call.begin <= position <= call.end)

    def test_moves_start_from_the_selected_call_even_out_of_view(self):
        self.open_server()
        browser = self.browser
        self.go_to_longest(FUNCTION)
        start = self.selected()
        browser.evaluate(f"location.hash = '{urlencode({**self.view(), 'from': 0, 'to': 4})}'")
        self.assertLess(float(self.view()["to"]), start.begin)
        browser.press("ArrowUp", shift=True)
        self.wait_for_text("#function-name", "handle")
        caller = self.selected()
        self.assertTrue(caller.begin <= start.begin and start.end <= caller.end)

        # In a view of a few nanoseconds, no other call has been fetched.
        browser.point(5, 5)
        browser.press(*"w" * 40)
        for key, sign in ("ArrowRight", 1), ("ArrowLeft", -1):
            before, named = self.selected(), self.view()["call"]
            browser.press(key, shift=True)
            browser.wait_for(lambda: self.view()["call"] != named)
            after = self.selected()
            self.assertEqual(after.name, "handle")
            self.assertGreater(sign * (after.begin - before.begin), 0)
        self.assertEqual(after, caller)

    def test_a_bar_selects_one_of_its_own_calls(self):
        self.open_scenario(TWO_TICKS)
        self.browser.press("/", *"leaf", "ArrowDown")
        self.wait_for_text("#histogram-axis", "click")
        buckets = self.server.ask(f"histograms?function={self.server.names.index('leaf')}")["time"]
        self.assertGreater(len(buckets), 1)
        for number, (_, _, _, end, duration, *_) in enumerate(buckets, 1):
            named = self.view().get("call")
            self.browser.click(f".bar:nth-child({number})")
            self.browser.wait_for(lambda: self.view().get("call") != named)
            call = self.selected()
            self.assertEqual((call.tick + call.duration, call.duration), (end, duration))

    def test_a_view_between_two_ticks_counts_their_code(self):
        self.open_scenario(TWO_TICKS)
        self.open(self.server.url + "#from=2500&to=2600&scope=view")
        self.assertIn("leaf", self.labels())
        self.browser.wait_for(lambda: self.browser.text("#counting") == "")
        self.assertIn("main", self.labels("#flame"))

    def test_a_silent_server_is_reported_and_leaves_no_stale_histogram(self):
        self.open_server()
        browser = self.browser
        self.go_to_longest("handle")
        browser.evaluate("(wait => { setTimeout = (act, time) => wait(act, Math.min(time, 300)); })"
                         "(setTimeout.bind(window))")
        self.server.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(self.server.process.pid, os.WUNTRACED)
            browser.press("/", *"parse", "ArrowDown")
            self.wait_for_text("#problem", "suspended")
            self.assertEqual(browser.text("#function-name"), "parse")
            self.assertEqual(browser.evaluate("document.querySelectorAll('.bar').length"), 0)
        finally:
            self.server.process.send_signal(signal.SIGCONT)
        self.wait_for_text("#histogram-axis", "click")
        browser.wait_for(lambda: browser.text("#problem") == "")

    def test_the_keys_work_after_the_mouse_and_show_numbers(self):
        self.open_server()
        browser = self.browser
        browser.point(*self.place_of("main"))
        self.assertIn("main", browser.text("#tooltip"))
        browser.press("w")
        self.assertEqual(browser.text("#tooltip"), "")

        y = browser.evaluate("document.getElementById('ruler').getBoundingClientRect().bottom") - 5
        browser.drag((300, y), (500, y))
        start = float(self.view()["from"])
        browser.press("ArrowRight")
        self.assertGreater(float(self.view()["from"]), start)

        self.go_to_longest("handle")
        browser.click("#measure [value=instructions]")
        browser.wait_for(lambda: browser.evaluate("document.querySelectorAll('.bar').length") == 2)
        browser.press("4")
        self.assertIn("Calls\n196", browser.text("#tooltip"))
        browser.press("ArrowRight")
        self.assertIn("Calls\n4", browser.text("#tooltip"))
        browser.click(".bar:first-child")
        self.wait_for_text("#call", "Instructions\n108\n")
        browser.press("Escape")
        self.assertNotIn("call", self.view())

        browser.press("2", "ArrowDown", "ArrowDown", "ArrowDown")
        self.assertRegex(browser.text("#tooltip"), r"^main\nInstructions\n")

    def test_back_and_links_restore_the_selection(self):
        self.open_server()
        browser = self.browser
        self.go_to_longest("parse")
        browser.press("0")
        first, url = self.view(), browser.evaluate("location.href")
        entries = browser.evaluate("history.length")
        browser.press("0", "0")
        self.assertEqual(browser.evaluate("history.length"), entries)

        self.go_to_longest("handle")
        browser.press("t")
        theme = self.view()["theme"]
        browser.evaluate("history.back()")
        self.wait_for_text("#function-name", "parse")
        self.wait_for_text("#call", "Selected call")
        self.assertEqual(self.view(), {**first, "theme": theme})

        self.open(url)
        self.wait_for_text("#call", "Instructions\n104\n")

    def test_a_search_prefers_the_whole_name_and_finds_a_call_that_never_returns(self):
        self.record_requests("checksum=_int_parse")
        self.open(self.serve().url)
        for typed, name in ("Parse", "parse"), ("parse ", "parse"), ("_start", "_start"):
            self.go_to_longest(typed)
            self.assertEqual(self.browser.text("#function-name"), name)
            self.browser.press("Escape")

    def test_the_table_fits_and_keeps_its_selection_in_sight(self):
        self.record("ls")
        self.open(self.serve().url)
        browser = self.browser
        browser.press("3", "ArrowDown", *["PageDown"] * 12)
        self.assertTrue(browser.evaluate(ROW_IS_IN_SIGHT))
        self.assertGreater(browser.evaluate("document.getElementById('functions').scrollTop"), 0)
        self.assertEqual(browser.evaluate("(it => it.scrollWidth - it.clientWidth)"
                                          "(document.getElementById('functions'))"), 0)
        self.assertGreater(browser.evaluate("document.querySelector('td.name').clientWidth"), 250)

        self.view()
        self.open(browser.evaluate("location.href"), width=500)
        self.assertTrue(browser.evaluate(ROW_IS_IN_SIGHT))

    def test_a_deep_call_stays_in_sight(self):
        self.open_scenario(DEEP)
        self.go_to_longest("f50")
        for key in "0", "6", "5":
            self.browser.press(key)
            self.assertIn("f50", self.labels())
            self.assertTrue(self.is_on_top(self.place_of("f50"), "#timeline"))
        self.view()
        self.open(self.browser.evaluate("location.href"))
        self.wait_for_text("#call", "Selected call")
        self.assertTrue(self.is_on_top(self.place_of("f50"), "#timeline"))

    def is_on_top(self, place, selector):
        return self.browser.evaluate(f"!!document.elementFromPoint{place}.closest('{selector}')")

    def test_a_widened_frame_is_in_sight(self):
        self.open_scenario(DEEP)
        self.browser.press("2", *["ArrowDown"] * 50, "Enter")
        self.view()
        self.open(self.browser.evaluate("location.href"))
        self.assertLessEqual({"f48", "f50"}, set(self.labels("#flame")))

    def test_a_missing_binary_is_named_with_a_remedy(self):
        Scenario(TWO_TICKS, self.dir)
        (self.dir / "program").unlink()
        self.open(self.serve().url)
        self.assertRegex(self.browser.text("#missing"), f"{self.dir}/program was not.* --symfs")
