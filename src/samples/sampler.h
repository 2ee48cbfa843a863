/*
 * perf's rules for which samples a slice gives.
 *
 * Most options need nothing from earlier slices, and then any thread may sample any slice. Stacks,
 * IPC and skipping do: the sampler is then sequential, and must see every slice in order. If
 * stacks are the only reason, stack_summary.h is a way around that.
 */
#ifndef PTSCOPE_SAMPLES_SAMPLER_H
#define PTSCOPE_SAMPLES_SAMPLER_H

#include "samples/itrace.h"
#include "samples/order_check.h"
#include "samples/selection.h"
#include "samples/thread_stack.h"

struct sample_options {
    struct itrace itrace;
    struct selection selection;
    bool wants_depth;
    bool wants_ipc;
    bool wants_whole_records; /* Do not split a recorded sample by counter, nor hide a guest's. */
    bool selects_later; /* The selection only guides the decoder, and the caller applies it. */
    /* Give SAMPLE_FLOW for instructions and branches. Not with stacks or places. */
    bool wants_whole_flow;
    bool wants_pauses;
    /* The caller only adds the samples up, and starts again without this if the sampler's `order`
     * has mattered. */
    bool ignores_order;
    bool wants_sideband; /* Give the other records, whatever is selected. */
};

/* The totals at the last sample of a kind that had an IPC. */
struct ipc_baseline {
    uint64_t instructions;
    uint64_t cycles;
};

struct stream_history {
    struct ipc_baseline ipc[SAMPLE_CYCLES + 1];
    uint64_t skipped_period;
    bool owes_cbr;
};

struct sampler {
    const struct decode_setup *setup;
    const struct sample_options *options;
    uint32_t branch_filter; /* A branch needs one of these flags, unless this is 0. */
    bool follows_stacks;
    bool is_sequential;
    bool needs_only_stacks; /* It is sequential only for the stacks of samples from the trace. */
    bool skips_streams;     /* The streams of unselected threads need no decoding. */
    bool checks_order;      /* The order among the streams is not exact. */

    struct order_check order;
    struct thread_stacks stacks;
    struct stream_history *streams;
    uint64_t skipped;
    struct map counter_values; /* Keyed by event id. */
    struct arena arena;
};

/* Returns what the decoder must provide for these samples. The result points into `options`. */
struct decode_options sampler_needs(const struct sample_options *options);

MUST_USE struct error *sampler_init(const struct decode_setup *setup,
                                    const struct sample_options *options, struct sampler *sampler);

void sampler_deinit(struct sampler *sampler);

/* Whether any sample can come of a stream, or depend on it. */
bool sampler_needs_stream(const struct sampler *sampler, const struct stream *stream);

/* `stacks` are the sampler's own, or copies of them, or NULL if it follows none. */
MUST_USE struct error *sampler_add_slice(struct sampler *sampler, struct thread_stacks *stacks,
                                         const struct slice *slice, struct sample_list *list);

/* Returns how many of a stack's innermost frames a sample can show. */
size_t sampler_visible_frames(const struct sampler *sampler);

/*
 * Thins out the errors for a binary that cannot be found, as perf does.
 *
 * perf reports one error after it has learnt that the file is missing, and no more. It learns
 * that from an error; from printing a sample there, since it then looks for the instruction; or
 * from the mapping of a vdso, for whose word size it tries the process's files until one opens.
 */

/* Start with `order` set, and the rest as zeros. */
struct missing_code {
    struct order_check *order; /* NULL if the order among the streams is exact. */
    struct map opened;         /* These two are sets of dsos. */
    struct map reported;
};

/* The rest is needed only if this is true. */
bool missing_code_is_filtered(const struct decode_setup *setup);

/* Attaches to a batch, on any thread, the few steps that the filter must see. */
MUST_USE struct error *missing_code_scan(const struct decode_setup *setup,
                                         struct shared_batch *batch);
void missing_code_destroy_attachment(void *attachment);

/* Takes each list in order, and removes the steps of the errors that are not to be shown. */
MUST_USE struct error *missing_code_filter(struct missing_code *missing,
                                           const struct decode_setup *setup,
                                           const struct slice_list *list);

void missing_code_deinit(struct missing_code *missing);

#endif
