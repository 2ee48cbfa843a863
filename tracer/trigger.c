#include "trigger.h"

#include "channel.h"
#include "log.h"

static void take_snapshot(struct thread *thread, uint64_t call_position, uint64_t call_duration)
{
    log_stop(thread);
    log_mark(thread, SOFTWARE_MARK_TRIGGER, call_duration);
    log_begin_pause(thread);

    uint64_t position = log_position(thread);
    if (thread->slot.read >= thread->last_snapshot)
        thread->first_unread_snapshot = position;
    thread->last_snapshot = position;
    struct tracer_message message = {.type = TRACER_SNAPSHOT,
                                     .snapshot = {position, call_position, call_duration}};
    channel_send(thread, &message, NULL, 0);
    channel_wake_recorder();
}

/* The time, without the tracer's pauses. */
static uint64_t own_time(struct thread *thread)
{
    return log_now(thread) - thread->paused;
}

static struct open_call *newest_call(struct thread *thread)
{
    return thread->open_call_count ? &thread->open_calls[thread->open_call_count - 1] : NULL;
}

/* An alternate stack may lie anywhere, so its addresses say nothing of the calls on another. */
void trigger_update_watch(struct thread *thread)
{
    const struct open_call *call = thread->on_signal_stack ? NULL : newest_call(thread);
    thread->return_watch = call ? -(call->stack_pointer + 1) : 1ULL << 63;
}

/* A call has ended once RSP is above its return address: by a return, an exception or longjmp. */
static void end_calls(struct thread *thread)
{
    struct open_call *call, *outermost = NULL;
    while ((call = newest_call(thread)) && call->stack_pointer < REGISTER(thread, RSP)) {
        outermost = call;
        thread->open_call_count--;
    }
    uint64_t duration = outermost ? own_time(thread) - outermost->start : 0;
    if (outermost && duration >= process.settings.longer_than)
        take_snapshot(thread, outermost->position, duration);
}

/* A jump back to the entry is part of the same call. The deepest of a recursion go untimed. */
static void begin_call(struct thread *thread)
{
    const struct open_call *newest = newest_call(thread);
    uint64_t stack_pointer = REGISTER(thread, RSP);
    if ((newest && newest->stack_pointer == stack_pointer) ||
        thread->open_call_count == MOST_OPEN_CALLS)
        return;
    uint64_t start = own_time(thread);
    thread->open_calls[thread->open_call_count++] =
        (struct open_call){stack_pointer, start, log_position(thread)};
}

void trigger_arrive(struct thread *thread)
{
    bool is_at_entry = trigger_is_at(thread->context.ip);
    if (!process.settings.longer_than) {
        if (is_at_entry)
            take_snapshot(thread, 0, 0);
    } else if (!thread->on_signal_stack) {
        end_calls(thread);
        if (is_at_entry)
            begin_call(thread);
        trigger_update_watch(thread);
    }
}

void triggers_add(const struct tracer_triggers *found)
{
    struct tracer_triggers *triggers = &process.triggers;
    for (uint32_t i = 0; i < MIN(found->count, TRACER_MAX_TRIGGERS); i++) {
        if (triggers->count < TRACER_MAX_TRIGGERS && !trigger_is_at(found->addresses[i]))
            triggers->addresses[triggers->count++] = found->addresses[i];
    }
}

void triggers_remove(uint64_t start, uint64_t end)
{
    struct tracer_triggers *triggers = &process.triggers;
    for (uint32_t i = triggers->count; i-- > 0;) {
        if (triggers->addresses[i] >= start && triggers->addresses[i] < end)
            triggers->addresses[i] = triggers->addresses[--triggers->count];
    }
}
