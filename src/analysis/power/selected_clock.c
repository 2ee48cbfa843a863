#include "analysis/power/power.h"

#include "decode/setup.h"

static bool selects(const struct selected_clock *clock, int32_t tid, uint32_t epoch)
{
    struct thread_view thread = {.pid = -1, .tid = -1};
    if (tid != -1)
        thread = machine_thread(clock->setup->recording->machine, -1, tid, epoch);
    return selection_holds_thread(clock->selection, &thread);
}

void selected_clock_init(const struct decode_setup *setup, const struct selection *selection,
                         const struct stream *stream, struct selected_clock *clock)
{
    *clock = (struct selected_clock){.setup = setup, .selection = selection};
    bool follows_cpu = stream_follows_cpu(setup, stream);
    if (follows_cpu) {
        clock->changes =
            machine_cpu_changes(setup->recording->machine, stream->cpu, &clock->change_count);
    }
    clock->selects_thread = selects(clock, follows_cpu ? -1 : stream->tid, stream->exit_epoch);
}

static uint64_t advance_in_ranges(struct selected_clock *clock, uint64_t time)
{
    const struct selection *selection = clock->selection;
    uint64_t from = clock->now;
    if (time <= from)
        return 0;
    clock->now = time;
    if (!selection->times.count)
        return time - from;

    uint64_t sum = 0;
    for (; clock->next_range < selection->times.count; clock->next_range++) {
        struct time_range range = selection->times.items[clock->next_range];
        uint64_t end = range.end ? range.end : UINT64_MAX;
        sum += MAX(MIN(end, time), MAX(range.start, from)) - MAX(range.start, from);
        if (end > time)
            break;
    }
    return sum;
}

uint64_t selected_clock_advance(struct selected_clock *clock, uint64_t time)
{
    uint64_t sum = 0;
    for (; clock->change_count; clock->changes++, clock->change_count--) {
        const struct cpu_change *change = clock->changes;
        uint64_t when = clock->setup->recording->records[change->epoch - 1].time;
        if (when > time)
            break;
        sum += advance_in_ranges(clock, when) * clock->selects_thread;
        clock->selects_thread = selects(clock, change->tid, change->epoch);
    }
    return sum + advance_in_ranges(clock, time) * clock->selects_thread;
}
