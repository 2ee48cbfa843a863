/*
 * Processor errata that change how a trace must be read, by their names in Intel's specification
 * updates. Three more need no flag:
 *
 *   BDM70   PSB+ has a FUP although tracing is about to be enabled. Recognised on any CPU.
 *   SKL014  TIP.PGD lacks its address at a direct branch. The recorded filters settle it.
 *   SKL168  A CYC is dropped before a PSB. Calibration never looks past the TSC in a PSB+.
 */
#ifndef PTSCOPE_DECODE_ERRATA_H
#define PTSCOPE_DECODE_ERRATA_H

enum erratum {
    ERRATUM_BDM64 = 1 << 0,  /* the branch just before a transaction aborts may be misreported */
    ERRATUM_SKD007 = 1 << 1, /* OVF may overwrite all but the first byte of a CYC */
    ERRATUM_SKD010 = 1 << 2, /* the FUP after an OVF may be missing */
    ERRATUM_SKD022 = 1 << 3, /* a VM entry that ends tracing has a FUP, as if interrupted */
    ERRATUM_SKZ84 = 1 << 4,  /* in a guest, TMA may be garbage and one byte too long */
    ERRATUM_APL11 = 1 << 5,  /* OVF may be followed by a stray TIP.PGD */
    ERRATUM_APL12 = 1 << 6,  /* OVF may be followed by a FUP although tracing is off */
    ERRATUM_NEXT_IP_IN_FUP = 1 << 7, /* a FUP may name the address after an indirect branch */
};

#define INTEL_CPU(family, model) ((family) << 8 | (model))

/* `cpuid` is perf's "vendor,family,model,stepping", or NULL. Returns 0 for another vendor. */
unsigned intel_cpu_of(const char *cpuid);

unsigned errata_of_cpu(unsigned cpu);

#endif
