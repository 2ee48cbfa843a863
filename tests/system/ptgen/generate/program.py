"""Random code, and a skeleton of a kernel. Only its control flow has a meaning.

Every cycle in the code holds a branch that needs a packet, so an address names one place between
two packets.
"""

from dataclasses import dataclass

from .. import image

PLAIN = ["nop", "push rbx", "add eax, 1", "mov rax, [rbx+rcx*8+0x1234]", "lea rdi, [rip+64]",
         "movabs rax, 0x8202820282028202", "rep movsb", "lock xadd [rdi], esi", "endbr64",
         "vpaddd ymm1, ymm2, [rax]", "vpxord zmm1{k1}, zmm2, zmm3", "pshufb xmm0, xmm1",
         "fld qword ptr [rsp]", "nop word ptr cs:[rax+rax*1+0x100]", "cmp word ptr [rdx], 0x1234"]
CONDITIONS = ["jz", "jne", "jb", "jg", "{disp32} js", ".byte 0xf2; jo"]


@dataclass
class Instruction:
    """`kind` names the method of Cpu that executes it."""

    kind: str
    targets: list
    atomic: bool  # nothing may come between it and the instruction before
    size: int = 0


class Program:
    def __init__(self, rng, plan, name):
        self._rng, self._plan, self._name = rng, plan, name
        self._lines, self._listed = [], []
        self._label_count = 0
        self.functions = [f"{name}_{n}" for n in range(rng.randrange(3, 10))]
        self.image = None
        self.instructions = {}  # by offset, as are their targets

    def offset(self, label):
        return self.image.labels[label] - self.image.start

    def build(self, folder, start):
        self._label(f"i{len(self._listed)}")
        self.image = image.build(folder / self._name, "\n".join(self._lines), start)
        for number, instruction in enumerate(self._listed):
            offset = self.offset(f"i{number}")
            instruction.size = self.offset(f"i{number + 1}") - offset
            instruction.targets = [self.offset(label) for label in instruction.targets]
            self.instructions[offset] = instruction
        return self

    def _add(self, kind, text, *targets, atomic=False):
        self._lines.append(f"i{len(self._listed)}: {text}")
        self._listed.append(Instruction(kind, list(targets), atomic))

    def _direct(self, kind, mnemonic, target, atomic=False):
        self._add(kind, f"{mnemonic} {target}", target, atomic=atomic)

    def _new_label(self):
        self._label_count += 1
        return f"l{self._label_count}"

    def _label(self, name):
        self._lines.append(f"{name}:")

    def _symbol(self, name):
        self._lines.append(f".globl {name}; .type {name}, @function; {name}:")

    def _plain(self):
        for _ in range(self._rng.choice([1, 1, 2, 3, 9])):
            self._add("plain", self._rng.choice(PLAIN))

    def _transaction(self):
        skip, fallback = self._new_label(), self._new_label()
        self._direct("xbegin", "xbegin", fallback)
        self._direct("conditional", "jz", skip)
        self._plain()
        self._label(skip)
        self._add("xend", "xend")
        self._label(fallback)

    def _call_to_next(self):
        label = self._new_label()
        self._direct("jump", "call", label)
        self._label(label)
        self._add("plain", "pop rax")

    def _piece(self, earlier, later, callees):
        """One random piece of a function. Only conditional jumps go back."""
        rng, plan = self._rng, self._plan
        condition, callee = rng.choice(CONDITIONS), rng.choice(callees or [None])
        choices = [
            (6, self._plain),
            (4, lambda: self._direct("conditional", condition, rng.choice(later))),
            (2, lambda: self._direct("conditional", condition, rng.choice(earlier))),
            (1, lambda: self._direct("jump", "jmp", later[0])),
            (1, lambda: self._add("indirect_jump", rng.choice(["jmp rax", "notrack jmp [rdx]"]),
                                  *later)),
            (0.3, self._call_to_next),
            (4 * bool(callees), lambda: self._direct("call", "call", callee)),
            (2 * bool(callees), lambda: self._add("indirect_call", "call [rbx+8]")),
            (0.3, lambda: self._direct("call", "call", f"{self._name}_recurse")),
            (1.0 * ("ptwrite" in plan), lambda: self._add("ptwrite", "ptwrite rax")),
            (1.0 * ("tsx" in plan), self._transaction),
            (0.4 * ("emulated_ptwrite" in plan),
             lambda: self._direct("call", "call", f"{self._name}_ptwrite")),
            *self._special_pieces()]
        weights, actions = zip(*choices)
        rng.choices(actions, weights)[0]()

    def _special_pieces(self):
        return [(1, lambda: self._add("syscall", "syscall"))]

    def _function(self, name, callees):
        rng = self._rng
        labels = [self._new_label() for _ in range(rng.randrange(3, 12))]
        self._symbol(name)
        for number, label in enumerate(labels[:-1], 1):
            self._label(label)
            self._piece(labels[:number], labels[number:], callees)
        self._label(labels[-1])
        if callees and rng.random() < 0.1:
            self._direct("conditional", "jz", rng.choice(callees))
        if callees and rng.random() < 0.15:
            self._direct("jump", "jmp", rng.choice(callees))
        else:
            self._add("ret", rng.choice(["ret", "ret", "rep ret", "ret 8"]))
        self._lines.append(f".size {name}, . - {name}")

    def _recursion(self):
        name, bottom = f"{self._name}_recurse", self._new_label()
        self._symbol(name)
        self._direct("recursion_guard", "jz", bottom)
        self._direct("call", "call", name)
        self._label(bottom)
        self._add("ret", "ret")

    def _ptwrite_emulation(self):
        """As perf-intel-pt(1) has it: a jump over a signature, then a branch for each bit."""
        self._symbol(f"{self._name}_ptwrite")
        label = self._new_label()
        self._add("jump", f'jmp {label}; ud2; .ascii "perf,ptwrite  "', label)
        for _ in range(64):
            self._label(label)
            label = self._new_label()
            self._direct("conditional", "jc", label, atomic=True)
        self._label(label)
        self._add("ret", "ret")

    def write(self):
        for number, name in enumerate(self.functions, 1):
            self._function(name, self.functions[number:])
        self._recursion()
        if "emulated_ptwrite" in self._plan:
            self._ptwrite_emulation()
        return self


class Executable(Program):
    def write(self):
        self._symbol("main")
        for name in self.functions[:2]:
            self._direct("call", "call", name)
        self._add("indirect_call", "call rax")
        self._add("syscall", "syscall")
        self._direct("jump", "jmp", "main")
        return super().write()


class Kernel(Program):
    def _special_pieces(self):
        return [(1, lambda: self._add("toggle_interrupts", self._rng.choice(["cli", "sti"])))]

    def _fixed(self, name, *lines):
        """Each line is a label, or a kind and its text, whose last word may be a target."""
        self._symbol(name)
        for line in lines:
            kind, _, text = line.partition(" ")
            if text:
                self._add(kind, text, *text.split()[1:], atomic=kind != "mwait")
            else:
                self._label(line.rstrip(":"))

    def write(self):
        # perf knows by this function's name that a switch is being recorded.
        traced = self._plan.setup.switches == "sched_switch"
        recorder = "perf_trace_sched_switch" if traced else "__perf_event_task_sched_out"
        self._fixed("entry_SYSCALL_64", "plain swapgs", f"call call {self.functions[-2]}",
                    "serve_syscall nop", "reschedule jz to_user", "call call __schedule",
                    "to_user:", "sysret sysretq")
        self._fixed("asm_common_interrupt", f"call call {self.functions[-3]}",
                    "reschedule jz resume", "call call __schedule", "resume:", "iret iretq")
        self._fixed("__schedule", f"call call {recorder}", "call call __switch_to_asm",
                    "call call finish_task_switch", "ret ret")
        self._fixed(recorder, "plain nop", "switch_out nop", "ret ret")
        self._fixed("__switch_to_asm", "plain nop", "switch_to jmp __switch_to")
        self._fixed("__switch_to", "plain nop", "ret ret")
        self._fixed("finish_task_switch", "switch_in nop", "ret ret")
        self._fixed("ret_from_fork", "call call finish_task_switch", "iret iretq")
        self._fixed("do_idle", "mwait mwait", "reschedule jz do_idle", "call call __schedule",
                    "jump jmp do_idle")
        return super().write()
