"""Writes the perf.data container: events, records in time order, AUX data and features."""

import struct
from dataclasses import dataclass, field
from operator import itemgetter

# The bits of perf_event_attr.sample_type.
SAMPLE_BITS = {"ip": 0, "tid": 1, "time": 2, "addr": 3, "callchain": 5, "cpu": 7, "period": 8,
               "raw": 10, "brstack": 11, "weight": 14, "data_src": 15, "identifier": 16,
               "transaction": 17, "iregs": 18, "aux": 20, "weight_struct": 24}
# The one-bit fields of perf_event_attr.
FLAG_BITS = {"exclude_user": 4, "exclude_kernel": 5, "exclude_hv": 6, "mmap": 8, "comm": 9,
             "task": 13, "precise": 15, "sample_id_all": 18, "mmap2": 23, "comm_exec": 24,
             "context_switch": 26, "ksymbol": 29, "aux_output": 31, "text_poke": 33,
             "defer_callchain": 38}

TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_TRACEPOINT, TYPE_RAW = 0, 1, 2, 4

RECORD_FINISHED_ROUND, RECORD_AUXTRACE = 68, 71
FEATURE_TRACING_DATA, FEATURE_OSRELEASE, FEATURE_ARCH, FEATURE_NRCPUS = 1, 4, 6, 7
FEATURE_BUILD_ID, FEATURE_CPUID, FEATURE_EVENT_DESC, FEATURE_AUXTRACE = 2, 9, 12, 18
FEATURE_CPUDESC = 8

HEADER_SIZE, ATTR_SIZE = 104, 128


def padded(data, alignment=8):
    return data + bytes(-len(data) % alignment)


def c_string(text):
    return padded(text.encode() + b"\0")


def header_string(text):
    data = padded(text.encode() + b"\0", 64)
    return struct.pack("<I", len(data)) + data


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


@dataclass
class Event:
    name: str
    type: int
    config: int
    fields: set
    flags: set = field(default_factory=set)
    period: int = 1
    registers: int = 0
    aux_sample_size: int = 0
    ids: list = field(default_factory=list)

    def attr(self):
        any_branch = 8 if "brstack" in self.fields else 0
        flags = sum(1 << FLAG_BITS[name] for name in self.flags | {"sample_id_all"})
        sample_type = sum(1 << SAMPLE_BITS[name] for name in self.fields)
        return struct.pack("<IIQQQQQ24xQ16xQ8xI12x", self.type, ATTR_SIZE, self.config,
                           self.period, sample_type, 0, flags, any_branch, self.registers,
                           self.aux_sample_size)


class File:
    """Collects records in any order, and writes them by time.

    With a `round_length` it does as `perf record` does: in rounds, one buffer after another.
    """

    def __init__(self):
        self.events = []
        self.features = {}
        self.round_length = 0
        self.indexed = True
        self._records = []

    def add(self, time, buffer, data):
        self._records.append((time, buffer, data))

    def add_auxtrace(self, time, trace, offset, reference, index, tid, cpu):
        trace = padded(trace)
        body = struct.pack("<QQQIii4x", len(trace), offset, reference, index, tid, cpu)
        self.add(time, index, record(RECORD_AUXTRACE, body) + trace)

    def _in_file_order(self):
        records = sorted(self._records, key=itemgetter(0))
        if not self.round_length:
            return [data for _, _, data in records]
        ordered = []
        for start in range(0, len(records), self.round_length):
            batch = sorted(records[start:start + self.round_length], key=itemgetter(1))
            ordered += [data for _, _, data in batch] + [record(RECORD_FINISHED_ROUND)]
        return ordered

    def _data(self, start, preamble):
        """The data section, and the positions of its AUXTRACE records."""
        data, positions = bytearray(preamble), []
        for item in self._in_file_order():
            if struct.unpack_from("<I", item)[0] == RECORD_AUXTRACE:
                positions.append(start + len(data))
            data += item
        return data, positions

    def _event_descriptions(self):
        data = struct.pack("<II", len(self.events), ATTR_SIZE)
        for event in self.events:
            data += event.attr() + struct.pack("<I", len(event.ids)) + header_string(event.name)
            data += struct.pack(f"<{len(event.ids)}Q", *event.ids)
        return data

    def encode(self, preamble):
        """The whole file. `preamble` holds the records that come before all others."""
        ids, attrs = b"", b""
        for event in self.events:
            attrs += event.attr() + struct.pack("<QQ", HEADER_SIZE + len(ids), 8 * len(event.ids))
            ids += struct.pack(f"<{len(event.ids)}Q", *event.ids)
        attrs_start = HEADER_SIZE + len(ids)
        data_start = attrs_start + len(attrs)
        data, positions = self._data(data_start, preamble)

        index = positions if self.indexed else []
        features = {**self.features, FEATURE_EVENT_DESC: self._event_descriptions(),
                    FEATURE_AUXTRACE: struct.pack("<Q", len(index))
                    + b"".join(struct.pack("<QQ", position, 48) for position in index)}
        table, contents = b"", b""
        contents_start = data_start + len(data) + 16 * len(features)
        for _, content in sorted(features.items()):
            table += struct.pack("<QQ", contents_start + len(contents), len(content))
            contents += content

        header = struct.pack("<8s6Q16xQ24x", b"PERFILE2", HEADER_SIZE, ATTR_SIZE + 16, attrs_start,
                             len(attrs), data_start, len(data), sum(1 << bit for bit in features))
        return header + ids + attrs + data + table + contents
