"""`record --dry-run` and `list`: what stock perf lacks or does otherwise, and every refusal."""

import re

from mock_kernel import sysfs
from mock_kernel.case import MockCase

ALIASES = {"sharp": "event=0xcd,precise=2", "blunt": "event=1,precise=4", "open": "event=2,umask=?"}


class DryRunCase(MockCase):
    def setUp(self):
        super().setUp()
        self.use_pmus(intel_pt=sysfs.pt_pmu(), cpu=sysfs.core_pmu(aliases=ALIASES))

    def plan(self, *arguments, env=None):
        """Each event's fields, and its name under "name"."""
        done = self.ptscope("record", "--dry-run", *arguments, env={**self.trees, **(env or {})})
        events = []
        for line in done.stdout.decode().splitlines():
            name, fields = re.sub(r"\{ \w+, (\w+) \}", r"\1", line).split(": ", 1)
            events.append({"name": name, **dict(pair.split(": ") for pair in fields.split(", "))})
        return events

    def field(self, name, event, *options, index=0):
        return self.plan("-e", event, *options)[index].get(name, "0")

    def refuse(self, arguments, *phrases):
        arguments = ["-e", arguments] if isinstance(arguments, str) else arguments
        with self.subTest(arguments):
            self.assert_refused(["record", "--dry-run", *arguments], *phrases, env=self.trees)


class Precise(DryRunCase):
    def test_values(self):
        for event, expected in {
                **{f"cpu/event=0x3c,precise={n}/": n for n in range(4)},
                "cpu/event=0x3c,precise/": 1, "cycles/precise=0x2/u": 2,
                "cpu/precise=3,precise=1/": 1,
                "sharp": 2, "sharp:k": 2, "cpu/sharp/": 2, "{sharp,cs}:u": 2, "sharp/period=5/": 2,
                "cpu/sharp,precise=0/": 0, "cpu/precise=3,sharp/": 3, "sharp:p": 1, "sharp:ppp": 3,
                "cpu/precise=3/p": 1, "cpu/precise=1/pp": 2, "cpu/precise=1/P": 3,
                "{cpu/precise=3/,cs}:p": 1}.items():
            with self.subTest(event):
                self.assertEqual(self.field("precise_ip", event), str(expected))

    def test_it_means_what_the_modifier_does(self):
        for letters in "", "u", "k", "G":
            term, modifier = self.plan("-e", f"cpu/precise=2,name=x/{letters}"), self.plan(
                "-e", f"cpu/name=x/{letters}pp")
            self.assertEqual(term, modifier)

    def test_errors(self):
        for value in "4", "4294967296", "18446744073709551617", "high", "-1", "1x":
            self.refuse(f"cpu/precise={value}/", "column 13", "precise", "0 to 3", f"'{value}'")
        self.refuse("cpu/precise=/", "expected a value")
        self.refuse("blunt", "cpu/blunt/", "0 to 3")
        self.refuse("cycles:pppp", "column 11", "ppp")
        self.refuse("{cycles:pp,cs}:pp", "ppp")


class Identifiers(DryRunCase):
    def test_choice(self):
        for events, expected in {
                "cycles": ["IP|TID|TIME|PERIOD"],
                "cycles:S": ["IP|TID|TIME|READ|ID|PERIOD"],
                "cycles,cs": ["IP|TID|TIME|ID|PERIOD"] * 2,
                "cycles:S,cs": ["IP|TID|TIME|READ|PERIOD|IDENTIFIER",
                                "IP|TID|TIME|PERIOD|IDENTIFIER"],
                "cs/time=0,period=1/,sched:sched_switch": [
                    "IP|TID|IDENTIFIER", "IP|TID|TIME|CPU|PERIOD|RAW|IDENTIFIER"]}.items():
            with self.subTest(events):
                planned = self.plan("-e", events)
                self.assertEqual([event["sample_type"] for event in planned], expected)
                self.assertEqual({event["read_format"] for event in planned}, {"ID|LOST"})

    def test_a_trace_always_has_them(self):
        self.assertEqual([event["sample_type"] for event in self.plan("--per-thread")],
                         ["IP|TID|IDENTIFIER"] * 2)


class AuxRules(DryRunCase):
    def test_each_rule_is_named_with_a_string_that_works(self):
        for events, rule in {
                "cycles/aux-output/ppp": "leader is the intel_pt",
                "cycles/aux-output/,intel_pt/cyc/": "leader is the intel_pt",
                "{cycles/aux-output/ppp,intel_pt//u}": "leader is the intel_pt",
                "{cs,intel_pt//u,cycles/aux-output/p}": "leader is the intel_pt",
                "intel_pt//u,{cs,cycles/aux-output/p}": "leader is the intel_pt",
                "cycles/aux-sample-size=4096/": "leader is the intel_pt",
                "cycles/aux-action=pause/": "leader is the intel_pt",
                "{intel_pt//u,cycles/aux-output/u}": "needs a precise event",
                "{intel_pt//u,sharp/aux-output,precise=0/}": "needs a precise event",
                "{intel_pt//u,cpu-clock/aux-output/ppp}": "needs a hardware event",
                "intel_pt/aux-output/": "not on intel_pt itself",
                "{intel_pt//,cycles/aux-output,aux-sample-size=8/p}": "cannot have both",
                "{intel_pt//,cycles/aux-output,aux-action=pause/p}": "cannot have both"}.items():
            with self.subTest(events):
                done = self.ptscope("record", "--dry-run", "-e", events, env=self.trees, status=129)
                self.assertIn(rule, done.stderr.decode())
                self.plan("-e", re.fullmatch(r".*try -e '(.*)'\n", done.stderr.decode())[1])

    def test_a_precise_alias_is_enough(self):
        planned = self.plan("-e", "intel_pt//u", "-e", "sharp/aux-output/", "-e", "r1/aux-output/p")
        self.assertEqual([(each.get("aux_output"), each.get("disabled")) for each in planned[:3]],
                         [(None, "1"), ("1", None), ("1", None)])

    def test_other_refusals(self):
        self.refuse("intel_pt//u,intel_pt//k", "only one intel_pt")
        self.refuse("{intel_pt//,cs/aux-action=start-paused/}", "only the intel_pt event")
        self.refuse("{intel_pt//,cs/aux-sample-size=61441/}", "0 to 61440")
        self.refuse(["--aux-sample"], "--aux-sample needs a group")
        self.refuse(["--aux-sample", "-S", "-e", "{intel_pt//u,cs}"], "cannot be taken together")
        self.refuse(["-S", "-e", "cs"], "needs an intel_pt event")
        self.refuse(["-S100000", "-m", ",2"], "does not fit")
        self.refuse(["-m", ",1"], "-m ,2")


class Syntax(DryRunCase):
    def test_a_users_term_replaces_an_aliass(self):
        for event in "cpu/mem-loads,ldlat=30/", "cpu/ldlat=30,mem-loads/", "mem-loads/ldlat=30/":
            self.assertEqual(self.field("config1", event), "0x1e")
        self.assertEqual(self.field("config", "cpu/mem-loads,config=0x10/"), "0x10")
        self.assertEqual(self.field("config", "cpu/event=1,event=2/"), "0x2")
        self.assertEqual(self.field("config", "cpu/open,umask=3/"), "0x302")
        self.assertEqual(self.field("sample_freq", "slow", "-c", "7"), "7")
        self.assertEqual(self.field("sample_freq", "slow/period=9/", "-c", "7"), "9")

    def test_white_space(self):
        self.assertEqual(self.plan("-e", " { cpu/ event = 1 , name=a /u , cs }:k "),
                         self.plan("-e", "{cpu/event=1,name=a/u,cs}:k"))

    def test_tracepoint_patterns(self):
        planned = self.plan("--all-user", "-e", "s*:*_[sw]*")
        self.assertEqual([(event["name"], event["config"]) for event in planned],
                         [("sched:sched_switch", "0x12c"), ("sched:sched_wakeup", "0x12d")])

    def test_breakpoint_with_terms(self):
        event, = self.plan("-e", "mem:0x20/2:w/period=5/u")
        self.assertEqual([event[name] for name in ("config1", "config2", "bp_type", "sample_freq")],
                         ["0x20", "0x2", "2", "5"])

    def test_hybrid(self):
        self.use_pmus(cpu_core=sysfs.core_pmu(4, cpus="0"), cpu_atom=sysfs.core_pmu(10, cpus="1"))
        for event, expected in {
                "cycles:u": [("cpu_core/cycles/u", None, "0x400000000"),
                             ("cpu_atom/cycles/u", None, "0xa00000000")],
                "r1a": [("cpu_core/r1a/", "4", "0x1a"), ("cpu_atom/r1a/", "10", "0x1a")],
                "slow": [("cpu_core/slow/", "4", "0x11"), ("cpu_atom/slow/", "10", "0x11")],
                "cpu_atom/LLC-loads/": [("cpu_atom/LLC-loads/", "3", "0xa00000002")],
                "cpu_atom/event=5/": [("cpu_atom/event=5/", "10", "0x5")]}.items():
            self.assertEqual([(each["name"], each.get("type"), each["config"])
                              for each in self.plan("--all-user", "-e", event)[:-1]], expected)

    def test_numbered_pmus(self):
        self.use_pmus(uncore_imc_0=sysfs.core_pmu(20), uncore_imc_1=sysfs.core_pmu(21))
        self.assertEqual([event["type"] for event in self.plan("-e", "imc/event=1/")], ["20", "21"])

    def test_vendor_names(self):
        skylake = {"LIBPFM_FORCE_PMU": "skl"}
        for name in "br_inst_retired.near_call:upp", "BR_INST_RETIRED:NEAR_CALL/precise=2/u":
            event, = self.plan("-e", name, env=skylake)
            code = int(event["config"], 16) & 0xffff
            self.assertEqual((event["type"], code, event["precise_ip"]), ("4", 0x02c4, "2"))
        listed = self.ptscope("list", "near_call", env={**self.trees, **skylake}).stdout
        self.assertIn(b"br_inst_retired.near_call ", listed)

    def test_errors_point_and_suggest(self):
        for event, *phrases in [
                ("cs,cyclse", "column 4", "did you mean 'cycles'"),
                ("mem_loads", "did you mean 'mem-loads'"),
                ("intel-pt//u", "did you mean 'intel_pt'"),
                ("intel_pt", "did you mean 'intel_pt//'"),
                ("intel_pt/cyc,mtc_perod=3/u", "column 14", "did you mean 'mtc_period'"),
                ("cycles/aux_output/", "column 8", "did you mean 'aux-output'"),
                ("sched:sched_swtich", "did you mean 'sched:sched_switch'"),
                ("cycles/branch_type=anycall/", "column 20", "did you mean 'any_call'"),
                ("cycles:uz", "column 9", "modifier 'z'"), ("cycles:uu", "repeated"),
                ("cycles:", "expected modifiers"), ("cycles/period=0/", "from 1"),
                ("cpu/event=256/", "column 11", "0 to 255"), ("cpu/event/", "needs a value"),
                ("cpu/event=1", "closing '/'"), ("{cpu-clock,task-clock", "closing '}'"),
                ("{cs,{cs}}", "column 5"), ("cs}", "column 3"), ("", "expected an event"),
                ("cs,", "expected an event"), ("cs/name='x/", "closing quote"),
                ("cpu/slow,sharp/", "both events"), ("open", "needs a value for the term 'umask'"),
                ("mem:", "address"), ("mem:1/3", "power of two"), ("mem:1:wx", "r, w, rw or x"),
                ("iTLB-stores", "unknown event"), ("r10000000000000000", "unknown event"),
                ("cycles/call-graph=up/", "fp[,DEPTH]"), ("x" * 5000, "unknown event"),
                ("\x1b[2J", "\\x1b")]:
            self.refuse(event, *phrases)

    def test_capabilities(self):
        self.use_pmus(intel_pt=sysfs.pt_pmu(ptwrite=0, tnt_disable=0, psb_cyc=0))
        for terms, *phrases in [
                ("ptw", "this CPU lacks", "ptwrite", "'ptw'"), ("notnt", "tnt_disable"),
                ("cyc", "psb_cyc"), ("mtc_period=1", "mtc_period=1", "0,3,6,9"),
                ("config=0x4", "0x4", "no term")]:
            self.refuse(f"intel_pt/{terms}/u", *phrases)
        self.use_pmus(intel_pt=sysfs.pt_pmu())
        self.refuse("intel_pt/psb_period=6/", "0-5")
        self.refuse("intel_pt/fup_on_ptw/", "without ptw")


class Options(DryRunCase):
    def test_refusals(self):
        self.build_program()
        for options, *phrases in [
                ("-c 1 -F 1", "-c and -F"), ("-m 0", "-m takes"), ("-m 1,2,3", "-m takes"),
                ("-m 99999999999G", "-m takes"), ("-p 1 -a", "choose one"), ("-p x", "-p"),
                ("-C 7", "CPU 7 is not online"), ("-a --per-thread", "--per-thread"),
                ("--snapshot=x", "--snapshot takes"),
                ("--switch-output=5", "--switch-output takes"),
                ("-o - --switch-output", "need a file"), ("-z23", "0 to 22"), ("-Iax,zz", "'zz'"),
                ("--source=both", "auto, hardware or software"), ("--nonsense", "unknown option"),
                ("--snapshot-at wrok ./program", "did you mean 'work'"),
                ("--snapshot-at work -a", "not -a"), ("-e cs --filter x==1", "tracepoint")]:
            self.refuse(options.split(), *phrases)
        for text, *phrases in [
                ("filter work @ missing", "missing"), ("filter 0x10 @ program", "needs a size"),
                ("start work", "no 'start'"), ("filter other / work", "before the start"),
                ("filter work,filter work,filter work", "has 2 address filters"),
                ("filter work #2", "has 1 function named"), ("filter 1/1", "@ FILE")]:
            self.refuse(["--filter", text, "./program"], *phrases)
        self.refuse(["-a", "--filter", "filter work @ program"], "-a or -C")

    def test_sources(self):
        self.assertEqual(self.plan()[0]["type"], "42")
        self.assertEqual(self.plan("--source=software")[0]["type"], "8")
        self.refuse(["--source=software", "-e", "cs"], "needs an intel_pt event")

        self.use_pmus()
        self.assertEqual(self.plan()[0]["name"], "intel_pt//u")
        self.assertEqual(self.field("config", "intel_pt/cyc,mtc_period=3/u"), "0x300e603")
        self.assertEqual(self.field("config", "cs", "--source=hardware"), "0x3")
        self.refuse(["--source=hardware"], "no Intel PT", "--source=software")
        self.refuse("mem-loads", "unknown event")
        for name in "instructions", "branches", "mem-loads", "mem-stores":
            event = f"{{intel_pt//u,{name}/aux-output,period=1000/uppp}}"
            self.assertEqual(self.field("aux_output", event, "-d", "-I", index=1), "1")

    def test_what_the_software_source_cannot_do(self):
        self.use_pmus()
        for options, *phrases in [
                ("-e intel_pt//", "cannot see the kernel"),
                ("-e intel_pt/pwr_evt/u", "software source"), ("-a", "-a needs"),
                ("-e intel_pt//u,cpu-clock:u", "another clock"),
                ("-e {intel_pt//u,cache-misses/aux-output/upp}", "cannot know"),
                ("-e {intel_pt//u,branches/aux-output/pp}", "cannot see the kernel"),
                ("-e {intel_pt//u,branches/aux-output/upp} -F 9", "period=N"),
                ("-e {intel_pt//u,branches/aux-output/upp} -g", "call graphs"),
                ("--kcore", "--kcore needs"), ("-W", "latencies"), ("--aux-sample", "hardware")]:
            self.refuse(options.split(), *phrases)

    def test_list(self):
        text = self.ptscope("list", env=self.trees).stdout.decode()
        for pattern in (r"mtc_period +0,3,6,9 +3 ", r"cpu/sharp/ +event=0xcd,precise=2",
                        r"cpu-clock\n", r"LLC-load-misses\n", r"irq:softirq_entry\n",
                        r"tsc_art_ratio: 150:2"):
            self.assertRegex(text, pattern)
        self.assertEqual(self.ptscope("list", "sched:*", env=self.trees).stdout.split(),
                         [b"Tracepoints:", b"sched:sched_switch", b"sched:sched_wakeup"])
        names = re.findall(r"^  (\S+)", self.ptscope("list", "hw", "sw", "cache", env=self.trees)
                           .stdout.decode(), re.MULTILINE)
        planned = self.plan("--all-user", "-e", ",".join(names))
        self.assertEqual([event["name"] for event in planned], names)
        self.assert_refused(["list", "no-such"], "no event matches", env=self.trees)

        self.use_pmus()
        self.assertRegex(self.ptscope("list", "intel_pt", env=self.trees).stdout.decode(),
                         r"(?s)software source.*pwr_evt +unsupported")
