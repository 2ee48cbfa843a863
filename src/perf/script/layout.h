/* A layout says what each event's lines hold, given the chosen fields and what was recorded. */
#ifndef PTSCOPE_PERF_SCRIPT_LAYOUT_H
#define PTSCOPE_PERF_SCRIPT_LAYOUT_H

#include "perf/dump/dump.h"
#include "perf/script/script.h"
#include "perf/script/tracepoints.h"
#include "samples/synthesized.h"

struct event_layout {
    field_set fields;
    const struct perf_event *event;
    const char *name; /* It is safe to print, and NULL if the event is not made. */
    bool is_shown;
    bool is_branch;        /* Its lines show "from => to". */
    bool shows_target;     /* A branch's target is shown. */
    bool addr_is_code;     /* The `addr` field gets a symbol. */
    bool has_tails;        /* The text of its flow samples can be cached. See tails.h. */
    bool shows_call_chain; /* A call chain is shown where a sample has one. */
};

struct script_layout {
    const struct script_options *options;
    const struct decode_setup *setup;
    struct event_layout synthesized[SAMPLE_SYNTHESIZED_KINDS];
    struct event_layout *recorded; /* Indexed by event. */
    field_set all_fields;          /* The fields of all events that can have samples. */
    int name_width;
    unsigned max_stack;
    bool is_x86;
    uint64_t to_time_of_day; /* What to add to a sample's time. */
    struct register_names registers;
    struct tracepoints *tracepoints; /* NULL if there are none. */
    struct synthesized_events made;
    struct arena arena;
};

MUST_USE struct error *script_layout_init(const struct decode_setup *setup,
                                          const struct script_options *options,
                                          const struct notes *notes, struct script_layout *layout);

void script_layout_deinit(struct script_layout *layout);

/* Returns the layout of the event with that name, or NULL. */
const struct event_layout *script_layout_find(const struct script_layout *layout, const char *name);

static inline const struct event_layout *layout_of(const struct script_layout *layout,
                                                   const struct sample *sample)
{
    if (sample->kind < SAMPLE_SYNTHESIZED_KINDS)
        return &layout->synthesized[sample->kind];
    return &layout->recorded[sample->detail->fields.event - layout->setup->recording->file->events];
}

#endif
