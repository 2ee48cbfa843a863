#include "analysis/power/power.h"

#include "decode/schedule.h"

static bool selects(const struct stopwatch *stopwatch, int32_t tid, uint32_t epoch)
{
    struct thread_view thread = {.pid = -1, .tid = -1};
    if (tid != -1)
        thread = machine_thread(stopwatch->setup->recording->machine, -1, tid, epoch);
    return selection_holds_thread(stopwatch->selection, &thread);
}

void stopwatch_init(const struct decode_setup *setup, const struct selection *selection,
                    const struct stream *stream, struct stopwatch *stopwatch)
{
    *stopwatch = (struct stopwatch){.setup = setup, .selection = selection};
    bool follows_cpu = stream_follows_cpu(setup, stream);
    if (follows_cpu) {
        stopwatch->changes =
            machine_cpu_changes(setup->recording->machine, stream->cpu, &stopwatch->change_count);
    }
    stopwatch->selects_thread =
        selects(stopwatch, follows_cpu ? -1 : stream->tid, stream->exit_epoch);
}

static uint64_t advance_in_ranges(struct stopwatch *stopwatch, uint64_t time)
{
    const struct selection *selection = stopwatch->selection;
    uint64_t from = stopwatch->now;
    if (time <= from)
        return 0;
    stopwatch->now = time;
    if (!selection->times.count)
        return time - from;

    uint64_t sum = 0;
    for (; stopwatch->next_range < selection->times.count; stopwatch->next_range++) {
        struct time_range range = selection->times.items[stopwatch->next_range];
        uint64_t end = range.end ? range.end : UINT64_MAX;
        sum += MAX(MIN(end, time), MAX(range.start, from)) - MAX(range.start, from);
        if (end > time)
            break;
    }
    return sum;
}

uint64_t stopwatch_advance(struct stopwatch *stopwatch, uint64_t time)
{
    uint64_t sum = 0;
    for (; stopwatch->change_count; stopwatch->changes++, stopwatch->change_count--) {
        const struct cpu_change *change = stopwatch->changes;
        uint64_t when = stopwatch->setup->recording->records[change->epoch - 1].time;
        if (when > time)
            break;
        sum += advance_in_ranges(stopwatch, when) * stopwatch->selects_thread;
        stopwatch->selects_thread = selects(stopwatch, change->tid, change->epoch);
    }
    return sum + advance_in_ranges(stopwatch, time) * stopwatch->selects_thread;
}
