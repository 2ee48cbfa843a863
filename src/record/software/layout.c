#include "record/software/layout.h"

enum {
    RINGS_WITH_IDS = 4096
};

static size_t count_counters(const struct record_request *request)
{
    size_t count = 0;
    vec_for_each (event, &request->list.events)
        count += event->emulated != EMULATED_NONE;
    return count;
}

struct error *layout_init(const struct record_request *request, struct layout *layout)
{
    size_t count = request->list.events.count;
    *layout = (struct layout){
        .request = request,
        .events = calloc(count, sizeof(*layout->events)),
        .ids = calloc(count, sizeof(*layout->ids)),
        .ring_limit = count_counters(request) > 1 ? RINGS_WITH_IDS : 0,
    };
    if (!layout->events || !layout->ids)
        return error_no_memory();

    uint64_t last_id = 0;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &request->list.events.items[i];
        id_list *ids = &layout->ids[i];
        do {
            if (!vec_push(ids, ++last_id))
                return error_no_memory();
        } while (event->emulated != EMULATED_NONE && ids->count < layout->ring_limit);

        layout->events[i] = (struct perf_event){event->attr, event->name, ids->items, ids->count};
        if (event->is_pt)
            layout->pt = &layout->events[i];
        if (event->is_tracking)
            layout->tracking = &layout->events[i];
    }
    return NULL;
}

void layout_deinit(struct layout *layout)
{
    for (size_t i = 0; layout->ids && i < layout->request->list.events.count; i++)
        vec_deinit(&layout->ids[i]);
    free(layout->ids);
    free(layout->events);
}

struct perf_sample layout_origin(const struct perf_event *event, int32_t pid, int32_t tid,
                                 uint64_t time)
{
    return (struct perf_sample){.event = event,
                                .id = event->ids[0],
                                .stream_id = event->ids[0],
                                .pid = pid,
                                .tid = tid,
                                .cpu = -1,
                                .time = time};
}

static struct error *write_and_free(struct output *output, struct text *records)
{
    struct error *error = output_add(output, records);
    text_deinit(records);
    return error;
}

struct error *layout_write_preamble(const struct layout *layout, const struct tsc *tsc, int32_t pid,
                                    struct output *output)
{
    const struct record_request *request = layout->request;
    struct pt_info info;
    pt_info_init(layout->pt->attr.type, &info);
    info.clock = tsc->conversion;
    info.has_time_zero = true;
    info.snapshot = request->snapshot.enabled;
    info.tsc_ratio_numerator = tsc->ticks_per_crystal_tick;
    info.tsc_ratio_denominator = 1;
    info.max_nonturbo_ratio = tsc->bus_ratio;
    info.filter = request->filter_text;

    struct text records = {0};
    build_time_conv(&records, &info.clock);
    for (size_t i = 0; i < request->list.events.count; i++) {
        struct perf_id_entry entry = {.id = layout->events[i].ids[0], .cpu = -1, .tid = pid};
        build_id_index(&records, &entry, 1);
    }
    build_pt_info(&records, &info);
    build_thread_map(&records, &(struct perf_thread_entry){.tid = pid}, 1);
    build_cpu_map(&records, &(int32_t){-1}, 1);
    build_finished_init(&records);
    return write_and_free(output, &records);
}

struct error *layout_write_ring_start(const struct layout *layout, int32_t ring,
                                      const struct perf_task *task, uint64_t time,
                                      struct output *output)
{
    const struct event_list *list = &layout->request->list;
    struct text records = {0};
    struct perf_sample origin = layout_origin(layout->pt, task->pid, task->tid, time);
    build_itrace_start(&records, &origin);

    uint64_t counter = 0;
    for (size_t i = 0; layout->ring_limit && i < list->events.count; i++) {
        if (list->events.items[i].emulated == EMULATED_NONE)
            continue;
        origin.event = &layout->events[i];
        origin.id = origin.stream_id = origin.event->ids[ring];
        struct perf_id_entry entry = {.id = origin.id, .ring = ring, .cpu = -1, .tid = task->tid};
        build_id_index(&records, &entry, 1);
        build_aux_output_hw_id(&records, &origin, counter++);
    }
    return write_and_free(output, &records);
}
