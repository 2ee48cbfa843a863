"""The system calls: what the kernel accepts, and the state that it keeps."""

import errno
import os
import socket
import struct
import threading
from dataclasses import dataclass

from . import abi
from .ring import Ring

REQUEST = struct.Struct("<5q")

# The version that first knew each attr field.
NEW_FIELDS = {"mmap2": (3, 16), "comm_exec": (3, 16), "context_switch": (4, 3), "ksymbol": (5, 1),
              "bpf_event": (5, 1), "aux_output": (5, 4), "aux_sample_size": (5, 5),
              "text_poke": (5, 9), "aux_action": (6, 13)}


def require(condition, number=errno.EINVAL):
    if not condition:
        raise OSError(number, "refused by the mock")


def is_power_of_two(number):
    return number > 0 and not number & (number - 1)


@dataclass(eq=False)
class Event:
    id: int
    attr: abi.Attr
    tid: int
    cpu: int
    leader: "Event"
    enabled: bool
    ring: Ring = None

    @property
    def is_pt(self):
        return self.attr.type == abi.TYPE_PT

    @property
    def is_on(self):
        return self.enabled and (not self.leader or self.leader.enabled)


class Calls:
    """Answers one program, from a thread. Hold `lock` to look at the state."""

    def __init__(self, version=(6, 1)):
        self.version = version
        self.events = {}
        self.rings = []
        self.opened = 0
        self.attrs = None  # by CPU, of the events that were open when the first ring was mapped
        self.polls = 0
        self.lock = threading.RLock()
        self.socket, self.far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def shut_down(self):
        self.far_end.close()
        self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()
        for ring in self.rings:
            ring.close()

    def serve(self):
        handlers = [self.open, self.close, self.ioctl, self.mmap, self.read, self.poll]
        try:
            while message := self.socket.recv(1 << 16):
                operation, number, *arguments = REQUEST.unpack_from(message)
                with self.lock:
                    self.answer(handlers[operation], self.events.get(number), *arguments,
                                message[REQUEST.size:])
        except ConnectionError:
            pass  # the test killed the program

    def answer(self, handler, *arguments):
        """A handler returns its result, then data, then a descriptor to give away."""
        try:
            result, data, *fds = handler(*arguments) or (0, b"")
        except OSError as refusal:
            result, data, fds = -refusal.errno, b"", []
        try:
            socket.send_fds(self.socket, [struct.pack("<q", result) + data], fds)
        finally:
            for fd in fds:
                os.close(fd)

    def check_version(self, attr):
        for name, version in NEW_FIELDS.items():
            require(self.version >= version or not getattr(attr, name))
        require(self.version >= (3, 12) or not attr.sample_type & abi.IDENTIFIER)
        require(self.version >= (6, 0) or not attr.read_format & abi.FORMAT_LOST)

    def check_open(self, attr, tid, cpu, leader):
        self.check_version(attr)
        require((tid, cpu) != (-1, -1))
        require(not leader or (leader.tid, leader.cpu, leader.leader) == (tid, cpu, None))
        require(not attr.sample_regs_intr >> 32, errno.EOPNOTSUPP)  # no XMM registers
        if attr.aux_output or attr.aux_sample_size or attr.aux_action & ~1:
            require(leader and leader.is_pt and not (attr.aux_output and attr.aux_sample_size))
        require(attr.precise_ip or not attr.aux_output)

    def open(self, leader, tid, cpu, _, data):
        attr = abi.Attr.from_buffer_copy(data)
        self.check_open(attr, tid, cpu, leader)
        self.opened += 1
        self.events[self.opened] = Event(self.opened, attr, tid, cpu, leader, not attr.disabled)
        return self.opened, b"", os.eventfd(0)

    def close(self, event, *_):
        del self.events[event.id]

    def ioctl(self, event, command, value, *_):
        if command == abi.IOC_ID:
            require(self.version >= (3, 12), errno.ENOTTY)
            return 0, abi.words(event.id)
        if command == abi.IOC_SET_OUTPUT:
            target = self.events[value]
            require(target.ring and not event.ring and target.cpu == event.cpu)
            require(event.cpu != -1 or target.tid == event.tid)
            require(target.attr.write_backward == event.attr.write_backward)
            event.ring = target.ring
        elif command in (abi.IOC_ENABLE, abi.IOC_DISABLE):
            event.enabled = command == abi.IOC_ENABLE
        return None

    def mmap(self, event, size, offset, *_):
        if self.attrs is None:
            events = sorted(self.events.values(), key=lambda each: (each.cpu, each.tid == -1))
            self.attrs = [each.attr for each in events]
        require(event.cpu != -1 or not event.attr.inherit)
        ring = event.ring
        if offset:
            require(event.is_pt and ring and not ring.aux_size)
            require(is_power_of_two(size // abi.PAGE))
            require((offset, size) == (ring[abi.AUX_OFFSET], ring[abi.AUX_SIZE]))
            require(offset == abi.PAGE + ring.data_size)
            ring.add_aux(size)
        else:
            require(not ring and is_power_of_two(size // abi.PAGE - 1))
            event.ring = Ring(size)
            self.rings.append(event.ring)
        return 0, b"", os.dup(event.ring.fd)

    def read(self, event, size, *_):
        layout = event.attr.read_format
        data = abi.words(0, *[event.id] * bool(layout & abi.FORMAT_ID),
                         *[0] * bool(layout & abi.FORMAT_LOST))
        require(size >= len(data), errno.ENOSPC)
        return len(data), data

    def poll(self, *_):
        self.polls += 1
