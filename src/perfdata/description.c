#include "perfdata/description.h"

#include "perfdata/build.h"

struct text *feature_set_add(struct feature_set *set, uint32_t id)
{
    set->present |= 1ULL << id;
    return &set->bodies[id];
}

void feature_set_deinit(struct feature_set *set)
{
    for (size_t id = 0; id < ARRAY_SIZE(set->bodies); id++)
        text_deinit(&set->bodies[id]);
}

void put_attr(struct text *out, const struct perf_event_attr *attr)
{
    struct perf_event_attr sized = *attr;
    sized.size = PERF_ATTR_SIZE_VER7;
    text_add(out, &sized, sized.size);
}

static void put_counted_string(struct text *out, const char *string)
{
    put_u32(out, (uint32_t)ROUND_UP(strlen(string) + 1, PERF_RECORD_ALIGNMENT));
    size_t start = out->size;
    put_string(out, string);
    put_padding(out, start);
}

static void add_string(struct feature_set *set, uint32_t id, const char *string)
{
    if (*string)
        put_counted_string(feature_set_add(set, id), string);
}

static void add_host(struct feature_set *set, const struct perf_host *host)
{
    add_string(set, PERF_FEATURE_HOSTNAME, host->name);
    add_string(set, PERF_FEATURE_OS_RELEASE, host->os_release);
    add_string(set, PERF_FEATURE_ARCH, host->arch);
    add_string(set, PERF_FEATURE_CPU_DESCRIPTION, host->cpu_description);
    add_string(set, PERF_FEATURE_CPUID, host->cpuid);
    if (host->cpus_available) {
        struct text *out = feature_set_add(set, PERF_FEATURE_CPU_COUNTS);
        put_u32(out, host->cpus_available);
        put_u32(out, host->cpus_online);
    }
}

static void add_events(struct feature_set *set, const struct perf_event *events, size_t count)
{
    struct text *out = feature_set_add(set, PERF_FEATURE_EVENT_DESC);
    put_u32(out, (uint32_t)count);
    put_u32(out, PERF_ATTR_SIZE_VER7);
    for (const struct perf_event *event = events; event < events + count; event++) {
        put_attr(out, &event->attr);
        put_u32(out, (uint32_t)event->id_count);
        put_counted_string(out, event->name);
        text_add(out, event->ids, event->id_count * sizeof(*event->ids));
        if (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
            feature_set_add(set, PERF_FEATURE_BRANCH_STACK);
    }
}

static void put_groups(struct text *out, const struct perf_group *groups, size_t count)
{
    put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        put_counted_string(out, groups[i].name ? groups[i].name : PERF_ANONYMOUS_GROUP);
        put_u32(out, groups[i].leader);
        put_u32(out, groups[i].count);
    }
}

static void put_pmus(struct text *out, const struct perf_pmu_name *pmus, size_t count)
{
    put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        put_u32(out, pmus[i].type);
        put_counted_string(out, pmus[i].name);
    }
}

static void put_command_line(struct text *out, const char *const *words)
{
    uint32_t count = 0;
    while (words[count])
        count++;
    put_u32(out, count);
    for (uint32_t i = 0; i < count; i++)
        put_counted_string(out, words[i]);
}

static void put_compression(struct text *out, int level)
{
    put_u32(out, 0); /* the version */
    put_pair(out, PERF_COMPRESSION_ZSTD, level);
    put_u32(out, 0); /* the ratio, which no reader needs, and is not yet known */
    put_u32(out, 2 * PERF_COMPRESSION_BLOCK_SIZE); /* the buffer that perf expands a record into */
}

void feature_set_describe(struct feature_set *set, const struct perf_description *description)
{
    add_string(set, PERF_FEATURE_VERSION, "ptscope " PTSCOPE_VERSION);
    add_host(set, &description->host);
    add_events(set, description->events, description->event_count);
    if (description->group_count) {
        put_groups(feature_set_add(set, PERF_FEATURE_GROUP_DESC), description->groups,
                   description->group_count);
    }
    if (description->pmu_count) {
        put_pmus(feature_set_add(set, PERF_FEATURE_PMU_MAPPINGS), description->pmus,
                 description->pmu_count);
    }
    if (description->command_line) {
        put_command_line(feature_set_add(set, PERF_FEATURE_COMMAND_LINE),
                         description->command_line);
    }
    if (description->tracing_data_size) {
        text_add(feature_set_add(set, PERF_FEATURE_TRACING_DATA), description->tracing_data,
                 description->tracing_data_size);
    }
    if (description->has_auxtrace)
        put_u64(feature_set_add(set, PERF_FEATURE_AUXTRACE), 0); /* an empty index */
    if (description->compression_level) {
        put_compression(feature_set_add(set, PERF_FEATURE_COMPRESSED),
                        description->compression_level);
    }
    for (size_t i = 0; i < description->raw_feature_count; i++) {
        const struct perf_raw_feature *raw = &description->raw_features[i];
        struct text *body = feature_set_add(set, raw->id);
        body->size = 0;
        text_add(body, raw->data, raw->size);
    }
}
