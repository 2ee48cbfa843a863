#include "decode/core/schedule.h"

#include <assert.h>

#include "base/order.h"
#include "decode/step.h"

struct change_list {
    const struct cpu_change *items;
    size_t count;
};

static struct change_list changes_of(const struct decode_setup *setup, const struct stream *stream)
{
    struct change_list changes = {0};
    if (stream_follows_cpu(setup, stream))
        changes.items = machine_cpu_changes(setup->recording->machine, stream->cpu, &changes.count);
    return changes;
}

static uint64_t time_of(const struct decode_setup *setup, const struct cpu_change *change)
{
    return setup->record_merge_times[change->epoch - 1];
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
    size_t before = schedule->changes_seen;
    assert(before <= changes.count);
    size_t seen = before + PARTITION_POINT(i, changes.count - before,
                                           changes.items[before + i].epoch <= epoch);
    if (seen > before) {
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
        schedule->state = SWITCH_RECORD_DUE;
}

void schedule_advance(struct schedule *schedule, const struct decode_setup *setup,
                      const struct stream *stream, uint64_t merge_time)
{
    const uint64_t *times = setup->record_merge_times + schedule->epoch;
    uint32_t left = setup->recording->record_count - schedule->epoch;
    uint32_t epoch = schedule->epoch + (uint32_t)PARTITION_POINT(i, left, times[i] <= merge_time);
    if (schedule->state == SWITCH_UNPAIRED || schedule->state == SWITCH_NOT_TRACING) {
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

/*
 * Whether a branch has come so soon after the previous switch that the record which ends that one
 * has not passed. A record is written before its branch, so the next timing packet can rule it out.
 */
static bool is_for_previous_switch(const struct schedule *schedule,
                                   const struct decode_setup *setup, struct change_list changes,
                                   size_t index, const struct traced_branch *branch)
{
    const struct cpu_change *change = &changes.items[index];
    return change->kind == CPU_SWITCHED_IN && change->tid == schedule->tid &&
           index + 1 < changes.count && change[1].kind == CPU_SWITCH &&
           time_of(setup, change + 1) <=
               clock_next_time(&branch->timing->clock, &setup->rates, *branch->reader);
}

/* Skips ahead to the record of a switch that the trace has already made, and returns its time. */
static uint64_t await_record(struct schedule *schedule, const struct decode_setup *setup,
                             const struct stream *stream, const struct traced_branch *branch)
{
    struct change_list changes = changes_of(setup, stream);
    for (size_t i = schedule->changes_seen; i < changes.count; i++) {
        if (changes.items[i].kind != CPU_TRACE_START &&
            !is_for_previous_switch(schedule, setup, changes, i, branch)) {
            schedule_jump(schedule, setup, stream, changes.items[i].epoch);
            return time_of(setup, &changes.items[i]);
        }
    }
    schedule_unpair(schedule);
    return 0;
}

static bool is_unsure(const struct schedule *schedule)
{
    return (schedule->state == SWITCH_NOT_TRACING || schedule->state == SWITCH_UNSURE) &&
           schedule->next_tid == -1;
}

/* Whether the CPU's next record begins a switch, and is nearer to `time` than its last one is. */
static bool is_next_record_nearer(const struct schedule *schedule, const struct decode_setup *setup,
                                  const struct stream *stream, uint64_t time)
{
    struct change_list changes = changes_of(setup, stream);
    size_t seen = schedule->changes_seen;
    if (seen >= changes.count || changes.items[seen].kind != CPU_SWITCH)
        return false;
    uint64_t last = seen ? time_of(setup, &changes.items[seen - 1]) : 0;
    return time > last && time_of(setup, &changes.items[seen]) - time < time - last;
}

/*
 * Whether the record of the switch that the trace makes at `time` is still to come. If the trace
 * resumed in the middle of that switch, perf assumes that the record has passed. Where that is
 * wrong, each later branch takes the record of the switch before it, so the times decide instead.
 */
static bool is_record_to_come(const struct schedule *schedule, const struct decode_setup *setup,
                              const struct stream *stream, uint64_t time)
{
    if (schedule->state == SWITCH_RECORD_DUE)
        return true;
    return setup->pairs_every_switch && is_unsure(schedule) &&
           is_next_record_nearer(schedule, setup, stream, time);
}

/* Whether a branch shows that the trace has not resumed between a record and its switch. */
static bool is_before_record(const struct schedule *schedule, const struct decode_setup *setup,
                             uint64_t to, uint32_t flags)
{
    bool announces_record = flags & FLOW_CALL && to == setup->switch_report_address;
    if (!setup->pairs_every_switch)
        return schedule->state == SWITCH_UNSURE && announces_record;
    return is_unsure(schedule) && (announces_record || !is_kernel_address(to));
}

uint64_t schedule_take_branch(struct schedule *schedule, const struct decode_setup *setup,
                              const struct stream *stream, const struct traced_branch *branch)
{
    if (is_switch(setup, branch->to, branch->flags)) {
        bool awaits = is_record_to_come(schedule, setup, stream, branch->timing->shown);
        schedule->state = SWITCH_RECORD_DUE;
        if (awaits)
            return await_record(schedule, setup, stream, branch);
        start_next_thread(schedule);
    } else if (!branch->to) {
        schedule->state = SWITCH_NOT_TRACING;
    } else if (is_before_record(schedule, setup, branch->to, branch->flags)) {
        schedule->state = SWITCH_RECORD_DUE;
    } else if (schedule->state == SWITCH_NOT_TRACING) {
        schedule->state = SWITCH_UNSURE;
    }
    return 0;
}

bool schedule_skip_step(struct schedule *schedule)
{
    if (schedule->state == SWITCH_UNPAIRED)
        return false;
    int32_t tid = schedule->tid;
    start_next_thread(schedule);
    schedule->state = SWITCH_UNSURE;
    return schedule->tid != tid;
}

void schedule_lose_flow(struct schedule *schedule)
{
    start_next_thread(schedule);
    schedule->state = SWITCH_NOT_TRACING;
}

void schedule_unpair(struct schedule *schedule)
{
    start_next_thread(schedule);
    schedule->state = SWITCH_UNPAIRED;
}
