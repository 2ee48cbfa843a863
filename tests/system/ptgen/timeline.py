"""The statements of a scenario's trace section. Each public method is one.

Packets pile up in the current buffer until `aux` writes them out. Every other record is made at
the current moment, which `at`, `on` and `task` move.
"""

import re
from collections import defaultdict

from . import jitdump, packets, perfdata
from .image import PAGE
from .recording import IDLE, Moment, Task

FIRST_TASK = Task(100, 100)
JITDUMP_MAP = 0x7f1000000000

BARE_PACKETS = {"pad": packets.PAD, "psb": packets.PSB, "psbend": packets.PSBEND,
                "ovf": packets.OVF, "tracestop": packets.TRACESTOP}
IP_PACKETS = {"tip": packets.TIP, "pge": packets.TIP_PGE, "pgd": packets.TIP_PGD,
              "fup": packets.FUP}
# Statements that take the arguments of the function of the same name in `packets`.
PLAIN_PACKETS = {"mode_exec", "mode_tsx", "pip", "vmcs", "tsc", "tma", "mtc", "cyc", "cbr", "mnt",
                 "ptwrite", "mwait", "pwre", "exstop", "pwrx", "bep", "cfe", "evd", "trig"}


def parse_task(word):
    pid, _, tid = word.partition("/")
    return Task(int(pid), int(tid or pid))


class Timeline:
    def __init__(self, recording, images, labels):
        self._recording = recording
        self._images = images
        self._labels = labels
        self._now = Moment(0, 0, FIRST_TASK)
        self._events = {}
        self._pending = defaultdict(bytes)
        self._last_ip = {}
        self._written = {}

    def _value(self, word):
        """A number or a label, or a sum of them. Any other word stands for itself."""
        terms = re.findall(r"([+-]?)(\w+)", word)
        if not all(term in self._labels or term[0].isdigit() for _, term in terms):
            return word
        return sum((self._labels[term] if term in self._labels else int(term, 0))
                   * (-1 if sign == "-" else 1) for sign, term in terms)

    def _buffer(self):
        return self._now.task if self._recording.setup.threads else self._now.cpu

    def _emit(self, data):
        self._pending[self._buffer()] += data

    def _emit_ip(self, opcode, address=None):
        if address is None:
            return self._emit(packets.ip(opcode))
        address = self._value(address)
        form = packets.ip_forms(address, self._last_ip.get(self._buffer()))[0]
        self._last_ip[self._buffer()] = address
        self._emit(packets.ip(opcode, address, form))

    def run(self, statement):
        name, *words = statement.split()
        listed = [word for word in words if "=" not in word]
        named = dict(word.split("=") for word in words if "=" in word)
        if name in BARE_PACKETS:
            self._emit(BARE_PACKETS[name])
        elif name in IP_PACKETS:
            self._emit_ip(IP_PACKETS[name], *listed)
        elif name in PLAIN_PACKETS:
            values = {key: self._value(word) for key, word in named.items()}
            self._emit(getattr(packets, name)(*map(self._value, listed), **values))
        else:
            getattr(self, name)(*listed, **named)
        if name in ("psb", "ovf"):
            self._last_ip[self._buffer()] = None

    def finish(self):
        """Writes out what is still in the buffers, a long time after the last moment."""
        self._now = self._now._replace(tsc=self._now.tsc + 10**9)
        for buffer in list(self._pending):
            self._now = self._now._replace(**{"cpu" if isinstance(buffer, int) else "task": buffer})
            self.aux()

    # Packets that need more than their arguments.

    def tnt(self, outcomes, long="0"):
        self._emit(packets.tnt([{"T": True, "N": False}[c] for c in outcomes], long == "1"))

    def block(self, kind, size="8", **items):
        values = {int(item): self._value(word) for item, word in items.items()}
        self._emit(packets.block(kind, values, int(size)))

    def bytes(self, *digits):
        self._emit(bytes.fromhex("".join(digits)))

    # The moment.

    def at(self, tsc):
        self._now = self._now._replace(tsc=self._value(tsc))

    def on(self, cpu):
        self._now = self._now._replace(cpu=int(cpu))

    def task(self, task):
        self._now = self._now._replace(task=parse_task(task))

    # AUX data.

    def _take(self):
        self._written[self._buffer()] = self._pending.pop(self._buffer())
        return self._written[self._buffer()]

    def aux(self, truncated="0"):
        self._recording.aux(self._now, self._take(), truncated == "1")

    def again(self, skip="0"):
        """Repeats the last AUX data from byte `skip`, as the next snapshot of a ring does."""
        self._emit(self._written[self._buffer()][int(skip):])

    # Other events.

    def event(self, name, period="1000", aux_size="0"):
        fields = {"period", "aux"} if int(aux_size) else {"period"}
        kind = (perfdata.TYPE_SOFTWARE, 2) if name == "page-faults" else (perfdata.TYPE_HARDWARE, 0)
        self._events[name] = self._recording.add_event(name, *kind, fields, period=int(period),
                                                       aux_sample_size=int(aux_size))

    def pebs_event(self, name, fields, config="0xc0", period="1000", registers="0"):
        self._events[name] = self._recording.add_pebs_event(
            name, int(config, 0), fields.split(","), period=int(period),
            registers=int(registers, 0))

    def hardware_id(self, name, counter):
        self._recording.hardware_id(self._now, self._events[name], int(counter))

    def sample(self, name, ip):
        event = self._events[name]
        trace = self._take() if event.aux_sample_size else b""
        self._recording.sample(self._now, event, self._value(ip), aux=trace)

    # Sideband.

    def comm(self, name):
        self._recording.comm(self._now, name)

    def exec(self, name):
        self._recording.comm(self._now, name, exec=True)

    def mmap(self, name, address=None):
        image = self._images[name]
        start = int(address, 0) if address else image.start
        self._recording.mmap(self._now, image.path, start, image.size, image.offset)

    def jit(self, name):
        image, task = self._images[name], self._now.task
        dump = image.path.with_name(f"jit-{task.pid}.dump")
        if not dump.exists():
            self._recording.mmap(self._now, dump, JITDUMP_MAP, PAGE, 0)
            self._recording.mmap(self._now, "//anon", image.start, image.size, image.start)
        jitdump.append(dump, task, self._now.tsc, name, image.start, image.code)

    def fork(self, child):
        self._recording.fork(self._now, parse_task(child))

    def exit(self):
        self._recording.exit(self._now)

    def command_end(self, status):
        self._recording.command_end(self._now.task.pid, int(status, 0))

    def itrace_start(self):
        self._recording.itrace_start(self._now)

    def switch_out(self, successor="0"):
        self._recording.switch_out(self._now, parse_task(successor))

    def switch_in(self, task):
        predecessor = self._now.task if self._now.task != parse_task(task) else IDLE
        self.task(task)
        self._recording.switch_in(self._now, predecessor)

    def ksymbol(self, name, start, size, removed="0"):
        self._recording.ksymbol(self._now, name, self._value(start), self._value(size),
                                removed == "1")

    def text_poke(self, address, old="", new=""):
        self._recording.text_poke(self._now, self._value(address), bytes.fromhex(old),
                                  bytes.fromhex(new))
