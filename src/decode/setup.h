/* All that the decoders of one recording share: how it was made, and what is wanted of it. */
#ifndef PTSCOPE_DECODE_SETUP_H
#define PTSCOPE_DECODE_SETUP_H

#include "decode/time/period.h"
#include "image/block.h"

/* Both ends are inside the range. An end of 0 is open. */
struct time_range {
    uint64_t start;
    uint64_t end;
};

enum decode_depth {
    DECODE_ALL,
    DECODE_ADDRESSES, /* --itrace=q: only the addresses that packets hold; no code is read */
    DECODE_PSBS,      /* --itrace=qq: only PSB+ */
};

enum period_unit {
    UNIT_INSTRUCTIONS,
    UNIT_TICKS,
    UNIT_NANOSECONDS
};

struct decode_options {
    const struct time_range *ranges; /* the times to decode, in nanoseconds and in order */
    size_t range_count;              /* 0 decodes all */
    uint64_t period;              /* between two STEP_INSTRUCTIONs; 0 selects every instruction */
    uint32_t wanted;              /* the step kinds to write */
    enum period_unit period_unit; /* what `period` counts */
    enum decode_depth depth;      /* how much of the trace is read */
    bool only_calls;       /* the flow needs only calls, returns and each context's first branch */
    bool only_addresses;   /* it needs only where each taken branch is, and where that goes */
    bool undated_flow;     /* the flow's times are not read, so marks need not have them */
    bool any_order;        /* the order among streams is not read, so marks need not give it */
    bool steps_only;       /* every step is written, wanted or not, and the flow stays empty */
    bool count_cycles;     /* steps get totals of cycles and instructions; implies `steps_only` */
    bool reports_all_gaps; /* lost trace gives an error step, and not a new segment */
    bool has_true_sources; /* every step has its instruction's address, even where perf's has not */
    bool wants_stamps;    /* batches get stamps; it needs a period that selects every instruction */
    bool times_in_stamps; /* with stamps, most new times need not have a mark */
    bool approximate_cycles;     /* --itrace=A: totals need not be exact to the instruction */
    bool ignore_time;            /* --itrace=Z: decode as if there were no timestamps */
    bool ticks_are_time;         /* --itrace=T: TSC ticks are not converted */
    struct pt_settings settings; /* from the user's configuration */
};

/*
 * One of the address filters that a trace was recorded with. A TIP.PGD does not say which branch
 * left the traced regions, so the decoder tests each direct branch on the way.
 */
struct filter_region {
    const char *path; /* NULL for the kernel */
    uint64_t start;   /* a file offset, or a kernel address */
    uint64_t size;
    bool stops; /* tracing stops inside it; otherwise tracing runs only inside such regions */
};

struct filter_regions {
    VEC(struct filter_region) list;
    char *text; /* holds the paths */
};

/* Parses NULL, or a string such as "filter 0x1000/0x80@/bin/ls", into `regions`, which is zeros. */
MUST_USE struct error *filter_regions_init(const char *filter, struct filter_regions *regions);

/* Whether tracing is off at this offset in a file or, if `path` is NULL, at this kernel address. */
bool filter_regions_exclude(const struct filter_regions *regions, const char *path,
                            uint64_t offset);

struct decode_setup {
    const struct recording *recording;
    struct decode_options options; /* as given, but adjusted to what the recording has */
    struct block_store *blocks;    /* the code that any decoder has disassembled */

    bool has_branches;             /* the trace has TNT and TIP packets */
    bool compresses_returns;       /* a return may be a TNT bit */
    bool expects_cyc;              /* CYC packets were enabled */
    bool has_cyc_threshold;        /* a CYC need not come before each packet */
    bool is_from_software;         /* a cycle is then only a tick of the TSC */
    unsigned errata;               /* those of the CPU that made the trace */
    uint32_t max_loops;            /* limits the direct branches between two packets */
    struct filter_regions filters; /* where tracing was on */

    bool is_timed;                     /* the trace and the records can be put in one order */
    struct time_conversion conversion; /* between ticks and perf's nanoseconds */
    struct clock_rates rates;          /* between ticks, crystal ticks and cycles */
    uint64_t khz_per_ratio;            /* turns a CBR into a frequency */
    struct time_range *windows;        /* the options' ranges, in ticks */
    size_t window_count;               /* 0 if there are none, or if the trace is not timed */
    /* A record comes before the marks that reach its merge time. NULL if there are no streams. */
    uint64_t *record_merge_times;
    /* Under `times_in_stamps`, no span goes on across these merge times, which a pass may set. */
    uint64_t span_breaks[2];

    struct period period;   /* selects the instructions that become steps */
    bool every_instruction; /* the period selects them all, so the flow can stand for them */
    bool wants_flow;        /* batches get flow, and not only steps */
    bool dates_flow;        /* the flow's times are read, or they order it among other streams */
    bool skips_cycles; /* the decoder only counts instructions, and MTCs are time enough for that */
    bool marks_every_time; /* another stream's output may fall between any two times */

    /* These are 0 unless switch records are paired with the kernel's branches. */
    uint64_t switch_address;        /* where the kernel switches threads */
    uint64_t switch_report_address; /* where it writes the record of that */
    bool pairs_every_switch;        /* unlike perf, also after a gap and outside the windows */
};

MUST_USE struct error *decode_setup_init(const struct recording *recording,
                                         const struct decode_options *options,
                                         const struct notes *notes, struct decode_setup *setup);

/* It must be called even if decode_setup_init() has failed. */
void decode_setup_deinit(struct decode_setup *setup);

/* Returns a setup that borrows from this one, and whose decoders only count their totals. */
struct decode_setup decode_setup_for_counting(const struct decode_setup *setup);

/* Whether a stream runs whatever its CPU does, and not one thread. */
bool stream_follows_cpu(const struct decode_setup *setup, const struct stream *stream);

/* Whether the stamps take reports of delays from the MNT packets. */
static inline bool reads_delays(const struct decode_setup *setup)
{
    return setup->options.wants_stamps && setup->is_from_software;
}

/* Returns what `is_timed` will be, unless an option changes how time is read. */
bool recording_is_timed(const struct recording *recording);

/* Without time, a whole stream is placed just before a record, after the streams before it. */
static inline uint64_t timeless_merge_time(const struct decode_setup *setup, uint32_t epoch,
                                           size_t stream_index)
{
    return epoch * (uint64_t)setup->recording->stream_count + stream_index;
}

#endif
