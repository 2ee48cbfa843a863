/*
 * The recorder's end of the memory that it shares with one address space: see protocol.h.
 *
 * A link has a thread of its own, which does two things that need one. It turns the tracer's futex
 * into an event on a descriptor. And the kernel marks the link as closed when that thread ends, so
 * the tracer finds out even if the recorder is killed.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_LINK_H
#define PTSCOPE_RECORD_SOFTWARE_LINK_H

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/error.h"
#include "base/vec.h"
#include "record/software/protocol.h"

struct link {
    const struct tracer_settings *settings;
    int32_t id;    /* of the first segment */
    int namespace; /* a descriptor of its IPC namespace, or -1 if that is ours */
    struct tracer_header *header;
    VEC(void *) segments;
    VEC(struct tracer_slot *) slots;
    uint64_t tail;

    int event;
    pthread_t watcher;
    sem_t has_started;
    struct robust_list_head robust_list;
    struct robust_list robust_entry;
    bool is_open;
    atomic_bool is_closing;
};

/* A copy of a message, whose payload follows it and has a terminator added. */
union link_message {
    struct tracer_message message;
    char bytes[sizeof(struct tracer_message) + TRACER_MAX_PAYLOAD + 1];
};

/*
 * Makes the first segment, for the user and the IPC namespace of task `tid`. `event` is an eventfd.
 * The link must stay at its address. Deinitialise it even if this fails.
 */
MUST_USE struct error *link_init(struct link *link, const struct tracer_settings *settings, int tid,
                                 uint32_t slot_count, int event);

/* Makes another segment. The reply's `id` is -1 on failure. */
struct tracer_reply link_add_slots(struct link *link, int tid);

static inline bool link_has_message(const struct link *link)
{
    return link->header->head != link->tail;
}

/* Takes the next message. False if there is none, or it is to be left. Its slot exists. */
bool link_receive(struct link *link, bool leaves_snapshot, union link_message *copy);

void link_reply(struct tracer_slot *slot, const struct tracer_reply *reply);

/* The position that a slot's log has reached, and the log's bytes. */
uint64_t link_log_head(const struct link *link, const struct tracer_slot *slot);

static inline const uint8_t *link_log(const struct tracer_slot *slot)
{
    return (const uint8_t *)slot + TRACER_THREAD_SIZE;
}

void link_set_read(struct tracer_slot *slot, uint64_t position);

/* Whether any process still has the memory. Once none has, every thread has ended or has left. */
bool link_is_mapped(const struct link *link);

/* The program can claim any task as its own, so ask this before using ptrace on one. */
bool link_is_mapped_by(const struct link *link, int tid);

/* Tells the tracer to leave. The logs can still be read. */
void link_close(struct link *link);

void link_deinit(struct link *link);

#endif
