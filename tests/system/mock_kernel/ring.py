"""The kernel's side of a data ring and its AUX ring, which a test must not fill."""

import mmap
import os
import struct

from . import abi


class Ring:
    def __init__(self, size):
        self.fd = os.memfd_create("ring")
        os.ftruncate(self.fd, size)
        self.memory = mmap.mmap(self.fd, size)
        self.data_size = size - abi.PAGE
        self.aux_size = 0
        # The clock has one nanosecond a tick.
        self[abi.CAPABILITIES] = abi.CAP_USER_TIME_ZERO
        struct.pack_into("<HI", self.memory, abi.TIME_SHIFT, 10, 1 << 10)

    def close(self):
        self.memory.close()
        os.close(self.fd)

    def __getitem__(self, offset):
        return struct.unpack_from("<Q", self.memory, offset)[0]

    def __setitem__(self, offset, value):
        self.memory[offset:offset + 8] = abi.words(value)  # one store, unlike struct.pack_into

    def add_aux(self, size):
        self.memory.resize(len(self.memory) + size)
        self.aux_size = size

    def append(self, start, head, data):
        position = self[head]
        self.memory[start + position:start + position + len(data)] = data
        self[head] += len(data)
        return position

    def add_record(self, record):
        self.append(abi.PAGE, abi.DATA_HEAD, record)

    def add_trace(self, data):
        """Returns its position."""
        return self.append(abi.PAGE + self.data_size, abi.AUX_HEAD, data)
