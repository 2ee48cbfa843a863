#include "decode/time/timing.h"

void timing_resume_cycles(struct timing *timing)
{
    timing->cycles.origin = timing->cycles.total;
    timing->cycles.origin_time = timing->clock.time;
}

static void add_elapsed_time(struct cycle_count *count, const struct clock *clock,
                             const struct clock_rates *rates, bool is_tracing)
{
    count->is_exact = true;
    if (!is_tracing || clock->time <= count->origin_time || !rates->ratios.max_nonturbo)
        return;
    double cycles_per_tick = clock_ratio(clock) / (double)rates->ratios.max_nonturbo;
    double total =
        (double)(clock->time - count->origin_time) * cycles_per_tick + (double)count->origin;
    if (total < 0x1p64)
        count->total = MAX(count->total, (uint64_t)total);
}

void timing_count_cycles(struct timing *timing, const struct clock_rates *rates,
                         const struct packet *packet, unsigned old_ratio, bool is_tracing,
                         bool in_psb)
{
    struct cycle_count *count = &timing->cycles;
    const struct clock *clock = &timing->clock;
    if (packet->type == PACKET_CYC) {
        count->total += is_tracing ? packet->value : 0;
        count->is_exact = true;
    }
    if (clock->has_cyc)
        return;

    /* A TMA outside PSB+ follows a time in which the core stood still. */
    bool is_tma = packet->type == PACKET_TMA && clock->crystal.is_known;
    if (is_tracing && (old_ratio != clock_ratio(clock) || (is_tma && !in_psb)))
        timing_resume_cycles(timing);
    else if (is_tma || (packet->type == PACKET_MTC && clock->crystal.is_known))
        add_elapsed_time(count, clock, rates, is_tracing);
}
