"""The little that the benchmark needs to know of a perf.data file."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

LOST, SAMPLE, MMAP2, LOST_SAMPLES, AUXTRACE = 2, 9, 10, 13, 71
DATA_SECTION_AT, MMAP2_PATH_AT = 40, 72


@dataclass
class Mapping:
    path: str
    address: int
    size: int
    offset: int


@dataclass
class Contents:
    trace: bytearray = field(default_factory=bytearray)
    mappings: list[Mapping] = field(default_factory=list)
    samples: int = 0
    lost: int = 0


def read_contents(path: Path) -> Contents:
    data, contents = path.read_bytes(), Contents()
    at, size = struct.unpack_from("<QQ", data, DATA_SECTION_AT)
    end = at + size
    while at < end:
        kind, size = struct.unpack_from("<I2xH", data, at)
        if kind == SAMPLE:
            contents.samples += 1
        elif kind == LOST:
            contents.lost += struct.unpack_from("<Q", data, at + 16)[0]
        elif kind == LOST_SAMPLES:
            # perf ends its file with the kernel's total, which the LOST records can fall short of.
            contents.lost = max(contents.lost, struct.unpack_from("<Q", data, at + 8)[0])
        elif kind == MMAP2:
            name = data[at + MMAP2_PATH_AT:at + size].partition(b"\0")[0].decode()
            contents.mappings.append(Mapping(name, *struct.unpack_from("<3Q", data, at + 16)))
        elif kind == AUXTRACE:
            length, = struct.unpack_from("<Q", data, at + 8)
            contents.trace += data[at + size:at + size + length]
            at += length
        at += size
    return contents
