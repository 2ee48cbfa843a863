/*
 * The time that the packets read so far add up to, in TSC ticks. It equals perf's to the tick, so
 * the order of the floating-point operations matters.
 *
 * TSC sets the time. TMA ties the crystal clock to it, and each MTC then advances that clock.
 * CYC counts core cycles in between, at a rate measured between two MTCs or else implied by CBR.
 */
#ifndef PTSCOPE_DECODE_CLOCK_H
#define PTSCOPE_DECODE_CLOCK_H

#include "base/macros.h"
#include "decode/ratios.h"
#include "decode/reader.h"

struct clock_rates {
    struct timing_ratios ratios;
    unsigned mtc_period;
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
    uint64_t time; /* 0 until the first TSC */
    uint64_t last_tsc;
    uint64_t reference; /* gives the first TSC its top byte; 0 once used */
    struct crystal crystal;

    uint64_t cycle_origin; /* the time that `cycles` counts from, or 0 */
    uint64_t cycles;
    double measured_ticks_per_cycle;
    bool is_calibrated;
    bool has_cyc;
    uint16_t cbr; /* as in the packet */
};

static inline unsigned clock_ratio(const struct clock *clock)
{
    return clock->cbr & 0xffU;
}

static inline double nominal_ticks_per_cycle(const struct clock_rates *rates, unsigned ratio)
{
    return (double)rates->ratios.max_nonturbo / ratio;
}

static inline double clock_cycle_rate(const struct clock *clock, const struct clock_rates *rates)
{
    return clock->is_calibrated ? clock->measured_ticks_per_cycle
                                : nominal_ticks_per_cycle(rates, clock_ratio(clock));
}

/* The 64-bit time nearest to `reference` that has these 56 low bits. */
uint64_t tsc_near(uint64_t tsc, uint64_t reference);

/* Forgets the time, where the trace starts afresh. */
void clock_restart(struct clock *clock, uint64_t reference);

/* Ignores MTCs until the next TMA, since some may have been lost. */
void clock_lose_crystal(struct clock *clock);

/*
 * Takes a timing packet that `reader` has just read. Returns true if the packet tells the present
 * time, even if that is the time we had.
 */
bool clock_update(struct clock *clock, const struct clock_rates *rates, const struct reader *reader,
                  const struct packet *packet);

/* Its two commonest cases. */
bool clock_take_mtc(struct clock *clock, const struct clock_rates *rates,
                    const struct reader *reader, uint32_t mtc);

static inline bool clock_take_cyc(struct clock *clock, const struct clock_rates *rates,
                                  uint64_t cycles)
{
    clock->has_cyc = true;
    clock->cycles += cycles;
    if (!clock->cycle_origin || (!clock->is_calibrated && !clock_ratio(clock)))
        return false;
    double time =
        (double)clock->cycle_origin + (double)clock->cycles * clock_cycle_rate(clock, rates);
    if (time < 0x1p64)
        clock->time = MAX(clock->time, (uint64_t)time);
    return true;
}

/* An MTC that follows a CYC, with the crystal known, is these two: taking it, and the rate. */
void clock_restart_cycles(struct clock *clock, const struct clock_rates *rates, uint32_t mtc);
void clock_calibrate(struct clock *clock, const struct clock_rates *rates, struct reader ahead);

/* The rate without a look ahead, if only flow and `cycles` lie before the next such MTC. */
void clock_calibrate_to(struct clock *clock, const struct clock_rates *rates, uint64_t cycles,
                        uint32_t mtc);

/* More than any rate can be, once a CBR has come. */
double clock_highest_rate(const struct clock_rates *rates);

/* While the count of cycles stays below the result, a CYC at this rate comes before `time`. */
uint64_t clock_cycles_before(const struct clock *clock, double rate, uint64_t time);

/* A guess at the time some instructions after `time`: two cycles each. */
uint64_t clock_estimate(const struct clock *clock, const struct clock_rates *rates, uint64_t time,
                        uint64_t instructions);

#endif
