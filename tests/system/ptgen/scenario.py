"""Turns a scenario file into a recording and its expected outputs.

`python3 -m ptgen.scenario FILE FOLDER` leaves the recording in FOLDER, to look at by hand.
"""

import ast
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from . import image
from .recording import Recording, Setup
from .timeline import FIRST_TASK, Timeline

USER_TEXT = 0x401000
MODULE_TEXT = 0xffffffffc0000000
PERF_DIFFERS = "perf differs:"


def sections(text):
    """Yields the words of each section's heading, and its lines."""
    _, *parts = re.split(r"^== (.*)\n", text, flags=re.MULTILINE)
    for heading, body in zip(parts[::2], parts[1::2]):
        yield shlex.split(heading), body.splitlines()


def statements(lines):
    for line in lines:
        yield from filter(None, map(str.strip, line.partition("#")[0].split(";")))


@dataclass
class Check:
    """A `script` command line, and what it must print, spacing aside."""

    arguments: list
    expected: list
    perf_differs: str

    def summarise(self, output):
        return [" ".join(line.split()) for line in output.splitlines() if line.strip()]


class InstructionCheck(Check):
    """Expects one word for each instruction or trace error."""

    def summarise(self, output):
        return [re.sub(r".* code (\d+):.*", r"error\1", line) for line in super().summarise(output)]


class Scenario:
    """Builds everything in `folder`, where `perf.data` is then the recording."""

    def __init__(self, text, folder):
        self.folder = folder
        self.images, self.labels, self.checks = {}, {}, []
        self._modules = []
        self._has_kcore = False
        self._setup = Setup(threads=[FIRST_TASK.tid])
        for (kind, *words), lines in sections(text):
            getattr(self, f"_read_{kind}")(lines, *words)

    def _expand(self, text):
        """Replaces {label} with its address, and {folder} with the folder's path."""
        names = {"folder": self.folder, **{key: f"{value:x}" for key, value in self.labels.items()}}
        return text.format(**names)

    def _read_setup(self, lines):
        for statement in statements(lines):
            name, value = statement.split(None, 1)
            if name == "terms":
                terms = (term.partition("=") for term in value.split(","))
                self._setup.terms = {key: int(number or "1") for key, _, number in terms}
            elif name == "cpus":
                self._setup.cpus, self._setup.threads = int(value), []
            elif isinstance(getattr(self._setup, name), str):
                setattr(self._setup, name, self._expand(value))
            else:
                setattr(self._setup, name, ast.literal_eval(value))

    def _add_image(self, name, lines, start, elf_class=64):
        built = image.build(self.folder / name, "\n".join(lines), start, elf_class, self.labels)
        self.images[name] = built
        self.labels.update(built.labels)
        return built

    def _read_code(self, lines, name="program", start=hex(USER_TEXT), elf_class="64"):
        self._add_image(name, lines, int(start, 0), int(elf_class))

    def _read_kernel(self, lines, source="kcore"):
        self._setup.kernel = True
        self._has_kcore = {"kcore": True, "vmlinux": False}[source]
        self._add_image("vmlinux", lines, image.KERNEL_TEXT)

    def _read_module(self, lines, name):
        start = MODULE_TEXT + 16 * image.PAGE * len(self._modules)
        self._modules.append(self._add_image(f"{name}.ko", lines, start))

    def _read_file(self, lines, name):
        (self.folder / name).write_text(self._expand("\n".join(lines).strip() + "\n"))

    def _read_trace(self, lines):
        recording = Recording(self._setup)
        timeline = Timeline(recording, self.images, self.labels)
        listed = list(statements(lines))
        if not any(statement.startswith("mmap ") for statement in listed):
            user = [name for name, built in self.images.items() if not built.start >> 63]
            listed[:0] = ["comm program", *(f"mmap {name}" for name in user)]

        path = self.folder / "perf.data"
        if kernel := self.images.get("vmlinux"):
            if self._has_kcore:
                image.write_kcore(path / "kcore_dir", kernel, self._modules)
                path /= "data"
            recording.kernel_mmap(kernel.start, kernel.size)
            for module in self._modules:
                recording.kernel_mmap(module.start, module.size, f"[{module.path.stem}]")

        for statement in listed:
            timeline.run(statement)
        timeline.finish()
        recording.write(path)

    @staticmethod
    def _split_reason(lines):
        lines = [line for line in lines if line.strip() and not line.startswith("#")]
        if lines and lines[0].startswith(PERF_DIFFERS):
            return lines[1:], lines[0].removeprefix(PERF_DIFFERS).strip()
        return lines, ""

    def _read_script(self, lines, *arguments):
        lines, reason = self._split_reason(lines)
        expected = [" ".join(self._expand(line).split()) for line in lines]
        self.checks.append(Check([self._expand(word) for word in arguments], expected, reason))

    def _read_executed(self, lines, *arguments):
        lines, reason = self._split_reason(lines)
        expected = [word if word.startswith("error") else f"{self.labels[word]:x}"
                    for line in lines for word in line.split()]
        arguments = ["--itrace=i1ie", "-F", "ip", *map(self._expand, arguments)]
        self.checks.append(InstructionCheck(arguments, expected, reason))


if __name__ == "__main__":
    scenario_file, output = Path(sys.argv[1]), Path(sys.argv[2]).resolve()
    output.mkdir()
    for check in Scenario(scenario_file.read_text(), output).checks:
        print("script", shlex.join(check.arguments))
