#include "render/answers.h"
#include "view/http/answers.h"

enum {
    MOST_MISSING_BINARIES = 100
};

void json_name(struct json *json, const char *key, const char *name, size_t limit)
{
    if (strnlen(name, limit + 1) <= limit) {
        json_string(json, key, name);
        return;
    }
    struct text start = {0};
    text_add(&start, name, limit);
    text_add_string(&start, "...");
    json_string(json, key, text_string(&start));
    json->text->failed |= start.failed;
    text_deinit(&start);
}

const char *title_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static void write_lane(struct json *json, const struct timeline_lane *lane, uint64_t origin,
                       size_t name_size)
{
    json_begin_object(json, NULL);
    json_name(json, "name", lane->name, name_size);
    if (lane->cpu < 0) {
        json_signed(json, "pid", lane->pid);
        json_signed(json, "tid", lane->tid);
    }
    json_unsigned(json, "instructions", lane->instructions);
    json_unsigned(json, "begin", MAX(lane->begin, origin) - origin);
    json_unsigned(json, "end", MAX(lane->end, origin) - origin);
    json_unsigned(json, "depth", lane->depth);
    json_begin_array(json, "tracks");
    for (enum track track = 0; track < TRACK_COUNT; track++) {
        if (lane->tracks >> track & 1)
            json_string(json, NULL, track_name(track));
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_function(struct json *json, const struct profile_function *row, uint32_t rank,
                           size_t name_size)
{
    json_begin_object(json, NULL);
    json_unsigned(json, "fn", rank);
    json_name(json, "name", row->function->name, name_size);
    json_name(json, "binary", row->function->module->name, name_size);
    document_add_if(json, "calls", !row->function->is_inlined, row->sum.calls);
    json_unsigned(json, "selfInstructions", row->sum.self.instructions);
    json_unsigned(json, "totalInstructions", row->sum.total.instructions);
    json_unsigned(json, "selfTime", row->sum.self.busy);
    json_unsigned(json, "totalTime", row->sum.total.busy);
    json_end_object(json);
}

/* A period that starts in a stub has that as a frame, although it has no rank. */
static void write_flame_node(struct json *json, const struct overview *overview,
                             const struct flame_node *node, size_t name_size)
{
    uint32_t rank = node->function ? overview_rank(overview, node->function) : NO_RANK;
    json_begin_array(json, NULL);
    json_unsigned(json, NULL, node->depth);
    if (rank != NO_RANK)
        json_unsigned(json, NULL, rank);
    else
        json_name(json, NULL, node->function ? node->function->name : node->thread_name, name_size);
    json_unsigned(json, NULL, node->calls);
    json_unsigned(json, NULL, node->instructions);
    json_unsigned(json, NULL, node->busy);
    json_end_array(json);
}

void answer_range_totals(struct json *json, const struct overview *overview,
                         const struct range_totals *range_totals,
                         const struct summary_limits *limits)
{
    json_unsigned(json, "instructions", range_totals->whole.instructions);
    json_unsigned(json, "busyTime", range_totals->whole.busy);
    json_begin_array(json, "functions");
    for (size_t i = 0; i < MIN(range_totals->functions.list.count, limits->functions); i++) {
        const struct profile_function *row = &range_totals->functions.list.items[i];
        write_function(json, row, overview_rank(overview, row->function), limits->name_size);
    }
    json_end_array(json);

    uint64_t threshold = flame_threshold(&range_totals->flame, limits->flame_nodes);
    json_begin_array(json, "flame");
    vec_for_each (node, &range_totals->flame.nodes) {
        if (node->instructions >= threshold)
            write_flame_node(json, overview, node, limits->name_size);
    }
    json_end_array(json);
    json_unsigned(json, "flameThreshold", threshold);
    json_unsigned(json, "flameShortfall", range_totals->shortfall);
}

static void write_missing(struct json *json, const struct overview *overview, size_t name_size)
{
    json_begin_array(json, "missing");
    for (size_t i = 0; i < MIN(overview->missing.dsos.count, (size_t)MOST_MISSING_BINARIES); i++) {
        struct dso *dso = overview->missing.dsos.items[i];
        json_begin_object(json, NULL);
        json_name(json, "path", dso_path(dso), name_size);
        json_string(json, "kind",
                    dso_is_kernel(dso)                     ? "kernel"
                    : dso_is_anonymous(dso)                ? "generated"
                    : dso_absence(dso).kind == DSO_CHANGED ? "changed"
                                                           : "file");
        json_end_object(json);
    }
    json_end_array(json);
}

void answer_summary(struct json *json, const struct overview *overview,
                    const struct summary_limits *limits)
{
    json_name(json, "title", title_of(overview->job.recording->file->origin), limits->name_size);
    json_bool(json, "isTimed", overview->is_timed);
    json_bool(json, "isModelled", overview->totals.time_is_modelled);
    json_string(json, "origin", human_timestamp(overview->origin).text);
    json_unsigned(json, "length", overview->length);
    json_unsigned(json, "gaps", overview->totals.gaps);
    write_missing(json, overview, limits->name_size);

    json_begin_array(json, "lanes");
    for (size_t i = 0; i < MIN(overview->lanes.all.count, limits->lanes); i++)
        write_lane(json, overview->lanes.all.items[i], overview->origin, limits->name_size);
    json_end_array(json);
    answer_range_totals(json, overview, &overview->range_totals, limits);
}

void answer_example(struct json *json, const struct overview *overview, const struct example *call)
{
    json_unsigned(json, NULL, call->lane->index);
    json_unsigned(json, NULL, call->end.time - overview->origin);
    json_unsigned(json, NULL,
                  overview->is_timed ? call->end.time - call->begin
                                     : call->lengths[BY_INSTRUCTIONS]);
    json_unsigned(json, NULL, call->lengths[BY_INSTRUCTIONS]);
    json_unsigned(json, NULL, call->lengths[BY_TIME]);
}

static void write_bucket(struct json *json, const struct overview *overview, unsigned index,
                         const struct length_bucket *bucket)
{
    json_begin_array(json, NULL);
    json_unsigned(json, NULL, index);
    json_unsigned(json, NULL, bucket->count);
    answer_example(json, overview, &bucket->longest);
    json_end_array(json);
}

void answer_histograms(struct json *json, const struct overview *overview, size_t rank)
{
    const struct function *function = overview->range_totals.functions.list.items[rank].function;
    json_begin_object(json, NULL);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        json_begin_array(json, measure == BY_TIME ? "time" : "instructions");
        for (unsigned i = 0; i < LENGTH_BUCKETS; i++) {
            const struct length_bucket *bucket =
                lengths_bucket(&overview->lengths, function, measure, i);
            if (bucket)
                write_bucket(json, overview, i, bucket);
        }
        json_end_array(json);
    }
    json_end_object(json);
}
