/*
 * What the files of libptscope share: how values cross its boundary, and the public recording.
 *
 * A public error is the library's own under another name. A struct with a size is copied between
 * the caller's version and ours, so that either may be the newer. A public recording wraps the
 * library's own, together with all that it borrows and all that it has lent to the caller.
 */
#ifndef PTSCOPE_API_RECORDING_H
#define PTSCOPE_API_RECORDING_H

#include <pthread.h>
#include <ptscope/ptscope.h>

#include "base/error.h"
#include "base/map.h"
#include "config/config.h"
#include "machine/recording.h"
#include "machine/space.h"
#include "samples/replay.h"

static inline struct ptscope_error *publish(struct error *error)
{
    return (struct ptscope_error *)error;
}

/* Copies the caller's struct. What it lacks becomes 0, and what we do not know must be 0 in it. */
MUST_USE struct error *sized_take(const char *name, const void *theirs, void *ours, size_t size);

/* Fills as much of the caller's struct as its size says. Returns false if it has no valid size. */
bool sized_give(const void *ours, size_t size, void *theirs);

RETURNS_ERROR struct error *null_argument(const char *name);

/* Refuses a NULL argument, in a public function that returns an error. */
#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return publish(null_argument(#argument));                                              \
    } while (0)

/* Refuses a flag that only a later version knows. */
MUST_USE struct error *check_flags(const char *name, uint32_t flags, uint32_t known);

/*
 * A public address space is a thread's and the kernel's together. There is one for each pair that
 * was ever delivered, so a caller may compare them, and keep them as long as the recording.
 */

struct ptscope_space {
    const struct space *user;
    const struct space *kernel;
};

struct spaces {
    pthread_mutex_t lock;
    struct interner pairs;
};

void spaces_init(struct spaces *spaces);
void spaces_deinit(struct spaces *spaces);

/* Interns a pair of spaces, from any thread. Returns NULL if memory ran out. */
const struct ptscope_space *spaces_intern(struct spaces *spaces, struct ptscope_space pair);

static inline bool is_same_space(const struct ptscope_space *space, struct ptscope_space pair)
{
    return space->user == pair.user && space->kernel == pair.kernel;
}

struct ptscope_recording {
    struct recording *inner;
    struct notes notes;
    struct recording_options options;
    struct pt_settings settings;
    struct spaces spaces;
    struct arena copies; /* It holds the caller's strings and code. */
};

/* Makes the recording's `inner` from its source, once all else is ready. */
typedef struct error *recording_opener(const void *source, struct ptscope_recording *recording);

/* Leaves `*recording` alone if it fails. */
MUST_USE struct error *public_recording_open(recording_opener *opener, const void *source,
                                             const struct ptscope_open_options *options,
                                             struct ptscope_recording **recording);

/*
 * Public events are the samples that `script` prints, packed for a program: all the instructions
 * and branches of one thread at one time make one event. A buffer's output holds its events one
 * after another, each followed by its runs.
 */

enum {
    ALL_EVENT_KINDS = 2 * PTSCOPE_EVENT_TRACER_PAUSE - 1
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
