#include "record/kernel/collector.h"

#include "base/monotonic.h"
#include "event/event.h"
#include "event/pmu.h"
#include "record/kernel/counters.h"
#include "record/kernel/timing.h"
#include "record/snapshot.h"

enum {
    CPU_CHECK_INTERVAL_NS = 50000000,
    MOST_GROWTH = 64, /* limits the size that is advised for a ring that was too small */
};

static struct error *open_output(struct collector *collector)
{
    const struct record_request *request = collector->request;
    collector->ids = calloc(request->list.events.count, sizeof(*collector->ids));
    if (!collector->ids)
        return error_no_memory();
    vec_for_each (counter, &collector->counters.open) {
        if (!vec_push(&collector->ids[counter->event], counter->id))
            return error_no_memory();
    }
    return output_create(request, &(struct output_source){.ids = collector->ids}, collector->result,
                         &collector->output);
}

static bool follows_tasks(const struct event *event)
{
    return event->is_sideband || (event->is_tracking && event_is_dummy(event));
}

struct error *collector_init(struct record_request *request, const int_list *threads,
                             struct record_result *result, struct collector *collector)
{
    const struct event *pt = event_list_pt(&request->list);
    *collector = (struct collector){
        .request = request,
        .result = result,
        .pt = pt,
        .pt_is_wanted = !request->control.start_disabled,
        .is_full_trace = pt && !request->snapshot.enabled && !aux_largest_sample(&request->list),
    };
    struct counter_layout layout = {
        .cpus = &request->target.cpus,
        .threads = threads,
        .data_size = request->data_pages * RECORD_PAGE_SIZE,
        .trace_size = pt ? request->aux_pages * RECORD_PAGE_SIZE : 0,
        .trace_overwrites = !collector->is_full_trace,
    };
    TRY(sysfs_online_cpus(&collector->online));
    TRY(counters_open(&request->list, &layout, &collector->counters));
    TRY(open_output(collector));

    /* These go on before /proc is read, so that no map falls between the two. */
    vec_for_each (event, &request->list.events) {
        if (follows_tasks(event) && !event->attr.enable_on_exec)
            counters_switch(&collector->counters, event, EVERY_RING, true);
    }
    TRY(opening_build(request, &collector->counters, threads, &collector->records));
    return output_add(collector->output, &collector->records);
}

void collector_deinit(struct collector *collector)
{
    output_destroy(collector->output);
    for (size_t i = 0; collector->ids && i < collector->request->list.events.count; i++)
        vec_deinit(&collector->ids[i]);
    free(collector->ids);
    counters_deinit(&collector->counters);
    text_deinit(&collector->records);
    vec_deinit(&collector->online);
}

void collector_enable(struct collector *collector, const struct event *event, bool enable)
{
    vec_for_each (each, &collector->request->list.events) {
        if (event ? each != event : follows_tasks(each))
            continue;
        counters_switch(&collector->counters, each, EVERY_RING, enable);
        if (each->is_pt)
            collector->pt_is_wanted = enable;
    }
}

static struct error *save_trace(struct collector *collector, size_t index,
                                const struct trace_span *span)
{
    const struct ring *ring = &collector->counters.rings.items[index];
    struct perf_auxtrace auxtrace = {
        .offset = span->position,
        .reference = timing_read_tsc(),
        .ring = (int32_t)index,
        .tid = ring->tid,
        .cpu = ring->cpu,
    };
    return output_add_trace(collector->output, &auxtrace, span->pieces, ARRAY_SIZE(span->pieces));
}

static struct error *drain_ring(struct collector *collector, size_t index, bool *found)
{
    struct ring *ring = &collector->counters.rings.items[index];
    struct text *records = &collector->records;
    uint64_t losses = collector->result->trace_losses;
    TRY(ring_take_records(ring, records));
    *found |= records->size != 0;
    TRY(output_add_ring(collector->output, index, records->data, records->size));
    records->size = 0;
    if (!ring->trace || !collector->is_full_trace)
        return NULL;

    struct trace_span span = ring_peek_trace(ring);
    *found |= span.size != 0;
    if (span.size)
        TRY(save_trace(collector, index, &span));
    ring_release_trace(ring, &span);
    /*
     * The kernel turns the tracer off when its ring is full, and does not always say so. From Linux
     * 6.11 to 6.15 it still counts the event as active, and so ignores a request to enable it.
     */
    bool was_full = collector->result->trace_losses > losses || span.size + 1 >= ring->trace_size;
    if (collector->pt_is_wanted && was_full)
        counters_switch(&collector->counters, collector->pt, (ssize_t)index, false);
    if (collector->pt_is_wanted && (span.size || was_full))
        counters_switch(&collector->counters, collector->pt, (ssize_t)index, true);
    return NULL;
}

/* The kernel drops a CPU's own events when that goes offline, and gives none to one that comes. */
static struct error *report_new_cpu(struct collector *collector, int cpu)
{
    notes_add(collector->request->notes,
              "CPU %d has come online, and what runs there is not recorded in full", cpu);
    if (!collector->pt)
        return NULL;
    const struct counter *counter = collector->counters.open.items;
    struct perf_event event = {.attr = collector->request->list.events.items[counter->event].attr};
    struct perf_sample origin = {
        .event = &event, .id = counter->id, .cpu = cpu, .pid = -1, .tid = -1};
    struct time_conversion clock;
    if (ring_read_clock(collector->counters.rings.items, &clock))
        origin.time = ticks_to_time(&clock, timing_read_tsc());
    build_aux(&collector->records, &origin, 0, 0, PERF_AUX_FLAG_PARTIAL);
    uint64_t kernels_gaps = collector->result->trace_gaps;
    TRY(output_add(collector->output, &collector->records));
    collector->result->trace_gaps = kernels_gaps;
    return NULL;
}

static struct error *check_cpus(struct collector *collector)
{
    const struct record_target *target = &collector->request->target;
    if (!target->cpus.count || monotonic_ns() - collector->checked_ns < CPU_CHECK_INTERVAL_NS)
        return NULL;
    collector->checked_ns = monotonic_ns();
    int_list before = collector->online;
    collector->online = (int_list){0};
    struct error *error = sysfs_online_cpus(&collector->online);
    vec_for_each (cpu, &collector->online) {
        bool is_wanted = !target->names_cpus || int_list_has(&target->cpus, *cpu);
        if (!error && is_wanted && !int_list_has(&before, *cpu))
            error = report_new_cpu(collector, *cpu);
    }
    vec_deinit(&before);
    return error;
}

/* A reader sorts by time, and a finished round tells it how far it safely can. */
struct error *collector_drain(struct collector *collector, bool ends_file)
{
    bool found = false;
    TRY(check_cpus(collector));
    for (size_t i = 0; i < collector->counters.rings.count; i++) {
        if (ends_file || !collector->counters.rings.items[i].is_backward)
            TRY(drain_ring(collector, i, &found));
    }
    if (found)
        build_finished_round(&collector->records);
    TRY(output_add(collector->output, &collector->records));
    return output_add_build_ids(collector->output);
}

/* Returns 0 if the snapshot holds the start of a call, and otherwise a size that would. */
static uint64_t size_for_call(const struct ring *ring, const struct trace_span *span,
                              const struct timed_call *call)
{
    struct time_conversion clock;
    bool has_call = ring->cpu >= 0 ? ring->cpu == call->entry.cpu || ring->cpu == call->last_cpu
                                   : ring->tid == call->entry.tid;
    uint64_t tsc = has_call ? trace_span_first_tsc(span) : 0;
    if (!tsc || !ring_read_clock(ring, &clock))
        return 0;
    uint64_t first = ticks_to_time(&clock, tsc), end = call->entry.time + call->nanoseconds;
    if (first <= call->entry.time)
        return 0;
    /* The trace may have come in bursts, so this is twice what an even pace would need. */
    uint64_t held = MAX(end - MIN(first, end), call->nanoseconds / MOST_GROWTH + 1);
    return 2 * span->size * (call->nanoseconds / held + 1);
}

static struct error *save_snapshots(struct collector *collector, const struct timed_call *call)
{
    uint64_t needed_size = 0;
    for (size_t i = 0; i < collector->counters.rings.count; i++) {
        struct ring *ring = &collector->counters.rings.items[i];
        struct trace_span span = {0};
        if (ring->trace) {
            TRY(ring_snapshot(ring, collector->request->snapshot.size, pt_psb_period(collector->pt),
                              &span));
        }
        if (span.size)
            TRY(save_trace(collector, i, &span));
        if (call && span.size == collector->request->snapshot.size)
            needed_size = MAX(needed_size, size_for_call(ring, &span, call));
    }
    collector->result->snapshots++;
    if (call) {
        snapshot_tell_of_call(collector->request, collector->result->snapshots, call->entry.tid,
                              call->nanoseconds, needed_size);
    }
    return NULL;
}

/* The head moves only when the tracer stops. */
struct error *collector_snapshot(struct collector *collector, const struct timed_call *call)
{
    counters_switch(&collector->counters, collector->pt, EVERY_RING, false);
    TRY(save_snapshots(collector, call));
    if (collector->pt_is_wanted)
        counters_switch(&collector->counters, collector->pt, EVERY_RING, true);
    return collector_drain(collector, false);
}

/* The kernel reports a loss with the next record that fits, so the last loss has none. */
static struct error *add_last_loss(struct collector *collector)
{
    uint64_t lost = counters_read_lost(&collector->counters);
    if (lost <= collector->result->lost_records)
        return NULL;
    struct perf_event first = {.attr = collector->request->list.events.items[0].attr};
    size_t start = record_begin(&collector->records, PERF_RECORD_LOST, 0);
    put_u64(&collector->records, collector->counters.open.items[0].id);
    put_u64(&collector->records, lost - collector->result->lost_records);
    record_end(&collector->records, start, &(struct perf_sample){.event = &first});
    return output_add(collector->output, &collector->records);
}

struct error *collector_finish(struct collector *collector, bool takes_snapshot)
{
    vec_for_each (event, &collector->request->list.events)
        collector_enable(collector, event, false);
    if (takes_snapshot)
        TRY(save_snapshots(collector, NULL));
    TRY(collector_drain(collector, true));
    TRY(add_last_loss(collector));
    return output_finish(collector->output);
}
