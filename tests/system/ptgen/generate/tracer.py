"""A model of one trace unit, which keeps the truth beside the packets that it sends.

The truth is what the packets prove. Instructions join it when a packet pins them down, so those
that ran just before a gap, and that no decoder can know of, never do.
"""

from collections import deque, namedtuple

from .. import packets
from ..packets import FUP, TIP, TIP_PGD, TIP_PGE
from .stream import Stream

# An instruction, whose `target` is None, or a branch. An `ip` or `target` of 0 is outside the
# trace.
Step = namedtuple("Step", "tid ip target")
# A place in the stream, and how many steps are known by then.
Place = namedtuple("Place", "offset steps")
# A place at which the kernel read the buffer.
Cut = namedtuple("Cut", "place moment ip truncated")

RETURN_STACK_DEPTH = 64


class Tracer:
    def __init__(self, rng, plan):
        self._rng, self._plan = rng, plan
        self.stream = Stream(rng, plan)
        self.truth, self.psbs, self.cuts = [], [], []
        self.gap = None  # "overflow" or "lost" while packets are being dropped
        self._cpu = None
        self._next_psb = 0
        self._on = False
        self._unproven = []
        self._announced = False  # a packet has reported what the next instruction does
        self._returns = deque(maxlen=RETURN_STACK_DEPTH)
        self._interrupts_enabled = False
        self._sends_flow = "no_branches" not in plan

    @property
    def active(self):
        return self._on and not self.gap

    def _prove(self):
        self.truth += self._unproven
        self._unproven.clear()

    def _branch(self, ip, target):
        self._unproven.append(Step(self._cpu.thread.task.tid, ip, target))

    def _send_flow(self, opcode, address=None):
        self._prove()
        if self._sends_flow:
            send = self.stream.send if opcode == FUP else self.stream.send_timed
            send(self.stream.ip(opcode, address))

    def _send_tnt(self, taken):
        self._prove()
        if self._plan.has_control_flow:
            self.stream.tnt(taken)

    def _mode_packet(self):
        self._interrupts_enabled = self._cpu.interrupts_enabled and "event_trace" in self._plan
        return packets.mode_exec(64, self._interrupts_enabled)

    def _mode_changed(self):
        return ("event_trace" in self._plan and self._sends_flow
                and self._interrupts_enabled != self._cpu.interrupts_enabled)

    def _begin(self, ip):
        if self._mode_changed() or self._sends_flow and self._rng.random() < 0.3:
            self.stream.send_timed(self._mode_packet())
        self._branch(0, ip)
        self._send_flow(TIP_PGE, ip)

    # What the kernel does to the unit.

    def enable(self, cpu, ip):
        self._cpu = cpu
        self.stream.attach(cpu.clock)
        self._resume(ip, with_psb=not self.psbs or self._rng.random() < 0.3)

    def _resume(self, ip, with_psb):
        self._on = False
        if with_psb:
            self.psb(ip)
        else:
            self.stream.time()
        self._on = self._cpu.is_traced(ip)
        if self._on:
            self._begin(ip)

    def disable(self, ip):
        if self.active:
            self._branch(ip, 0)
            self._send_flow(FUP, ip)
            self._send_flow(TIP_PGD)
        self._on = False
        self.stream.flush()

    def cut(self, moment, ip, truncated=False):
        self.stream.flush()
        if self._plan.windowed and "timeless" in self._plan:
            self.stream.align()  # padding would keep perf from matching the overlap's bytes
        moment = moment._replace(tsc=moment.tsc + 1)  # a buffer is read after its last packet
        self.cuts.append(Cut(Place(len(self.stream.data), len(self.truth)), moment, ip, truncated))

    # Gaps.

    def start_gap(self, kind, moment):
        self.stream.flush()
        self._unproven.clear()
        self._returns.clear()
        self.gap = kind
        if kind == "lost":
            self.cut(moment, 0, truncated=True)

    def end_gap(self, ip):
        kind, self.gap = self.gap, None
        if kind == "lost":
            self._resume(ip, with_psb=True)
        elif kind == "overflow":
            self.stream.overflow()
            if self._rng.random() < 0.3:
                self.stream.time()
            if self._on:
                self._branch(0, ip)
                self._send_flow(FUP, ip)

    # Status.

    def psb_is_due(self):
        return not self.gap and len(self.stream.data) >= self._next_psb

    def psb(self, ip):
        stream = self.stream
        self._prove()
        self._returns.clear()
        self.psbs.append(Place(stream.psb(), len(self.truth)))
        stream.time()
        if self._plan.setup.kernel:
            stream.send(packets.pip(self._cpu.thread.task.pid << 12))
        if self._on and self._sends_flow:
            if "tsx" in self._plan:
                stream.send(packets.mode_tsx(self._cpu.in_transaction))
            stream.send(self._mode_packet())
            stream.send(stream.whole_ip(FUP, ip))
        stream.send(packets.PSBEND)
        self._next_psb = len(stream.data) + self._plan.psb_bytes

    def mtc(self):
        if not self.gap:
            self.stream.mtc()

    def event(self, data, ip=None):
        """Sends packets that are not control flow, and the FUP that binds them to `ip`."""
        self.stream.send_timed(data)
        if ip is not None:
            self._prove()
            self.stream.send(self.stream.ip(FUP, ip))

    def interrupt_flag(self, ip):
        if self.active and self._mode_changed():
            self.event(self._mode_packet(), ip)
            self._announced = True

    # Control flow.

    def instruction(self, ip):
        if self.active:
            self._unproven.append(Step(self._cpu.thread.task.tid, ip, None))
        if self._announced:
            self._prove()
            self._announced = False

    def not_taken(self):
        if self.active:
            self._send_tnt(False)

    def push(self, return_address):
        if self.active:
            self._returns.append(return_address)

    def branch(self, kind, ip, target):
        """`kind` is direct, conditional, indirect, return, far or async."""
        was_on, self._on = self._on, self._cpu.is_traced(target)
        if self.gap:
            return
        if not was_on:
            if self._on:
                self._begin(target)
            return
        if kind == "async":
            self._send_flow(FUP, ip)
        expected = self._returns.pop() if kind == "return" and self._returns else None
        if self._on:
            self._branch(ip, target)
            self._send_branch(kind, target, expected)
        else:
            self._end(kind, ip, target)

    def _send_branch(self, kind, target, expected):
        if kind == "conditional" or target == expected and "noretcomp" not in self._plan:
            self._send_tnt(True)
        elif kind == "indirect" and self._sends_flow:
            self._prove()
            self.stream.deferrable_tip(target)
        elif kind != "direct":
            if kind in ("far", "async") and self._mode_changed():
                self.stream.send_timed(self._mode_packet())
            self._send_flow(TIP, target)

    def _end(self, kind, ip, target):
        """A filter shows where the branch went; a change of privilege does not."""
        hidden = target >> 63
        if kind == "conditional":
            # Only here does the truth differ from what ran: perf reports this branch at its target.
            ip = target
            self._unproven[-1] = self._unproven[-1]._replace(ip=ip)
        self._branch(ip, 0 if hidden else target)
        self._send_flow(TIP_PGD, None if hidden else target)
