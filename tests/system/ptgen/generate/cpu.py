"""Executes the code with random outcomes, and interrupts it at random."""

from .. import packets
from ..recording import Moment

PAGE_FAULT = 14
TEXT, ENDS_LIKE_PSB = int.from_bytes(b"hello", "little"), 0x8202 << 48
# The chance of each between two instructions, if the plan has the feature of that name.
CHANCES = {"interrupts": 0.01, "overflow": 0.003, "lost": 0.002, "cbr": 0.005, "pebs": 0.01,
           "samples": 0.01, "several_aux": 0.005, "snapshot": 0.003, "aux_samples": 0.004,
           "power": 0.002}


class Untraced:
    """Stands in for the tracer while a CPU has none."""

    active = gap = False

    def __getattr__(self, _):
        return lambda *arguments: None


class Cpu:
    def __init__(self, rng, plan, system, number, clock, idle):
        self._rng, self._plan, self._system = rng, plan, system
        self.number, self.clock, self.idle = number, clock, idle
        self.thread = self.previous = self.successor = idle
        self.tracer = Untraced()
        self.interrupts_enabled = True
        self._fallback = None
        self._chances = [(chance, getattr(self, f"_maybe_{name}"))
                         for name, chance in CHANCES.items() if name in plan]

    @property
    def in_transaction(self):
        return self._fallback is not None

    def now(self):
        return Moment(self.clock.tsc, self.number, self.thread.task)

    def is_traced(self, ip):
        return self._system.is_traced(self.thread, ip)

    def spend(self, cycles):
        self.clock.run(cycles, self.tracer.mtc)

    def step(self):
        instruction, _ = self._system.fetch(self.thread)
        if not instruction.atomic:
            self._disturb()
        if self.tracer.psb_is_due():
            if self._plan.windowed:
                self.spend(2)  # overlaps are matched by a PSB's TSC, so no two may share one
            self.tracer.psb(self.thread.ip)

        thread, ip = self.thread, self.thread.ip
        instruction, base = self._system.fetch(thread)
        targets = [base + offset for offset in instruction.targets]
        stalled = self._rng.random() < self._plan.stall_chance
        self.spend(self._rng.randrange(300 if stalled else 3))
        self.clock.count_instruction()

        # What a FUP binds to an instruction is reported before it, and its branch after it.
        if before := getattr(self, f"_before_{instruction.kind}", None):
            before(ip, targets)
        self.tracer.instruction(ip)
        thread.ip += instruction.size
        if execute := getattr(self, f"_execute_{instruction.kind}", None):
            execute(ip, targets)

    def _go(self, kind, ip, target):
        self.tracer.branch(kind, ip, target)
        self.thread.ip = target

    # Between instructions.

    def _disturb(self):
        if self.in_transaction:
            if self._rng.random() < 0.1:
                self._abort()
        elif self.tracer.gap:
            if self._rng.random() < 0.1:
                self.tracer.end_gap(self.thread.ip)
        else:
            for chance, action in self._chances:
                if self._rng.random() < chance:
                    return action()

    def _abort(self):
        self._send_tsx(aborted=True)
        fallback, self._fallback = self._fallback, None
        self._go("async", self.thread.ip, fallback)

    def _maybe_interrupts(self):
        if len(self.thread.frames) >= 2:
            return
        if "event_trace" in self._plan and self.tracer.active:
            vector = self._rng.choice([PAGE_FAULT, 32, 236])
            if vector == PAGE_FAULT:
                self.tracer.event(packets.evd("pfa", self._rng.getrandbits(47)))
            self.tracer.event(packets.cfe("intr", vector))
        self._enter_kernel("async", self.thread.ip, "asm_common_interrupt")

    def _maybe_overflow(self):
        self.tracer.start_gap("overflow", self.now())

    def _maybe_lost(self):
        self.tracer.start_gap("lost", self.now())

    def _maybe_cbr(self):
        self.clock.set_ratio(self._rng.choice(self.clock.ratios))
        self.tracer.event(packets.cbr(self.clock.ratio))

    def _maybe_pebs(self):
        if self.tracer.active:
            bound = self._rng.random() < 0.8
            blocks = self._system.pebs.blocks(self.thread.ip, self.clock.tsc)
            self.tracer.event(blocks + packets.bep(bound), self.thread.ip if bound else None)

    def _maybe_samples(self):
        if self.tracer.active:
            self._system.sample(self.now(), self.thread.ip)

    def _maybe_several_aux(self):
        if not self._plan.windowed:
            self._maybe_snapshot()

    def _maybe_snapshot(self):
        self.tracer.cut(self.now(), self.thread.ip)

    _maybe_aux_samples = _maybe_snapshot

    def _maybe_power(self):
        """The core stops of its own accord, as when its frequency changes."""
        if self.tracer.active:
            self.tracer.event(packets.exstop(fup=True), self.thread.ip)

    # Branches.

    def _branch_if(self, taken, ip, targets):
        if taken:
            self._go("conditional", ip, targets[0])
        else:
            self.tracer.not_taken()

    def _execute_conditional(self, ip, targets):
        self._branch_if(self._rng.random() < 0.5, ip, targets)

    def _execute_recursion_guard(self, ip, targets):
        self.thread.dive = self.thread.dive or self._rng.choice([1, 2, 3, 5, 8, 70])
        self.thread.dive -= 1
        self._branch_if(not self.thread.dive, ip, targets)

    def _execute_jump(self, ip, targets):
        self._go("direct", ip, targets[0])

    def _execute_indirect_jump(self, ip, targets):
        self._go("indirect", ip, self._rng.choice(targets))

    def _call(self, kind, ip, target):
        self.thread.stack(ip).append(self.thread.ip)
        self.tracer.push(self.thread.ip)
        self._go(kind, ip, target)

    def _execute_call(self, ip, targets):
        self._call("direct", ip, targets[0])

    def _execute_indirect_call(self, ip, _):
        self._call("indirect", ip, self._system.choose_function(self.thread, ip))

    def _execute_ret(self, ip, _):
        stack = self.thread.stack(ip)
        if "longjmp" in self._plan and not ip >> 63 and self._rng.random() < 0.05:
            del stack[self._rng.randrange(len(stack)) + 1:]
        self._go("return", ip, stack.pop())

    # Entering and leaving the kernel.

    def _enter_kernel(self, kind, ip, entry):
        self.thread.frames.append((self.thread.ip, self.interrupts_enabled))
        self.interrupts_enabled = False
        self._go(kind, ip, self._system.kernel.image.labels[entry])

    def _execute_syscall(self, ip, _):
        self._enter_kernel("far", ip, "entry_SYSCALL_64")

    def _before_iret(self, ip, _):
        if "event_trace" in self._plan and self.tracer.active:
            self.tracer.event(packets.cfe("iret", fup=True), ip)

    def _execute_sysret(self, ip, _):
        target, self.interrupts_enabled = self.thread.frames.pop()
        self._go("far", ip, target)

    _execute_iret = _execute_sysret

    def _before_toggle_interrupts(self, ip, _):
        self.interrupts_enabled = not self.interrupts_enabled
        self.tracer.interrupt_flag(ip)

    # What the kernel does.

    def _before_serve_syscall(self, ip, _):
        self.tracer.end_gap(ip)
        self._system.serve_syscall(self)

    def _before_reschedule(self, ip, _):
        self.tracer.end_gap(ip)

    def _execute_reschedule(self, ip, targets):
        self.successor = self._system.choose_successor(self)
        self._branch_if(self.successor is self.thread, ip, targets)

    def _before_switch_out(self, ip, _):
        self._system.switch_out(self)

    def _execute_switch_to(self, ip, targets):
        self._go("direct", ip, targets[0])
        self.previous, self.thread = self.thread, self.successor
        self.thread.ip = targets[0]

    def _before_switch_in(self, ip, _):
        self._system.switch_in(self)

    # Instructions with packets of their own.

    def _send_tsx(self, ip=None, **state):
        if self.tracer.active and "no_branches" not in self._plan:
            self.tracer.event(packets.mode_tsx(**state), ip)

    def _before_xbegin(self, ip, targets):
        self.tracer.end_gap(ip)
        self._fallback = targets[0]
        self._send_tsx(ip, in_transaction=True)

    def _before_xend(self, ip, _):
        self._fallback = None
        self._send_tsx(ip)

    def _before_ptwrite(self, ip, _):
        if self.tracer.active:
            bound = bool(self._plan.setup.term("fup_on_ptw"))
            special = ENDS_LIKE_PSB if "psb_lookalikes" in self._plan else TEXT
            payload = self._rng.choice([self._rng.getrandbits(64), special])
            self.tracer.event(packets.ptwrite(payload, self._rng.choice([4, 8]), bound),
                              ip if bound else None)

    def _before_mwait(self, ip, _):
        self.tracer.end_gap(ip)
        if "power" not in self._plan or isinstance(self.tracer, Untraced):
            return self.spend(self._rng.randrange(200, 2000))
        state, bound = self._rng.randrange(6), self.tracer.active
        if bound:
            self.tracer.event(packets.mwait(state << 4, 1))
        self.tracer.event(packets.pwre(state, self._rng.randrange(3), self._rng.random() < 0.2))
        self.tracer.event(packets.exstop(bound), ip if bound else None)
        self.clock.sleep(self._rng.randrange(500, 5000))
        self.tracer.stream.time()
        self.tracer.event(packets.pwrx(state, state, self._rng.choice([1, 4, 8])))
