#include "decode/schedule.h"

#include "decode/step.h"

struct change_list {
    const struct cpu_change *items;
    size_t count;
};

bool stream_follows_cpu(const struct decode_setup *setup, const struct stream *stream)
{
    return stream->cpu >= 0 &&
           (stream->tid == -1 || setup->recording->pt.switches != PT_SWITCH_NONE);
}

static struct change_list changes_of(const struct decode_setup *setup, const struct stream *stream)
{
    struct change_list changes = {0};
    if (stream_follows_cpu(setup, stream))
        changes.items = machine_cpu_changes(setup->recording->machine, stream->cpu, &changes.count);
    return changes;
}

void schedule_init(struct schedule *schedule, const struct decode_setup *setup,
                   const struct stream *stream)
{
    *schedule = (struct schedule){
        .tid = stream_follows_cpu(setup, stream) ? -1 : stream->tid,
        .next_tid = -1,
        .state = setup->switch_address ? SWITCH_NOT_TRACING : SWITCH_UNPAIRED,
    };
}

void schedule_jump(struct schedule *schedule, const struct decode_setup *setup,
                   const struct stream *stream, uint32_t epoch)
{
    struct change_list changes = changes_of(setup, stream);
    size_t seen = schedule->changes_seen;
    for (size_t unseen = changes.count; seen < unseen;) {
        size_t middle = seen + (unseen - seen) / 2;
        if (changes.items[middle].epoch <= epoch)
            seen = middle + 1;
        else
            unseen = middle;
    }
    if (seen > schedule->changes_seen) {
        schedule->tid = changes.items[seen - 1].tid;
        schedule->next_tid = -1;
    }
    schedule->changes_seen = (uint32_t)seen;
    schedule->epoch = epoch;
}

static void pair_change(struct schedule *schedule, const struct cpu_change *change)
{
    if (change->kind == CPU_SWITCH && schedule->state != SWITCH_BRANCH_DUE) {
        schedule->next_tid = change->tid;
        schedule->state = SWITCH_BRANCH_DUE;
        return;
    }
    schedule->tid = change->tid;
    if (change->kind != CPU_TRACE_START)
        schedule->next_tid = -1;
    if (change->kind == CPU_SWITCHED_IN && schedule->state == SWITCH_BRANCH_DUE)
        schedule->state = SWITCH_IN_STEP;
}

/* Gallops, as the answer is usually near. */
static uint32_t epoch_at(const struct decode_setup *setup, uint32_t from, uint64_t horizon)
{
    const uint64_t *horizons = setup->record_merge_times;
    size_t count = setup->recording->record_count;
    size_t low = from;
    size_t high = from;
    for (size_t stride = 1; high < count && horizons[high] <= horizon; stride *= 2) {
        low = high + 1;
        high = MIN(high + stride, count);
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (horizons[middle] <= horizon)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

void schedule_advance(struct schedule *schedule, const struct decode_setup *setup,
                      const struct stream *stream, uint64_t horizon)
{
    uint32_t epoch = epoch_at(setup, schedule->epoch, horizon);
    if (schedule->state <= SWITCH_NOT_TRACING) {
        schedule_jump(schedule, setup, stream, epoch);
        return;
    }
    struct change_list changes = changes_of(setup, stream);
    while (schedule->changes_seen < changes.count &&
           changes.items[schedule->changes_seen].epoch <= epoch)
        pair_change(schedule, &changes.items[schedule->changes_seen++]);
    schedule->epoch = epoch;
}

static bool is_switch(const struct decode_setup *setup, uint64_t to, uint32_t flags)
{
    return to == setup->switch_address && flags & FLOW_BRANCH &&
           !(flags & (FLOW_CONDITIONAL | FLOW_ASYNC | FLOW_INTERRUPT | FLOW_ABORT));
}

bool schedule_is_unsure_switch(const struct schedule *schedule, const struct decode_setup *setup,
                               uint64_t to, uint32_t flags)
{
    return schedule->state == SWITCH_UNSURE && schedule->next_tid == -1 &&
           is_switch(setup, to, flags);
}

static void start_next_thread(struct schedule *schedule)
{
    if (schedule->next_tid != -1)
        schedule->tid = schedule->next_tid;
    schedule->next_tid = -1;
}

/* The trace's clock is behind, so the stream skips ahead to the record. */
static uint64_t await_record(struct schedule *schedule, const struct decode_setup *setup,
                             const struct stream *stream)
{
    struct change_list changes = changes_of(setup, stream);
    for (size_t i = schedule->changes_seen; i < changes.count; i++) {
        if (changes.items[i].kind != CPU_TRACE_START) {
            schedule_jump(schedule, setup, stream, changes.items[i].epoch);
            return setup->record_merge_times[changes.items[i].epoch - 1];
        }
    }
    schedule_unpair(schedule);
    return 0;
}

uint64_t schedule_take_branch(struct schedule *schedule, const struct decode_setup *setup,
                              const struct stream *stream, uint64_t to, uint32_t flags)
{
    enum switch_state before = schedule->state;
    bool announces_record = flags & FLOW_CALL && to == setup->switch_report_address;
    if (is_switch(setup, to, flags)) {
        schedule->state = SWITCH_IN_STEP;
        if (before == SWITCH_IN_STEP)
            return await_record(schedule, setup, stream);
        start_next_thread(schedule);
    } else if (!to) {
        schedule->state = SWITCH_NOT_TRACING;
    } else if (before == SWITCH_NOT_TRACING) {
        schedule->state = SWITCH_UNSURE;
    } else if (before == SWITCH_UNSURE && announces_record) {
        schedule->state = SWITCH_IN_STEP;
    }
    return 0;
}

bool schedule_look_away(struct schedule *schedule)
{
    if (schedule->state == SWITCH_UNPAIRED)
        return false;
    int32_t tid = schedule->tid;
    start_next_thread(schedule);
    schedule->state = SWITCH_UNSURE;
    return schedule->tid != tid;
}

void schedule_unpair(struct schedule *schedule)
{
    start_next_thread(schedule);
    schedule->state = SWITCH_UNPAIRED;
}
