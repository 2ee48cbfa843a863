#include <inttypes.h>
#include <time.h>

#include "perf/header/feature.h"
#include "perf/header/header.h"
#include "perfdata/pt_info.h"

void feature_print(struct feature *feature, const char *template)
{
    for (const char *next = template; *next; next++) {
        if (*next != '%')
            text_add_char(feature->out, *next);
        else if (*++next == 's')
            text_add_escaped(feature->out, feature_string(feature));
        else
            text_add_unsigned(feature->out,
                              *next == 'u' ? feature_u32(feature) : feature_u64(feature), 0);
    }
}

void feature_print_each(struct feature *feature, const char *template)
{
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);)
        feature_print(feature, template);
}

/* Prints a counted list on one line, or says that there is none. */
static void print_list(struct feature *feature, void (*print_item)(struct feature *))
{
    uint64_t left = feature_u32(feature);
    text_add_string(feature->out, left ? "" : "not available");
    for (const char *separator = ""; feature_has_next(feature, &left); separator = ", ") {
        text_add_string(feature->out, separator);
        print_item(feature);
    }
    text_add_char(feature->out, '\n');
}

static void print_cpu_counts(struct feature *feature)
{
    uint32_t available = feature_u32(feature);
    feature_print(feature, "# nrcpus online : %u\n");
    text_printf(feature->out, "# nrcpus avail : %" PRIu32 "\n", available);
}

static void print_command_line(struct feature *feature)
{
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);) {
        for (const char *next = feature_string(feature); *next; next++)
            text_add_escaped(feature->out, *next == '\'' ? "\\'" : (char[]){*next, '\0'});
        text_add_char(feature->out, ' ');
    }
    text_add_char(feature->out, '\n');
}

static void print_events(struct feature *feature)
{
    struct text *out = feature->out;
    uint64_t left = feature_u32(feature);
    uint32_t attr_size = feature_u32(feature);
    for (size_t i = 0; i < feature->file->event_count && feature_has_next(feature, &left); i++) {
        cursor_bytes(&feature->body, attr_size);
        uint64_t ids = feature_u32(feature);
        bool has_ids = ids > 0;
        feature_print(feature, "# event : name = %s, ");
        for (const char *form = ", id = { %U"; feature_has_next(feature, &ids); form = ", %U")
            feature_print(feature, form);
        text_add_string(out, has_ids ? " }" : "");
        attr_text_write(out, &feature->file->events[i].attr, ", ", " = ");
        text_add_char(out, '\n');
    }
}

static void print_pmu(struct feature *feature)
{
    uint32_t type = feature_u32(feature);
    feature_print(feature, "%s = ");
    text_add_unsigned(feature->out, type, 0);
}

static void print_pmus(struct feature *feature)
{
    print_list(feature, print_pmu);
}

static void print_groups(struct feature *feature)
{
    const struct perf_file *file = feature->file;
    for (size_t i = 0; i < file->features.group_count; i++) {
        const struct perf_group *group = &file->features.groups[i];
        if (group->count < 2)
            continue;
        text_add_string(feature->out, "# group: ");
        text_add_escaped(feature->out, group->name ? group->name : "");
        for (uint32_t member = 0; member < group->count; member++) {
            text_add_char(feature->out, member ? ',' : '{');
            text_add_escaped(feature->out, file->events[group->leader + member].name);
        }
        text_add_string(feature->out, "}\n");
    }
}

static void write_microseconds(struct text *out, const char *before, uint64_t time)
{
    text_printf(out, "%s%" PRIu64 ".%06" PRIu64, before, time / NANOSECONDS_PER_SECOND,
                time % NANOSECONDS_PER_SECOND / 1000);
}

static void print_sample_times(struct feature *feature)
{
    uint64_t first = feature_u64(feature);
    uint64_t last = feature_u64(feature);
    write_microseconds(feature->out, "# time of first sample : ", first);
    write_microseconds(feature->out, "\n# time of last sample : ", last);
    text_printf(feature->out, "\n# sample duration : %10.3f ms\n", (double)(last - first) / 1e6);
}

/* perf takes the clock's resolution in nanoseconds for its frequency in GHz. */
static void print_clock_frequency(struct feature *feature)
{
    text_printf(feature->out, "%" PRIu64 " MHz\n", feature_u64(feature) * 1000);
}

static void print_compression(struct feature *feature)
{
    feature_u32(feature); /* Skip the version. */
    text_add_string(feature->out,
                    feature_u32(feature) == PERF_COMPRESSION_ZSTD ? "Zstd" : "Unknown");
    feature_print(feature, ", level = %u, ratio = %u\n");
}

static void print_capability(struct feature *feature)
{
    feature_print(feature, "%s=%s");
}

static void print_capabilities(struct feature *feature)
{
    print_list(feature, print_capability);
}

/* Each PMU's name follows its capabilities. */
static void print_each_pmus_capabilities(struct feature *feature)
{
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);) {
        struct text list = {0};
        struct feature inner = {&list, feature->file, feature->body};
        print_capabilities(&inner);
        feature->body = inner.body;
        feature_print(feature, "# %s pmu capabilities: ");
        text_add(feature->out, list.data, list.size);
        text_deinit(&list);
    }
}

bool header_clock_reference(const struct perf_file *file, struct clock_reference *clock)
{
    struct feature feature = feature_of(NULL, file, PERF_FEATURE_CLOCK_DATA);
    uint32_t version = feature_u32(&feature);
    clock->clock_id = feature_u32(&feature);
    clock->time_of_day = feature_u64(&feature);
    clock->time = feature_u64(&feature);
    return version == 1 && !feature.body.overrun;
}

static void write_local_time(struct text *out, time_t seconds, bool is_iso)
{
    struct tm parts;
    char text[64];
    if (localtime_r(&seconds, &parts))
        text_add(out, text,
                 strftime(text, sizeof(text), is_iso ? "%F %T" : "%a %b %e %T %Y", &parts));
}

void write_date(struct text *out, uint64_t time_of_day)
{
    write_local_time(out, (time_t)(time_of_day / NANOSECONDS_PER_SECOND), true);
}

static void print_clock(struct feature *feature)
{
    static const char *const names[] = {[CLOCK_REALTIME] = "realtime",
                                        [CLOCK_MONOTONIC] = "monotonic",
                                        [CLOCK_MONOTONIC_RAW] = "monotonic_raw",
                                        [CLOCK_BOOTTIME] = "boottime",
                                        [CLOCK_TAI] = "tai"};
    struct text *out = feature->out;
    struct clock_reference clock;
    if (!header_clock_reference(feature->file, &clock))
        return;
    const char *name = clock.clock_id < ARRAY_SIZE(names) && names[clock.clock_id]
                           ? names[clock.clock_id]
                           : "(not found)";
    text_printf(out, "# clockid: %s (%" PRIu32 ")\n# reference time: ", name, clock.clock_id);
    write_date(out, clock.time_of_day);
    text_printf(out, ".%06" PRIu64, clock.time_of_day % NANOSECONDS_PER_SECOND / 1000);
    write_microseconds(out, " = ", clock.time_of_day);
    text_printf(out, " (TOD) = %" PRIu64 ".%09" PRIu64 " (%s)\n",
                clock.time / NANOSECONDS_PER_SECOND, clock.time % NANOSECONDS_PER_SECOND, name);
}

/* This is indexed by id. A feature's text is its template, then whatever its function adds. */
static const struct form {
    const char *name;
    const char *template;
    void (*print_rest)(struct feature *feature);
    bool is_lengthy;
} forms[PERF_FEATURE_END] = {
    {NULL, "", NULL, false},
    {"TRACING_DATA", "", NULL, false},
    {"BUILD_ID", "", NULL, false},
    {"HOSTNAME", "# hostname : %s\n", NULL, false},
    {"OSRELEASE", "# os release : %s\n", NULL, false},
    {"VERSION", "# perf version : %s\n", NULL, false},
    {"ARCH", "# arch : %s\n", NULL, false},
    {"NRCPUS", "", print_cpu_counts, false},
    {"CPUDESC", "# cpudesc : %s\n", NULL, false},
    {"CPUID", "# cpuid : %s\n", NULL, false},
    {"TOTAL_MEM", "# total memory : %U kB\n", NULL, false},
    {"CMDLINE", "# cmdline : ", print_command_line, false},
    {"EVENT_DESC", "", print_events, false},
    {"CPU_TOPOLOGY", "", print_cpu_topology, true},
    {"NUMA_TOPOLOGY", "", print_numa_topology, true},
    {"BRANCH_STACK", "# contains samples with branch stack\n", NULL, false},
    {"PMU_MAPPINGS", "# pmu mappings: ", print_pmus, false},
    {"GROUP_DESC", "", print_groups, false},
    {"AUXTRACE", "# contains AUX area data (e.g. instruction trace)\n", NULL, false},
    {"STAT", "# contains stat data\n", NULL, false},
    {"CACHE", "# CPU cache info:\n", print_caches, true},
    {"SAMPLE_TIME", "", print_sample_times, false},
    {"MEM_TOPOLOGY", "", print_memory_topology, true},
    {"CLOCKID", "# clockid frequency: ", print_clock_frequency, false},
    {"DIR_FORMAT", "# directory data version : %U\n", NULL, false},
    {"BPF_PROG_INFO", "", print_bpf_programs, false},
    {"BPF_BTF", "", print_bpf_types, false},
    {"COMPRESSED", "# compressed : ", print_compression, false},
    {"CPU_PMU_CAPS", "# cpu pmu capabilities: ", print_capabilities, false},
    {"CLOCK_DATA", "", print_clock, false},
    {"HYBRID_TOPOLOGY", "# hybrid cpu system:\n", print_hybrid_topology, true},
    {"PMU_CAPS", "", print_each_pmus_capabilities, false},
};

static void write_features(struct text *out, const struct perf_file *file, bool is_full)
{
    for (unsigned id = 0; id < PERF_FEATURE_END; id++) {
        const struct form *form = &forms[id];
        struct feature feature = feature_of(out, file, id);
        if (!feature.body.data)
            continue;
        if (form->is_lengthy && !is_full) {
            text_printf(out, "# %s info available, use -I to display\n", form->name);
            continue;
        }
        feature_print(&feature, form->template);
        if (form->print_rest)
            form->print_rest(&feature);
    }
}

static void write_missing_features(struct text *out, const struct perf_file *file)
{
    text_add_string(out, "# missing features: ");
    for (unsigned id = 0; id < PERF_FEATURE_END; id++) {
        if (forms[id].name && !file->features.bodies[id].data)
            text_printf(out, "%s ", forms[id].name);
    }
    text_add_char(out, '\n');
}

void header_write(struct text *out, const struct perf_file *file, bool is_full)
{
    text_add_string(out, "# ========\n# captured on    : ");
    write_local_time(out, file->modified, false);
    text_printf(out,
                "\n# header version : 1\n# data offset    : %" PRIu64
                "\n# data size      : %" PRIu64 "\n# feat offset    : %" PRIu64 "\n",
                file->data.offset, file->data.size, file->data.offset + file->data.size);
    if (!file->is_pipe) {
        write_features(out, file, is_full);
        write_missing_features(out, file);
    }
    text_add_string(out, "# ========\n#\n");
    /*
     * A pipe's features are among its records, which perf reads only after it has printed the
     * header's closing line.
     */
    if (file->is_pipe)
        write_features(out, file, is_full);
}
