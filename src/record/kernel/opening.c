#include "record/kernel/counters.h"

#include "record/kernel/census.h"

static struct error *add_id_index(const struct counters *counters, struct text *records)
{
    VEC(struct perf_id_entry) entries = {0};
    if (!vec_reserve(&entries, counters->open.count))
        return error_no_memory();
    vec_for_each (counter, &counters->open) {
        entries.items[entries.count++] =
            (struct perf_id_entry){counter->id, (int64_t)counter->ring, counter->cpu, counter->tid};
    }
    build_id_index(records, entries.items, entries.count);
    vec_deinit(&entries);
    return NULL;
}

static struct error *add_target(const int_list *cpus, const int_list *threads, struct text *records)
{
    size_t count = MAX(threads->count, 1);
    struct perf_thread_entry *entries = calloc(count, sizeof(*entries));
    if (!entries)
        return error_no_memory();
    for (size_t i = 0; i < count; i++)
        entries[i].tid = threads->count ? threads->items[i] : -1;
    build_thread_map(records, entries, count);
    free(entries);
    build_cpu_map(records, cpus->count ? cpus->items : &(int32_t){-1}, MAX(cpus->count, 1));
    return NULL;
}

static void add_trace_setup(const struct record_request *request, struct pt_info info,
                            struct text *records)
{
    const struct event *pt = event_list_pt(&request->list);
    info.snapshot = request->snapshot.enabled;
    info.per_cpu = request->target.cpus.count;
    info.filter = request->filter_text;
    info.has_event_trace = pmu_capability(pt->pmu, "event_trace");
    build_pt_info(records, &info);
    if (!info.has_time_zero && (pt->attr.config & PT_CONFIG_TSC)) {
        notes_add(request->notes,
                  "the kernel's clock does not follow the TSC here, so the trace will have no "
                  "times%s; make tsc the clock source, or boot with tsc=reliable",
                  info.per_cpu ? ", and needs --per-thread to tell threads apart" : "");
    }
}

static bool sees_kernel(const struct event_list *list)
{
    vec_for_each (event, &list->events) {
        if (!event->attr.exclude_kernel && !event_is_dummy(event))
            return true;
    }
    return false;
}

struct error *opening_build(const struct record_request *request, const struct counters *counters,
                            const int_list *threads, struct text *records)
{
    const struct event_list *list = &request->list;
    struct pt_info info = request->trace_info;
    info.has_time_zero = ring_read_clock(&counters->rings.items[0], &info.clock);
    if (info.has_time_zero)
        build_time_conv(records, &info.clock);
    TRY(add_id_index(counters, records));
    if (event_list_pt(list))
        add_trace_setup(request, info, records);

    struct perf_event first = {.attr = list->events.items[0].attr};
    if ((sees_kernel(list) || request->output.kcore) && !census_kernel(&first, records)) {
        notes_add(request->notes, "the kernel's addresses are hidden, so its functions will have "
                                  "no names; run as root, or lower kernel.kptr_restrict");
    }
    TRY(add_target(&request->target.cpus, threads, records));

    bool with_data_maps = false;
    vec_for_each (event, &list->events)
        with_data_maps |= event->attr.mmap_data;
    /* A command's maps are all still to come. */
    if (request->target.kind == TARGET_COMMAND)
        census_name(threads->items[0], threads->items[0], &first, records);
    else
        TRY(census_tasks(threads, &first, with_data_maps, records));
    build_finished_init(records);
    return NULL;
}
