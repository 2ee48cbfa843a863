"""One buffer's bytes, with the state that compresses them: TNT bits, last IP and cycle count."""

from .. import packets


class Stream:
    def __init__(self, rng, plan):
        self._rng, self._plan = rng, plan
        self.data = bytearray()
        self.clock = None
        self._bits, self._deferred = [], b""
        self._last_ip = None
        self._cycles_sent = self._last_tsc = 0
        self._cycle_threshold = 1 << max(plan.setup.term("cyc_thresh") - 1, 0)
        self._tnt_capacity = packets.LONG_TNT_BITS if "long_tnt" in plan else packets.SHORT_TNT_BITS

    def attach(self, clock):
        self.clock, self._cycles_sent = clock, clock.cycles

    def flush(self):
        if self._bits:
            long = "long_tnt" in self._plan and self._rng.random() < 0.5
            self.data += packets.tnt(self._bits, long) + self._deferred
            self._bits, self._deferred = [], b""

    def send(self, data):
        self.flush()
        if "padding" in self._plan and self._rng.random() < 0.1:
            self.data += packets.PAD * self._rng.randrange(1, 12)
        self.data += data

    def _cyc(self, forced=False):
        cycles = self.clock.cycles - self._cycles_sent
        if "cyc" in self._plan and (forced or cycles >= self._cycle_threshold):
            self._cycles_sent = self.clock.cycles
            self.send(packets.cyc(cycles))

    def send_timed(self, data):
        """For the packets that a CYC may precede."""
        self._cyc()
        self.send(data)

    def ip(self, opcode, address=None):
        """Returns the packet, which must be the next one sent that has an address."""
        if address is None:
            return packets.ip(opcode)
        forms = packets.ip_forms(address, self._last_ip)
        self._last_ip = address
        form = self._rng.choice(forms) if "long_ips" in self._plan else forms[0]
        return packets.ip(opcode, address, form)

    def whole_ip(self, opcode, address):
        """For a PSB+, where perf would expand a short form against the IP before the PSB."""
        self._last_ip = None
        return self.ip(opcode, address)

    def tnt(self, taken):
        if not self._bits:
            self._cyc()
        self._bits.append(taken)
        if len(self._bits) == self._tnt_capacity:
            self.flush()

    def deferrable_tip(self, address):
        if "deferred_tips" in self._plan and self._bits:
            self._deferred += self.ip(packets.TIP, address)
        else:
            self.send_timed(self.ip(packets.TIP, address))

    def mtc(self):
        if "mtc" in self._plan:
            self.send_timed(packets.mtc(self.clock.mtc))

    def time(self):
        """Sends the packets that restate the clocks."""
        slip = self._rng.randrange(100) if self._plan.flaw == "hasty" else 0
        tsc = self._last_tsc = max(self.clock.tsc - slip, self._last_tsc)
        if "timeless" not in self._plan:
            self._cyc(forced=True)
            self.send(packets.tsc(tsc))
        if "mtc" in self._plan:
            self.send(packets.tma(*self.clock.alignment(tsc)))
        self.send(packets.cbr(self.clock.ratio))

    def psb(self):
        """Returns its offset."""
        self.send(packets.PSB)
        self._last_ip = 0
        return len(self.data) - len(packets.PSB)

    def overflow(self):
        self.send_timed(packets.OVF)
        self._last_ip = None

    def align(self):
        self.flush()
        self.data += packets.PAD * (-len(self.data) % 8)
