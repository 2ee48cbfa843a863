#include "record/kernel/collector.h"

#include "event/event.h"
#include "event/pmu.h"
#include "record/kernel/counters.h"
#include "record/kernel/timing.h"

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
    /* The kernel turns the tracer off when its ring is full, and does not always say so. */
    if (collector->pt_is_wanted && (span.size || collector->result->trace_losses > losses))
        counters_switch(&collector->counters, collector->pt, (ssize_t)index, true);
    return NULL;
}

/* A reader sorts by time, and a finished round tells it how far it safely can. */
struct error *collector_drain(struct collector *collector, bool ends_file)
{
    bool found = false;
    for (size_t i = 0; i < collector->counters.rings.count; i++) {
        if (ends_file || !collector->counters.rings.items[i].is_backward)
            TRY(drain_ring(collector, i, &found));
    }
    if (found)
        build_finished_round(&collector->records);
    TRY(output_add(collector->output, &collector->records));
    return output_add_build_ids(collector->output);
}

static struct error *save_snapshots(struct collector *collector)
{
    for (size_t i = 0; i < collector->counters.rings.count; i++) {
        struct ring *ring = &collector->counters.rings.items[i];
        struct trace_span span = {0};
        if (ring->trace) {
            TRY(ring_snapshot(ring, collector->request->snapshot.size, pt_psb_period(collector->pt),
                              &span));
        }
        if (span.size)
            TRY(save_trace(collector, i, &span));
    }
    collector->result->snapshots++;
    return NULL;
}

/* The head moves only when the tracer stops. */
struct error *collector_snapshot(struct collector *collector)
{
    counters_switch(&collector->counters, collector->pt, EVERY_RING, false);
    TRY(save_snapshots(collector));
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
        TRY(save_snapshots(collector));
    TRY(collector_drain(collector, true));
    TRY(add_last_loss(collector));
    return output_finish(collector->output);
}
