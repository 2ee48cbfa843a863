"""What happens in the mock machine: threads run, and the kernel writes records and trace."""

import ctypes
import mmap
import struct
from collections import namedtuple

from ptgen.perfdata import c_string, record

from . import abi
from .calls import Calls

Thread = namedtuple("Thread", "pid tid cpu")


def read_tsc():
    """The recorder dates trace by the real counter, and a decoder takes times to lie near that."""
    code = bytes.fromhex("0f31 48c1e220 4809d0 c3")  # rdtsc; shl rdx, 32; or rax, rdx; ret
    page = mmap.mmap(-1, len(code), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code)
    return ctypes.CFUNCTYPE(ctypes.c_uint64)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()


class Kernel(Calls):
    """Call its methods with `lock` held."""

    def __init__(self, **options):
        self.time = read_tsc()
        super().__init__(**options)

    def tick(self):
        self.time += 10_000
        return self.time

    def watchers(self, thread):
        """The events that are on, and that see a thread."""
        return [event for event in self.events.values()
                if event.ring and event.is_on and event.cpu in (-1, thread.cpu)
                and event.tid in (-1, thread.tid)]

    def fields(self, event, thread, order, ip=0):
        values = {abi.IDENTIFIER: abi.words(event.id), abi.ID: abi.words(event.id),
                  abi.IP: abi.words(ip), abi.TID: abi.pair(thread.pid, thread.tid),
                  abi.TIME: abi.words(self.time),
                  abi.CPU: abi.pair(thread.cpu, 0), abi.PERIOD: abi.words(1)}
        return b"".join(values[bit] for bit in order if event.attr.sample_type & bit)

    def trailer(self, event, thread):
        return self.fields(event, thread, (abi.TID, abi.TIME, abi.ID, abi.CPU, abi.IDENTIFIER))

    def emit(self, event, thread, kind, body, misc=0):
        event.ring.add_record(record(kind, body + self.trailer(event, thread), misc))

    def announce(self, flag, thread, kind, body, misc=0):
        """Writes a record for each event that asked for its kind."""
        self.tick()
        for event in self.watchers(thread):
            if getattr(event.attr, flag):
                self.emit(event, thread, kind, body, misc)

    def execute(self, thread, name):
        for event in self.events.values():
            event.enabled |= event.tid == thread.tid and bool(event.attr.enable_on_exec)
        body = abi.pair(thread.pid, thread.tid) + c_string(name)
        self.announce("comm", thread, abi.RECORD_COMM, body, abi.MISC_COMM_EXEC)

    def map(self, thread, image):
        body = (abi.pair(thread.pid, thread.tid) + abi.words(image.start, image.size, image.offset)
                + struct.pack("<24xII", 5, 2) + c_string(str(image.path)))
        self.announce("mmap", thread, abi.RECORD_MMAP2, body, abi.MISC_USER)

    def trace(self, thread, data):
        """The thread runs once, and leaves this trace."""
        tracer, = (event for event in self.watchers(thread) if event.is_pt)
        self.emit(tracer, thread, abi.RECORD_ITRACE_START, abi.pair(thread.pid, thread.tid))
        self.tick()
        self.emit(tracer, thread, abi.RECORD_AUX,
                  abi.words(tracer.ring.add_trace(data), len(data), 0))

    def sample(self, thread, ip, choose):
        """Takes a sample of each event whose attr `choose` accepts."""
        self.tick()
        order = abi.IDENTIFIER, abi.IP, abi.TID, abi.TIME, abi.ID, abi.CPU, abi.PERIOD
        for event in self.watchers(thread):
            if choose(event.attr):
                body = self.fields(event, thread, order, ip)
                event.ring.add_record(record(abi.RECORD_SAMPLE, body, abi.MISC_USER))
