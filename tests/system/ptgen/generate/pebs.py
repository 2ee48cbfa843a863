"""Aux-output events, and the blocks in which their samples travel through the trace."""

from .. import packets

OPTIONAL_FIELDS = ["addr", "period", "data_src", "transaction", "iregs", "brstack", "callchain"]
LOADS, STORES, INSTRUCTIONS = 0x5d0, 0x6d0, 0xc0
GENERAL_REGISTERS, XMM_REGISTERS = 0xff03ff, 0xffffffff << 32


class Pebs:
    def __init__(self, rng, plan, recording):
        self._rng, self._plan, self._recording = rng, plan, recording
        count = rng.randrange(2, 4) if "several_pebs" in plan else 1
        self._events = {counter: self._add_event(f"pebs{counter}")
                        for counter in rng.sample(range(8), count)}
        self._identified = count > 1 or rng.random() < 0.5

    def _add_event(self, name):
        rng = self._rng
        fields = {field for field in OPTIONAL_FIELDS if rng.random() < 0.6}
        fields.update(rng.choice([[], ["weight"], ["weight_struct"]]))
        registers = rng.choice([GENERAL_REGISTERS, GENERAL_REGISTERS | XMM_REGISTERS,
                                GENERAL_REGISTERS & rng.getrandbits(24) | 1])
        return self._recording.add_pebs_event(
            name, rng.choice([LOADS, STORES, INSTRUCTIONS]), fields,
            period=rng.randrange(1, 10**5), registers=registers if "iregs" in fields else 0)

    def announce(self, moment):
        if self._identified:
            for counter, event in self._events.items():
                self._recording.hardware_id(moment, event, counter)

    def _items(self, count, bits):
        return {item: self._rng.getrandbits(bits) for item in range(count)}

    def _last_branches(self, kind, ip):
        items = {}
        for entry in range(self._rng.randrange(1, 5)):
            information = self._rng.getrandbits(3) << 61 | self._rng.getrandbits(10)
            items.update({3 * entry: ip - entry, 3 * entry + 1: ip, 3 * entry + 2: information})
        return packets.block(kind, items)

    def blocks(self, ip, tsc):
        rng = self._rng
        counters = rng.sample(list(self._events), rng.randrange(1, len(self._events) + 1))
        basic = {0: ip, 1: sum(1 << counter for counter in counters), 2: tsc}
        if rng.random() < 0.1:
            del basic[rng.choice([0, 2])]
        latency = rng.choice([0, rng.getrandbits(9), rng.getrandbits(9) << 32 | rng.getrandbits(8)])
        size = rng.choice([8, 8, 8, 4])
        optional = [
            packets.block("memory", {0: rng.getrandbits(47), 1: rng.getrandbits(7), 2: latency,
                                     3: rng.getrandbits(40)}),
            # A record has both sets or neither, since perf prints garbage for a missing register.
            packets.block("regs", {**self._items(18, 8 * size), 1: ip}, size)
            + packets.block("xmm", self._items(32, 64)),
            self._last_branches("lbr0", ip) + self._last_branches("lbr1", ip)]
        return packets.block("basic", basic) + b"".join(
            block for block in optional if rng.random() < 0.5)
