/*
 * Public events are the samples that `script` prints, packed for a program: all the instructions
 * and branches of one thread at one time make one event. A buffer's output holds its events one
 * after another, each followed by its runs.
 */
#ifndef PTSCOPE_API_EVENTS_H
#define PTSCOPE_API_EVENTS_H

#include "api/recording.h"
#include "samples/replay.h"

enum {
    ALL_EVENT_KINDS = 2 * PTSCOPE_EVENT_PWRX - 1
};

/* Returns the options for the samples that those kinds of event are made of. */
struct sample_options samples_for_events(uint32_t kinds);

/* Packs a buffer's samples into its output. Any worker may call this. */
MUST_USE struct error *events_pack(const struct decode_setup *setup, uint32_t kinds,
                                   struct spaces *spaces, struct sample_buffer *buffer);

struct event_cursor {
    const char *next;
    size_t left;
};

static inline struct event_cursor events_of(const struct sample_buffer *buffer)
{
    return (struct event_cursor){buffer->output.data, buffer->output.size};
}

/* Returns the next event, or NULL after the last. */
static inline const struct ptscope_event *events_next(struct event_cursor *cursor)
{
    if (!cursor->left)
        return NULL;
    const struct ptscope_event *event = (const void *)cursor->next;
    size_t size = sizeof(*event) + event->run_count * sizeof(*event->runs);
    *cursor = (struct event_cursor){cursor->next + size, cursor->left - size};
    return event;
}

#endif
