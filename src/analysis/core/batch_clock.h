/*
 * A batch clock gives every instruction of a batch its time.
 *
 * The trace tells the time only at its stamps. What passes between two of them is shared evenly
 * among the instructions that ran in between, after these have been taken out:
 *
 *   - a pause of the software tracer, which is nobody's time;
 *   - time in which the software source's thread did not run, which goes to one instruction and is
 *     not busy, just as a hardware trace would have ended there;
 *   - the time of a page fault or of a long string instruction, which is that instruction's alone.
 *
 * The result depends only on the two stamps and on what lies between them, so it is the same
 * wherever a stream is cut into batches or shards.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_BATCH_CLOCK_H
#define PTSCOPE_ANALYSIS_CORE_BATCH_CLOCK_H

#include "analysis/core/calls.h"

/*
 * Consecutive instructions that take equally long. They end where the next interval begins. A trace
 * with CYC packets has one for every few instructions, so what seldom changes is in a clock_base.
 */
struct interval {
    uint64_t stamped; /* The time of the last stamp before it. */
    uint64_t busy; /* The time of its instructions. Without any, the whole time in traced code. */
    uint64_t unmarked; /* In ticks, the time of the last stamp before it that lacks a mark, or 0. */
    uint32_t first;    /* How many of the batch's instructions, selected or not, come before it. */
    uint32_t base;     /* An index into the clock's bases. */
};

/* Turns the times of intervals into moments, for as long as all time is busy at one frequency. */
struct clock_base {
    uint64_t busy; /* These four are added to the members of a moment. */
    uint64_t millicycles;
    uint64_t time;
    uint64_t paused;
    uint32_t megahertz;
    uint32_t end; /* No interval from this index on has it. */
};

enum delay_kind {
    DELAY_FAULT,  /* The software source saw a page fault. */
    DELAY_REPEAT, /* A string instruction with REP. */
    DELAY_STALL,  /* The trace does not say why: an interrupt that it hides, or cache misses. */
    DELAY_STOLEN, /* So long a stall that the thread cannot have run. Its time is not busy. */
};

/* Instructions that took far longer than instructions usually do. */
struct delay {
    uint32_t first;
    uint32_t count;
    uint64_t time;
    uint32_t events; /* How many page faults there were, or else 1. */
    enum delay_kind kind;
};

/* All zeros is empty. */
struct batch_clock {
    VEC(struct interval) intervals; /* The last only closes the one before it. */
    VEC(struct clock_base) bases;
    VEC(struct delay) delays; /* In order. */
    /* What the batch adds to the difference between a batch's moments and those of the stream. */
    struct cost offset;
};

/* An entry of the flow, with its address and the count of the batch's instructions before it. */
struct flow_point {
    const uint32_t *entry;
    uint64_t ip;
    uint32_t instructions;
};

/* Saves the clock from reading the flow up to each slow instruction. */
struct flow_index {
    /* Returns a point shortly before an instruction, or zeros. The instructions never decrease. */
    struct flow_point (*find)(void *context, uint32_t instruction);
    void *context;
};

/* Replaces what the clock held with the times of the view's batch. */
MUST_USE struct error *batch_clock_read(struct batch_clock *clock, const struct batch_view *view,
                                        struct flow_index index);

void batch_clock_deinit(struct batch_clock *clock);

/* Time that has passed by the start of an interval, and that turns out not to have been busy. */
struct idle_time {
    uint32_t interval;
    uint64_t busy;
    uint64_t millicycles;
};

/* Takes such times, which must be in order, out of all later moments. False if memory ran out. */
MUST_USE bool batch_clock_discount(struct batch_clock *clock, const struct idle_time *idle,
                                   size_t count);

static ALWAYS_INLINE uint32_t interval_count(const struct interval *interval)
{
    return interval[1].first - interval->first;
}

/* Returns the nanoseconds of each instruction. The fraction keeps rounding from losing the last. */
static ALWAYS_INLINE double interval_pace(const struct interval *interval)
{
    double count = MAX(interval_count(interval), 1U);
    return (likely(interval->busy <= INT64_MAX) ? (double)(int64_t)interval->busy + 0.25
                                                : (double)interval->busy) /
           count;
}

/* Returns the busy time of so many instructions at a pace. */
static ALWAYS_INLINE uint64_t time_at_pace(double pace, uint32_t count)
{
    return (uint64_t)(int64_t)(count * pace);
}

static ALWAYS_INLINE const struct clock_base *interval_base(const struct batch_clock *clock,
                                                            const struct interval *interval)
{
    return &clock->bases.items[interval->base];
}

static inline uint32_t interval_megahertz(const struct batch_clock *clock,
                                          const struct interval *interval)
{
    return interval_base(clock, interval)->megahertz;
}

/* Returns a moment in an interval, without its instructions. `time` counts on from `stamped`. */
static ALWAYS_INLINE struct cost interval_moment(const struct batch_clock *clock,
                                                 const struct interval *interval, uint64_t time)
{
    const struct clock_base *base = interval_base(clock, interval);
    return (struct cost){0,
                         base->busy + time,
                         base->millicycles + time * base->megahertz,
                         base->time + time,
                         base->paused,
                         {interval->stamped}};
}

/*
 * Returns the interval that holds the moment after so many instructions, searching from `near`.
 * Time may pass while no instruction runs, and then the mark in force says how much has.
 */
const struct interval *batch_clock_find(const struct batch_clock *clock,
                                        const struct interval *near, uint32_t instructions,
                                        const struct batch_view *view, const struct mark *mark);

/*
 * Returns the busy time of the intervals without instructions that come just before one, which is
 * owed to its first instruction. `lead_in` is what the batch before has left.
 */
uint64_t batch_clock_owed_before(const struct batch_clock *clock, const struct interval *interval,
                                 uint64_t lead_in);

/* Returns the busy time that is owed to the next batch's first instruction. */
uint64_t batch_clock_owed_after(const struct batch_clock *clock, uint64_t lead_in);

#endif
