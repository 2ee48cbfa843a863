"""The page's source pane, inlined frames, verdicts, diffs and delays, in a headless browser.

These need debug information or the software tracer, so they record a real program. Where a test
looks at what is drawn, the recording has no timestamps, and is then the same in every run.
"""

import json

from browsing import GUTTER, BrowsingCase
from ptgen.scenario import Scenario
from viewing import INLINING_SOURCE, UNTIMED, line_of

# The texts of each row of a list in the source pane.
ROWS = """[...document.querySelectorAll('%s > div > div')].map(
    (row) => [...row.children].map((cell) => cell.textContent))"""

# Of 100 calls of `handle`, each goes on in `work` by a tail call, and two then loop in `spin`.
TAIL_CALLS = """== setup
terms tsc
== code
.globl main, handle, work, spin
main:   call handle
        jnz main
        syscall
handle: jmp work
work:   jz 1f
        call spin
1:      ret
spin:   jnz spin
        ret
== trace
psb; tsc 1000; psbend; mode_exec 64; pge main
"""


def trace_of_tail_calls():
    lines, now = [], 1000
    for call in range(100):
        is_slow = call % 50 == 20
        now += 5000 if is_slow else 50
        loop = f"tnt N; tnt {'T' * 40}; tsc {now}; tnt NT"
        lines.append(loop if is_slow else f"tnt T; tsc {now}")
        lines.append("tnt TT" if call < 99 else "tnt TN; pgd")
    return "\n".join(lines) + "\n"


class AnswerCase(BrowsingCase):
    def open_inlining(self):
        self.record_inlining(*UNTIMED, purge_turns=5000)
        self.server = self.serve()
        self.open(self.server.url)

    def rows(self, totals, selector="#lines"):
        """The rows of the source pane, once the sentence beneath it has these words."""
        self.wait_for_text("#source-totals", totals)
        return self.browser.evaluate(ROWS % selector)

    def line(self, totals, comment):
        """A line's runs, and the texts of the rows beneath it."""
        rows = [row for row in self.rows(totals) if row]
        first = next(i for i, row in enumerate(rows) if row[2] == str(line_of(comment)))
        end = next(i for i, row in enumerate(rows) if i > first and row[2])
        self.assertEqual(rows[first][3], INLINING_SOURCE.splitlines()[line_of(comment) - 1])
        return rows[first][0], [row[3] for row in rows[first + 1:end]]

    def selected_line(self):
        return int(self.browser.text("#lines .selected .place"))

    def total_of(self, name):
        rows = json.loads(self.ptscope("profile", "--json").stdout)["functions"]
        return next(row["total_instructions"] for row in rows if row["name"] == name)


class Source(AnswerCase):
    def test_a_slow_call_leads_to_its_line_and_on_to_the_callee(self):
        self.open_inlining()
        browser, purged = self.browser, self.total_of("purge")
        self.go_to_longest("handle")
        browser.press("5")
        self.assertEqual(self.line("one call of handle", "purging"),
                         ("1", [f"↳ {purged // 6:,} instructions in purge"]))
        self.assertEqual(self.selected_line(), line_of("purging"))
        self.assertIn("<purge>", browser.text("#code .selected"))

        browser.press("Enter")
        self.wait_for_text("#function-name", "purge")
        self.rows(f"{purged // 6:,} instructions in its own code, during one call of handle")
        browser.evaluate("history.back()")
        self.wait_for_text("#function-name", "handle")
        self.wait_for_text("#call", "Selected call")

        browser.click("#counted [value=trace]")
        runs, (ways,) = self.line("whole trace", "deciding")
        self.assertEqual(runs, "600")
        self.assertIn(f" 6× → line {line_of('purging')}", ways)
        self.assertIn(" 594× → line", ways)
        self.assertEqual(self.line("whole trace", "purging"),
                         ("6", [f"↳ {purged:,} instructions in purge"]))
        browser.press("5", "ArrowUp")
        self.assertEqual(self.selected_line(), line_of("deciding"))
        self.assertIn("Runs\n600", browser.text("#tooltip"))
        browser.click("#lines .link")
        self.wait_for_text("#function-name", "note")

    def assert_source_stays_text(self):
        self.browser.press("/", *"handle", "ArrowDown")
        self.browser.click("#tabs [value=source]")
        self.wait_for_text("#lines", "/* </script><b>bold</b> */")
        self.assertEqual(self.browser.evaluate("document.querySelectorAll('b').length"), 0)

    def test_source_stays_text_and_a_missing_file_is_named(self):
        self.open_inlining()
        self.assert_source_stays_text()
        (self.dir / "inlining.c").unlink()
        self.open(self.server.url + f"#tab=source&fn={self.server.names.index('handle')}")
        self.wait_for_text("#lines", "inlining.c is missing")
        self.assertIn(["600", "", str(line_of("deciding")), ""], self.rows("is missing"))

    def test_a_saved_page_has_source_and_a_verdict_only_if_asked(self):
        self.record_inlining(*UNTIMED, purge_turns=5000)
        self.ptscope("view", "-o", "plain.html")
        self.ptscope("view", "-o", "full.html", "--source", "--compare", "handle")
        self.open((self.dir / "plain.html").as_uri())
        self.go_to_longest("handle")
        self.browser.press("5")
        self.wait_for_text("#source", "--source")
        self.wait_for_text("#verdict", "--compare NAME")

        self.open((self.dir / "full.html").as_uri())
        self.assert_source_stays_text()
        self.wait_for_text("#verdict", "through purge")
        self.browser.press("6")
        self.assertIn("purge", self.labels("#slow-call"))


class InlinedFrames(AnswerCase):
    def test_they_lie_between_the_calls_and_have_their_own_source(self):
        self.open_inlining()
        browser = self.browser
        self.assertLessEqual({"purge", "mix (inlined)", "hash (inlined)"},
                             set(self.labels("#flame")))
        self.go_to_longest("note")
        for name in "hash (inlined)", "handle":
            browser.press("ArrowUp", shift=True)
            self.wait_for_text("#function-name", name)
        browser.press("f")
        self.assertLessEqual({"handle", "hash (inlined)", "mix (inlined)"}, set(self.labels()))
        place = self.place_of("mix (inlined)")
        browser.drag(place, place)
        self.wait_for_text("#call", "It was inlined")
        browser.press("5")
        self.assertEqual(self.line("one call of handle", "mixing")[0], "20")

    def test_a_search_goes_to_the_longest_stay(self):
        self.record_inlining(purge_turns=5000)
        server = self.serve()
        self.open(server.url)
        self.go_to_longest("hash")
        self.assertEqual(self.browser.text("#function-name"), "hash (inlined)")
        comparison = server.ask(f"comparison?function={server.names.index('hash (inlined)')}")
        _, end, duration, *_ = comparison["slowest"]["call"]
        position = float(self.view()["call"].split("_")[2])
        frame = min((it for it in server.calls(0, max(int(position) - 50, 0), int(position) + 50)
                     if it.name == "hash (inlined)"),
                    key=lambda it: max(it.begin - position, position - it.end))
        self.assertLessEqual(max(frame.tick, end - duration), min(frame.tick + frame.duration, end))


class Verdicts(AnswerCase):
    def test_a_slow_call_is_drawn_above_a_typical_one_and_leads_to_its_branch(self):
        self.open_inlining()
        browser = self.browser
        browser.press("/", *"handle", "ArrowDown")
        self.wait_for_text("#verdict", "Verdict")
        told = " ".join(self.ptscope("latency", "--compare", "handle").stdout.decode().split())
        self.assertIn(browser.text("#verdict").removesuffix("Compare two calls").strip(), told)

        browser.click("#verdict .link")
        self.assertIn("purge", self.labels("#slow-call"))
        self.assertIn("hash (inlined)", self.labels("#typical-call"))
        self.assertNotIn("purge", self.labels("#typical-call"))
        self.assertLess(self.place_of("purge", "#slow-call")[1],
                        self.place_of("handle", "#typical-call")[1])

        browser.click("#slow-call-caption .link:last-child")
        runs, (ways,) = self.line("one call of handle", "deciding")
        self.assertEqual((runs, self.selected_line()), ("1", line_of("deciding")))
        self.assertIn(f" 1× → line {line_of('purging')}", ways)
        self.view()
        browser.evaluate("history.back()")
        self.wait_for_text("#compare", "A typical call")

    def test_a_call_that_goes_on_by_a_tail_call_is_found(self):
        Scenario(TAIL_CALLS + trace_of_tail_calls(), self.dir)
        self.open(self.serve().url)
        browser = self.browser
        browser.press("/", *"handle", "ArrowDown")
        self.wait_for_text("#verdict", "through spin")
        browser.click("#verdict .link")
        place = self.place_of("spin", "#slow-call")
        browser.drag(place, place)
        self.assertEqual([row[0] for row in self.rows("one call of work", "#code")], ["41", "1"])


class Diffs(AnswerCase):
    def test_what_grew_is_red_and_what_fell_is_blue(self):
        for name, turns in ("few", 5000), ("many", 10000):
            self.record_inlining(*UNTIMED, "-o", f"{name}.data", purge_turns=turns, program=name)
        browser, changes = self.browser, []
        for inputs, way in (("few.data", "many.data"), "grew"), (("many.data", "few.data"), "fell"):
            browser.open(self.serve("--diff", *inputs).url)
            self.wait_for_text("#diff-verdict", "The largest change is in purge")
            purge, = browser.wait_for(
                lambda: [it for it in browser.drawn("#flame") if it["text"] == "purge"])
            red, _, blue = bytes.fromhex(purge["colour"].removeprefix("#"))
            self.assertEqual("grew" if red > blue else "fell", way)
            self.assertEqual(self.column(0)[0], "purge")
            changes.append(browser.text(f"#function-rows .{way}"))

        row = json.loads(self.ptscope("diff", "--json", *inputs).stdout)["functions"][0]
        before, after = row["before"]["instructions"], row["after"]["instructions"]
        self.assertEqual(changes, [f"+{before - after:,}", f"−{before - after:,}"])
        browser.point(purge["x"], purge["y"])
        self.assertIn(f"{before:,} → {after:,}", browser.text("#tooltip"))
        browser.click("#side [value=before]")
        browser.wait_for(lambda: any(it["text"] == "purge" and it["width"] > purge["width"]
                                     for it in browser.drawn("#flame")))


class Delays(AnswerCase):
    def tooltip_of(self, server, track, label, is_wanted=lambda value: True):
        """Zooms in on the first point of a track, and points at it."""
        points = server.window(0)["lanes"][0]["tracks"][track]
        tick = next(row[0] for row in points if is_wanted(row[3]))
        points = server.window(0, max(tick - 1, 0), tick + 1)["lanes"][0]["tracks"][track]
        at = next(row[0] + row[1] / 1000 for row in points if row[0] == tick and is_wanted(row[3]))
        self.open(f"{server.url}#from={at - 1}&to={at + 3}")
        width = self.browser.evaluate("document.getElementById('timeline').clientWidth") - GUTTER
        self.browser.point(GUTTER + width / 4 + 2, self.place_of(label)[1])
        return self.browser.text("#tooltip")

    def test_faults_pauses_and_triggers_have_tracks(self):
        self.record_inlining()
        server = self.serve()
        self.assertRegex(self.tooltip_of(server, "faults", "Page faults"), r"^\d+ page faults?, ")
        self.assertIn("in no function's time", self.tooltip_of(server, "pauses", "Tracer"))

        self.record_inlining("--snapshot-at", "purge", "--longer-than", "1us")
        self.assertIn("Set off by a call that took", self.tooltip_of(
            self.serve(), "snapshots", "Snapshots", lambda value: value != "Saved"))
