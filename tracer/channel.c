#include "channel.h"

#include <linux/futex.h>
#include <time.h>

#include "log.h"

enum {
    /* How often a waiting thread makes sure that the recorder is still there. */
    CHECK_PERIOD_MS = 10,
    QUEUE_POLL_PERIOD_US = 200,
};

static struct tracer_header *header;
static struct lock queue_lock;

void channel_open(struct tracer_header *new_header)
{
    header = new_header;
    header->is_attached = true;
    queue_lock = (struct lock){0}; /* in a forked child, a thread that is gone may have held it */
}

bool channel_is_open(void)
{
    return !(header->recorder & FUTEX_OWNER_DIED) && !header->has_lost_patience;
}

static void signal_recorder(void)
{
    header->signal++;
    system_call(SYS_futex, &header->signal, FUTEX_WAKE, 1);
}

void channel_wake_recorder(void)
{
    if (!header->is_polled)
        signal_recorder();
}

/* All zeros is a wait that has just begun. */
struct wait {
    uint32_t progress;
    uint64_t idle_us;
};

/* Sleeps unless the word has changed from `seen`. False if there is no use in waiting more. */
static bool keep_waiting(struct wait *wait, _Atomic uint32_t *word, uint32_t seen, long period_us)
{
    system_call(SYS_futex, word, FUTEX_WAIT, seen, &(struct timespec){.tv_nsec = period_us * 1000});
    uint32_t progress = header->progress;
    wait->idle_us = progress == wait->progress ? wait->idle_us + (uint64_t)period_us : 0;
    wait->progress = progress;
    if (process.settings.patience_ms && wait->idle_us / 1000 > process.settings.patience_ms)
        header->has_lost_patience = true;
    return channel_is_open();
}

static bool wait_for_room(uint64_t end)
{
    struct wait wait = {0};
    while (end - header->tail > TRACER_QUEUE_SIZE) {
        signal_recorder();
        if (!keep_waiting(&wait, &header->progress, header->progress, QUEUE_POLL_PERIOD_US))
            return false;
    }
    return true;
}

void channel_send(const struct thread *thread, struct tracer_message *message, const void *payload,
                  size_t size)
{
    message->size = (uint32_t)(sizeof(*message) + size);
    message->slot = thread->index;
    message->time = read_tsc();
    uint64_t padded_size = ROUND_UP(message->size, sizeof(uint64_t));

    lock_acquire(&queue_lock);
    uint64_t head = header->head;
    uint64_t rest = TRACER_QUEUE_SIZE - head % TRACER_QUEUE_SIZE;
    uint64_t start = rest < padded_size ? head + rest : head;
    if (wait_for_room(start + padded_size)) {
        struct tracer_message *padding = (void *)(header->queue + head % TRACER_QUEUE_SIZE);
        padding->size = (uint32_t)rest;
        padding->type = TRACER_PADDING;

        uint8_t *place = header->queue + start % TRACER_QUEUE_SIZE;
        *(struct tracer_message *)place = *message;
        memcpy(place + sizeof(*message), payload, size);
        header->head = start + padded_size;
    }
    lock_release(&queue_lock);

    const uint64_t quarter = TRACER_QUEUE_SIZE / 4;
    if (head / quarter != (start + padded_size) / quarter)
        channel_wake_recorder();
}

/* Waits until `is_over` holds, which the recorder brings about and then announces in the slot. */
static bool wait_in_slot(struct thread *thread, bool (*is_over)(const struct thread *, uint64_t),
                         uint64_t value)
{
    struct tracer_slot *slot = &thread->slot;
    struct wait wait = {0};
    log_begin_pause(thread);
    slot->is_waiting = true;
    signal_recorder();
    for (uint32_t seen = slot->wakeups; !is_over(thread, value); seen = slot->wakeups) {
        if (!keep_waiting(&wait, &slot->wakeups, seen, CHECK_PERIOD_MS * 1000L))
            break;
    }
    slot->is_waiting = false;
    return is_over(thread, value);
}

static bool has_reply(const struct thread *thread, uint64_t earlier_replies)
{
    return thread->slot.replies != earlier_replies;
}

const struct tracer_reply *channel_ask(struct thread *thread, struct tracer_message *message,
                                       const void *payload, size_t size)
{
    uint32_t replies = thread->slot.replies;
    if (!channel_is_open())
        return NULL;
    log_begin_pause(thread);
    message->wants_reply = true;
    channel_send(thread, message, payload, size);
    return wait_in_slot(thread, has_reply, replies) ? &thread->slot.reply : NULL;
}

static bool has_been_read(const struct thread *thread, uint64_t position)
{
    return thread->slot.read >= position;
}

bool channel_wait_for_read(struct thread *thread, uint64_t position)
{
    return has_been_read(thread, position) || wait_in_slot(thread, has_been_read, position);
}
