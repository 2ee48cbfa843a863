"""Real programs, on inputs that make them execute about as many instructions as asked for."""

import random
from subprocess import DEVNULL

from measure import Bench, Command

# Measured on Debian 12, and rounded down. The decoding table shows the true counts.
GZIP_INSTRUCTIONS_PER_WORD = 1250
PYTHON_INSTRUCTIONS_PER_ROUND = 3500
NODE_INSTRUCTIONS_PER_ROUND, NODE_INSTRUCTIONS_TO_START = 650, 150_000_000
CC1_INSTRUCTIONS_PER_FUNCTION, CC1_INSTRUCTIONS_TO_START = 16_000_000, 55_000_000
# To print the calls of each instruction of gzip.
PTSCOPE_INSTRUCTIONS_PER_INSTRUCTION = 8

PYTHON_SCRIPT = """
counts = {}
for n in range(%d):
    key = str(n * n %% 1009)
    counts[key] = counts.get(key, 0) + len(key)
print(sorted(counts.items())[:3])
"""

NODE_SCRIPT = """
const counts = new Map();
for (let n = 0; n < %d; n++) {
    const key = String(n * n %% 1009);
    counts.set(key, (counts.get(key) ?? 0) + key.length);
}
console.log([...counts].sort().slice(0, 3));
"""

C_FUNCTION = """
int function_%d(const int *values, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] > %d ? values[i] * 3 : values[i] / 7;
    return sum;
}
"""


def gzip(bench: Bench, instructions: float) -> Command:
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("etaoinshrdlu", k=rng.randrange(2, 10))) for _ in range(5000)]
    words = rng.choices(vocabulary, k=int(instructions / GZIP_INSTRUCTIONS_PER_WORD))
    (bench.scratch / "words.txt").write_text(" ".join(words))
    return ["gzip", "-c", "words.txt"]


def python3(bench: Bench, instructions: float) -> Command:
    rounds = instructions / PYTHON_INSTRUCTIONS_PER_ROUND
    (bench.scratch / "count.py").write_text(PYTHON_SCRIPT % rounds)
    return ["/usr/bin/python3", "-S", "count.py"]


def node(bench: Bench, instructions: float) -> Command:
    rounds = max(instructions - NODE_INSTRUCTIONS_TO_START, 0) / NODE_INSTRUCTIONS_PER_ROUND
    (bench.scratch / "count.js").write_text(NODE_SCRIPT % rounds)
    return ["node", "count.js"]


def cc1(bench: Bench, instructions: float) -> Command:
    count = max(int((instructions - CC1_INSTRUCTIONS_TO_START) / CC1_INSTRUCTIONS_PER_FUNCTION), 1)
    (bench.scratch / "unit.c").write_text("".join(C_FUNCTION % (n, n) for n in range(count)))
    compiler = bench.run(["gcc", "-print-prog-name=cc1"]).strip()
    return [compiler, "-quiet", "-nostdinc", "-O2", "unit.c", "-o", "/dev/null"]


def ptscope(bench: Bench, instructions: float) -> Command:
    """ptscope is traced because it is the only program at hand that has source lines."""
    traced = gzip(bench, instructions / PTSCOPE_INSTRUCTIONS_PER_INSTRUCTION)
    bench.run([bench.ptscope, "record", "--source=software", "-o", "gzip.trace", "--", *traced],
              stdout=DEVNULL)
    return [bench.ptscope, "script", "-i", "gzip.trace", "--call-trace", "--jobs=1"]
