/*
 * The sums over whole calls. Those of several workers, shards and recordings add up.
 *
 * A call's *length* is its time, or its instructions if the trace has no time. Lengths are counted
 * exactly, one counter for each that occurs. For a comparison, calls are sorted into groups by the
 * logarithms of their length and of their instructions, and by what took most of their time. So
 * "slow" can be chosen afterwards, and calls that are slow for different reasons stay apart.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_SUMS_H
#define PTSCOPE_ANALYSIS_LATENCY_SUMS_H

#include "analysis/core/calls.h"
#include "analysis/core/switches.h"
#include "analysis/latency/part_sums.h"
#include "base/map.h"

struct latency_options {
    const char *name; /* The function's name, as typed. */
    bool compares;
    bool splits_paths;  /* The paths of a comparison have the inlined functions. */
    bool times_inlined; /* Stays in the code of an inlined function count as its calls. */
    uint64_t slow_from; /* The least length of a slow call, or 0 to choose it. */
    uint64_t slowest_count;
};

enum axis {
    AXIS_LENGTH,
    AXIS_INSTRUCTIONS,
    AXIS_COUNT
};

struct spending {
    struct cost cost;
    uint64_t parked; /* The time in which its thread was on another stack. */
    struct absence switched_out;
};

struct timed_call {
    uint64_t length;
    uint64_t start; /* It is 0 without timestamps. */
    uint64_t stamp; /* The time that perf shows for its start, and that --time goes by. */
    int32_t pid;
    int32_t tid;
    struct spending spent;
};

static inline struct time_span period_of_call(const struct timed_call *call)
{
    return (struct time_span){call->start, call->start + cost_clock(call->spent.cost)};
}

/* Orders calls by falling length. Those that are equal in this are printed alike. */
int timed_call_compare(const struct timed_call *a, const struct timed_call *b);

/* What took more than half of a call's time. Partial results store these values. */
enum nature {
    NATURE_RUNNING, /* Or none of the others. */
    NATURE_FAULTS,
    NATURE_WAITING,
    NATURE_STALLED,   /* One stall, as an interrupt would make. */
    NATURE_DISPLACED, /* The thread could run, but had no CPU. */
    NATURE_COUNT
};

/* What the calls of a group have in common, beside their bands. */
struct traits {
    enum nature nature;
    bool is_unfinished;       /* Their ends are not in the trace. */
    const struct part *place; /* The path that had most of their time, or NULL. */
};

struct call_group {
    struct traits traits;
    uint64_t calls;
    struct spending spent;
    uint64_t least[AXIS_COUNT];
    uint64_t most[AXIS_COUNT];
    struct timed_call longest; /* Its length is 0 if it is unknown. */
    struct part_sums parts;
};

/* One of the functions that go by the name. */
struct subject {
    const struct function *function;
    uint64_t calls;
};

enum remark {
    REMARK_UNWOUND, /* It ended by longjmp or an exception. Only this kind is counted. */
    REMARK_START_UNSEEN,
    REMARK_END_UNSEEN,
    REMARK_SPANS_GAP,
    REMARK_COUNT
};

/* A call that is left out, with as much of it as was seen. */
struct left_out_call {
    struct timed_call call;
    enum remark reason;
};

enum {
    MOST_LEFT_OUT = 100
};

/* All zeros is empty. */
struct latency_sums {
    struct map subjects; /* Keyed by the function's index. */
    struct map lengths;  /* Maps a length to a uint64_t count of calls. */
    struct map groups;
    VEC(struct timed_call) slowest;     /* It holds up to twice as many as are wanted. */
    size_t settled;                     /* So many at the start of that list are in order. */
    VEC(struct left_out_call) left_out; /* The longest, in order. */
    uint64_t remarks[REMARK_COUNT];
    uint64_t first_start; /* That of the earliest call, or 0. */
    struct arena arena;
};

void sums_deinit(struct latency_sums *sums);

/* These return NULL or false if memory ran out. */
struct subject *sums_subject(struct latency_sums *sums, const struct function *function);
MUST_USE bool sums_add_length(struct latency_sums *sums, uint64_t length, uint64_t calls);
MUST_USE bool sums_offer_slowest(struct latency_sums *sums, const struct latency_options *options,
                                 const struct timed_call *call);
MUST_USE bool sums_offer_left_out(struct latency_sums *sums, const struct left_out_call *call);
/* Adds calls, but not their parts, to the group for their least values and traits, and returns it.
 */
struct call_group *sums_add_group(struct latency_sums *sums, const struct latency_options *options,
                                  const struct call_group *calls);
/* Adds `more`, which loses the parts of its groups, and can then only be deinitialised. */
MUST_USE bool sums_take(struct latency_sums *sums, const struct latency_options *options,
                        struct latency_sums *more);

void sums_note_start(struct latency_sums *sums, uint64_t start);

/* Sorts the slowest calls, the slowest first, and keeps as many as are wanted. */
void sums_settle_slowest(struct latency_sums *sums, const struct latency_options *options);

/* Returns false if memory ran out. */
MUST_USE bool group_add(struct call_group *group, const struct call_group *more);

/* Returns the group's sum for a part, which is all zeros if it has none. */
struct part_sum group_part(const struct call_group *group, uint32_t part);

/* Returns the band of a value. Values in one band are never grouped apart along that axis. */
uint64_t axis_band(enum axis axis, uint64_t value);

/* The rest writes and reads parts, tallies and sums in a partial result. */

/* What the numbers of one file's parts stand for. */
struct part_names {
    VEC(const struct part *) parts;
};

void parts_write(const struct part_table *table, struct text *out);

/* Reads parts, and adds them to the table. */
MUST_USE struct error *parts_read(struct wire *wire, struct part_table *table,
                                  struct part_names *names);

void tally_write(uint32_t part, const struct tally *tally, struct text *out);

/* Reads a tally and returns its part, or NULL if the wire is bad. */
const struct part *tally_read(struct wire *wire, const struct part_names *names,
                              struct tally *tally);

void sums_write(const struct latency_sums *sums, struct text *out);

/* Reads sums, and adds them to `sums`. */
MUST_USE struct error *sums_read(struct wire *wire, const struct part_names *names,
                                 const struct latency_options *options, struct latency_sums *sums);

#endif
