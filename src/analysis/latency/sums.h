/*
 * The sums over whole calls. Those of several workers, shards and recordings add up.
 *
 * A call's *length* is its time, or its instructions if the trace has no time. Lengths are counted
 * exactly, one counter for each that occurs. For a comparison, calls are sorted into groups by the
 * logarithms of their length and of their instructions, so "slow" can be chosen afterwards.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_SUMS_H
#define PTSCOPE_ANALYSIS_LATENCY_SUMS_H

#include "analysis/core/calls.h"
#include "analysis/core/wire.h"
#include "analysis/latency/parts.h"
#include "analysis/latency/switches.h"
#include "analysis/latency/tab.h"

struct latency_options {
    const char *name; /* of the function, as typed */
    bool compares;
    uint64_t slow_from; /* the least length of a slow call; 0 leaves that to the distribution */
    uint64_t slowest_count;
};

enum axis {
    AXIS_LENGTH,
    AXIS_INSTRUCTIONS,
    AXIS_COUNT
};

struct spending {
    struct cost cost;
    uint64_t parked; /* of its time, that in which its thread was on another stack */
    struct absence switched_out;
};

struct timed_call {
    uint64_t length;
    uint64_t start; /* 0 without timestamps */
    int32_t pid;
    int32_t tid;
    struct spending spent;
};

struct part_sum {
    uint64_t calls; /* that had the part at all */
    struct tally tally;
};

struct call_group {
    uint64_t calls;
    struct spending spent;
    uint64_t least[AXIS_COUNT];
    uint64_t most[AXIS_COUNT];
    struct map parts; /* struct part_sum, by index */
};

/* One of the functions that go by the name. */
struct subject {
    const struct function *function;
    uint64_t calls;
};

enum remark {
    REMARK_UNWOUND, /* ended by longjmp or an exception; the only kind that is not left out */
    REMARK_START_UNSEEN,
    REMARK_END_UNSEEN,
    REMARK_SPANS_GAP,
    REMARK_COUNT
};

/* All zeros is empty. */
struct latency_sums {
    struct map subjects; /* by the function's index */
    struct map lengths;  /* uint64_t calls */
    struct map groups;
    VEC(struct timed_call) slowest; /* up to twice as many as are wanted */
    size_t settled;                 /* so many of the first of them are in order */
    uint64_t remarks[REMARK_COUNT];
    struct arena arena;
};

void sums_deinit(struct latency_sums *sums);

/* These return NULL or false if memory ran out. */
struct subject *sums_subject(struct latency_sums *sums, const struct function *function);
MUST_USE bool sums_add_length(struct latency_sums *sums, uint64_t length, uint64_t calls);
MUST_USE bool sums_offer_slowest(struct latency_sums *sums, const struct latency_options *options,
                                 const struct timed_call *call);
/* The group for a call of that length and those instructions. */
struct call_group *sums_group(struct latency_sums *sums, const struct latency_options *options,
                              const uint64_t values[AXIS_COUNT]);
MUST_USE bool sums_add_call(struct latency_sums *sums, const struct latency_options *options,
                            const struct timed_call *call, struct tab_items items);
MUST_USE bool sums_add(struct latency_sums *sums, const struct latency_options *options,
                       const struct latency_sums *more);

/* Sorts the slowest calls, the slowest first, and keeps as many as are wanted. */
void sums_settle_slowest(struct latency_sums *sums, const struct latency_options *options);

/* The arena holds the group's parts. */
MUST_USE bool group_add(struct call_group *group, struct arena *arena,
                        const struct call_group *more);
MUST_USE bool group_add_part(struct call_group *group, struct arena *arena, uint64_t part,
                             const struct part_sum *more);

/* All zeros if the group does not have it. */
struct part_sum group_part(const struct call_group *group, uint32_t part);

/* Values that share this are never in groups of their own along that axis. */
uint64_t axis_band(enum axis axis, uint64_t value);

/* Parts, items and sums in a partial result. */

/* What the numbers of one file's parts stand for. */
struct part_names {
    VEC(const struct part *) parts;
};

void parts_write(const struct part_table *table, struct text *out);

/* Adds them to the table. */
MUST_USE struct error *parts_read(struct wire *wire, struct part_table *table,
                                  struct part_names *names);

void tally_write(uint32_t part, const struct tally *tally, struct text *out);

/* NULL if the wire is bad. */
const struct part *tally_read(struct wire *wire, const struct part_names *names,
                              struct tally *tally);

void sums_write(const struct latency_sums *sums, struct text *out);

/* Adds to the sums. */
MUST_USE struct error *sums_read(struct wire *wire, const struct part_names *names,
                                 const struct latency_options *options, struct latency_sums *sums);

#endif
