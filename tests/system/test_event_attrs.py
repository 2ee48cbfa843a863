"""Stock perf and ptscope run on the mock kernel, and must ask it for the same attrs."""

from harness import PTSCOPE
from mock_kernel import abi, sysfs
from mock_kernel.case import MockCase

HARDWARE = """cycles cpu-cycles instructions cache-references cache-misses branches
    branch-instructions branch-misses bus-cycles stalled-cycles-frontend idle-cycles-backend
    ref-cycles r1a8 r5300c0:u 0:1 4:0x3c:k""".split()
SOFTWARE = """cpu-clock task-clock page-faults faults context-switches cs cpu-migrations migrations
    minor-faults major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches
    software/config=2/""".split()
CACHES = """L1-dcache-loads L1-dcache-load-misses L1-dcache-stores L1-dcache-prefetch-misses
    L1-icache-load-misses l1i-prefetches LLC-loads LLC-store-misses L2-write-refs dTLB-load-misses
    Data-TLB-stores iTLB-loads bpu-misses branch-load-misses node-stores node-misses-prefetch
    LLC l1d-miss""".split()
MODIFIERS = [f"cycles:{letters}" for letters in """u k h uk ukh G H GH uG kH I p pp ppp upp kp pG P
    uP S D e W uIppDS""".split()]
TERMS = """cpu/event=0x3c/ cpu/event=0x3c,umask=1/u cpu/event=196,edge,inv=1,cmask=2/k
    cpu/config=0x1a8,config1=5,config2=6/ cpu/config=0x100,event=1/ cpu/event=1,ldlat=0xffff/
    cpu/split=0xa5/ cpu/r1a8/ cpu/mem-loads/ cpu/MEM-STORES/pp cpu/event=instructions/ mem-loads
    mem-stores:upp cpu/slow/ cpu/slow,period=7/ cpu/event=1,period=1000/ cpu/event=1,freq=99/
    cpu/event=1,name=mine/ cpu/event=1,name='a:b,c=d'/ cycles/period=0x100/u cycles/time=0/
    cycles/call-graph=fp/ cycles/call-graph=dwarf/ cycles/call-graph=dwarf,stack-size=1001/
    cycles/call-graph=lbr/ cycles/call-graph=no/ cycles/max-stack=5/ cycles/branch_type=any/
    cycles/branch_type=u/ cycles/branch_type=ind_call/ cycles/branch_type=no/ cycles/no-inherit/
    cycles/inherit/ cycles/no-overwrite/ cycles/nr=3/ cycles/percore=1/ cycles/aux-output=0/
    cycles// r1a8/period=9/ L1-dcache-loads/period=9/k cs/freq=10/""".split()
OTHERS = """mem:0x1000 mem:4096:w mem:0x1000:x mem:0x1000:rw:u mem:0x1000/8:w mem:0x1000/1
    mem:0x10:k sched:sched_switch sched:sched_wakeup:u irq:softirq_entry/call-graph=fp/
    {cycles,instructions} {cycles,instructions}:u {cycles:k,instructions}:u {cycles,cs}:pp
    {cycles:p,instructions}:p named{cs,faults:G}:k {cycles,instructions,cs}:S {cycles,cs}:D
    {cycles,branches/period=3/}:S {cycles:G,cs}:H""".split()
EVENTS = HARDWARE + SOFTWARE + CACHES + MODIFIERS + TERMS + OTHERS

TRACES = """intel_pt// intel_pt//u intel_pt/cyc,mtc_period=3/u intel_pt/tsc=0/k
    intel_pt/ptw,fup_on_ptw,pwr_evt,event,notnt/ intel_pt/config=0x400/ intel_pt/cyc=1,cyc=0/u
    intel_pt/cyc=1,cyc_thresh=1,mtc_period=0,psb_period=5,noretcomp/u cs:u,intel_pt/pt=0/u
    {intel_pt/branch=0/,cycles/aux-output/ppp} intel_pt//u,mem-loads/aux-output=1,period=9/uP
    {intel_pt//,cycles/aux-output/}:upp {intel_pt//u,cycles/aux-sample-size=8192/u}""".split()

OPTIONS = ["-e cycles", "-e cycles:S", "-e cycles,instructions -c 100 -d -I -b -g",
           "-e cycles,cpu/slow/ -F 99 -W -R --phys-data --sample-cpu --user-regs=ax,sp"
           " -j any_call,u",
           "-e cycles -a --call-graph dwarf,4096", "-e cycles --per-thread --sample-identifier",
           "-e cycles --per-thread -T -c 5 -P --all-user --switch-events", "-e cycles -D 10 -i",
           "-e intel_pt//u --per-thread", "-e intel_pt// -C 1 -m 8,64", "-e intel_pt//u -a -S",
           "-e intel_pt//u -D 10 --no-switch-events",
           "-e {intel_pt//u,branch-misses:u} --aux-sample -d -I -g -c 1000"]


class SameAttrs(MockCase):
    maxDiff = None

    def setUp(self):
        self.require_reference_perf("opens other attrs")
        super().setUp()

    def attrs(self, program, arguments):
        self.launch(program, "record", "-o", "out.data", *arguments, "cat")
        self.wait_until(lambda: self.kernel.attrs)
        self.process.kill()
        self.process.communicate()
        # perf clears exclude_guest for PT, unless KVM gives the guests a PT of their own.
        for attr in self.kernel.attrs:
            attr.exclude_guest &= attr.type != abi.TYPE_PT
        return [attr.fields() for attr in self.kernel.attrs]

    def compare(self, *arguments):
        ours, theirs = (self.attrs(program, arguments) for program in (PTSCOPE, "perf"))
        with self.subTest(" ".join(arguments)[:100]):
            self.assertEqual(len(ours), len(theirs))
            self.assertEqual([(index, our.items() - their.items(), their.items() - our.items())
                              for index, (our, their) in enumerate(zip(ours, theirs))
                              if our != their], [])

    def compare_events(self, events):
        self.compare(*(word for event in events for word in ("-e", event)))

    def test_event_strings(self):
        self.assertGreater(len(EVENTS), 100)
        self.compare_events(EVENTS)

    def test_trace_strings(self):
        for events in TRACES:
            self.compare("-e", events)

    def test_options(self):
        for options in OPTIONS:
            self.compare(*options.split())

    def test_defaults_follow_the_capabilities(self):
        for caps in {"mtc_periods": 0x30, "psb_periods": 7}, {"mtc": 0}, {"psb_cyc": 0}:
            self.use_pmus(intel_pt=sysfs.pt_pmu(**caps))
            self.compare("-e", "intel_pt//u")

    def test_shared_trees(self):
        self.sysfs = self.shared("sysfs/modern")
        self.compare_events(HARDWARE + MODIFIERS + ["mem-loads", "cpu/event=0xb7,offcore_rsp=5/"])
        self.compare("-e", "{intel_pt/cyc,mtc_period=3/u,mem-stores/aux-output/upp}")
        self.sysfs = self.shared("sysfs/vm")
        self.compare("-e", "intel_pt/cyc/u")

    def test_dry_run_prints_what_evlist_does(self):
        for arguments in ([word for event in EVENTS for word in ("-e", event)], OPTIONS[3].split(),
                          OPTIONS[-1].split(), ["-e", TRACES[9], "-d", "--switch-events"]):
            self.start(*arguments)
            self.finish()
            lines = self.perf("evlist", "-v").stdout.splitlines(True)
            self.launch(PTSCOPE, "record", "--dry-run", *arguments, stdout=-1)
            self.assert_same_text(self.process.communicate()[0],
                                  b"".join(line for line in lines if not line.startswith(b"#")))
            self.assertEqual(self.kernel.opened, 0)
