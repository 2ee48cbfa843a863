#include "record/software/layout.h"

#include "record/software/protocol.h"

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
    size_t ring_limit = count_counters(request) > 1 ? RINGS_WITH_IDS : 0;
    *layout = (struct layout){
        .events = calloc(count, sizeof(*layout->events)),
        .ids = calloc(count * MAX(ring_limit, 1), sizeof(*layout->ids)),
        .ring_limit = ring_limit,
    };
    if (!layout->events || !layout->ids)
        return error_no_memory();

    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &request->list.events.items[i];
        size_t id_count = ring_limit && event->emulated != EMULATED_NONE ? ring_limit : 1;
        layout->events[i] = (struct perf_event){.attr = event->attr,
                                                .name = event->name,
                                                .ids = layout->ids + used,
                                                .id_count = id_count};
        for (size_t end = used + id_count; used < end; used++)
            layout->ids[used] = used + 1;
        if (event->is_pt)
            layout->pt = &layout->events[i];
        if (event->is_tracking)
            layout->tracking = &layout->events[i];
    }
    return NULL;
}

void layout_deinit(struct layout *layout)
{
    free(layout->events);
    free(layout->ids);
}

void layout_build_preamble(const struct layout *layout, const struct record_request *request,
                           int32_t pid, struct text *out)
{
    struct pt_info info;
    pt_info_init(layout->pt->attr.type, &info);
    info.has_time_zero = true;
    info.snapshot = request->snapshot.enabled;
    info.tsc_ratio_numerator = TRACER_TICKS_PER_CRYSTAL_TICK;
    info.tsc_ratio_denominator = 1;
    info.max_nonturbo_ratio = TRACER_CORE_TO_BUS_RATIO;
    info.filter = request->filter_text;

    build_time_conv(out, &info.clock);
    for (size_t i = 0; i < request->list.events.count; i++) {
        struct perf_id_entry entry = {.id = layout->events[i].ids[0], .cpu = -1, .tid = pid};
        build_id_index(out, &entry, 1);
    }
    build_pt_info(out, &info);
    build_thread_map(out, &(struct perf_thread_entry){.tid = pid}, 1);
    build_cpu_map(out, &(int32_t){-1}, 1);
    build_finished_init(out);
}

void layout_build_ring_start(const struct layout *layout, const struct record_request *request,
                             int32_t ring, struct perf_sample origin, struct text *out)
{
    build_itrace_start(out, &origin);
    uint64_t counter = 0;
    for (size_t i = 0; layout->ring_limit && i < request->list.events.count; i++) {
        if (request->list.events.items[i].emulated == EMULATED_NONE)
            continue;
        origin.event = &layout->events[i];
        origin.id = origin.stream_id = origin.event->ids[ring];
        struct perf_id_entry entry = {.id = origin.id, .ring = ring, .cpu = -1, .tid = origin.tid};
        build_id_index(out, &entry, 1);
        build_aux_output_hw_id(out, &origin, counter++);
    }
}
