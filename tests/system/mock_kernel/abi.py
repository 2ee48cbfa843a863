"""The numbers and layouts of <linux/perf_event.h>."""

import ctypes
import struct

PAGE = 4096
TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_RAW, TYPE_BREAKPOINT, TYPE_PT = 0, 1, 4, 5, 42

IP, TID, TIME, ADDR, ID, CPU, PERIOD = 1, 2, 4, 8, 64, 128, 256
IDENTIFIER, AUX = 1 << 16, 1 << 20
FORMAT_ID, FORMAT_LOST = 4, 16

RECORD_LOST, RECORD_COMM, RECORD_EXIT, RECORD_SAMPLE, RECORD_MMAP2 = 2, 3, 4, 9, 10
RECORD_AUX, RECORD_ITRACE_START, RECORD_SWITCH, RECORD_SWITCH_CPU_WIDE = 11, 12, 14, 15
RECORD_AUX_OUTPUT_HW_ID = 21
MISC_USER, MISC_COMM_EXEC, MISC_SWITCH_OUT = 2, 1 << 13, 1 << 13
AUX_TRUNCATED, AUX_PARTIAL = 1, 4

IOC_ENABLE, IOC_DISABLE, IOC_SET_OUTPUT = 0x2400, 0x2401, 0x2405
IOC_SET_FILTER, IOC_ID = 0x40082406, 0x80082407

# Offsets in the first page of a ring.
CAPABILITIES, TIME_SHIFT, TIME_ZERO = 40, 50, 64
DATA_HEAD, DATA_TAIL, AUX_HEAD, AUX_TAIL, AUX_OFFSET, AUX_SIZE = 1024, 1032, 1056, 1064, 1072, 1080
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
