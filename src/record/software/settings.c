#include "record/software/settings.h"

#include "record/software/placed_filters.h"

enum {
    FIRST_XMM_BIT = 32, /* of sample_regs_intr */
    /* The log of a full trace is read as it fills, and should stay in the processor's caches. */
    STREAMING_LOG_SIZE = 2 << 20,
    SMALLEST_LOG_SIZE = 16 * TRACER_CHUNK_SIZE,
    LARGEST_LOG_SIZE = 1 << 30,
    /* A running server must not hang with a recorder that is stopped. */
    ATTACHED_PATIENCE_MS = 500,
};

struct error *settings_check(const struct record_request *request)
{
    if (request->filters.count > MOST_FILTERS)
        return error_create("the software source takes %d filters at most", MOST_FILTERS);
    if (request->snapshot.points.count > TRACER_MAX_TRIGGERS) {
        return error_create("--snapshot-at: '%s' names %zu functions, and the limit is %d",
                            request->snapshot.function, request->snapshot.points.count,
                            TRACER_MAX_TRIGGERS);
    }
    vec_for_each (filter, &request->filters) {
        if (!filter->range.path)
            return error_create("the software source cannot trace the kernel, so name a file");
    }
    return NULL;
}

static struct tracer_counter counter_for(const struct event *event)
{
    static const enum tracer_counted kinds[] = {
        [EMULATED_INSTRUCTIONS] = TRACER_COUNT_INSTRUCTIONS,
        [EMULATED_BRANCHES] = TRACER_COUNT_BRANCHES,
        [EMULATED_MEM_LOADS] = TRACER_COUNT_LOADS,
        [EMULATED_MEM_STORES] = TRACER_COUNT_STORES,
    };
    const struct perf_event_attr *attr = &event->attr;
    uint64_t registers = attr->sample_type & PERF_SAMPLE_REGS_INTR ? attr->sample_regs_intr : 0;
    return (struct tracer_counter){
        .event = kinds[event->emulated],
        .period = MIN(attr->sample_period, INT64_MAX / 2),
        .saves_address = attr->sample_type & PERF_SAMPLE_ADDR,
        .saves_registers = (uint32_t)registers,
        .saves_xmm = registers >> FIRST_XMM_BIT,
    };
}

static uint64_t snapshot_log_size(uint64_t trace_size)
{
    uint64_t size = SMALLEST_LOG_SIZE;
    while (size < LARGEST_LOG_SIZE && size / LOG_BYTES_PER_TRACE_BYTE < trace_size)
        size *= 2;
    return size;
}

struct tracer_settings settings_for_tracer(const struct record_request *request,
                                           const struct tsc *tsc)
{
    const struct snapshot_options *snapshot = &request->snapshot;
    struct tracer_settings settings = {
        .log_size = snapshot->enabled ? snapshot_log_size(snapshot->size) : STREAMING_LOG_SIZE,
        .overwrites = snapshot->enabled,
        .keeps_calls = snapshot->longer_than && snapshot->has_default_size,
        .patience_ms = request->target.kind == TARGET_COMMAND ? 0 : ATTACHED_PATIENCE_MS,
        .longer_than = duration_to_ticks(&tsc->conversion, snapshot->longer_than),
    };
    vec_for_each (event, &request->list.events) {
        settings.announces_data |= event->attr.mmap_data;
        settings.times_calls |= event->is_pt && (event->attr.config & PT_CONFIG_CYC);
        if (event->emulated != EMULATED_NONE && settings.counter_count < TRACER_MAX_COUNTERS)
            settings.counters[settings.counter_count++] = counter_for(event);
    }
    return settings;
}

struct encoder_terms settings_for_encoder(const struct record_request *request,
                                          const struct tsc *tsc)
{
    uint64_t config = event_list_pt(&request->list)->attr.config;
    return (struct encoder_terms){
        .branch = config & PT_CONFIG_BRANCH || !(config & PT_CONFIG_PASS_THROUGH),
        .tsc = config & PT_CONFIG_TSC,
        .mtc = config & PT_CONFIG_MTC,
        .cyc = config & PT_CONFIG_CYC,
        .noretcomp = config & PT_CONFIG_NORETCOMP,
        .ptw = config & PT_CONFIG_PTW,
        .fup_on_ptw = config & PT_CONFIG_FUP_ON_PTW,
        .mtc_period = (uint8_t)pt_config_field(config, PT_CONFIG_MTC_PERIOD),
        .cyc_threshold = (uint8_t)pt_config_field(config, PT_CONFIG_CYC_THRESHOLD),
        .psb_period = (uint8_t)pt_config_field(config, PT_CONFIG_PSB_PERIOD),
        .bus_ratio = tsc->bus_ratio,
        .ticks_per_crystal_tick = tsc->ticks_per_crystal_tick,
    };
}
