/*
 * The parts that calls are made of: the paths from the function down to its callees, the ways in
 * which branches go, and the aspects of a path's time. Threads race to add them, so an index must
 * never reach or order any output.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_PARTS_H
#define PTSCOPE_ANALYSIS_LATENCY_PARTS_H

#include <pthread.h>

#include "analysis/core/function.h"
#include "base/map.h"

/* Partial results store these values. */
enum part_kind {
    PART_PATH,
    PART_OPEN_PATH, /* A path in a shard, from a frame whose own path is unknown. */
    PART_TAKEN,
    PART_NOT_TAKEN,
    PART_JUMP, /* An indirect jump within its function, as for a switch. */
    PART_ASPECT,
};

/* A way in which some of a path's own time went. Partial results store these values. */
enum aspect {
    ASPECT_FAULTS, /* These four are the delays of batch_clock.h. */
    ASPECT_REPEATS,
    ASPECT_STALLS,
    ASPECT_STOLEN,
    ASPECT_PREEMPTED,
    ASPECT_PARKED,
    ASPECT_SYSTEM_CALLS, /* It has only a count. */
    ASPECT_COUNT
};

struct branch_source {
    uint64_t address; /* The address as linked. */
    const char *file; /* Untrusted. NULL without a line. */
    uint32_t line;
    uint32_t target_line; /* It is 0 unless it is in the same file. */
    bool is_known;
};

struct part {
    uint32_t index; /* Parts are numbered from 0, and each comes after its caller. */
    struct branch_source source;

    /* The fields from here on are the key. */
    const struct function *function;
    const struct part *caller; /* That of a path, or the path that an aspect is of. */
    uint64_t from;             /* Only a branch has these. They are offsets in the module. */
    uint64_t to;
    uint32_t aspect;
    uint32_t kind;
};

static inline bool part_is_path(const struct part *part)
{
    return part->kind == PART_PATH;
}

static inline bool part_is_branch(const struct part *part)
{
    return part->kind >= PART_TAKEN && part->kind <= PART_JUMP;
}

/* Returns the branch's target, as linked. */
static inline uint64_t branch_target(const struct part *branch)
{
    return branch->source.address + (branch->to - branch->from);
}

/* A table must not move once it is initialised. */
struct part_table {
    pthread_mutex_t lock;
    struct interner parts;
    struct interner files;
    const struct part *root; /* The path of the function's own code. It has no `function`. */
    const struct part *open_root;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *part_table_init(struct part_table *table);

void part_table_deinit(struct part_table *table);

/* Interns a part, from any thread. Returns NULL if memory ran out. */
const struct part *part_table_add(struct part_table *table, const struct part *like);

/* Returns the part with an index, from any thread. */
const struct part *part_table_get(struct part_table *table, uint32_t index);

/* No other thread may use the table during these. */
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

/* Orders paths, or branches, in a way that is the same in every run. */
int part_compare(const struct part *a, const struct part *b);

#endif
