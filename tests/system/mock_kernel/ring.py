"""The kernel's side of a data ring and its AUX ring."""

import mmap
import os
import struct

from . import abi


class Ring:
    def __init__(self, size, has_clock):
        self.fd = os.memfd_create("ring")
        os.ftruncate(self.fd, size)
        self.memory = mmap.mmap(self.fd, size)
        self.data_size = size - abi.PAGE
        self.aux_size = 0
        self.overwrites = False
        self.written = 0  # bytes of trace, ever
        self.published = 0
        self.unreported_losses = 0
        if has_clock:  # one nanosecond a tick
            self[abi.CAPABILITIES] = abi.CAP_USER_TIME_ZERO
            struct.pack_into("<HI", self.memory, abi.TIME_SHIFT, 10, 1 << 10)

    def close(self):
        self.memory.close()
        os.close(self.fd)

    def __getitem__(self, offset):
        return struct.unpack_from("<Q", self.memory, offset)[0]

    def __setitem__(self, offset, value):
        self.memory[offset:offset + 8] = abi.words(value)  # one store, unlike struct.pack_into

    def add_aux(self, size, overwrites):
        self.memory.resize(len(self.memory) + size)
        self.aux_size, self.overwrites = size, overwrites

    def store(self, start, size, position, data):
        while data:
            offset = position % size
            piece, data = data[:size - offset], data[size - offset:]
            self.memory[start + offset:start + offset + len(piece)] = piece
            position += len(piece)

    @property
    def unread_records(self):
        return self[abi.DATA_HEAD] - self[abi.DATA_TAIL]

    @property
    def unread_trace(self):
        return 0 if self.overwrites else self.written - self[abi.AUX_TAIL]

    def add_record(self, record):
        """False if there is no room."""
        if len(record) >= self.data_size - self.unread_records:
            return False
        self.store(abi.PAGE, self.data_size, self[abi.DATA_HEAD], record)
        self[abi.DATA_HEAD] += len(record)
        return True

    def add_trace(self, data):
        """False if there is no room."""
        if not self.overwrites and len(data) >= self.aux_size - self.unread_trace:
            return False
        self.store(abi.PAGE + self.data_size, self.aux_size, self.written, data)
        self.written += len(data)
        return True

    def publish(self):
        """Moves the head, which for a ring that overwrites is only an offset."""
        self[abi.AUX_HEAD] = self.written % self.aux_size if self.overwrites else self.written
        self.published = self.written

    def last_trace(self, size):
        aux = self.memory[abi.PAGE + self.data_size:]
        head = self.written % self.aux_size
        return (aux[head:] + aux[:head])[-size:]
