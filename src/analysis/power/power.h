/*
 * Where each CPU's time went, by frequency and by sleep state, and what ran at a low frequency.
 *
 * One pass decodes only the power events, as `script --itrace=p` does, and decides what counts as
 * low. A second counts the instructions that ran there. docs/commands/power.md has the definitions.
 *
 * What is low can depend on the whole recording, and the question cannot be sharded.
 */
#ifndef PTSCOPE_ANALYSIS_POWER_POWER_H
#define PTSCOPE_ANALYSIS_POWER_POWER_H

#include <stdint.h>

#include "analysis/pass/question.h"
#include "samples/selection.h"

enum {
    C_STATES = 16
};

/* The first four are PWRX's bits. Several can be set. */
enum wake_reason {
    WAKE_INTERRUPT,
    WAKE_TIMER,
    WAKE_STORE,
    WAKE_HARDWARE,
    WAKE_UNSTATED,
    WAKE_REASONS,
};

struct frequency_residency {
    uint8_t ratio; /* It is 0 if unknown. */
    uint32_t megahertz;
    uint64_t entries;
    uint64_t time;
    uint64_t asleep; /* The part of that time which was spent asleep. */
};

struct sleep_residency {
    uint64_t entries;
    uint64_t time;
    uint64_t longest;
};

/* Where the time of one stream went. */
struct residency {
    const struct stream *stream;
    uint64_t time;
    VEC(struct frequency_residency) frequencies; /* The highest comes first. */
    struct sleep_residency sleeps[C_STATES];     /* Indexed by the number after the C. */
    uint64_t wakes[WAKE_REASONS];
    uint64_t unpaired_sleeps; /* Sleeps whose start or end is not in the trace. */
    uint64_t other_stops;     /* Stops of execution without a sleep. */
};

struct low_function {
    const struct function *function;
    uint64_t instructions;
    uint64_t time;
};

/* The state of the question. It points into its recording. */
struct power {
    uint64_t limit; /* An option: how many functions to show. */

    bool is_timed;
    bool has_branches;
    bool has_power_events;
    uint32_t base_megahertz;
    VEC(struct residency) residencies; /* One for each stream that has something selected. */

    uint32_t low_below; /* In MHz. As an option, 0 leaves the choice to the pass. */
    uint64_t low_time;  /* The time awake below that frequency. */
    uint64_t low_instructions;
    VEC(struct low_function) low_functions; /* They are sorted by instructions, most first. */
};

extern const struct question_ops power_question_ops;

/* Makes the first of the two passes. */
MUST_USE struct error *power_find_residencies(struct power *power, const struct decode_setup *setup,
                                              const struct pass_options *options,
                                              struct pass_totals *totals);

/* A sleep visitor gets the mark of the PWRX, and the time at which the sleep began. */
struct sleep_visitor {
    void *context;
    struct error *(*visit)(void *context, const struct batch_view *view, const struct mark *wake,
                           uint64_t start);
};

/* Visits each sleep of which `power` would count anything, in the order of its stream. */
MUST_USE struct error *power_visit_sleeps(const struct recording *recording,
                                          const struct pass_options *options,
                                          struct sleep_visitor visitor);

/* A clock for one stream that runs only while the time, and the CPU's thread, are selected. */

struct selected_clock {
    const struct decode_setup *setup;
    const struct selection *selection;
    const struct cpu_change *changes; /* The switches that are still to come. */
    size_t change_count;
    bool selects_thread;
    size_t next_range;
    uint64_t now;
};

void selected_clock_init(const struct decode_setup *setup, const struct selection *selection,
                         const struct stream *stream, struct selected_clock *clock);

/* Returns the selected nanoseconds since the last call. The clock never goes back. */
uint64_t selected_clock_advance(struct selected_clock *clock, uint64_t time);

/* What the payloads of MWAIT, PWRE and PWRX packets say. */

struct sleep_state {
    unsigned c_state; /* The number after the C. For a PWRX, the deepest reached. */
    unsigned sub_state;
    unsigned wake_reason; /* It has a bit for each reason. */
};

static inline unsigned payload_nibble(uint64_t payload, unsigned index)
{
    return payload >> 4 * index & 0xf;
}

/* Each payload counts as MWAIT does: 0 is C1, and 15 is C0. */
static inline unsigned payload_c_state(uint64_t payload, unsigned index)
{
    return (payload_nibble(payload, index) + 1) % 16;
}

static inline struct sleep_state sleep_of_mwait(uint64_t payload)
{
    return (struct sleep_state){payload_c_state(payload, 1), payload_nibble(payload, 0), 0};
}

static inline struct sleep_state sleep_of_pwre(uint64_t payload)
{
    return (struct sleep_state){payload_c_state(payload, 3), payload_nibble(payload, 2), 0};
}

static inline struct sleep_state sleep_of_pwrx(uint64_t payload)
{
    return (struct sleep_state){payload_c_state(payload, 0), 0, payload_nibble(payload, 2)};
}

#endif
