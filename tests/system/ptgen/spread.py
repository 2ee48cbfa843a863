"""Spreads the trace of one real thread over many CPUs or threads, to make large recordings.

The trace comes from the software source. It is cut at PSBs into turns, each of which begins and
ends as a context switch does. Every task then runs those turns in order, at times of its own. So
the control flow is a real program's, and the schedule is invented.
"""

import argparse
import heapq
import itertools
import os
import re
import struct
from collections import deque, namedtuple
from pathlib import Path

from . import packets
from .perfdata import RECORD_AUXTRACE
from .recording import IDLE, MMAP2, Moment, Recording, Setup, Task

MTC_PERIOD = 3
# Where the words of an AUXTRACE_INFO record have the TSC's ticks in a crystal's, and its ratio.
AUXTRACE_INFO, CRYSTAL_RATIO_AT, BUS_RATIO_AT = 70, 16 + 8 * 12, 16 + 8 * 15
SWITCH_TICKS = 2000
FIRST_ID, EXTRA_MAPPINGS_AT, PAGE = 1000, 0x7e0000000000, 4096

Clock = namedtuple("Clock", "crystal_ratio bus_ratio")
Turn = namedtuple("Turn", "trace tsc_offsets start duration")
Status = namedtuple("Status", "offset body tsc ip")


def _packet_patterns():
    def byte_of(values):
        return b"[" + b"".join(b"\\x%02x" % value for value in values) + b"]"

    opcodes = packets.TIP, packets.TIP_PGE, packets.TIP_PGD, packets.FUP
    cyc = rb"(?:%s|%s%s*.)" % (byte_of(range(3, 256, 8)), byte_of(range(7, 256, 8)),
                               byte_of(range(1, 256, 2)))
    others = [byte_of([0, *range(4, 256, 2), *opcodes]), cyc, rb"[\x59\x99].", rb"\x02\x23",
              rb"\x02\x03..", rb"\x02\x73.{5}", rb"\x02\xc3\x88.{8}"]
    others += [byte_of(opcode | form << 5 for opcode in opcodes) + b".{%d}" % size
               for form, size in packets.IP_SIZES.items()]
    # PSB, CYC, TSC, TMA, CBR, MODE.Exec, FUP and PSBEND
    status = (re.escape(packets.PSB) + cyc
              + rb"?\x19(.{7})\x02\x73.{5}(?:\x02\x03..)?\x99.\x7d(.{6})\x02\x23")
    return re.compile(b"(?:%s)*+" % b"|".join(others), re.DOTALL), re.compile(status, re.DOTALL)


def read_source(path):
    """The trace, its clock, and the arguments of Recording.mmap() for each mapping."""
    data, trace, mappings = path.read_bytes(), bytearray(), []
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, size, payload = struct.unpack_from("<I2xHQ", data, at)
        if kind == MMAP2:
            name = data[at + 72:at + size].partition(b"\0")[0].decode()
            mappings.append((name, *struct.unpack_from("<3Q", data, at + 16)))
        elif kind == AUXTRACE_INFO:
            clock = Clock(*(struct.unpack_from("<Q", data, at + offset)[0]
                            for offset in (CRYSTAL_RATIO_AT, BUS_RATIO_AT)))
        elif kind == RECORD_AUXTRACE:
            trace += data[at + size:at + size + payload]
            at += payload
        at += size
    return bytes(trace), clock, mappings


def _turn_between(trace, clock, first, last, tsc_offsets):
    tsc = next(offset for offset in tsc_offsets if offset > first.offset)
    head = (packets.PSB + trace[tsc:tsc + 15] + packets.cbr(clock.bus_ratio) + packets.PSBEND
            + packets.mode_exec(64) + packets.ip(packets.TIP_PGE, first.ip))
    tail = packets.ip(packets.FUP, last.ip) + packets.ip(packets.TIP_PGD)
    inner = [offset - first.body + len(head) for offset in tsc_offsets if offset >= first.body]
    return Turn(head + trace[first.body:last.offset] + tail, [len(packets.PSB), *inner],
                first.tsc, last.tsc - first.tsc)


def cut_into_turns(trace, clock, turn_size):
    up_to_tsc_or_psb, status_with_fup = _packet_patterns()
    first, tsc_offsets, at = None, [], 0
    while (at := up_to_tsc_or_psb.match(trace, at).end()) < len(trace):
        if not trace.startswith(packets.PSB, at):
            assert trace[at] == packets.tsc(0)[0], f"an unexpected packet at {at}"
            tsc_offsets.append(at)
            at += len(packets.tsc(0))
            continue
        match = status_with_fup.match(trace, at)
        if match and (not first or at - first.offset >= turn_size):
            last = Status(at, match.end(), *(int.from_bytes(x, "little") for x in match.groups()))
            if first:
                yield _turn_between(trace, clock, first, last, tsc_offsets)
            first, tsc_offsets = last, []
        at += len(packets.PSB)


def moved(turn, clock, ticks):
    trace = bytearray(turn.trace)
    for at in turn.tsc_offsets:
        trace[at:at + 8] = packets.tsc(int.from_bytes(trace[at + 1:at + 8], "little") + ticks)
        crystal = int.from_bytes(trace[at + 10:at + 12], "little") + ticks // clock.crystal_ratio
        trace[at + 10:at + 12] = packets.low_bytes(crystal, 2)
    return bytes(trace)


def schedule(turns, clock, tasks, cpus, count):
    """Yields `count` times: a moment, and the turn that begins then. Tasks take turns fairly."""
    # A turn that is moved by a multiple of this keeps its MTC packets.
    mtc_cycle = 256 * clock.crystal_ratio << MTC_PERIOD
    waiting = deque((task, itertools.cycle(turns)) for task in tasks)
    free = [(turns[0].start + mtc_cycle, cpu, None) for cpu in range(cpus)]
    for _ in range(count):
        now, cpu, previous = heapq.heappop(free)
        if previous:
            waiting.append(previous)
        task, own_turns = waiting.popleft()
        turn = next(own_turns)
        start = now + (turn.start - now) % mtc_cycle
        yield Moment(start, cpu, task), turn
        heapq.heappush(free, (start + turn.duration + 2 * SWITCH_TICKS, cpu, (task, own_turns)))


def spread(source, path, cpus, tasks, turns, turn_size, per_thread=False, mappings=0, cyc=False):
    """With `per_thread` the tasks are the threads of one process, and each has its own buffer."""
    trace, clock, source_mappings = read_source(source)
    ids = range(FIRST_ID, FIRST_ID + tasks)
    everyone = [Task(FIRST_ID if per_thread else tid, tid) for tid in ids]
    recording = Recording(Setup(
        {"tsc": 1, "mtc": 1, "mtc_period": MTC_PERIOD, "cyc": int(cyc)}, cpus=cpus,
        threads=list(ids) if per_thread else [], switches="none" if per_thread else "cpu_wide",
        tsc_ctc_ratio=(clock.crystal_ratio, 1), nonturbo_ratio=clock.bus_ratio,
        release=os.uname().release))  # which says that its vDSO is this machine's

    before = Moment(0, 0, everyone[0])
    recording.comm(before, "spread", exec=True)
    for mapping in source_mappings:
        recording.mmap(before, *mapping)
    for task in everyone[1:]:
        recording.fork(before, task)

    available = list(itertools.islice(cut_into_turns(trace, clock, turn_size), turns))
    for number, (moment, turn) in enumerate(schedule(available, clock, everyone, cpus, turns)):
        end = moment._replace(tsc=moment.tsc + turn.duration + SWITCH_TICKS)
        recording.switch_in(moment._replace(tsc=moment.tsc - SWITCH_TICKS // 2), IDLE)
        recording.aux(end, moved(turn, clock, moment.tsc - turn.start))
        recording.switch_out(end, IDLE)
        extra = range(mappings * number // turns, mappings * (number + 1) // turns)
        for step, index in enumerate(extra):
            recording.mmap(moment._replace(tsc=moment.tsc + turn.duration * step // len(extra)),
                           f"/absent/{index}.so", EXTRA_MAPPINGS_AT + 2 * PAGE * index, PAGE, 0)
    recording.write(path)


def main():
    parser = argparse.ArgumentParser(prog="python3 -m ptgen.spread", description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("path", type=Path)
    parser.add_argument("--cpus", type=int, required=True)
    parser.add_argument("--tasks", type=int, required=True, help="at least as many as CPUs")
    parser.add_argument("--turns", type=int, required=True, help="of all tasks together")
    parser.add_argument("--turn-size", type=int, default=1, help="at least so many bytes of trace")
    parser.add_argument("--per-thread", action="store_true")
    parser.add_argument("--mappings", type=int, default=0, help="more, made while the tasks run")
    parser.add_argument("--cyc", action="store_true", help="the source has CYC packets")
    spread(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
