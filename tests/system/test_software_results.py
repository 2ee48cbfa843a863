"""The tracer borrows registers between blocks. Random code must still compute what it would."""

import random
import shutil
from pathlib import Path

from tracing import TracingCase, about_the_tracer

BLOCKS = 4000
REGISTERS = [("al", "ax", "eax", "rax"), ("cl", "cx", "ecx", "rcx"), ("dl", "dx", "edx", "rdx")]

# None leaves the carry, zero or sign flag undefined. {a} and {b} are registers of any one width.
SCALAR = ["add {a}, {b}", "sub {a}, {b}", "adc {a}, {b}", "sbb {a}, {b}", "xor {a}, {b}",
          "or {a}, {b}", "test {a}, {b}", "cmp {a}, {b}", "inc {a}", "dec {a}", "neg {a}",
          "mov {a}, {b}", "xchg {a}, {b}", "xadd {a}, {b}", "rol {a}, 1", "rcl {a}, 1",
          "mov {a}, {memory}", "add {memory}, {a}", "sar {q}, 3", "mov ah, dl",
          "cmp {a}, {b}; shl {q}, cl", "test {a}, {b}; shl {q}, cl",
          "add dl, ch", "setc al", "sets dh", "cmovz {q}, {r}", "push {q}; pop {r}", "cmc",
          "jc 1f; not {a}; 1:", "jz 1f; inc {a}; 1:"]
VECTOR = ["movaps {x}, {y}", "paddq {x}, {y}", "movsd {x}, {y}", "movss {x}, {y}",
          "movhlps {x}, {y}", "movlhps {x}, {y}", "movq {x}, {q}", "movq {q}, {x}",
          "movlps {x}, {memory}", "movhps {x}, {memory}", "movups {x}, {memory}",
          "movups {memory}, {x}", "pinsrw {x}, eax, 4", "pshufd {x}, {y}, 0x4e"]
WIDE = ["vpaddq {u}, {v}, {u}", "vpxor {x}, {y}, {x}", "vmovups {u}, {memory}",
        "vinsertf128 {u}, {v}, {y}, 1", "vextractf128 {x}, {v}, 1", "vzeroupper"]

# rsi walks over random bytes, which each block reads and then replaces with its results.
STATE_SIZE = 128
LOAD = "mov rax, [rsi]; mov rcx, [rsi + 8]; mov rdx, [rsi + 16]; cmp rax, rcx; " \
       "movups xmm0, [rsi + 32]; movups xmm1, [rsi + 64]"
STORE = "mov [rsi], rax; mov [rsi + 8], rcx; mov [rsi + 16], rdx; " \
        "setc [rsi + 24]; setz [rsi + 25]; sets [rsi + 26]; " \
        "{move} [rsi + 32], {vector}0; {move} [rsi + 64], {vector}1; " \
        f"add rsi, {STATE_SIZE}; jmp 2f; 2:"


def random_instruction(rng, forms):
    width = rng.randrange(4)
    a, b, q, r = rng.choices(REGISTERS, k=4)
    x, y = rng.choices("01", k=2)
    return rng.choice(forms).format(a=a[width], b=b[width], q=q[3], r=r[3], memory="[rsi + 96]",
                                    x="xmm" + x, y="xmm" + y, u="ymm" + x, v="ymm" + y)


def random_program(rng, has_avx2):
    vector = VECTOR + WIDE * has_avx2
    store = STORE.format(move="v" * has_avx2 + "movups", vector="ymm" if has_avx2 else "xmm")
    lines = [".intel_syntax noprefix", ".globl _start", "_start: lea rsi, [state]"]
    for _ in range(BLOCKS):
        forms = rng.choice([SCALAR, vector, SCALAR + vector])
        lines += [LOAD, *(random_instruction(rng, forms) for _ in range(8)), store]
    size = BLOCKS * STATE_SIZE
    lines += [f"mov eax, 1; mov edi, 1; lea rsi, [state]; mov edx, {size}; syscall",
              "mov eax, 60; xor edi, edi; syscall", ".data", "state:"]
    lines += [f".quad {rng.choice([0, 2**64 - 1, rng.getrandbits(64), rng.getrandbits(64)])}"
              for _ in range(size // 8)]
    return "\n".join(lines) + "\n"


@about_the_tracer
class Results(TracingCase):
    def test_random_code(self):
        has_avx2 = " avx2 " in Path("/proc/cpuinfo").read_text()
        (self.dir / "random.s").write_text(random_program(random.Random(0), has_avx2))
        self.execute("gcc", "-static", "-nostdlib", "-no-pie", "random.s", "-o", "random")
        expected = self.execute("./random").stdout
        self.assertEqual(len(expected), BLOCKS * STATE_SIZE)
        for event in "intel_pt//u", "{intel_pt//u,instructions/aux-output,period=9999/uppp}":
            with self.subTest(event):
                got = self.record("./random", options=("-e", event)).stdout
                wrong = [at // STATE_SIZE for at in range(0, len(expected), STATE_SIZE)
                         if got[at:at + STATE_SIZE] != expected[at:at + STATE_SIZE]]
                self.assertEqual(wrong[:10], [], "these blocks computed something else")

    def test_a_bit_test_may_be_the_first_to_touch_a_page_of_the_stack(self):
        (self.dir / "bits.s").write_text("""
            .globl _start
            _start: mov $64, %ecx
            deeper: sub $4096, %rsp; bts %rcx, %rdi; loop deeper
                    mov $60, %eax; syscall\n""")
        self.execute("gcc", "-static", "-nostdlib", "-no-pie", "bits.s", "-o", "bits")
        self.assertEqual(self.assert_runs_as_untraced("./bits").returncode, 255)

    def test_a_hot_loop_in_node(self):
        if not shutil.which("node"):
            self.skipTest("node is not installed")
        self.assert_runs_as_untraced(
            "node", "-e", "let s = 0; for (let i = 0; i < 3e6; i++) s += i % 7; console.log(s)")
        self.assertEqual(self.ptscope("script", "--itrace=e").stdout, b"")
