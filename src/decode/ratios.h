/*
 * The two clock ratios that turn MTC, CYC and CBR packets into time and frequency. A recorder
 * reads them from the CPU, but many virtual machines hide them, and the file then holds 0.
 */
#ifndef PTSCOPE_DECODE_RATIOS_H
#define PTSCOPE_DECODE_RATIOS_H

#include "config/pt_config.h"
#include "machine/recording.h"

struct timing_ratios {
    uint32_t tsc_numerator; /* TSC ticks to crystal clock ticks; both 0 if it is unknown */
    uint32_t tsc_denominator;
    uint32_t max_nonturbo; /* never 0 */
};

/*
 * A recorded value wins, then a configured one. Failing both, the TSC ratio is inferred from the
 * trace, with a note either way if the trace needs it, and the other comes from the TSC's rate.
 */
void timing_ratios_resolve(const struct recording *recording, const struct pt_settings *settings,
                           const struct notes *notes, struct timing_ratios *ratios);

/* Spares later decoders of the same recording the inference, and its note. */
static inline void timing_ratios_keep(const struct timing_ratios *ratios,
                                      struct pt_settings *settings)
{
    settings->tsc_ratio_numerator = ratios->tsc_numerator;
    settings->tsc_ratio_denominator = ratios->tsc_denominator;
}

#endif
