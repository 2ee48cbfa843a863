"""Builds code with `as` and `ld`, and presents it as a program or as a recorded kernel."""

import struct
import subprocess
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

PAGE = 4096
KERNEL_TEXT = 0xffffffff81000000

# A row of readelf's table.
Symbol = namedtuple("Symbol", "number value size type binding visibility section name")


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          check=False)
    if done.returncode:
        raise ValueError(f"{command[0]} failed: {done.stderr}")
    return done.stdout


@dataclass
class Image:
    path: Path
    start: int
    offset: int
    code: bytes
    labels: dict  # every label's address, by name
    functions: list  # the names of those that are symbols in the file

    @property
    def size(self):
        return len(self.code) + -len(self.code) % PAGE


def build(path, source, start, elf_class=64, outside=None):
    """Assembles `source` (Intel syntax) into an ELF file whose code starts at `start`.

    Global labels become its symbols. `outside` gives the addresses of other images' labels.
    """
    text, unit = path.with_name(path.name + ".s"), path.with_name(path.name + ".o")
    text.write_text(f".intel_syntax noprefix\n.text\n{source}\n")
    run("as", f"--{elf_class}", "-o", unit, text)
    rows = [line.split() for line in run("readelf", "--symbols", "--wide", unit).splitlines()]
    symbols = [Symbol(*row) for row in rows[3:] if len(row) == len(Symbol._fields)]
    imports = [f"--defsym={symbol.name}={outside[symbol.name]:#x}"
               for symbol in symbols if symbol.section == "UND"]
    run("ld", "-m", "elf_x86_64" if elf_class == 64 else "elf_i386", f"-Ttext={start:#x}",
        f"--entry={start:#x}", *imports, "-o", path, unit)
    defined = [symbol for symbol in symbols if symbol.section.isdigit()]
    labels = {symbol.name: start + int(symbol.value, 16) for symbol in defined}
    functions = [symbol.name for symbol in defined if symbol.binding == "GLOBAL"]
    run("objcopy", f"--dump-section=.text={unit}", "--strip-all",
        *(f"--keep-symbol={name}" for name in functions), path)
    code = unit.read_bytes()
    text.unlink()
    unit.unlink()
    return Image(path, start, path.read_bytes().index(code, PAGE), code, labels, functions)


def write_kcore(folder, kernel, modules=()):
    """Writes what `perf record --kcore` copies from /proc. A module is named after its file."""
    folder.mkdir(parents=True)
    images = [kernel, *modules]
    core, x86_64, load, read_write_execute = 4, 62, 1, 7
    head = struct.pack("<4s3B9xHHIQQQI6H", b"\x7fELF", 2, 1, 1, core, x86_64, 1, 0, 64, 0, 0, 64,
                       56, len(images), 0, 0, 0)
    contents = b""
    for image in images:
        head += struct.pack("<II6Q", load, read_write_execute, PAGE + len(contents), image.start,
                            0, image.size, image.size, PAGE)
        contents += image.code.ljust(image.size, b"\xcc")
    (folder / "kcore").write_bytes(head.ljust(PAGE, b"\0") + contents)

    symbols = [f"{kernel.start:016x} T {name}" for name in ("_text", "_stext")]
    symbols += [f"{kernel.labels[name]:016x} T {name}" for name in kernel.functions]
    symbols.append(f"{kernel.start + kernel.size:016x} T _etext")
    symbols += [f"{module.labels[name]:016x} t {name}\t[{module.path.stem}]"
                for module in modules for name in module.functions]
    (folder / "kallsyms").write_text("".join(f"{line}\n" for line in symbols))
    (folder / "modules").write_text("".join(
        f"{module.path.stem} {module.size} 0 - Live {module.start:#x}\n" for module in modules))
