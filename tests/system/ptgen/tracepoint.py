"""The sched:sched_switch tracepoint, which was the only record of a switch before Linux 4.3."""

import struct

ID = 300

COMMON = [("unsigned short common_type", 2, 0), ("unsigned char common_flags", 1, 0),
          ("unsigned char common_preempt_count", 1, 0), ("int common_pid", 4, 1)]
FIELDS = [("char prev_comm[16]", 16, 1), ("pid_t prev_pid", 4, 1), ("int prev_prio", 4, 1),
          ("long prev_state", 8, 1), ("char next_comm[16]", 16, 1), ("pid_t next_pid", 4, 1),
          ("int next_prio", 4, 1)]
PAGE_HEADER = [("u64 timestamp", 8, 0), ("local_t commit", 8, 1), ("char data", 4080, 1)]


def describe(fields, offset=0):
    text = ""
    for declaration, size, signed in fields:
        text += f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
        offset += size
    return text


def sized(text):
    return struct.pack("<Q", len(text)) + text.encode()


def tracing_data():
    """The content of the TRACING_DATA feature."""
    event = (f"name: sched_switch\nID: {ID}\nformat:\n{describe(COMMON)}\n{describe(FIELDS, 8)}\n"
             'print fmt: "prev_pid=%d next_pid=%d", REC->prev_pid, REC->next_pid\n')
    return (b"\x17\x08\x44tracing0.6\0" + struct.pack("<BBI", 0, 8, 4096)
            + b"header_page\0" + sized(describe(PAGE_HEADER)) + b"header_event\0" + sized("")
            + struct.pack("<II", 0, 1) + b"sched\0" + struct.pack("<I", 1) + sized(event)
            + struct.pack("<IIQ", 0, 0, 0))


def payload(previous_tid, next_tid):
    return struct.pack("<HBBi16siiq16sii", ID, 0, 0, previous_tid, b"prev", previous_tid, 120, 0,
                       b"next", next_tid, 120)
