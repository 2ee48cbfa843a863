#include "analysis/core/switches.h"

#include "base/order.h"
#include "base/vec.h"
#include "perfdata/sample.h"

struct time_out {
    uint64_t start;
    uint64_t end;
    bool is_preempted;
    struct absence earlier; /* The sum of the thread's absences before this one. */
};

struct history {
    VEC(struct time_out) absences;
    uint64_t out_since; /* It is 0 while the thread runs. */
    bool is_preempted;
};

static struct error *switch_out(struct switches *switches, int32_t tid, uint64_t time,
                                bool is_preempted)
{
    struct history *history =
        map_get_or_add(&switches->threads, (uint32_t)tid, &switches->arena, sizeof(*history));
    TRY_ALLOC(history);
    history->out_since = time;
    history->is_preempted = is_preempted;
    return NULL;
}

/* Returns the sum of the absences up to a time that is after the start of this one. */
static struct absence absence_until(const struct time_out *out, uint64_t time)
{
    uint64_t length = MIN(out->end, time) - out->start;
    return absence_plus(out->earlier, (struct absence){1, length, out->is_preempted ? length : 0});
}

static struct error *switch_in(struct switches *switches, int32_t tid, uint64_t time)
{
    struct history *history = map_get(&switches->threads, (uint32_t)tid);
    if (!history || !history->out_since || time < history->out_since)
        return NULL;

    struct time_out out = {history->out_since, time, .is_preempted = history->is_preempted};
    if (history->absences.count)
        out.earlier = absence_until(vec_last(&history->absences), UINT64_MAX);
    history->out_since = 0;
    return vec_push(&history->absences, out) ? NULL : error_no_memory();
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
    TRY(switch_out(switches, sample->tid, sample->time, false));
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
    bool is_preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    return record->misc & PERF_RECORD_MISC_SWITCH_OUT
               ? switch_out(switches, sample.tid, sample.time, is_preempted)
               : switch_in(switches, sample.tid, sample.time);
}

struct error *switches_init(const struct recording *recording, struct switches *switches)
{
    *switches = (struct switches){.are_recorded = recording->pt.switches != PT_SWITCH_NONE};
    for (size_t i = 0; i < recording->file->event_count; i++)
        switches->are_recorded |= recording->file->events[i].attr.context_switch;
    for (uint32_t i = 0; i < recording->record_count; i++)
        TRY(take_record(switches, recording, i));

    /* A thread that is still switched out has been so until the last record. */
    uint64_t end = 0;
    for (uint32_t i = 0; i < recording->record_count; i++)
        end = MAX(end, recording->records[i].time);
    for (size_t i = 0; i < switches->threads.capacity; i++) {
        if (switches->threads.slots[i].value)
            TRY(switch_in(switches, (int32_t)switches->threads.slots[i].key, end));
    }
    return NULL;
}

void switches_deinit(struct switches *switches)
{
    for (size_t i = 0; i < switches->threads.capacity; i++) {
        struct history *history = switches->threads.slots[i].value;
        if (history)
            vec_deinit(&history->absences);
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
        wire_put(out, history->absences.count);
        uint64_t time = 0;
        vec_for_each (absence, &history->absences) {
            wire_put(out, absence->start - time);
            wire_put(out, absence->is_preempted);
            wire_put(out, absence->end - absence->start);
            time = absence->end;
        }
    }
}

struct error *switches_read(struct wire *wire, struct switches *switches)
{
    switches->are_recorded = wire_get(wire);
    for (size_t threads = wire_get_count(wire); threads--;) {
        int32_t tid = (int32_t)wire_get(wire);
        uint64_t time = 0;
        for (size_t absences = wire_get_count(wire); absences--;) {
            time += wire_get(wire);
            TRY(switch_out(switches, tid, time, wire_get_since(wire, 2)));
            time += wire_get(wire);
            TRY(switch_in(switches, tid, time));
        }
    }
    return wire_check(wire);
}

/* Returns how many of the absences began before a time. */
static size_t count_begun(const struct history *history, uint64_t time)
{
    return PARTITION_POINT(i, history->absences.count, history->absences.items[i].start < time);
}

static struct absence absence_before(const struct history *history, uint64_t time)
{
    size_t begun = count_begun(history, time);
    return begun ? absence_until(&history->absences.items[begun - 1], time) : (struct absence){0};
}

struct absence switches_during(const struct switches *switches, int32_t tid,
                               struct time_span period)
{
    const struct history *history = map_get(&switches->threads, (uint32_t)tid);
    if (!history)
        return (struct absence){0};
    struct absence before = absence_before(history, period.start);
    struct absence after = absence_before(history, period.end);
    return (struct absence){after.switches - before.switches, after.time - before.time,
                            after.preempted - before.preempted};
}

struct time_span switches_presence(const struct switches *switches, int32_t tid, uint64_t time)
{
    const struct history *history = map_get(&switches->threads, (uint32_t)tid);
    if (!history)
        return (struct time_span){0, UINT64_MAX};
    const struct time_out *absences = history->absences.items;
    size_t begun = count_begun(history, time);
    return (struct time_span){begun ? absences[begun - 1].end : 0,
                              begun < history->absences.count ? absences[begun].start : UINT64_MAX};
}

uint64_t switches_sleep_after(const struct switches *switches, int32_t tid, uint64_t time)
{
    const uint64_t longest_way_to_sleep = 100000;
    const struct history *history = map_get(&switches->threads, (uint32_t)tid);
    size_t next = history ? count_begun(history, time) : 0;
    if (!history || next == history->absences.count)
        return time;
    const struct time_out *out = &history->absences.items[next];
    return !out->is_preempted && out->start - time <= longest_way_to_sleep ? out->end : time;
}

struct time_span switches_first_sleep(const struct switches *switches, int32_t tid,
                                      struct time_span period)
{
    const struct history *history = map_get(&switches->threads, (uint32_t)tid);
    if (!history)
        return (struct time_span){0};
    const struct time_out *absences = history->absences.items;
    size_t count = history->absences.count;
    for (size_t i = MAX(count_begun(history, period.start), 1U) - 1;
         i < count && absences[i].start < period.end; i++) {
        struct time_span sleep = {MAX(absences[i].start, period.start),
                                  MIN(absences[i].end, period.end)};
        if (!absences[i].is_preempted && sleep.start < sleep.end)
            return sleep;
    }
    return (struct time_span){0};
}

struct time_span switches_longest_sleep(const struct switches *switches, int32_t tid,
                                        struct time_span period)
{
    struct time_span longest = {0};
    for (struct time_span sleep; (sleep = switches_first_sleep(switches, tid, period)).end;
         period.start = sleep.end) {
        if (sleep.end - sleep.start > longest.end - longest.start)
            longest = sleep;
    }
    return longest;
}
