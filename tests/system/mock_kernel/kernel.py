"""What happens in the mock machine: threads run, and the kernel writes records and trace."""

import ctypes
import mmap
import os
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
        self.running = {}  # by CPU
        self.last_traced = {}  # by event
        super().__init__(**options)

    def tick(self):
        self.time += 10_000
        return self.time

    def watchers(self, thread):
        """The events that are on, and that see a thread."""
        return [event for event in self.events.values()
                if event.ring and event.is_on and event.cpu in (-1, thread.cpu)
                and event.tid in (-1, thread.tid)]

    def tracer(self, thread):
        return next((event for event in self.watchers(thread) if event.is_pt), None)

    def wake(self, ring):
        for event in self.events.values():
            if event.ring is ring and event.pipe is not None:
                os.write(event.pipe, b"!")

    def fields(self, event, thread, order, ip=0):
        values = {abi.IDENTIFIER: abi.words(event.id), abi.ID: abi.words(event.id),
                  abi.IP: abi.words(ip), abi.TID: abi.pair(thread.pid, thread.tid),
                  abi.TIME: abi.words(self.time), abi.ADDR: abi.words(0),
                  abi.CPU: abi.pair(thread.cpu, 0), abi.PERIOD: abi.words(1)}
        return b"".join(values[bit] for bit in order if event.attr.sample_type & bit)

    def trailer(self, event, thread):
        return self.fields(event, thread, (abi.TID, abi.TIME, abi.ID, abi.CPU, abi.IDENTIFIER))

    def store(self, event, thread, data):
        """A loss is reported with the next record that fits. A ring wakes at each half."""
        ring = event.ring
        if ring.unreported_losses:
            body = abi.words(event.id, ring.unreported_losses) + self.trailer(event, thread)
            data = record(abi.RECORD_LOST, body) + data
        halves = ring[abi.DATA_HEAD] * 2 // ring.data_size
        if ring.add_record(data):
            ring.unreported_losses = 0
        else:
            ring.unreported_losses += 1
            event.lost += 1
        if ring[abi.DATA_HEAD] * 2 // ring.data_size != halves:
            self.wake(ring)

    def emit(self, event, thread, kind, body, misc=0):
        self.store(event, thread, record(kind, body + self.trailer(event, thread), misc))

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

    def switch(self, thread, other, misc):
        self.tick()
        for event in self.watchers(thread):
            if event.attr.context_switch and event.tid == -1:
                self.emit(event, thread, abi.RECORD_SWITCH_CPU_WIDE, abi.pair(*other[:2]), misc)
            elif event.attr.context_switch:
                self.emit(event, thread, abi.RECORD_SWITCH, b"", misc)

    def schedule(self, thread):
        """Puts a thread on its CPU, unless it is there."""
        previous = self.running.get(thread.cpu, Thread(0, 0, thread.cpu))
        if previous != thread:
            if tracer := self.tracer(previous):
                self.stop_tracer(tracer)
            self.switch(previous, thread, abi.MISC_SWITCH_OUT)
            self.switch(thread, previous, 0)
            self.running[thread.cpu] = thread
        tracer = self.tracer(thread)
        if not tracer or tracer in self.last_traced:
            return
        self.last_traced[tracer] = thread
        self.emit(tracer, thread, abi.RECORD_ITRACE_START, abi.pair(thread.pid, thread.tid))
        for counter, event in enumerate(self.aux_outputs(tracer)):
            if self.version >= (5, 16):
                self.emit(event, thread, abi.RECORD_AUX_OUTPUT_HW_ID, abi.words(counter))

    def aux_outputs(self, tracer):
        return [event for event in self.events.values()
                if event.leader is tracer and event.attr.aux_output]

    def stop_tracer(self, event, flags=0):
        """Only now does the reader learn of the trace that was written."""
        ring = event.ring
        if event not in self.last_traced or (ring.written == ring.published and not flags):
            return
        body = abi.words(ring.published, ring.written - ring.published, flags)
        ring.publish()
        self.tick()
        if not ring.overwrites:
            self.emit(event, self.last_traced[event], abi.RECORD_AUX, body)

    def trace(self, thread, data):
        """False if the trace was not stored: the tracer is off, or has just been turned off."""
        tracer = self.tracer(thread)
        if not tracer:
            return False
        ring, watermark = tracer.ring, tracer.attr.aux_watermark
        self.last_traced[tracer] = thread
        stored = ring.add_trace(data)
        if not stored:
            self.stop_tracer(tracer, abi.AUX_TRUNCATED)
            tracer.enabled = False
            self.wake(ring)
        elif watermark and ring.written - ring[abi.AUX_TAIL] >= watermark:
            self.stop_tracer(tracer)
            self.wake(ring)
        return stored

    def sample(self, thread, ip, choose):
        """Takes a sample of each event whose attr `choose` accepts."""
        self.tick()
        order = (abi.IDENTIFIER, abi.IP, abi.TID, abi.TIME, abi.ADDR, abi.ID, abi.CPU, abi.PERIOD)
        for event in self.watchers(thread):
            if choose(event.attr):
                body = self.fields(event, thread, order, ip)
                if event.attr.sample_type & abi.AUX:
                    trace = event.ring.last_trace(event.attr.aux_sample_size)
                    body += abi.words(len(trace)) + trace
                self.store(event, thread, record(abi.RECORD_SAMPLE, body, abi.MISC_USER))

    def exit(self, thread):
        if tracer := self.tracer(thread):
            self.stop_tracer(tracer)
        body = abi.pair(thread.pid, 1) + abi.pair(thread.tid, 1) + abi.words(self.time)
        self.announce("task", thread, abi.RECORD_EXIT, body)
        for event in self.events.values():
            if event.tid == thread.tid:
                self.hang_up(event)
