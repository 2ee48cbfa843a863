/*
 * The time that the packets read so far add up to, in TSC ticks. It equals perf's to the tick, so
 * the order of the floating-point operations matters.
 *
 * A TSC packet sets the time. A TMA ties the crystal clock to it, and each MTC then advances that
 * clock. CYC packets count core cycles in between. They become time at a rate that is measured
 * between two MTCs, which is called calibration, or else at the rate that the last CBR implies.
 *
 * A TSC packet has only 56 bits. The rest come from a reference, which is the whole TSC that the
 * recorder saved with the AUX buffer.
 */
#ifndef PTSCOPE_DECODE_TIME_CLOCK_H
#define PTSCOPE_DECODE_TIME_CLOCK_H

#include "decode/read/reader.h"
#include "machine/recording.h"

#define NEVER UINT64_MAX

/* A recorder reads these from the CPU, but many virtual machines hide them, and it writes 0. */
struct timing_ratios {
    uint32_t tsc_numerator;   /* the TSC's frequency over the crystal clock's */
    uint32_t tsc_denominator; /* both are 0 if that ratio is unknown */
    uint32_t max_nonturbo;    /* the TSC's frequency over the bus clock's; never 0 */
};

/*
 * A recorded value wins, and then a configured one. Failing both, the TSC ratio is inferred from
 * the trace, with a note if the trace needs it, and the other ratio comes from the TSC's rate.
 */
void timing_ratios_resolve(const struct recording *recording, const struct pt_settings *settings,
                           const struct notes *notes, struct timing_ratios *ratios);

/* Stores the TSC ratio, so that a later pass neither infers it again nor repeats the note. */
static inline void timing_ratios_keep(const struct timing_ratios *ratios,
                                      struct pt_settings *settings)
{
    settings->tsc_ratio_numerator = ratios->tsc_numerator;
    settings->tsc_ratio_denominator = ratios->tsc_denominator;
}

struct clock_rates {
    struct timing_ratios ratios;
    unsigned mtc_period; /* an MTC comes every 2^mtc_period crystal ticks */
};

/* The crystal clock. It is all zeros while unknown, and seams compare it bytewise. */
struct crystal {
    bool is_known;      /* a TMA has tied it to the TSC */
    uint8_t mtc;        /* the payload of the last MTC, or what the TMA implies for it */
    uint8_t known_bits; /* the bits of `mtc` that are known; a TMA may lack the upper ones */
    uint32_t fraction;  /* what rounding took off `time`, in units of 1 / tsc_denominator */
    uint64_t time;      /* the time of that MTC */
};

struct clock {
    uint64_t time;          /* 0 until the first TSC; only a restart takes it back */
    uint64_t last_tsc;      /* the time of the last TSC packet */
    uint64_t reference;     /* gives the first TSC its top byte, and is then 0 */
    struct crystal crystal; /* follows the MTC packets */
    uint64_t cycle_origin;  /* the time that `cycles` counts from, or 0 */
    uint64_t cycles;        /* the sum of the CYC packets since then */
    double measured_rate;   /* in ticks per cycle */
    bool is_calibrated;     /* `measured_rate` is valid */
    bool has_cyc;           /* the trace has had a CYC packet */
    uint16_t cbr;           /* the payload of the last CBR packet */
};

/* Returns the core's frequency over the bus clock's, or 0 before the first CBR. */
static inline unsigned clock_ratio(const struct clock *clock)
{
    return clock->cbr & 0xffU;
}

static inline double nominal_rate(const struct clock_rates *rates, unsigned ratio)
{
    return (double)rates->ratios.max_nonturbo / ratio;
}

static inline double clock_cycle_rate(const struct clock *clock, const struct clock_rates *rates)
{
    return clock->is_calibrated ? clock->measured_rate : nominal_rate(rates, clock_ratio(clock));
}

/* Returns the 64-bit time nearest to `reference` that has these 56 low bits. */
uint64_t tsc_near(uint64_t tsc, uint64_t reference);

/* Forgets the time, where the trace starts afresh. */
void clock_restart(struct clock *clock, uint64_t reference);

/* Ignores MTCs until the next TMA, since some may have been lost. */
void clock_lose_crystal(struct clock *clock);

/*
 * These take any timing packet, an MTC and a CYC, which `reader` has just read. Each returns true
 * if the packet tells the present time, even if that is the time that the clock already had.
 */
bool clock_take(struct clock *clock, const struct clock_rates *rates, const struct reader *reader,
                const struct packet *packet);
bool clock_take_mtc(struct clock *clock, const struct clock_rates *rates,
                    const struct reader *reader, uint32_t mtc);

/* Turns counts of cycles into times, for as long as the clock's origin and rate stay the same. */
struct cycle_scale {
    double origin;
    double rate;
};

static inline struct cycle_scale clock_scale(const struct clock *clock,
                                             const struct clock_rates *rates)
{
    return (struct cycle_scale){(double)clock->cycle_origin, clock_cycle_rate(clock, rates)};
}

/* Returns the time after so many cycles, but none before `earliest`. */
static inline uint64_t cycle_scale_time(struct cycle_scale scale, double cycles, uint64_t earliest)
{
    double time = scale.origin + cycles * scale.rate;
    uint64_t ticks = likely(time < 0x1p63) ? (uint64_t)(int64_t)time
                     : time < 0x1p64       ? (uint64_t)time
                                           : 0;
    return MAX(ticks, earliest);
}

static inline bool clock_take_cyc(struct clock *clock, const struct clock_rates *rates,
                                  uint64_t cycles)
{
    clock->has_cyc = true;
    clock->cycles += cycles;
    if (!clock->cycle_origin || (!clock->is_calibrated && !clock_ratio(clock)))
        return false;
    clock->time = cycle_scale_time(clock_scale(clock, rates), (double)clock->cycles, clock->time);
    return true;
}

/*
 * For an MTC that follows a CYC, clock_take_mtc() is these two calls. The first takes the MTC, and
 * the second measures the rate by reading ahead to the next such MTC. The crystal must be known.
 * Unless `is_at_mtc`, the reader has gone on to the end of a TNT or TIP, past only those and CYC
 * packets, whose sum is `cycles`.
 */
void clock_restart_cycles(struct clock *clock, const struct clock_rates *rates, uint32_t mtc);
void clock_calibrate(struct clock *clock, const struct clock_rates *rates, struct reader ahead,
                     bool is_at_mtc, uint64_t cycles);

/* Calibrates for a caller that has read to the next MTC, past only TNT, TIP and CYC packets. */
void clock_calibrate_to(struct clock *clock, const struct clock_rates *rates, uint64_t cycles,
                        uint32_t mtc);

/*
 * Returns a count below which `cycles` cannot take the clock to `time`. If the calibration is still
 * to come, that holds for any rate that it may find. There must have been a CBR.
 */
uint64_t clock_cycles_before(const struct clock *clock, const struct clock_rates *rates,
                             uint64_t time, bool awaits_calibration);

/* Returns the time of the next TSC or MTC, or NEVER if none comes soon. */
uint64_t clock_next_time(const struct clock *clock, const struct clock_rates *rates,
                         struct reader ahead);

/* Estimates the time some instructions after `time`, at two cycles each, as perf does. */
uint64_t clock_estimate(const struct clock *clock, const struct clock_rates *rates, uint64_t time,
                        uint64_t instructions);

/* Returns the TSC in the PSB+ at `offset`, or NEVER. This and the next do not decode the trace. */
uint64_t stream_psb_time(const struct stream *stream, unsigned errata, uint64_t offset);

/* Returns the offset of the last PSB from `offset` on that is before `ticks`, or NO_OFFSET. */
uint64_t stream_find_psb_before(const struct stream *stream, unsigned errata, uint64_t offset,
                                uint64_t ticks);

#endif
