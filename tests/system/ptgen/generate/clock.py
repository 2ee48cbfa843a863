"""One CPU's clocks: the core's cycles, and the TSC and crystal that all CPUs share."""

from fractions import Fraction
from math import ceil

# Decoders guess that an instruction takes two cycles, and may count this many twice.
GUESSED_CYCLES, RECOUNTED_INSTRUCTIONS = 2, 40


class Clock:
    def __init__(self, setup, tsc):
        self._crystal_period = Fraction(*setup.tsc_ctc_ratio)
        self._mtc_period = self._crystal_period * 2**setup.term("mtc_period")
        self._nonturbo = setup.nonturbo_ratio
        self.ratios = range(self._nonturbo // 2, self._nonturbo * 3 // 2)
        self.ratio = self._nonturbo
        self.cycles = 0
        self._guess = tsc
        self._restart(tsc)

    def _restart(self, tsc):
        self.tsc = self._base_tsc = tsc
        self._base_cycles = self.cycles
        self.mtc = int(tsc / self._mtc_period)
        self._next_mtc = ceil((self.mtc + 1) * self._mtc_period)

    def set_ratio(self, ratio):
        self.ratio = ratio
        self._restart(self.tsc)

    def sleep(self, ticks):
        """The core's clock stands still meanwhile."""
        self._restart(self.tsc + ticks)

    def cycles_until(self, tsc):
        needed = -((self._base_tsc - tsc) * self.ratio // self._nonturbo)
        return max(needed - (self.cycles - self._base_cycles), 0)

    def cycles_until_mtc(self):
        return self.cycles_until(self._next_mtc)

    def run(self, cycles, on_mtc):
        while cycles:
            part = min(cycles, self.cycles_until_mtc())
            cycles -= part
            self.cycles += part
            self.tsc = (self._base_tsc
                        + (self.cycles - self._base_cycles) * self._nonturbo // self.ratio)
            if self.tsc >= self._next_mtc:
                self.mtc += 1
                self._next_mtc = ceil((self.mtc + 1) * self._mtc_period)
                on_mtc()

    def alignment(self, tsc):
        """The crystal's count at that time, and the TSC ticks since it last changed."""
        crystal = int(tsc / self._crystal_period)
        return crystal, tsc - ceil(crystal * self._crystal_period)

    def _guessed_ticks(self):
        return -(-GUESSED_CYCLES * self._nonturbo // self.ratios[0])

    def count_instruction(self):
        self._guess = max(self._guess, self.tsc) + self._guessed_ticks()

    def latest_guess(self):
        """No decoder's estimate of the time so far lies after this TSC."""
        return max(self._guess, self.tsc) + RECOUNTED_INSTRUCTIONS * self._guessed_ticks()
