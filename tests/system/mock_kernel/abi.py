"""The numbers and layouts of <linux/perf_event.h>."""

import ctypes
import struct

PAGE = 4096
TYPE_HARDWARE, TYPE_PT = 0, 42

IP, TID, TIME, ID, CPU, PERIOD, IDENTIFIER = 1, 2, 4, 64, 128, 256, 1 << 16
FORMAT_ID, FORMAT_LOST = 4, 16

RECORD_COMM, RECORD_SAMPLE, RECORD_MMAP2, RECORD_AUX, RECORD_ITRACE_START = 3, 9, 10, 11, 12
MISC_USER, MISC_COMM_EXEC = 2, 1 << 13

IOC_ENABLE, IOC_DISABLE, IOC_SET_OUTPUT, IOC_ID = 0x2400, 0x2401, 0x2405, 0x80082407

# Offsets in the first page of a ring.
CAPABILITIES, TIME_SHIFT, TIME_ZERO = 40, 50, 64
DATA_HEAD, AUX_HEAD, AUX_OFFSET, AUX_SIZE = 1024, 1056, 1072, 1080
CAP_USER_TIME_ZERO = 1 << 4

FLAGS = """disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle
    mmap comm freq inherit_stat enable_on_exec task watermark precise_ip mmap_data sample_id_all
    exclude_host exclude_guest exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec
    use_clockid context_switch write_backward namespaces ksymbol bpf_event aux_output cgroup
    text_poke build_id inherit_thread remove_on_exec sigtrap""".split()
U16, U32, U64 = ctypes.c_uint16, ctypes.c_uint32, ctypes.c_uint64


class Attr(ctypes.Structure):
    _fields_ = [
        ("type", U32), ("size", U32), ("config", U64), ("sample_period", U64),
        ("sample_type", U64), ("read_format", U64),
        *((flag, U64, 2 if flag == "precise_ip" else 1) for flag in FLAGS), ("reserved", U64, 26),
        ("wakeup_events", U32), ("bp_type", U32), ("config1", U64), ("config2", U64),
        ("branch_sample_type", U64), ("sample_regs_user", U64), ("sample_stack_user", U32),
        ("clockid", U32), ("sample_regs_intr", U64), ("aux_watermark", U32),
        ("sample_max_stack", U16), ("padding", U16), ("aux_sample_size", U32), ("aux_action", U32),
        ("sig_data", U64)]

    def fields(self):
        """Those that are not 0, by name."""
        return {name: getattr(self, name) for name, *_ in self._fields_ if getattr(self, name)}


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def pair(first, second):
    return struct.pack("<ii", first, second)
