#include "analysis/latency/sums.h"

#include "base/order.h"
#include "base/vec.h"
#include "perfdata/sample.h"

struct interval {
    uint64_t start;
    uint64_t end;
    uint64_t earlier; /* The total length of the absences before this one. */
};

struct history {
    VEC(struct interval) intervals;
    uint64_t out_since; /* It is 0 while the thread runs. */
};

static struct error *switch_out(struct switches *switches, int32_t tid, uint64_t time)
{
    struct history *history =
        map_get_or_add(&switches->threads, (uint32_t)tid, &switches->arena, sizeof(*history));
    TRY_ALLOC(history);
    history->out_since = time;
    return NULL;
}

static struct error *switch_in(struct switches *switches, int32_t tid, uint64_t time)
{
    struct history *history = map_get(&switches->threads, (uint32_t)tid);
    if (!history || !history->out_since || time < history->out_since)
        return NULL;

    struct interval interval = {history->out_since, time, 0};
    if (history->intervals.count) {
        const struct interval *last = vec_last(&history->intervals);
        interval.earlier = last->earlier + last->end - last->start;
    }
    history->out_since = 0;
    return vec_push(&history->intervals, interval) ? NULL : error_no_memory();
}

/* A sched_switch sample switches one thread out and another in. The machine knows which that is. */
static struct error *take_tracepoint(struct switches *switches, const struct recording *recording,
                                     const struct perf_sample *sample, uint32_t index)
{
    size_t count;
    const struct cpu_change *changes = machine_cpu_changes(recording->machine, sample->cpu, &count);
    size_t own = PARTITION_POINT(i, count, changes[i].epoch <= index);
    if (own == count || changes[own].epoch != index + 1)
        return NULL;
    TRY(switch_out(switches, sample->tid, sample->time));
    return switch_in(switches, changes[own].tid, sample->time);
}

static struct error *take_record(struct switches *switches, const struct recording *recording,
                                 uint32_t index)
{
    const struct perf_record *record = recording->records[index].record;
    bool is_switch =
        record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
    if (!is_switch &&
        !(record->type == PERF_RECORD_SAMPLE && recording->pt.switches == PT_SWITCH_TRACEPOINT))
        return NULL;

    struct perf_sample sample;
    TRY(perf_sample_parse(recording->file, record, &sample));
    if (!is_switch)
        return take_tracepoint(switches, recording, &sample, index);
    switches->are_recorded = true;
    return record->misc & PERF_RECORD_MISC_SWITCH_OUT
               ? switch_out(switches, sample.tid, sample.time)
               : switch_in(switches, sample.tid, sample.time);
}

struct error *switches_init(const struct recording *recording, struct switches *switches)
{
    *switches = (struct switches){.are_recorded = recording->pt.switches != PT_SWITCH_NONE};
    for (size_t i = 0; i < recording->file->event_count; i++)
        switches->are_recorded |= recording->file->events[i].attr.context_switch;
    for (uint32_t i = 0; i < recording->record_count; i++)
        TRY(take_record(switches, recording, i));
    return NULL;
}

void switches_deinit(struct switches *switches)
{
    for (size_t i = 0; i < switches->threads.capacity; i++) {
        struct history *history = switches->threads.slots[i].value;
        if (history)
            vec_deinit(&history->intervals);
    }
    map_deinit(&switches->threads);
    arena_deinit(&switches->arena);
}

void switches_write(const struct switches *switches, struct text *out)
{
    wire_put(out, switches->are_recorded);
    wire_put(out, switches->threads.count);
    for (size_t i = 0; i < switches->threads.capacity; i++) {
        const struct history *history = switches->threads.slots[i].value;
        if (!history)
            continue;
        wire_put(out, switches->threads.slots[i].key);
        wire_put(out, history->intervals.count);
        uint64_t time = 0;
        vec_for_each (interval, &history->intervals) {
            wire_put(out, interval->start - time);
            wire_put(out, interval->end - interval->start);
            time = interval->end;
        }
    }
}

struct error *switches_read(struct wire *wire, struct switches *switches)
{
    switches->are_recorded = wire_get(wire);
    for (size_t threads = wire_get_count(wire); threads--;) {
        int32_t tid = (int32_t)wire_get(wire);
        uint64_t time = 0;
        for (size_t intervals = wire_get_count(wire); intervals--;) {
            time += wire_get(wire);
            TRY(switch_out(switches, tid, time));
            time += wire_get(wire);
            TRY(switch_in(switches, tid, time));
        }
    }
    return wire_check(wire);
}

static struct absence absence_before(const struct history *history, uint64_t time)
{
    const struct interval *intervals = history->intervals.items;
    size_t begun = PARTITION_POINT(i, history->intervals.count, intervals[i].start < time);
    if (begun == 0)
        return (struct absence){0};
    const struct interval *last = &intervals[begun - 1];
    return (struct absence){begun, last->earlier + MIN(last->end, time) - last->start};
}

struct absence switches_between(const struct switches *switches, int32_t tid, uint64_t start,
                                uint64_t end)
{
    const struct history *history = map_get(&switches->threads, (uint32_t)tid);
    if (!history)
        return (struct absence){0};
    struct absence before = absence_before(history, start);
    struct absence after = absence_before(history, end);
    return (struct absence){after.switches - before.switches, after.time - before.time};
}
