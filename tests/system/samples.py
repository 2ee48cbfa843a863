"""Recordings of plain samples at chosen addresses, which ask perf and ptscope for their names."""

import re
import struct
from pathlib import Path

from harness import Case
from ptgen import perfdata
from ptgen.perfdata import c_string, header_string, padded, record
from ptgen.recording import (COMM, EXIT, FORK, KSYMBOL, MISC_KERNEL, MISC_USER, MMAP, MMAP2, SAMPLE,
                             Task)

FEATURE_BUILD_ID = 2
MISC_MMAP_BUILD_ID, MISC_BUILD_ID_SIZE = 1 << 14, 1 << 15
# Above any real pid, so that perf finds no such process on this machine.
MAIN = Task(5000000, 5000000)
BASE = 0x7f0000000000
FIELDS = ("-F", "comm,pid,tid,ip,sym,symoff,dso")


def build_id_table(entries):
    """The feature that maps each (path, is_kernel) to its build id, given in hexadecimal."""
    table = b""
    for (path, is_kernel), text in entries.items():
        raw = bytes.fromhex(text)
        body = struct.pack("<i20sB3x", -1, raw, len(raw)) + padded(c_string(str(path)), 64)
        table += record(0, body, MISC_BUILD_ID_SIZE | (MISC_KERNEL if is_kernel else MISC_USER))
    return table


class Samples:
    """Each record is a nanosecond later than the one before."""

    def __init__(self, release="6.1.0-elsewhere"):
        self.file = perfdata.File()
        self.file.events.append(perfdata.Event("cycles", perfdata.TYPE_HARDWARE, 0,
                                               {"ip", "tid", "time"}, ids=[1]))
        self.file.features[perfdata.FEATURE_OSRELEASE] = header_string(release)
        self.file.features[perfdata.FEATURE_ARCH] = header_string("x86_64")
        self.build_ids = {}
        self.time = 0

    def _add(self, kind, body, task, misc):
        self.time += 1
        body += struct.pack("<iiQ", *task, self.time)
        self.file.add(self.time, 0, record(kind, body, misc))

    def comm(self, name, task=MAIN, misc=0):
        self._add(COMM, struct.pack("<ii", *task) + c_string(name), task, misc)

    def fork(self, parent, child, misc=0, kind=FORK):
        body = struct.pack("<iiiiQ", child.pid, parent.pid, child.tid, parent.tid, self.time + 1)
        self._add(kind, body, parent, misc)

    def exit(self, task):
        self.fork(task, task, kind=EXIT)

    def mmap(self, path, start, size, offset=0, task=MAIN, build_id="", protection=5):
        raw, private = bytes.fromhex(build_id), 2
        body = struct.pack("<iiQQQB3x20sII", *task, start, size, offset, len(raw), raw,
                           protection, private)
        self._add(MMAP2, body + c_string(str(path)), task,
                  MISC_USER | (MISC_MMAP_BUILD_ID if raw else 0))

    def kernel_mmap(self, path, start, size, offset=0):
        body = struct.pack("<iiQQQ", -1, 0, start, size, offset) + c_string(str(path))
        self._add(MMAP, body, Task(-1, 0), MISC_KERNEL)

    def ksymbol(self, name, start, size, removed=False):
        bpf = 1
        self._add(KSYMBOL, struct.pack("<QIHH", start, size, bpf, removed) + c_string(name), MAIN,
                  MISC_KERNEL)

    def at(self, addresses, task=MAIN):
        for address in addresses:
            self._add(SAMPLE, struct.pack("<Q", address), task,
                      MISC_KERNEL if address >> 63 else MISC_USER)

    def write(self, path):
        if self.build_ids:
            self.file.features[FEATURE_BUILD_ID] = build_id_table(self.build_ids)
        path.write_bytes(self.file.encode(b""))


class SampleCase(Case):
    def compare(self, samples, *options):
        """The text that perf and ptscope must both print."""
        samples.write(self.dir / "perf.data")
        return self.assert_script_matches_perf(*FIELDS, *options).decode()

    def ours(self, samples, *options):
        samples.write(self.dir / "perf.data")
        return self.ptscope("script", *FIELDS, *options).stdout.decode()

    def assemble(self, name, source, *link_options):
        """Links `source`, in AT&T syntax and with no C library, into the scratch folder."""
        (self.dir / "unit.s").write_text(source + "\n")
        self.execute("as", "-o", "unit.o", "unit.s")
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.execute("ld", *link_options, "-o", path, "unit.o")
        return path

    def place(self, source, destination):
        destination = self.dir / destination
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_bytes(Path(source).read_bytes())


def function(name, size=16):
    return f'.globl "{name}"; .type "{name}",@function; "{name}": .fill {size},1,0x90; ' \
           f'.size "{name}",{size}\n'


def names(text):
    """The symbols in lines of FIELDS, without their offsets."""
    return re.findall(r"^ *\S+ +\S+ +[0-9a-f]+ (.*?)(?:\+0x[0-9a-f]+)? \(", text, re.MULTILINE)


def dsos(text):
    return re.findall(r" \(([^()]*)\)$", text, re.MULTILINE)
