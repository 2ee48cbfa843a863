"""However a recording is damaged, neither threads nor fast paths change a byte of the output.

PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few.
"""

import os
import random

from harness import SANITIZED, Case
from ptgen.generate import generate

QUICK_SEEDS = "0-1" if SANITIZED else "0-5"
# These have a time before the clock's start, a step where the flow was not, and a broken format.
RARE_SEEDS = [1070, 2148, 2058]
COPIES = 3 if SANITIZED else 6
COMMANDS = [
    ("script", "--itrace=i1ibxwpoIe", "--ns", "-F", "+flags,+addr"),
    ("script", "--itrace=cre", "-F", "+callindent", "--show-task-events"),
    ("report", "--itrace=i1i", "--sort", "pid,sym", "-n"),
    ("profile", "--json"),
]
PARALLEL = [("--jobs", "3", "--chunk-size", "1"), ("--jobs", "2", "--chunk-size", "300")]


def damage(rng, data):
    """Anywhere after the header: in the trace, the sideband or the features."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 3, 20])):
        start = rng.randrange(104, len(data))
        size = min(rng.choice([1, 2, 8, 100]), len(data) - start)
        other = rng.randrange(len(data) - size + 1)
        data[start:start + size] = rng.choice([
            bytes(size), rng.randbytes(size), data[other:other + size],
            bytes(byte ^ 1 << rng.randrange(8) for byte in data[start:start + size])])
    return data[:rng.randrange(len(data) // 2, len(data))] if rng.random() < 0.2 else data


class Damaged(Case):
    def check_seed(self, seed):
        generate(seed, self.dir)
        path = self.dir / "perf.data"
        path = path / "data" if path.is_dir() else path
        whole = path.read_bytes()
        outputs = {self.ptscope(*COMMANDS[0]).stdout}
        rng = random.Random(seed)
        for copy in range(COPIES):
            path.write_bytes(damage(rng, whole))
            outputs.add([self.check_command(command, copy) for command in COMMANDS][0])
        self.assertGreater(len(outputs - {b""}), 1, "no damage showed")

    def check_command(self, command, copy):
        alone = self.ptscope(*command, "--jobs", "1", status=None)
        self.assertIn(alone.returncode, (0, 1), alone.stderr)
        self.assertNotIn(b"Sanitizer", alone.stderr)
        for options in PARALLEL:
            self.assert_same_text(self.ptscope(*command, *options, status=alone.returncode).stdout,
                                  alone.stdout, f"copy {copy}: {' '.join(command + options)}")
        slow = self.ptscope(*command, "--jobs", "1", status=alone.returncode,
                            env=self.without_fast_paths())
        self.assert_same_text(alone.stdout, slow.stdout, f"copy {copy}: without fast paths")
        return alone.stdout


first, _, last = os.environ.get("PTSCOPE_SEEDS", QUICK_SEEDS).partition("-")
for number in [*range(int(first), int(last or first) + 1), *([] if SANITIZED else RARE_SEEDS)]:
    setattr(Damaged, f"test_{number:04}", lambda self, seed=number: self.check_seed(seed))
