#include "record/kernel/call_timer.h"

#include <string.h>

#include "base/map.h"

/* `frame` is the address at which the call's return address lies. */
static struct breakpoint_hit *slot_of(struct call_timer *timer, int32_t pid, uint64_t frame)
{
    return &timer->open[hash_u64(hash_u64((uint32_t)pid) + frame) % OPEN_CALL_SLOTS];
}

static bool is_open_at(const struct breakpoint_hit *entry, int32_t pid, uint64_t frame)
{
    return entry->time && entry->pid == pid && entry->stack_pointer == frame;
}

static void drop(struct call_timer *timer, struct breakpoint_hit *entry, uint64_t long_before)
{
    timer->has_dropped_call |= entry->time && entry->time < long_before;
    entry->time = 0;
}

/* Gives a call's return address a breakpoint, which is that of the idlest if none is free. */
static void watch_return(struct call_timer *timer, const struct breakpoint_hit *hit,
                         uint64_t long_before)
{
    size_t chosen = 0;
    for (size_t i = 0; i < RETURN_BREAKPOINTS; i++) {
        if (timer->return_addresses[i] == hit->top_of_stack) {
            timer->last_entries[i] = hit->time;
            return;
        }
        chosen = timer->last_entries[i] < timer->last_entries[chosen] ? i : chosen;
    }
    for (size_t i = 0; timer->return_addresses[chosen] && i < OPEN_CALL_SLOTS; i++) {
        if (timer->open[i].top_of_stack == timer->return_addresses[chosen])
            drop(timer, &timer->open[i], long_before);
    }
    timer->return_addresses[chosen] = hit->top_of_stack;
    timer->last_entries[chosen] = hit->time;
}

struct timed_call call_timer_take(struct call_timer *timer, const struct breakpoint_hit *hit,
                                  uint64_t longer_than)
{
    if (hit->ip == timer->entry_address) {
        uint64_t long_before = hit->time - MIN(longer_than, hit->time);
        watch_return(timer, hit, long_before);
        struct breakpoint_hit *slot = slot_of(timer, hit->pid, hit->stack_pointer);
        if (!is_open_at(slot, hit->pid, hit->stack_pointer))
            drop(timer, slot, long_before);
        *slot = *hit;
        return (struct timed_call){0};
    }

    uint64_t frame = hit->stack_pointer - sizeof(uint64_t);
    struct breakpoint_hit *entry = slot_of(timer, hit->pid, frame);
    if (!is_open_at(entry, hit->pid, frame) || entry->top_of_stack != hit->ip ||
        entry->time > hit->time)
        return (struct timed_call){0};
    struct timed_call call = {*entry, hit->time - entry->time, hit->cpu};
    entry->time = 0;
    return call;
}

void call_timer_forget(struct call_timer *timer)
{
    memset(timer->open, 0, sizeof(timer->open));
}
