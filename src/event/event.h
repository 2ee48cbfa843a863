/*
 * An event to record: the attr that goes to the kernel and into the file, its name and its group.
 *
 * The parser puts what to count into the attr, and what the event's text says about sampling into
 * `own`. event_configure() then lays that over the settings of the whole recording.
 */
#ifndef PTSCOPE_EVENT_EVENT_H
#define PTSCOPE_EVENT_EVENT_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

struct pmu;
struct tracepoint;

/* What the software source can count. */
enum emulated_event {
    EMULATED_NONE,
    EMULATED_INSTRUCTIONS,
    EMULATED_BRANCHES,
    EMULATED_MEM_LOADS,
    EMULATED_MEM_STORES,
};

enum choice {
    CHOICE_UNSET,
    CHOICE_NO,
    CHOICE_YES,
};

/* An event samples once in `value` events, or `value` times a second. A value of 0 is unset. */
struct sample_rate {
    uint64_t value;
    bool is_frequency;
};

struct call_graph {
    enum {
        CALL_GRAPH_UNSET,
        CALL_GRAPH_NONE,
        CALL_GRAPH_FP,
        CALL_GRAPH_DWARF,
        CALL_GRAPH_LBR,
    } method;
    uint32_t stack_size; /* these two are 0 for the default */
    uint16_t max_depth;
};

struct event_settings {
    struct sample_rate rate;
    bool rate_is_default; /* it came with an alias, so -c replaces a period, and -F a frequency */
    enum choice time;
    enum choice inherit;
    enum choice branches;
    enum choice aux_sample;
    uint64_t branch_types;
    struct call_graph call_graph;
    uint64_t config_mask; /* the bits of attr.config that a term set */
    bool has_privilege;   /* u, k or h was given */
    bool most_precise;    /* P */
    bool sample_read;     /* S */
    bool weak_group;      /* W */
};

struct event {
    struct perf_event_attr attr;
    const char *name;
    const char *text;                    /* as it was typed */
    const char *group_name;              /* NULL if there is none */
    const char *filter;                  /* for the kernel; NULL if there is none */
    const struct pmu *pmu;               /* NULL unless it was named through one */
    const struct tracepoint *tracepoint; /* NULL unless it is a tracepoint */
    size_t leader; /* an index in the list: its own, unless it follows a group's leader */
    struct event_settings own;
    bool is_pt;
    bool is_sideband; /* the recorder added it for its records, and wants no samples from it */
    bool is_tracking; /* it carries the records of maps and tasks */
    bool on_all_cpus; /* whatever the recording's target */
    enum emulated_event emulated; /* set for the software source only */
};

/* A group's members follow their leader. All zeros is an empty list. */
struct event_list {
    VEC(struct event) events;
    struct arena strings;
};

/* These are the bits of attr.aux_action in Linux 6.13, which older headers call reserved. */
enum aux_action {
    AUX_ACTION_START_PAUSED = 1 << 0,
    AUX_ACTION_PAUSE = 1 << 1,
    AUX_ACTION_RESUME = 1 << 2,
};

uint32_t attr_aux_action(const struct perf_event_attr *attr);
void attr_set_aux_action(struct perf_event_attr *attr, uint32_t action);

bool event_is_dummy(const struct event *event);

/* Returns true if one of the CPU's own counters counts it. */
bool event_is_hardware(const struct event *event);

/* Returns the list's Intel PT event, or NULL if there is none. */
struct event *event_list_pt(const struct event_list *list);

size_t event_list_group_size(const struct event_list *list, size_t leader);

/* Moves an event to an earlier place. Every event keeps its leader. */
void event_list_move(struct event_list *list, size_t from, size_t to);

/* Formats a string that lives as long as the list. Returns NULL if memory ran out. */
const char *event_list_format(struct event_list *list, const char *format, ...) PRINTF_LIKE(2, 3);

void event_list_deinit(struct event_list *list);

/* Appends the line that `perf evlist -v` prints: the name, and each field that is not 0. */
void event_describe(const struct event *event, struct text *text);

/*
 * The rules for events that work with the PT event's buffer: aux-output writes PEBS records into
 * the trace, aux-sample-size copies trace into samples, and aux-action pauses and resumes it.
 *
 * The kernel wants each such event in a group that the PT event leads, and says only EINVAL. Here
 * a broken rule is named, with an event string that keeps it.
 */

/* This example works with either source, on any CPU that has aux-output at all. */
#define AUX_OUTPUT_EXAMPLE "{intel_pt//u,instructions/aux-output,period=10000/uppp}"

/*
 * Groups such events with a PT event before them, as perf does without braces, checks the rules,
 * and moves the PT event's group to the front. `sample_size` is that of --aux-sample, or 0.
 */
MUST_USE struct error *aux_events_arrange(struct event_list *list, uint32_t sample_size);

/* Returns the largest aux-sample-size, or 0 if no event samples the trace. */
uint32_t aux_largest_sample(const struct event_list *list);

#endif
