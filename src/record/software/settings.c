#include "record/software/settings.h"

#include <string.h>

enum {
    FIRST_XMM_BIT = 32 /* of sample_regs_intr */
};

static struct tracer_terms terms_of(uint64_t config)
{
    return (struct tracer_terms){
        .branch = config & PT_CONFIG_BRANCH || !(config & PT_CONFIG_PASS_THROUGH),
        .tsc = config & PT_CONFIG_TSC,
        .mtc = config & PT_CONFIG_MTC,
        .cyc = config & PT_CONFIG_CYC,
        .noretcomp = config & PT_CONFIG_NORETCOMP,
        .mtc_period = (uint8_t)pt_config_field(config, PT_CONFIG_MTC_PERIOD),
        .cyc_threshold = (uint8_t)pt_config_field(config, PT_CONFIG_CYC_THRESHOLD),
        .psb_period = (uint8_t)pt_config_field(config, PT_CONFIG_PSB_PERIOD),
    };
}

static struct error *copy_range(const struct code_range *from, struct tracer_range *to)
{
    if (!from->path)
        return error_create("the software source cannot trace the kernel, so name a file");
    size_t size = strlen(from->path) + 1;
    if (size > sizeof(to->path))
        return error_create("the path '%s' is too long", from->path);
    memcpy(to->path, from->path, size);
    to->offset = from->offset;
    to->size = MAX(from->size, 1);
    return NULL;
}

static struct error *add_counter(const struct event *event, struct tracer_settings *settings)
{
    static const enum tracer_event kinds[] = {
        [EMULATED_INSTRUCTIONS] = TRACER_EVENT_INSTRUCTIONS,
        [EMULATED_BRANCHES] = TRACER_EVENT_BRANCHES,
        [EMULATED_MEM_LOADS] = TRACER_EVENT_LOADS,
        [EMULATED_MEM_STORES] = TRACER_EVENT_STORES,
    };
    const struct perf_event_attr *attr = &event->attr;
    if (settings->counter_count == TRACER_MAX_COUNTERS)
        return error_create("the software source counts %d events at most", TRACER_MAX_COUNTERS);

    uint64_t registers = attr->sample_type & PERF_SAMPLE_REGS_INTR ? attr->sample_regs_intr : 0;
    settings->counters[settings->counter_count++] = (struct tracer_counter){
        .event = kinds[event->emulated],
        .period = attr->sample_period,
        .saves_address = attr->sample_type & PERF_SAMPLE_ADDR,
        .saves_registers = (uint32_t)registers,
        .saves_xmm = registers >> FIRST_XMM_BIT,
    };
    return NULL;
}

struct error *tracer_settings_fill(const struct record_request *request,
                                   struct tracer_settings *settings)
{
    vec_for_each (event, &request->list.events) {
        settings->announces_data_maps |= event->attr.mmap_data;
        if (event->is_pt)
            settings->terms = terms_of(event->attr.config);
        if (event->emulated != EMULATED_NONE)
            TRY(add_counter(event, settings));
    }

    if (request->filters.count > TRACER_MAX_FILTERS)
        return error_create("the software source takes %d filters at most", TRACER_MAX_FILTERS);
    vec_for_each (filter, &request->filters) {
        struct tracer_filter *copy = &settings->filters[settings->filter_count++];
        copy->stops = filter->action == FILTER_STOP;
        TRY(copy_range(&filter->range, &copy->range));
    }

    if (request->snapshot.at.path) {
        TRY(copy_range(&request->snapshot.at, &settings->snapshot_at));
        settings->snapshot_at.size = 1;
    }
    return NULL;
}
