"""Readers for what `ptscope export` writes. They assert the rules of each format as they go."""

import gzip
import json
import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal

from harness import Case

COUNTING = "folded", "pprof", "callgrind", "lcov", "bolt", "autofdo"
STREAMING = "perfetto", "chrome", "sqlite"
LIBRARIES = {"pprof": "nanopb", "perfetto": "nanopb", "sqlite": "sqlite"}


class ExportCase(Case):
    def require_format(self, kind):
        if kind in LIBRARIES:
            self.require_option(LIBRARIES[kind])

    def export(self, kind, *options, **settings):
        """Returns the bytes, which are also in a file named after the format."""
        self.require_format(kind)
        self.ptscope("export", "--format", kind, "-o", kind, *options, **settings)
        return (self.dir / kind).read_bytes()

    def merged(self, kind, shards, *options):
        """Makes the export by merging that many shards."""
        parts = [f"part{number}" for number in range(1, shards + 1)]
        for number, part in enumerate(parts, 1):
            self.ptscope("export", "--format", kind, "--shard", f"{number}/{shards}",
                         "--partial", part, *options)
        return self.ptscope("merge", *reversed(parts)).stdout

    def query(self, statement):
        with closing(sqlite3.connect(self.dir / "sqlite")) as database:
            return database.execute(statement).fetchall()

    def profile(self, column, *options):
        """A column of `profile`, summed by the functions' names."""
        sums = Counter()
        for row in json.loads(self.ptscope("profile", "--json", *options).stdout)["functions"]:
            sums[row["name"]] += row[column] or 0
        return +sums

    def sqlite_stacks(self):
        rows = {row[0]: row[1:] for row in self.query(
            "SELECT id, parent_id, depth, function, self_instructions FROM calls_view")}
        paths, stacks = {None: ()}, Counter()
        for key, (parent, depth, name, weight) in sorted(rows.items(), key=lambda row: row[1][1]):
            self.assertEqual(depth, len(paths[parent]))
            paths[key] = *paths[parent], name
            stacks[paths[key]] += weight
        return +stacks


def by_leaf(stacks):
    sums = Counter()
    for stack, weight in stacks.items():
        sums[stack[-1]] += weight
    return +sums


def read_folded(data):
    stacks = {}
    for line in data.decode().split("\n")[:-1]:
        names, weight = line.rsplit(" ", 1)
        stacks[tuple(names.split(";"))] = int(weight)
    assert len(stacks) == data.count(b"\n")
    return Counter(stacks)


def read_varint(data, position):
    value = shift = 0
    while True:
        byte = data[position]
        value |= (byte & 0x7f) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position


def read_packed(data):
    position = 0
    while position < len(data):
        value, position = read_varint(data, position)
        yield value


def read_message(data):
    """A list of values for each field's number."""
    fields, position = defaultdict(list), 0
    while position < len(data):
        tag, position = read_varint(data, position)
        value, position = read_varint(data, position)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, position = data[position:position + value], position + value
        fields[tag >> 3].append(value)
    assert position == len(data)
    return fields


def read_single(data):
    return {number: values[-1] for number, values in read_message(data).items()}


def read_pprof(data):
    """The stacks of each type of value, and the comments."""
    profile = read_message(gzip.decompress(data))
    strings = [string.decode() for string in profile[6]]
    functions = {function[1]: strings[function[2]] for function in map(read_single, profile[5])}
    names = {place[1]: functions[read_single(place[4])[1]]
             for place in map(read_single, profile[4])}
    types = {strings[read_single(entry)[1]]: Counter() for entry in profile[1]}
    for sample in map(read_single, profile[2]):
        stack = tuple(names[place] for place in read_packed(sample[1]))[::-1]
        for stacks, value in zip(types.values(), read_packed(sample[2]), strict=True):
            stacks[stack] += value
    return {name: +stacks for name, stacks in types.items()}, [strings[i] for i in profile[13]]


def read_callgrind(data):
    """Each function's own instructions, and the calls to it."""
    names, own, calls, is_call = {}, Counter(), Counter(), False
    for line in data.decode().split("\n"):
        if named := re.fullmatch(r"(c?fn)=\((\d+)\)(?: (.*))?", line):
            names[named[1]] = names.setdefault(named[2], named[3])
        elif line.startswith("calls="):
            calls[names["cfn"]] += int(line[len("calls="):].split()[0])
            is_call = True
        elif line.startswith("0x"):
            own[names["fn"]] += 0 if is_call else int(line.split()[2])
            is_call = False
    return +own, calls


def read_lcov(data):
    """For each file and kind of record, the records' values."""
    files = {}
    for record in data.decode(errors="surrogateescape").split("end_of_record\n")[:-1]:
        kinds = defaultdict(list)
        for line in record.split("\n")[:-1]:
            kind, value = line.split(":", 1)
            kinds[kind].append(value)
        files[kinds["SF"][0]] = kinds
    return files


@dataclass
class Slice:
    tid: int
    stack: tuple
    category: str
    begin: int
    end: int = 0
    instructions: int = 0


@dataclass
class Timeline:
    """Times are whole nanoseconds."""

    slices: list = field(default_factory=list)  # in order of beginning
    instants: list = field(default_factory=list)  # tid, time, category, name, details
    counters: list = field(default_factory=list)  # name, time, value
    threads: dict = field(default_factory=dict)
    note: str = None
    open: dict = field(default_factory=lambda: defaultdict(list))
    clocks: Counter = field(default_factory=Counter)

    def advance(self, tid, time):
        assert tid in self.threads and time >= self.clocks[tid]
        self.clocks[tid] = time

    def begin(self, tid, time, name, category):
        self.advance(tid, time)
        callers = self.open[tid][-1].stack if self.open[tid] else ()
        self.slices.append(Slice(tid, (*callers, name), category, time))
        self.open[tid].append(self.slices[-1])
        return self.slices[-1]

    def end(self, tid, time):
        self.advance(tid, time)
        self.open[tid][-1].end = time
        return self.open[tid].pop()

    def stacks(self):
        """Returns the instructions of each."""
        stacks = Counter()
        for entry in self.slices:
            stacks[entry.stack] += entry.instructions
            stacks[entry.stack[:-1]] -= entry.instructions
        assert all(weight >= 0 for stack, weight in stacks.items() if stack)
        return +stacks

    def calls(self):
        return Counter(entry.stack[-1] for entry in self.slices if entry.category == "call")


def read_chrome(data):
    document = json.loads(data.decode(), parse_float=Decimal)
    timeline, last = Timeline(note=document["otherData"].get("note")), {}
    for event in document["traceEvents"]:
        phase, tid, name = event["ph"], event["tid"], event["name"]
        time = document["otherData"]["origin_seconds"] * 10**9 + int(event.get("ts", 0) * 1000)
        if phase in "BE":
            assert float(event["ts"]) > last.get(tid, -1), "a viewer could not order these"
            last[tid] = float(event["ts"])
        if phase == "B":
            timeline.begin(tid, time, name, event["cat"]).instructions -= event["ticount"]
        elif phase == "E":
            ended = timeline.end(tid, time)
            assert (ended.stack[-1], ended.category) == (name, event["cat"])
            ended.instructions += event["ticount"]
        elif phase == "i":
            timeline.instants.append((tid, time, event["cat"], name, event["args"]))
        elif phase == "C":
            timeline.counters.append((name, time, *event["args"].values()))
        elif name == "thread_name":
            assert tid not in timeline.threads
            timeline.threads[tid] = event["args"]["name"]
    assert not any(timeline.open.values())
    return timeline


def read_perfetto_event(timeline, event, time, tracks, interned):
    kind, track = event[9][0], tracks[event[11][0]]
    details = {}
    for detail in map(read_single, event[4]):
        key = interned[3, detail.pop(1)]
        (number, value), = detail.items()
        details[key] = value.decode() if number == 6 else hex(value) if number == 7 else value
    if kind == 1:
        timeline.begin(track, time, interned[2, event[10][0]], interned[1, event[3][0]])
    elif kind == 2:
        timeline.end(track, time).instructions = details["instructions"]
    elif kind == 4:
        timeline.counters.append((track, time, event[30][0]))
    elif (category := interned[1, event[3][0]]) == "note":
        timeline.note = track
    else:
        timeline.instants.append((track, time, category, interned[2, event[10][0]], details))


def read_perfetto(data):
    timeline, tracks, interned = Timeline(), {}, {}
    for packet in map(read_single, read_message(data)[1]):
        for kind, entries in read_message(packet.get(12, b"")).items():
            for entry in map(read_single, entries):
                assert (kind, entry[1]) not in interned
                interned[kind, entry[1]] = entry[2].decode()
        if 60 in packet:
            track = read_single(packet[60])
            thread = read_single(track.get(4, b""))
            tracks[track[1]] = thread[2] if thread else track.get(2, b"").decode()
            timeline.threads.update({thread[2]: thread[5].decode()} if thread else {})
        elif 11 in packet:
            read_perfetto_event(timeline, read_message(packet[11]), packet[8], tracks, interned)
    assert not any(timeline.open.values())
    return timeline


def read_bolt(data):
    """The branches and the ranges."""
    lists = {"B": Counter(), "F": Counter()}
    for kind, first, second, count, *rest in map(str.split, data.decode().splitlines()):
        assert rest == (["0"] if kind == "B" else [])
        lists[kind][int(first, 16), int(second, 16)] += int(count)
    return lists["B"], lists["F"]


def read_autofdo(data):
    """The ranges, the addresses and the branches."""
    lines = iter(data.decode().splitlines())
    for link in "-", None, "->":
        entries = (next(lines).split(":") for _ in range(int(next(lines))))
        yield Counter({tuple(int(word, 16) for word in key.split(link)): int(count)
                       for key, count in entries})
    assert next(lines, None) is None
