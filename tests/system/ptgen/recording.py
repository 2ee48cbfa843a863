"""An Intel PT recording as `perf record` lays it out: its events, sideband and AUX data."""

import struct
from collections import namedtuple
from dataclasses import dataclass, field

from . import perfdata, tracepoint
from .perfdata import Event, c_string, header_string, padded, record

PMU_TYPE = 8
# Where each term of the intel_pt event starts in attr.config.
TERM_SHIFTS = {"pt": 0, "cyc": 1, "pwr_evt": 4, "fup_on_ptw": 5, "mtc": 9, "tsc": 10,
               "noretcomp": 11, "ptw": 12, "branch": 13, "mtc_period": 14, "cyc_thresh": 19,
               "psb_period": 24, "event": 31, "notnt": 55}
SWITCH_KINDS = {"none": 0, "sched_switch": 1, "task": 2, "cpu_wide": 3}

MMAP, COMM, EXIT, FORK, SAMPLE, MMAP2, AUX, ITRACE_START = 1, 3, 4, 7, 9, 10, 11, 12
SWITCH, SWITCH_CPU_WIDE, KSYMBOL, TEXT_POKE, AUX_OUTPUT_HW_ID = 14, 15, 17, 20, 21
ID_INDEX, AUXTRACE_INFO, TIME_CONV = 69, 70, 79
IDS_PER_RECORD = 2000
MISC_KERNEL, MISC_USER, MISC_COMM_EXEC, MISC_SWITCH_OUT = 1, 2, 0x2000, 0x2000

Task = namedtuple("Task", "pid tid")
IDLE = Task(0, 0)
# When and where a record was made. A `tsc` of 0 stands for "before the recording began".
Moment = namedtuple("Moment", "tsc cpu task")


@dataclass
class Setup:
    """The machine and the options of a recording. By default, a tick is a nanosecond."""

    terms: dict = field(default_factory=dict)
    cpu: tuple = (6, 85, 4)
    cpus: int = 1
    threads: list = field(default_factory=list)  # one buffer each; with none, one for each CPU
    switches: str = "none"
    user: bool = True
    kernel: bool = False
    timed_sideband: bool = True
    snapshot: bool = False
    filter: str = ""
    tsc_ctc_ratio: tuple = (100, 1)
    nonturbo_ratio: int = 10
    time_shift: int = 0
    time_mult: int = 1
    time_zero: int = 0
    release: str = "6.1.0-ptgen"
    description: str = ""  # of the CPU

    def term(self, name):
        return self.terms.get(name, int(name in ("pt", "branch")))

    def nanoseconds(self, tsc):
        return (self.time_zero + (tsc * self.time_mult >> self.time_shift)) % 2**64


class Recording:
    def __init__(self, setup):
        self.setup = setup
        self.file = perfdata.File()
        # The CPU and thread of each AUX buffer; -1 is any.
        self._buffers = ([(-1, tid) for tid in setup.threads]
                         or [(cpu, -1) for cpu in range(setup.cpus)])
        self._thread_buffers = {tid: index for index, tid in enumerate(setup.threads)}
        self._aux_offsets = {}
        self._common = {"ip", "tid", "identifier"}
        if setup.timed_sideband:
            self._common.add("time")
        if not setup.threads:
            self._common.add("cpu")

        config = sum(setup.term(name) << shift for name, shift in TERM_SHIFTS.items())
        terms = ",".join(f"{name}={value}" for name, value in setup.terms.items())
        rings = "" if setup.user == setup.kernel else "u" if setup.user else "k"
        self.pt = self.add_event(f"intel_pt/{terms}/{rings}", PMU_TYPE, config)
        tracked = {"mmap", "mmap2", "comm", "comm_exec", "task", "ksymbol", "text_poke"}
        if setup.switches in ("task", "cpu_wide"):
            tracked.add("context_switch")
        self.tracking = self.add_event("dummy:u", perfdata.TYPE_SOFTWARE, 9, flags=tracked)
        if setup.switches == "sched_switch":
            self._sched_switch = self.add_event("sched:sched_switch", perfdata.TYPE_TRACEPOINT,
                                                tracepoint.ID, {"raw", "period"})
            self.file.features[perfdata.FEATURE_TRACING_DATA] = tracepoint.tracing_data()

    def _buffer_at(self, moment):
        return self._thread_buffers.get(moment.task.tid, 0) if self.setup.threads else moment.cpu

    def add_event(self, name, kind, config, fields=(), flags=(), **attributes):
        excluded = {"exclude_user": not self.setup.user, "exclude_kernel": not self.setup.kernel,
                    "exclude_hv": self.setup.user != self.setup.kernel}
        flags = {*flags, *(name for name, wanted in excluded.items() if wanted)}
        count = len(self._buffers)
        first_id = 100 + count * len(self.file.events)
        event = Event(name, kind, config, self._common | set(fields), flags,
                      ids=list(range(first_id, first_id + count)), **attributes)
        self.file.events.append(event)
        return event

    def add_pebs_event(self, name, config, fields, **attributes):
        return self.add_event(name, perfdata.TYPE_RAW, config, fields, {"aux_output", "precise"},
                              **attributes)

    def _time(self, moment):
        return self.setup.nanoseconds(moment.tsc) if moment.tsc else 0

    def _identity(self, moment):
        data = struct.pack("<ii", *moment.task)
        if "time" in self._common:
            data += struct.pack("<Q", self._time(moment))
        if "cpu" in self._common:
            data += struct.pack("<II", moment.cpu, 0)
        return data

    def _add(self, moment, data):
        self.file.add(moment.tsc, self._buffer_at(moment) if moment.tsc else -1, data)

    def _sideband(self, moment, kind, body, misc=0, event=None):
        identifier = (event or self.tracking).ids[self._buffer_at(moment)]
        trailer = self._identity(moment) + struct.pack("<Q", identifier)
        self._add(moment, record(kind, body + trailer, misc))

    def comm(self, moment, name, exec=False):
        self._sideband(moment, COMM, struct.pack("<ii", *moment.task) + c_string(name),
                       MISC_COMM_EXEC if exec else 0)

    def mmap(self, moment, path, start, size, offset):
        read_execute, private = 5, 2
        body = struct.pack("<iiQQQ24xII", *moment.task, start, size, offset, read_execute, private)
        self._sideband(moment, MMAP2, body + c_string(str(path)), MISC_USER)

    def kernel_mmap(self, start, size, module=None):
        body = struct.pack("<iiQQQ", -1, 0, start, size, 0 if module else start)
        self._sideband(Moment(0, 0, IDLE), MMAP,
                       body + c_string(module or "[kernel.kallsyms]_text"), MISC_KERNEL)

    def _task(self, moment, kind, task, parent):
        self._sideband(moment, kind, struct.pack("<iiiiQ", task.pid, parent.pid, task.tid,
                                                 parent.tid, self._time(moment)))

    def fork(self, moment, child):
        self._task(moment, FORK, child, moment.task)

    def exit(self, moment):
        self._task(moment, EXIT, moment.task, moment.task)

    def command_end(self, pid, status):
        """What ptscope's recorder notes among the build ids. `status` is as wait() gives it."""
        entry = struct.pack("<i24x", -1) + b"\0PTSEXIT1" + struct.pack("<ii", pid, status)
        self.file.features[perfdata.FEATURE_BUILD_ID] = record(0, padded(entry))

    def itrace_start(self, moment):
        self._sideband(moment, ITRACE_START, struct.pack("<ii", *moment.task), event=self.pt)

    def switch_out(self, moment, successor):
        if self.setup.switches == "sched_switch":
            self.sample(moment, self._sched_switch, 0xffffffff81000000,
                        raw=tracepoint.payload(moment.task.tid, successor.tid))
        else:
            self._switch(moment, successor, MISC_SWITCH_OUT)

    def switch_in(self, moment, predecessor):
        self._switch(moment, predecessor, 0)

    def _switch(self, moment, other, misc):
        if self.setup.switches == "cpu_wide":
            self._sideband(moment, SWITCH_CPU_WIDE, struct.pack("<ii", *other), misc)
        elif self.setup.switches == "task" and moment.task != IDLE:
            self._sideband(moment, SWITCH, b"", misc)

    def ksymbol(self, moment, name, start, size, removed=False):
        out_of_line = 2
        self._sideband(moment, KSYMBOL, struct.pack("<QIHH", start, size, out_of_line, removed)
                       + c_string(name), MISC_KERNEL)

    def text_poke(self, moment, address, old, new):
        body = padded(struct.pack("<QHH", address, len(old), len(new)) + old + new)
        self._sideband(moment, TEXT_POKE, body, MISC_KERNEL)

    def hardware_id(self, moment, event, counter):
        self._sideband(moment, AUX_OUTPUT_HW_ID, struct.pack("<Q", counter), event=event)

    def sample(self, moment, event, ip, raw=b"", aux=b""):
        body = struct.pack("<QQ", event.ids[self._buffer_at(moment)], ip) + self._identity(moment)
        if "period" in event.fields:
            body += struct.pack("<Q", event.period)
        if "raw" in event.fields:
            raw += bytes((4 - len(raw)) % 8)
            body += struct.pack("<I", len(raw)) + raw
        if "aux" in event.fields:
            body += struct.pack("<Q", len(padded(aux))) + padded(aux)
        self._add(moment, record(SAMPLE, body, MISC_KERNEL if ip >> 63 else MISC_USER))

    def aux(self, moment, trace, truncated=False):
        """Trace that was read from the moment's buffer. If `truncated`, what followed is lost."""
        index = self._buffer_at(moment)
        cpu, tid = self._buffers[index]
        offset = self._aux_offsets.get(index, 0)
        self._aux_offsets[index] = offset + len(trace)
        if not self.setup.snapshot:
            self._sideband(moment, AUX, struct.pack("<QQQ", offset, len(trace), truncated),
                           event=self.pt)
        self.file.add_auxtrace(moment.tsc, trace, offset, moment.tsc, index, tid, cpu)

    def _preamble(self):
        setup = self.setup
        bit = {name: 1 << shift for name, shift in TERM_SHIFTS.items()}
        clock = (setup.time_shift, setup.time_mult, setup.time_zero % 2**64)
        info = struct.pack("<II17Q", 1, 0, PMU_TYPE, *clock, 1, bit["tsc"], bit["noretcomp"],
                           SWITCH_KINDS[setup.switches], setup.snapshot, not setup.threads,
                           bit["mtc"], 15 * bit["mtc_period"], *setup.tsc_ctc_ratio, bit["cyc"],
                           setup.nonturbo_ratio, len(setup.filter))
        info += c_string(setup.filter) if setup.filter else b""
        info += struct.pack("<Q", setup.term("event"))
        index = [struct.pack("<QQqq", identifier, number, *self._buffers[number])
                 for event in self.file.events for number, identifier in enumerate(event.ids)]
        parts = [index[at:at + IDS_PER_RECORD] for at in range(0, len(index), IDS_PER_RECORD)]
        return (record(TIME_CONV, struct.pack("<5Q??6x", *clock, 0, 0, True, False))
                + b"".join(record(ID_INDEX, struct.pack("<Q", len(part)) + b"".join(part))
                           for part in parts)
                + record(AUXTRACE_INFO, info))

    def write(self, path):
        self.file.features.update({
            perfdata.FEATURE_OSRELEASE: header_string(self.setup.release),
            perfdata.FEATURE_ARCH: header_string("x86_64"),
            perfdata.FEATURE_NRCPUS: struct.pack("<II", self.setup.cpus, self.setup.cpus),
            perfdata.FEATURE_CPUID: header_string("GenuineIntel,%d,%d,%d" % self.setup.cpu)})
        if self.setup.description:
            self.file.features[perfdata.FEATURE_CPUDESC] = header_string(self.setup.description)
        path.write_bytes(self.file.encode(self._preamble()))
