/*
 * The `diff` question: what changed from one recording to another (see docs/commands/diff.md).
 *
 * measure.c makes a call tree of each recording. join.c lays the two over each other by the names
 * of their functions, since two builds have nothing else in common. noise.c then tells which
 * differences are more than two runs of one build would have.
 */
#ifndef PTSCOPE_ANALYSIS_DIFF_DIFF_H
#define PTSCOPE_ANALYSIS_DIFF_DIFF_H

#include "analysis/latency/summary.h"
#include "analysis/tree/call_tree.h"

enum diff_side {
    BEFORE,
    AFTER,
    DIFF_SIDES
};

enum diff_metric {
    METRIC_INSTRUCTIONS,
    METRIC_TIME,
    METRIC_BOTH,
};

/* The times at which a function left traced code and was not preempted, and its page faults. */
struct waits {
    uint64_t count;
    uint64_t octaves; /* The sum of their lengths' logarithms to base 2. */
    uint64_t faults;
    uint64_t fault_time;
};

static inline void waits_add(struct waits *sum, const struct waits *more)
{
    sum->count += more->count;
    sum->octaves += more->octaves;
    sum->faults += more->faults;
    sum->fault_time += more->fault_time;
}

/* One of the two recordings. Its times leave out preemption, and page faults are not busy. */
struct diff_recording {
    struct call_tree tree;
    VEC(struct waits) waits; /* By a function's index. */
    struct pass_totals totals;
    bool has_cycles; /* It was recorded with the term `cyc`. */
    uint64_t calls;
    struct cost cost;
    uint64_t lost; /* The time in the kernel, and that in which all the threads slept. */
    uint64_t idle; /* The second part of that. */
    size_t threads;
    struct latency latency; /* These two are set only if a function is named. */
    struct latency_summary summary;
};

/* What something cost in one recording. A total counts recursion once. */
struct diff_sum {
    uint64_t calls;
    struct cost self;
    struct cost total;
    bool is_present;
};

/* The part of a difference that is beyond noise. Times are in nanoseconds. */
struct change {
    int64_t instructions;
    int64_t running; /* Time in traced code. */
    int64_t waiting; /* Time in the kernel or asleep. */
};

/* All the functions of one name. */
struct diff_function {
    const char *name;
    const struct module *module; /* The first of their binaries, afterwards if they ran then. */
    struct diff_sum sums[DIFF_SIDES];
    struct waits waits[DIFF_SIDES];
    struct change change; /* That of its own code. */
    double weight;        /* The share of the whole that has changed here, or 0. */
    uint32_t index;
    uint32_t active_until; /* While a tree is joined, the end of its outermost node. */
};

/* The stacks with the same names, on all threads. The fields from `caller` on are the key. */
struct diff_stack {
    struct diff_sum sums[DIFF_SIDES];
    const struct diff_stack *caller; /* NULL at the bottom. */
    const struct diff_function *function;
};

/* The calls from one function to another that only one recording has, and that lie in no others. */
struct diff_path {
    enum diff_side side;
    const struct diff_stack *stack; /* The one with the most instructions. */
    uint64_t calls;
    struct cost total;
    double weight; /* Its share of that recording. */
};

struct diff_options {
    const char *function; /* As typed, or NULL. */
    enum diff_metric metric;
    bool has_limit;
    double limit;      /* The growth that is allowed, as a share. */
    bool lists_stacks; /* Their depth must be limited, since each will be spelled out. */
};

/* The state of the question. */
struct diff {
    struct diff_options options;
    struct diff_recording recordings[DIFF_SIDES];
    unsigned visited;

    bool has_time;                         /* The times of the two recordings can be compared. */
    VEC(struct diff_function *) functions; /* The greatest change comes first. */
    struct interner stacks;
    VEC(struct diff_path) paths; /* The weightiest comes first. */
    struct change change;        /* That of the whole. */
    struct arena arena;
};

extern const struct question_ops diff_question_ops;

/* Returns the growth beyond noise as a share, which is infinite if there was nothing before. */
double diff_growth(const struct diff *diff, enum diff_metric metric);

/* Whether a limit was given, the metric is one that it applies to, and that grew by more. */
bool diff_exceeds_limit(const struct diff *diff, enum diff_metric metric);

/* Whether the median calls of the named function differ by more than noise. */
bool diff_median_has_changed(const struct diff *diff);

/* Orders stacks by their names, from the top. */
int diff_stack_compare(const struct diff_stack *a, const struct diff_stack *b);

/* The rest is for the files of the question. */

MUST_USE struct error *diff_measure(struct diff_recording *measured,
                                    const struct recording *recording,
                                    const struct pass_options *options);

/* Sets the functions, the stacks and the paths, in no order. Returns false if memory ran out. */
MUST_USE bool diff_join(struct diff *diff, struct function_table *functions);

/* Sets the changes and the weights. */
void diff_judge(struct diff *diff);

#endif
