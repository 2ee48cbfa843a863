/*
 * The samples that fall in the functions of one name, counted by instruction, event and data
 * address. They are the PEBS records in the trace, and the recording's ordinary samples.
 */
#ifndef PTSCOPE_ANALYSIS_ANNOTATE_SAMPLES_H
#define PTSCOPE_ANALYSIS_ANNOTATE_SAMPLES_H

#include "analysis/pass/pass.h"
#include "base/interner.h"

struct sample_count {
    uint64_t count;
    uint64_t weight; /* summed; a load's latency in cycles */

    const struct function *function;
    uint64_t offset;
    const struct perf_event *event;
    uint64_t address; /* of the data; 0 if it has none */
};

/* One for each worker. Start with the first two set, and the rest zero. */
struct sample_counter {
    const char *name;
    struct function_table *functions;
    struct interner sites;
    struct interner counts;
};

typedef VEC(struct sample_count) sample_counts;

MUST_USE struct error *sample_counter_add_batch(struct sample_counter *counter,
                                                const struct batch_view *view);
MUST_USE struct error *sample_counter_add_records(struct sample_counter *counter,
                                                  const struct recording *recording,
                                                  const struct selection *selection);

/* By function, offset and event, and then the most frequent address first. */
MUST_USE struct error *sample_counters_sum(const struct sample_counter *counters, size_t count,
                                           sample_counts *sums);

void sample_counter_deinit(struct sample_counter *counter);

#endif
