/*
 * The code of the functions of one name, with how often each instruction ran and its samples.
 *
 * A listing has all of a function, also what never ran. It is disassembled from the start of each
 * part, and follows the trace where that shows an instruction to begin somewhere else.
 */
#ifndef PTSCOPE_ANALYSIS_ANNOTATE_ANNOTATION_H
#define PTSCOPE_ANALYSIS_ANNOTATE_ANNOTATION_H

#include "analysis/counts/counts.h"
#include "analysis/pass/pass.h"
#include "analysis/pass/question.h"
#include "base/map.h"

struct sample_count {
    uint64_t count;
    uint64_t weight; /* The sum of the samples' weights, such as a load's latency. */

    const struct function *function;
    uint64_t offset;
    const struct perf_event *event;
    uint64_t address; /* The address of the data, or 0 if there is none. */
};

/* One worker's count of the PEBS records and ordinary samples in the functions of one name, by
 * instruction, event and data address. Start with `name` and `functions` set, and zeros. */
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

/* Adds up the counters, sorted by function, offset and event, and then by falling frequency. */
MUST_USE struct error *sample_counters_sum(const struct sample_counter *counters, size_t count,
                                           sample_counts *sums);

void sample_counter_deinit(struct sample_counter *counter);

struct listed_instruction {
    uint64_t offset;
    uint64_t address;       /* The address as linked. */
    struct code_bytes code; /* It may be empty. */
    enum insn_kind kind;
    bool is_cold;
    const char *target;      /* The other function that it branches to, or NULL. */
    struct source_line line; /* It is all zeros unless it has a number. */
    uint64_t count;
    uint64_t taken;
    uint64_t busy; /* It is 0 unless the counts have time. */
    const struct sample_count *samples;
    size_t sample_count;
};

struct listing {
    const struct function *function;
    const struct function *inlined; /* If set, only the code of this within `function` is listed. */
    enum exec_mode mode;
    uint64_t executed;
    VEC(struct listed_instruction) instructions; /* From the entry on, and then the cold parts. */
};

/* The state of the question. It points into its recording. */
struct annotation {
    const char *name;             /* The function that is asked for, as it was typed. */
    VEC(struct listing) listings; /* The most executed comes first. */
    sample_counts samples;
    bool has_counts; /* A trace without every branch has only samples. */
};

extern const struct question_ops annotate_question_ops;

/* Fills in a listing that has only its function so far. */
MUST_USE struct error *listing_fill(struct listing *listing, const struct recording *recording,
                                    const struct counts *counts, const sample_counts *samples);

/* Returns the innermost inlined function at an offset that a name fits, or NULL. */
const struct source_function *find_inlined_named(struct dso *dso, uint64_t offset,
                                                 const char *name);

/* Adds an empty listing for each function in which an inlined copy of the one asked for has run. */
MUST_USE struct error *annotation_find_hosts(struct annotation *annotation,
                                             struct function_table *functions,
                                             const struct counts *counts);

/* Takes out of a host's full listing all that was not inlined from the function of that name. */
void listing_keep_inlined(struct listing *listing, const char *name);

/* The samples of one event at an instruction. */
struct sample_group {
    const struct sample_count *addresses;
    size_t address_count;
    uint64_t count;
    uint64_t weight;
};

/* Steps to the next group, starting from one of zeros. Returns false after the last. */
bool sample_group_next(const struct listed_instruction *instruction, struct sample_group *group);

#endif
