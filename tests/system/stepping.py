"""What the real processor executes, by ptrace's single steps, and random programs to try it on."""

import ctypes
import os
import signal

TRACEME, PEEKTEXT, PEEKUSER, SINGLESTEP, GETSIGINFO = 0, 1, 3, 9, 0x4202
RIP_OFFSET = 16 * 8
STEP_CODES = 1, 2  # TRAP_BRKPT after a system call, and otherwise TRAP_TRACE
REP_PREFIXES, STRING_OPCODES = (0xf2, 0xf3), range(0xa4, 0xb0)


def single_step(program):
    """The addresses that retire, or None where ptrace is forbidden. Signals need handlers."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.restype, ptrace.argtypes = ctypes.c_long, [ctypes.c_long] * 4
    pid = os.fork()
    if pid == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if ptrace(TRACEME, 0, 0, 0) == 0:
            os.execv(program, [program])
        os._exit(1)
    if not os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
        return None

    addresses, delivered, info = [], 0, (ctypes.c_int * 32)()
    while True:
        ip = ptrace(PEEKUSER, pid, RIP_OFFSET, 0)
        code = ptrace(PEEKTEXT, pid, ip, 0)
        ptrace(SINGLESTEP, pid, 0, delivered)
        if not os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
            return [*addresses, ip]
        if delivered:  # it has stopped again before the handler's first instruction
            delivered = 0
            continue
        ptrace(GETSIGINFO, pid, 0, ctypes.addressof(info))
        is_step = info[0] == signal.SIGTRAP and info[2] in STEP_CODES
        delivered = 0 if is_step else info[0]
        has_moved = ptrace(PEEKUSER, pid, RIP_OFFSET, 0) != ip
        # The processor stops after each iteration of a string instruction.
        repeats = code & 0xff in REP_PREFIXES and code >> 8 & 0xff in STRING_OPCODES
        if has_moved or (is_step and not repeats):
            addresses.append(ip)


PRELUDE = """
.intel_syntax noprefix
.globl _start
_start:
    mov eax, 131; lea rdi, [signal_stack]; xor esi, esi; syscall
.irp number, 4, 5, 8, 10, 11
    mov eax, 13; mov edi, \\number; lea rsi, [fault_action]; xor edx, edx; mov r10d, 8; syscall
.endr
    mov eax, 13; mov edi, 14; lea rsi, [tick_action]; syscall
    mov eax, 38; xor edi, edi; lea rsi, [timer]; syscall
    mov eax, 39; syscall; mov r14, rax
    mov r15d, {rounds}
1:  call function_0; dec r15d; jnz 1b
    mov [scratch], rbx; mov eax, 1; mov edi, 1; lea rsi, [scratch]; mov edx, 8; syscall
    mov eax, 231; xor edi, edi; syscall

# It goes on at R13, and mixes what it saw of the registers into the result in RBX.
on_fault:
    mov rax, [rdx + 168]; add rax, [rdx + 144]; add rax, [rdx + 152]; add [rdx + 128], rax
    mov rax, [rdx + 80]; mov [rdx + 168], rax
    ret
fault_restorer: mov eax, 15; syscall
on_tick: inc qword ptr [ticks]; ret
tick_restorer: mov eax, 15; syscall
tick_end:

.data
signal_stack: .quad stack, 0, 65536
fault_action: .quad on_fault, 0x4c000004, fault_restorer, 0
tick_action: .quad on_tick, {tick_flags}, tick_restorer, 0
timer: .quad 0, {period}, 0, {period}
ticks: .quad 0
scratch: .fill 64
stack: .fill 65536
.text
"""

STIR = "imul rbx, rbx, 1103515245; add rbx, 12345; ror rbx, 29"
FAULTS = ["mov rdx, [0]", "ud2", "int3", "xor ecx, ecx; div rcx", "call [0]", "jmp [rax * 8 + 1]",
          "xor edx, edx; call rdx; nop", "hlt", "mov edx, 8; push [rdx]",
          "mov eax, 62; mov rdi, r14; mov esi, 10; syscall"]


def random_statement(rng, label, callees, depth):
    """RBX is the program's whole state, and decides every branch."""
    def body():
        return "; ".join(random_statement(rng, label, callees, depth + 1)
                         for _ in range(rng.randrange(1, 3)))

    a, b, c = next(label), next(label), next(label)
    callee = rng.choice(callees) if callees else "leaf"
    condition = rng.choice("z nz c nc s ns o no p np l g le ge a be".split())
    plain = [
        lambda: STIR,
        lambda: f"call {callee}",
        lambda: f"lea rax, [{callee}]; call rax",
        lambda: f"call {a}; {a}: pop rax; add rbx, rax",
        lambda: "push rbx; call pops_argument",
        lambda: "lea rdi, [scratch]; mov ecx, ebx; and ecx, 3; rep stosb",
        lambda: "mov eax, 110; syscall; add rbx, rcx",
        lambda: "add [rip + scratch + 8], rbx; adc rbx, [rip + scratch + 8]",
        lambda: f"lea r13, [{a}]; mov r12, rsp; movzx eax, bl; mov ecx, 5; "
                f"{rng.choice(FAULTS)}; {a}: mov rsp, r12",
    ]
    nested = [
        lambda: f"{STIR}; cmp bl, bh; j{condition} {a}; {body()}; {a}:",
        lambda: f"cmp bh, bl; jmp {a}; {a}: j{condition} {b}; {b}: adc rbx, 1",
        lambda: f"push rbp; mov ebp, 3; {a}: {body()}; dec ebp; jnz {a}; pop rbp",
        lambda: f"mov ecx, ebx; and ecx, 31; jrcxz {b}; {a}: add rbx, rcx; loop {a}; {b}:",
        lambda: f"mov ecx, ebx; and ecx, 63; {a}: rol rbx, 1; dec ecx; jns {a}",
        lambda: f"lea rax, [{a}]; lea rcx, [{b}]; test bl, {rng.choice([4, 31])}; cmovz rax, rcx; "
                f"{rng.choice(['jmp rax', 'push rax; ret'])}; "
                f"{a}: {body()}; jmp {c}; {b}: {STIR}; {c}:",
        lambda: f"lea rax, [{a}]; push rax; ret; {a}:",
    ]
    return rng.choice(plain + nested * (depth < 2))()


def random_program(rng, rounds, tick_us=0):
    """Assembly for a static program, which prints 8 bytes that depend on all that it did."""
    label = (f".L{number}" for number in range(10 ** 6))
    names = [f"function_{number}" for number in range(5)]
    lines = [PRELUDE.format(rounds=rounds, period=tick_us,
                            tick_flags=rng.choice([0x14000000, 0x1c000000])),
             f"leaf: {STIR}; ret", "pops_argument: add rbx, [rsp + 8]; ret 8"]
    for number, name in enumerate(names):
        statements = [random_statement(rng, label, names[number + 1:], 0) for _ in range(8)]
        lines += [f"{name}:", *statements, "ret"]
    return "\n".join(lines) + "\n"
