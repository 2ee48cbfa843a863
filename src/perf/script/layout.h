/* What each event's lines hold, once the chosen fields have met what the recording has. */
#ifndef PTSCOPE_PERF_SCRIPT_LAYOUT_H
#define PTSCOPE_PERF_SCRIPT_LAYOUT_H

#include "perf/dump/dump.h"
#include "perf/script/script.h"
#include "perf/script/tracepoints.h"
#include "samples/synthesized.h"

struct event_layout {
    field_set fields;
    const struct perf_event *event;
    const char *name; /* safe to print; NULL if the event is not made */
    bool is_shown;
    bool is_branch;        /* "from => to" */
    bool shows_target;     /* of a branch */
    bool addr_is_code;     /* so it gets a symbol */
    bool has_tails;        /* for samples of the flow: see tails.h */
    bool shows_call_chain; /* where a sample has one */
};

struct script_layout {
    const struct script_options *options;
    const struct decode_setup *setup;
    struct event_layout synthesized[SAMPLE_SYNTHESIZED_KINDS];
    struct event_layout *recorded; /* by event */
    field_set all_fields;          /* of the events that can have samples */
    int name_width;
    unsigned max_stack;
    bool is_x86;
    uint64_t to_time_of_day; /* what to add to a sample's time */
    struct register_names registers;
    struct tracepoints *tracepoints; /* NULL if there are none */
    struct synthesized_events made;
    struct arena arena;
};

MUST_USE struct error *script_layout_init(const struct decode_setup *setup,
                                          const struct script_options *options,
                                          const struct notes *notes, struct script_layout *layout);

/* Also after a failure, and for all zeros. */
void script_layout_deinit(struct script_layout *layout);

/* NULL if no event has the name. */
const struct event_layout *script_layout_find(const struct script_layout *layout, const char *name);

static inline const struct event_layout *layout_of(const struct script_layout *layout,
                                                   const struct sample *sample)
{
    if (sample->kind < SAMPLE_SYNTHESIZED_KINDS)
        return &layout->synthesized[sample->kind];
    return &layout->recorded[sample->detail->fields.event - layout->setup->recording->file->events];
}

#endif
