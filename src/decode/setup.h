/* All that the decoders of one recording share: how it was made, and what is wanted of it. */
#ifndef PTSCOPE_DECODE_SETUP_H
#define PTSCOPE_DECODE_SETUP_H

#include "decode/clock.h"
#include "decode/period.h"
#include "decode/regions.h"
#include "image/block.h"
#include "machine/recording.h"

/* Both ends are inside. 0 leaves an end open. */
struct time_range {
    uint64_t start;
    uint64_t end;
};

enum decode_depth {
    DECODE_ALL,
    DECODE_ADDRESSES, /* only the addresses that packets hold; no code is read */
    DECODE_PSBS,      /* only PSB+ */
};

enum period_unit {
    UNIT_INSTRUCTIONS,
    UNIT_TICKS,
    UNIT_NANOSECONDS
};

struct decode_options {
    uint32_t wanted; /* step kinds */
    uint64_t period; /* for STEP_INSTRUCTION; 0 is every one */
    enum period_unit period_unit;
    enum decode_depth depth;
    bool only_calls;   /* of the flow, calls, returns and each context's first branch will do */
    bool steps_only;   /* every step is written, and the flow stays empty */
    bool count_cycles; /* implies steps_only */
    bool approximate_cycles; /* also where the count lags behind the instruction */
    bool ignore_time;
    bool ticks_are_time;
    const struct time_range *ranges; /* in nanoseconds, in order */
    size_t range_count;
    struct pt_settings settings;
};

struct decode_setup {
    const struct recording *recording;
    struct decode_options options;
    struct block_store *blocks;

    bool has_branches;
    bool compresses_returns;
    bool expects_cyc;
    bool has_cyc_threshold;
    unsigned errata;
    uint32_t max_loops;
    struct filter_regions filters;

    bool is_timed;
    struct time_conversion conversion;
    struct clock_rates rates;
    uint64_t khz_per_ratio;
    struct time_range *windows; /* the ranges, in ticks */
    size_t window_count;
    uint64_t *record_merge_times; /* each record comes before the marks that have reached its own */

    struct period period;
    bool every_instruction;
    bool wants_flow;
    bool marks_every_time; /* another stream's output may fall between any two times */

    /* Where the kernel switches threads, and where it reports that; 0 if the trace is not tied. */
    uint64_t switch_address;
    uint64_t switch_report_address;
};

MUST_USE struct error *decode_setup_init(const struct recording *recording,
                                         const struct decode_options *options,
                                         const struct notes *notes, struct decode_setup *setup);

/* Also after a failure. */
void decode_setup_deinit(struct decode_setup *setup);

/* What `is_timed` will be, unless an option changes how time is read. */
bool recording_is_timed(const struct recording *recording);

/* Without time, a stream is decoded whole just before a record. Streams there go in order. */
static inline uint64_t timeless_merge_time(const struct decode_setup *setup, uint32_t epoch,
                                           size_t stream_index)
{
    return epoch * (uint64_t)setup->recording->stream_count + stream_index;
}

#endif
