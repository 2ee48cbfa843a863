/*
 * How often each instruction ran, and where each branch went.
 *
 * A fold counts by block, with one set of counters for each worker. Its result names code only by
 * module and offset, so it is the same for any blocks, workers and load addresses. It outlives the
 * recording, and those of several recordings and shards add up.
 */
#ifndef PTSCOPE_ANALYSIS_COUNTS_COUNTS_H
#define PTSCOPE_ANALYSIS_COUNTS_COUNTS_H

#include "analysis/core/wire.h"
#include "analysis/pass/pass.h"
#include "base/map.h"

/* Generated or patched code can have several instructions at one offset, of other size or kind. */
struct instruction_count {
    const struct function *function; /* It also gives the module. */
    const struct function *inlined; /* The innermost, if inlined functions are followed; or NULL. */
    uint64_t offset;
    uint64_t address; /* The address as linked. */
    uint64_t count;   /* It may be 0. */
    uint64_t taken;   /* How many of its runs branched. */
    uint64_t busy;    /* Its share of the time, in nanoseconds. See batch_clock.h. */
    const char *file; /* Untrusted, and NULL without a line. Equal names share a pointer. */
    uint32_t line;    /* It is 0 if unknown, or not asked for. */
    uint8_t size;
    uint8_t kind; /* An enum insn_kind. */
};

/* Addresses are as linked. */
struct code_place {
    const struct module *module;
    uint64_t address;
};

struct transfer_count {
    struct code_place from;
    struct code_place to;
    uint64_t count;
};

struct transfer_counts {
    VEC(struct transfer_count) list; /* Sorted by `from`, and then by `to`. */
};

struct counted_module {
    const struct module *module;
    uint64_t load_base; /* The linked address of its first segment. */
    uint64_t instructions;
};

/* All zeros is empty. Everything is in the order of module_compare(), and then of address. */
struct counts {
    VEC(struct counted_module) modules;
    VEC(struct instruction_count) instructions;
    struct transfer_counts branches; /* Those that an instruction took to a known address. */
    /* The first and the last instruction of what ran between two taken branches or breaks. */
    struct transfer_counts ranges;
    struct interner files;
};

/* All zeros gives the instructions alone. */
struct counts_options {
    bool lines;
    bool time;
    bool transfers; /* Also count the branches and the ranges. */
};

struct counts_fold;

/* `functions` must be the table that the pass uses. */
MUST_USE struct error *counts_fold_create(const struct counts_options *options, unsigned workers,
                                          struct function_table *functions,
                                          struct counts_fold **fold);

void counts_fold_destroy(struct counts_fold *fold);

/* This serves as a visitor's `batch`, with the fold as its context. */
MUST_USE struct error *counts_fold_batch(void *fold, unsigned worker,
                                         const struct batch_view *view);

/* Counts only a batch's instructions from number `first` up to `end`, and none of its transfers. */
MUST_USE struct error *counts_fold_range(struct counts_fold *fold, unsigned worker,
                                         const struct batch_view *view, uint32_t first,
                                         uint32_t end);

/* Adds what the fold has seen to `counts`. Call it after each pass, with the recording open. */
MUST_USE struct error *counts_fold_finish(struct counts_fold *fold, struct counts *counts);

/*
 * Appends, with a count of 0, the first instruction of each row of a binary's line table and each
 * conditional branch that has a line. That is all that coverage needs of the code that did not run.
 */
MUST_USE struct error *counts_add_unrun(struct counts *counts, struct function_table *functions,
                                        struct dso *dso);

/* Interns a name for a row's `file`. Returns NULL if memory ran out. */
const char *counts_keep_file(struct counts *counts, const char *name);

/* These restore the order after appending, and add up the rows that are about the same code. */
void counts_settle(struct counts *counts);
void transfer_counts_settle(struct transfer_counts *transfers);

/* Returns the index of the first instruction at or after an offset of a module, or the count. */
size_t counts_find(const struct counts *counts, const struct module *module, uint64_t offset);

/* Returns the instruction at exactly that place, or NULL. */
const struct instruction_count *counts_at(const struct counts *counts, struct code_place place);

void counts_deinit(struct counts *counts);

/* Appends the counts to a part of a partial result, and leaves them empty for the next recording.
 */
void counts_part_write(struct counts *counts, struct text *out);

/* Reads what counts_part_write() wrote for each shard of a recording, and adds it to the counts. */
MUST_USE struct error *counts_part_merge(struct wire *shards, size_t count, struct counts *counts);

#endif
