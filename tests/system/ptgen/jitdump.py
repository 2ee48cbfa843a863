"""Writes the file in which a JIT compiler keeps its code for perf, with TSC timestamps."""

import struct

MAGIC, X86_64, ARCH_TIMESTAMP, CODE_LOAD = 0x4a695444, 62, 1, 0


def append(path, task, tsc, name, address, code):
    if not path.exists():
        path.write_bytes(struct.pack("<6I2Q", MAGIC, 1, 40, X86_64, 0, task.pid, tsc,
                                     ARCH_TIMESTAMP))
    unique_index = path.stat().st_size
    body = struct.pack("<II4Q", *task, address, address, len(code), unique_index)
    body += name.encode() + b"\0" + code
    with path.open("ab") as file:
        file.write(struct.pack("<IIQ", CODE_LOAD, 16 + len(body), tsc) + body)
