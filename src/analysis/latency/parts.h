/*
 * The parts that calls are made of: the paths from the function down to its callees, and the ways
 * in which branches go. Threads race to add them, so an index must never reach or order any output.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_PARTS_H
#define PTSCOPE_ANALYSIS_LATENCY_PARTS_H

#include <pthread.h>

#include "analysis/core/function.h"
#include "base/interner.h"

/* Partial results hold the values. */
enum part_kind {
    PART_PATH,
    PART_OPEN_PATH, /* in a shard, from a frame whose own path is unknown */
    PART_TAKEN,
    PART_NOT_TAKEN,
    PART_JUMP, /* an indirect one that stays in its function, as for a switch */
};

struct branch_source {
    uint64_t address; /* as linked */
    const char *file; /* untrusted; NULL without a line */
    uint32_t line;
    uint32_t target_line; /* 0 unless it is in the same file */
    bool is_known;
};

struct part {
    uint32_t index; /* dense, and greater than its caller's */
    struct branch_source source;

    /* The key. */
    const struct function *function;
    const struct part *caller; /* of a path */
    uint64_t from;             /* of a branch: offsets in the module */
    uint64_t to;
    uint64_t kind;
};

static inline bool part_is_branch(const struct part *part)
{
    return part->kind >= PART_TAKEN;
}

/* As linked. */
static inline uint64_t branch_target(const struct part *branch)
{
    return branch->source.address + (branch->to - branch->from);
}

/* It must not move. */
struct part_table {
    pthread_mutex_t lock;
    struct interner parts;
    struct interner files;
    const struct part *root; /* the path of the function's own code; it has no `function` */
    const struct part *open_root;
};

/* Must be deinitialised even if this fails. */
MUST_USE struct error *part_table_init(struct part_table *table);

void part_table_deinit(struct part_table *table);

/* Any thread may call this. NULL if memory ran out. */
const struct part *part_table_add(struct part_table *table, const struct part *like);

/* These are for when no other thread is at work. */
static inline size_t part_table_count(const struct part_table *table)
{
    return table->parts.objects.count;
}

static inline const struct part *part_table_at(const struct part_table *table, size_t index)
{
    return table->parts.objects.items[index];
}

/* Looks up the sources of the branches whose recording is open. */
MUST_USE struct error *part_table_find_sources(struct part_table *table);

/* A total order of paths, or of branches, that is the same in every run. */
int part_compare(const struct part *a, const struct part *b);

#endif
