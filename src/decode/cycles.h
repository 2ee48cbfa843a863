/*
 * The core cycles spent while tracing, for IPC. They are the sum of the CYC packets or, in a trace
 * without any, the elapsed time at the current frequency.
 */
#ifndef PTSCOPE_DECODE_CYCLES_H
#define PTSCOPE_DECODE_CYCLES_H

#include "decode/clock.h"

struct cycle_count {
    uint64_t total;
    uint64_t at_step;  /* the total when the last step's time was taken */
    uint64_t at_exact; /* the total at the last step for which it was exact */
    uint64_t origin;   /* without CYC: the total at `origin_time` */
    uint64_t origin_time;
    bool is_exact; /* the total is that of the branch that consumes the next packet */
};

/* Time counts from here, as where tracing is enabled. */
void cycles_resume(struct cycle_count *count, const struct clock *clock);

/* Takes a timing packet that `clock` has taken. `old_ratio` is the CBR from before. */
void cycles_update(struct cycle_count *count, const struct clock *clock,
                   const struct clock_rates *rates, const struct packet *packet, unsigned old_ratio,
                   bool is_tracing, bool in_psb);

#endif
