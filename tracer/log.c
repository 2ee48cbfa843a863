#include "log.h"

#include "channel.h"
#include "trigger.h"

enum {
    /* stub_tick may write 8 bytes of padding and then the time, without looking for the end. */
    TICK_ROOM = 12,
    /* The end of a pause, and the longest of the events that have a time. */
    TIMED_EVENT_ROOM = 2 * sizeof(struct tracer_event) + 6 * sizeof(uint64_t),
};

static void move_cursor(struct thread *thread, uint64_t cursor)
{
    atomic_store_explicit(&thread->slot.cursor, cursor, memory_order_release);
}

void log_init(struct thread *thread)
{
    thread->slot.log = (uint64_t)thread + TRACER_THREAD_SIZE;
    thread->chunk_end = thread->slot.log + TRACER_PAGE_SIZE;
    thread->position_of_zero = -thread->slot.log;
    move_cursor(thread, thread->slot.log);
}

uint64_t log_position(const struct thread *thread)
{
    return thread->position_of_zero + thread->slot.cursor;
}

/* Waits until the log may grow to `end` without the loss of anything that the recorder wants. */
static bool wait_for_room(struct thread *thread, uint64_t end)
{
    uint64_t size = process.settings.log_size;
    if (!process.settings.overwrites)
        return end <= size || channel_wait_for_read(thread, end - size);

    /* A snapshot takes the three quarters of the log before it. */
    if (end <= thread->first_unread_snapshot + size / 4)
        return true;
    return channel_wait_for_read(thread, MIN(end - size / 4, thread->last_snapshot));
}

void log_ask_for_copy(struct thread *thread, enum tracer_message_type type, uint64_t call_position,
                      uint64_t call_duration)
{
    uint64_t position = log_position(thread);
    log_begin_pause(thread);
    if (thread->slot.read >= thread->last_snapshot)
        thread->first_unread_snapshot = position;
    thread->last_snapshot = position;
    struct tracer_message message = {.type = (uint16_t)type,
                                     .snapshot = {position, call_position, call_duration}};
    channel_send(thread, &message, NULL, 0);
    channel_wake_recorder();
}

/*
 * Has the recorder copy the log as a call fills it, since that call may yet turn out slow. A copy
 * reaches back for two steps, so it meets the one before even if another thread's snapshot makes
 * it.
 */
static void keep_long_call(struct thread *thread, uint64_t position)
{
    uint64_t step = process.settings.log_size / 8 * 3;
    if (position - thread->last_snapshot < step)
        return;
    uint64_t start = trigger_oldest_call(thread, position - MIN(position, TRACER_MOST_KEPT));
    if (start <= position - step)
        log_ask_for_copy(thread, TRACER_KEEP_CALL, start, 0);
}

/* Chunks start small, so that a thread that does little uses little memory. */
static bool begin_chunk(struct thread *thread)
{
    uint64_t log_size = process.settings.log_size;
    uint64_t position = log_position(thread);
    uint64_t size = MIN(position, TRACER_CHUNK_SIZE);
    if (!process.settings.overwrites && position - thread->announced_position >= log_size / 4) {
        log_begin_pause(thread);
        thread->announced_position = position;
        channel_send(thread, &(struct tracer_message){.type = TRACER_LOG_FILLS}, NULL, 0);
        channel_wake_recorder();
    }
    if (process.settings.keeps_calls)
        keep_long_call(thread, position);
    if (!wait_for_room(thread, position + size))
        return false;

    uint64_t start = thread->slot.log + (position & (log_size - 1));
    thread->slot.position = position;
    thread->position_of_zero = position - start;
    thread->chunk_end = start + size;
    move_cursor(thread, start);

    /* Take the page faults now, or they would be charged to the program. */
    for (uint64_t offset = 0; position < log_size && offset < size; offset += TRACER_PAGE_SIZE) {
        log_begin_pause(thread);
        *(volatile uint8_t *)pointer_to(start + offset) = 0;
    }
    return true;
}

/* Returns a place for so many bytes, after which the window goes on. NULL if the log is closed. */
static uint8_t *reserve(struct thread *thread, size_t size)
{
    uint64_t cursor = thread->slot.cursor;
    size_t rest = TRACER_WINDOW_SIZE - cursor % TRACER_WINDOW_SIZE;
    if (thread->log_is_closed)
        return NULL;
    if (size >= rest) {
        memset(pointer_to(cursor), 0, rest);
        move_cursor(thread, cursor + rest);
    }
    if (thread->slot.cursor == thread->chunk_end && !begin_chunk(thread)) {
        thread->log_is_closed = true;
        return NULL;
    }
    return pointer_to(thread->slot.cursor);
}

void log_edge(struct thread *thread, uint32_t edge)
{
    uint32_t *word = (uint32_t *)reserve(thread, sizeof(*word));
    if (word) {
        *word = edge << 1;
        move_cursor(thread, (uint64_t)(word + 1));
    }
}

void log_event(struct thread *thread, enum tracer_event_type type, unsigned argument,
               const uint64_t *values, size_t count)
{
    size_t size = sizeof(struct tracer_event) + count * sizeof(*values);
    uint8_t *place = reserve(thread, size);
    if (!place)
        return;
    *(struct tracer_event *)place = (struct tracer_event){
        (uint8_t)(type << TRACER_TAG_BITS | TRACER_TAG_EVENT), (uint8_t)count, (uint16_t)argument};
    for (size_t i = 0; i < count; i++)
        __builtin_memcpy(place + size - (count - i) * sizeof(*values), values + i, sizeof(*values));
    move_cursor(thread, (uint64_t)(place + size));
}

void log_mark(struct thread *thread, enum software_mark_type type, uint64_t value)
{
    log_event(thread, TRACER_EVENT_MARK, type, &value, 1);
}

void log_begin_pause(struct thread *thread)
{
    if (!thread->pause_start)
        thread->pause_start = thread->entry_time;
}

uint64_t log_now(struct thread *thread)
{
    reserve(thread, TIMED_EVENT_ROOM); /* first, because it may begin a pause */
    uint64_t now = thread->entry_time = read_tsc();
    if (thread->pause_start) {
        log_event(thread, TRACER_EVENT_PAUSE, 0, (uint64_t[]){thread->pause_start, now}, 2);
        thread->paused += now - thread->pause_start;
        thread->pause_start = 0;
    }
    return now;
}

void log_prevent_pause(struct thread *thread)
{
    if (thread->chunk_end - thread->slot.cursor <= TRACER_WINDOW_SIZE)
        reserve(thread, TRACER_WINDOW_SIZE);
    if (thread->pause_start)
        log_now(thread);
}

void log_time(struct thread *thread)
{
    uint64_t word = log_now(thread) << TRACER_TIME_SHIFT | TRACER_TAG_TIME;
    uint8_t *place = reserve(thread, sizeof(word));
    if (place) {
        __builtin_memcpy(place, &word, sizeof(word));
        move_cursor(thread, (uint64_t)(place + sizeof(word)));
    }
}

size_t log_list_edges(const struct thread *thread, uint64_t position,
                      uint32_t edges[LOG_WINDOW_EDGES])
{
    position &= -(uint64_t)TRACER_WINDOW_SIZE;
    uint64_t at = thread->slot.log + (position & (process.settings.log_size - 1));
    uint64_t end = at + MIN(log_position(thread) - position, TRACER_WINDOW_SIZE);
    size_t count = 0;
    while (at < end) {
        uint32_t word = *(const uint32_t *)pointer_to(at);
        const struct tracer_event *event = pointer_to(at);
        at += sizeof(word);
        if ((word & TRACER_TAG_EVENT) == TRACER_TAG_EVENT)
            at += event->count * sizeof(uint64_t);
        else if (word & TRACER_TAG_TIME)
            at += sizeof(word);
        else if (word)
            edges[count++] = word >> 1;
    }
    return count;
}

/* The time after an edge may be in the next window. */
uint32_t log_last_edge(const struct thread *thread)
{
    uint32_t edges[LOG_WINDOW_EDGES];
    size_t count = 0;
    for (uint64_t position = log_position(thread) - 1; !count; position -= TRACER_WINDOW_SIZE)
        count = log_list_edges(thread, position, edges);
    return edges[count - 1];
}

void log_stop(struct thread *thread)
{
    if (!thread->is_in_kernel)
        log_event(thread, TRACER_EVENT_STOP, 0, (uint64_t[]){log_now(thread), thread->context.ip},
                  2);
    thread->is_in_kernel = true;
}

void log_resume(struct thread *thread)
{
    if (thread->is_in_kernel) {
        log_event(thread, TRACER_EVENT_RESUME, 0, (uint64_t[]){log_now(thread), thread->context.ip},
                  2);
    }
    thread->is_in_kernel = false;
}

void log_hand_over(struct thread *thread)
{
    if (thread->slot.cursor == thread->chunk_end)
        reserve(thread, sizeof(uint32_t));
    if (thread->pause_start)
        log_now(thread);
    thread->checkpoint = thread->chunk_end - TICK_ROOM;
}
