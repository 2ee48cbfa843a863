"""Picks a seed's features, and the setup of a recording that has them."""

from ..recording import Setup

# The chance of each, before those that cannot go together are taken out.
FEATURES = {
    "per_cpu": 0.6, "kernel": 0.35, "timeless": 0.3, "mtc": 0.75, "cyc": 0.45, "cbr": 0.4,
    "lockstep": 0.3, "tsc_wrap": 0.1, "fork": 0.5, "exec": 0.4, "remap": 0.4, "interrupts": 0.7,
    "overflow": 0.15, "lost": 0.1, "noretcomp": 0.2, "deferred_tips": 0.4, "long_tnt": 0.3,
    "long_ips": 0.2, "padding": 0.3, "several_aux": 0.5, "snapshot": 0.12, "aux_samples": 0.12,
    "filter": 0.15, "tsx": 0.25, "power": 0.3, "ptwrite": 0.3, "emulated_ptwrite": 0.15,
    "event_trace": 0.2, "pebs": 0.2, "several_pebs": 0.5, "samples": 0.3, "longjmp": 0.2,
    "no_branches": 0.03, "no_tnt": 0.03, "psb_lookalikes": 0.3,
}
NEEDS = {"several_pebs": {"pebs"}, "fork": {"per_cpu"}, "psb_lookalikes": {"ptwrite"}}
# A feature is dropped if the seed has any of those on its right. The order matters.
EXCLUDED_BY = {
    "timeless": {"per_cpu"},
    "mtc": {"timeless"},
    "cyc": {"timeless"},
    "exec": {"timeless"},  # without time, a thread is decoded against its last maps
    "remap": {"timeless"},
    "deferred_tips": {"cyc"},
    "tsc_wrap": {"cyc"},  # perf can round a CYC's time past the wrap, and then wraps twice
    "filter": {"kernel"},
    "aux_samples": {"snapshot"},
    "lost": {"snapshot", "aux_samples"},
    "no_tnt": {"no_branches"},
}
TSC_CTC_RATIOS = [(100, 1), (24, 1), (168, 2), (250, 3), (125, 2), (292, 5)]
FIRST_PID = 1000


class Plan:
    def __init__(self, rng, flaw):
        self.flaw = flaw
        self.features = {name for name, chance in FEATURES.items() if rng.random() < chance}
        self.features -= {name for name, needs in NEEDS.items() if not needs <= self.features}
        for name, others in EXCLUDED_BY.items():
            if others & self.features:
                self.features.discard(name)

        self.steps = rng.choice([500, 2000, 5000])
        self.psb_bytes = rng.choice([2, 16, 64, 256, 2048, 1 << 20])
        if self.windowed:
            self.psb_bytes = rng.choice([16, 64, 128])
        self.window_bytes = rng.choice([256, 512, 1024])
        self.stall_chance = rng.choice([0, 0.02, 0.2])
        self.first_tsc = rng.randrange(1 << 30, 1 << rng.choice([46, 46, 57]))
        if "tsc_wrap" in self:
            self.first_tsc = (rng.randrange(1, 4) << 56) - rng.randrange(2000, 30000)
        self.first_tids = [FIRST_PID + n for n in range(rng.choice([1, 2, 3, 6]))]
        self.setup = self._choose_setup(rng)
        # It is set on delivery, if a window's first PSB follows bytes that continue its pattern.
        self.starts_at_false_psb = False

    def __contains__(self, feature):
        if feature not in FEATURES:
            raise KeyError(feature)
        return feature in self.features

    def __str__(self):
        return f"features: {' '.join(sorted(self.features))}\n{self.setup}"

    @property
    def windowed(self):
        """Whether only windows of each stream are kept."""
        return "snapshot" in self or "aux_samples" in self

    @property
    def has_gaps(self):
        return self.windowed or "overflow" in self or "lost" in self

    @property
    def has_truth(self):
        return self.has_control_flow and not self.flaw

    @property
    def has_control_flow(self):
        return "no_branches" not in self and "no_tnt" not in self

    def _choose_terms(self, rng):
        terms = {"tsc": "timeless" not in self, "mtc": "mtc" in self, "cyc": "cyc" in self,
                 "noretcomp": "noretcomp" in self, "pwr_evt": "power" in self,
                 "ptw": "ptwrite" in self, "event": "event_trace" in self,
                 "notnt": "no_tnt" in self, "branch": "no_branches" not in self}
        if "mtc" in self:
            terms["mtc_period"] = rng.choice([0, 0, 1, 2, 3, 3, rng.randrange(16)])
        if "cyc" in self:
            terms["cyc_thresh"] = rng.choice([0, 0, 1, 4, 7])
        if "ptwrite" in self:
            terms["fup_on_ptw"] = rng.random() < 0.6
        return {name: int(value) for name, value in terms.items() if value or name == "branch"}

    def _choose_setup(self, rng):
        ratio = rng.randrange(12, 36)
        hertz = ratio * 10**8 - rng.choice([0, 5_632_000])
        setup = Setup(terms=self._choose_terms(rng), cpu=(6, rng.choice([85, 134, 143, 190]), 0),
                      cpus=rng.choice([1, 2, 2, 3, 4, 9]), kernel="kernel" in self,
                      snapshot="snapshot" in self, tsc_ctc_ratio=rng.choice(TSC_CTC_RATIOS),
                      nonturbo_ratio=ratio, time_shift=31, time_mult=(10**9 << 31) // hertz)
        uptime = rng.randrange(10**9, 10**14)
        setup.time_zero = uptime - setup.nanoseconds(self.first_tsc)
        if "per_cpu" in self:
            setup.switches = rng.choice(["task", "cpu_wide", "cpu_wide", "sched_switch"])
            if setup.switches == "sched_switch" and setup.kernel and setup.snapshot:
                setup.switches = "cpu_wide"  # tracepoints cannot be matched to branches across gaps
        else:
            setup.threads = self.first_tids
            setup.timed_sideband = "timeless" not in self or rng.random() < 0.5
        return setup
