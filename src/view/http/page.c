#include <ptscope_page.h>

#include "base/text.h"
#include "render/terminal.h"
#include "view/http/answers.h"

enum {
    MAX_EXTRAS_SIZE = 3 << 20,
    FIRST_CALLS = 1 << 18, /* No page has room for this many. */
    FIRST_RUNS = 1 << 17,
    CALLS_PER_RUN = 8, /* Runs of inlined code are left out first, down to this ratio. */
    FIRST_LANES = 1 << 13,
    FIRST_FUNCTIONS = 1 << 15,
    FIRST_HISTOGRAMS = 1 << 13,
    FIRST_FLAME_NODES = 1 << 16,
};

const char page_policy[] = PAGE_POLICY "; frame-ancestors 'none'";

void page_write(struct text *out)
{
    static const unsigned char page[] = {PAGE_BYTES};
    text_add(out, page, sizeof(page));
}

struct snapshot {
    const struct overview *overview;
    struct summary_limits limits;
    size_t histograms;
    size_t calls;
    size_t runs;
    bool *lanes;        /* Whether each is within the limit. */
    struct text extras; /* The element that holds them. */
    size_t unlisted;
    struct text omissions;
};

PRINTF_LIKE(3, 4)
static void omit(struct snapshot *snapshot, bool is_omitted, const char *format, ...)
{
    if (!is_omitted)
        return;
    char *phrase = FORMAT_OWN_ARGUMENTS(format);
    text_printf(&snapshot->omissions, "%s%s", snapshot->omissions.size ? "; " : "",
                phrase ? phrase : "");
    snapshot->omissions.failed |= !phrase;
    free(phrase);
}

static void list_omissions(struct snapshot *snapshot, const struct window *window)
{
    const struct overview *overview = snapshot->overview;
    const struct summary_limits *limits = &snapshot->limits;
    uint64_t grain = (uint64_t)overview_grain(overview, window->sketch.span_shift);
    uint64_t inlined_grain = (uint64_t)overview_grain(overview, window->runs.span_shift);
    uint64_t spacing = 1ULL << MAX(window->sketch.point_shift, 0);
    uint64_t threshold = flame_threshold(&overview->range_totals.flame, limits->flame_nodes);
    size_t functions = overview->range_totals.functions.list.count;
    struct human (*length)(uint64_t) = overview->is_timed ? human_duration : human_count;
    const char *unit = overview->is_timed ? "" : " instructions";

    snapshot->omissions.size = 0;
    omit(snapshot, grain, "most calls shorter than %s%s, from the timeline", length(grain).text,
         unit);
    omit(snapshot, inlined_grain > grain, "most inlined code that ran for less than %s%s at a time",
         length(inlined_grain).text, unit);
    omit(snapshot, window->sketch.point_shift != UNMERGED,
         "all but the last event of a track in each %s%s", length(spacing).text, unit);
    omit(snapshot, threshold, "stacks of under %s instructions, from the flame graph",
         human_count(threshold).text);
    omit(snapshot, overview->lanes.all.count > limits->lanes, "the last %s lanes of the timeline",
         human_count(overview->lanes.all.count - limits->lanes).text);
    omit(snapshot, functions > limits->functions, "the %s cheapest functions",
         human_count(functions - limits->functions).text);
    omit(snapshot, functions > snapshot->histograms,
         "the histograms of all but the %s costliest functions",
         human_count(snapshot->histograms).text);
    omit(snapshot, snapshot->unlisted, "the source of all but %s of the costliest functions",
         human_count(functions - snapshot->unlisted).text);
}

static void write_totals(struct snapshot *snapshot, struct json *json)
{
    const struct overview *overview = snapshot->overview;
    json_begin_object(json, "summary");
    answer_summary(json, overview, &snapshot->limits);
    json_end_object(json);
    json_begin_array(json, "histograms");
    for (size_t i = 0; i < MIN(overview->range_totals.functions.list.count, snapshot->histograms);
         i++)
        answer_histograms(json, overview, i);
    json_end_array(json);
}

static struct error *write_timeline(struct snapshot *snapshot, struct json *json)
{
    const struct overview *overview = snapshot->overview;
    for (size_t i = 0; i < overview->lanes.all.count; i++)
        snapshot->lanes[i] = i < snapshot->limits.lanes;
    struct window_request request = {
        .extent = {overview->origin, overview->origin + overview->length, snapshot->lanes},
        .max_calls = snapshot->calls,
        .max_runs = snapshot->runs,
    };
    struct window window;
    struct error *error = window_init(overview, &request, &window);
    if (!error)
        error = answer_window(json, "window", overview, &request.extent, &window);
    list_omissions(snapshot, &window);
    json_string(json, "omissions", text_string(&snapshot->omissions));
    window_deinit(&window);
    return error;
}

/* Only a "<" can end a script element early, and JSON has one only inside a string. */
static void write_embedded(struct text *out, const char *id, const struct text *data)
{
    text_printf(out, "<script id=\"%s\" type=\"application/json\">", id);
    for (size_t i = 0; i < data->size; i++) {
        if (data->data[i] == '<')
            text_add_string(out, "\\u003c");
        else
            text_add_char(out, data->data[i]);
    }
    text_add_string(out, "</script>\n");
    out->failed |= data->failed;
}

/* Halves the limits of the part that is the larger, or all if that part has little left to give. */
static void shrink(struct snapshot *snapshot, size_t totals_size, size_t timeline_size)
{
    struct summary_limits *limits = &snapshot->limits;
    bool has_few_calls = snapshot->calls <= limits->lanes;
    if (timeline_size > totals_size && snapshot->runs > snapshot->calls / CALLS_PER_RUN)
        snapshot->runs /= 2;
    else if (timeline_size > totals_size)
        snapshot->calls /= 2;
    if (timeline_size <= totals_size || has_few_calls) {
        limits->functions /= 2;
        limits->lanes /= 2;
        limits->flame_nodes /= 2;
        snapshot->histograms /= 2;
    }
}

static struct error *try_limits(struct snapshot *snapshot, struct text *out)
{
    struct text data = {0};
    struct json json = {.text = &data};
    json_begin_object(&json, NULL);
    write_totals(snapshot, &json);
    size_t totals_size = data.size;
    struct error *error = write_timeline(snapshot, &json);
    json_end_object(&json);

    out->size = 0;
    page_write(out);
    write_embedded(out, "snapshot", &data);
    text_add(out, snapshot->extras.data, snapshot->extras.size);
    shrink(snapshot, totals_size, data.size - totals_size);
    text_deinit(&data);
    return !error && (out->failed || snapshot->omissions.failed) ? error_no_memory() : error;
}

/* The extras take passes, so they are made once. The rest must then fit beside them. */
static struct error *make_extras(struct snapshot *snapshot, const struct page_extras *extras)
{
    for (size_t size = MAX_EXTRAS_SIZE;; size /= 2) {
        struct text data = {0};
        struct json json = {.text = &data};
        json_begin_object(&json, NULL);
        struct error *error =
            answer_extras(&json, snapshot->overview, extras, size, &snapshot->unlisted);
        json_end_object(&json);
        snapshot->extras.size = 0;
        write_embedded(&snapshot->extras, "extras", &data);
        text_deinit(&data);
        /* Only text that is full of "<" grows so much as it is embedded. */
        if (error || snapshot->extras.failed || snapshot->extras.size <= MAX_PAGE_SIZE / 2)
            return error || !snapshot->extras.failed ? error : error_no_memory();
    }
}

struct error *page_write_snapshot(const struct overview *overview, const struct page_extras *extras,
                                  const struct notes *notes, struct text *out)
{
    struct snapshot snapshot = {
        .overview = overview,
        .limits = {FIRST_FUNCTIONS, FIRST_LANES, FIRST_FLAME_NODES, SHORT_NAME_SIZE},
        .histograms = FIRST_HISTOGRAMS,
        .calls = FIRST_CALLS,
        .runs = FIRST_RUNS,
        .lanes = calloc(overview->lanes.all.count + 1, sizeof(bool)),
    };
    TRY_ALLOC(snapshot.lanes);
    struct error *error = make_extras(&snapshot, extras);
    do
        error = error ?: try_limits(&snapshot, out);
    while (!error && out->size > MAX_PAGE_SIZE);

    if (!error && snapshot.omissions.size)
        notes_add(notes, "left out of the page: %s", text_string(&snapshot.omissions));
    text_deinit(&snapshot.extras);
    text_deinit(&snapshot.omissions);
    free(snapshot.lanes);
    return error;
}

static struct error *try_diff_limits(const struct named_diff *diff,
                                     const struct summary_limits *limits, struct text *out)
{
    struct text data = {0};
    struct json json = {.text = &data};
    json_begin_object(&json, NULL);
    json_begin_object(&json, "summary");
    struct error *error = answer_diff(&json, diff, limits);
    json_end_object(&json);
    json_end_object(&json);
    out->size = 0;
    page_write(out);
    write_embedded(out, "snapshot", &data);
    text_deinit(&data);
    return !error && out->failed ? error_no_memory() : error;
}

struct error *page_write_diff(const struct named_diff *diff, const struct notes *notes,
                              struct text *out)
{
    struct summary_limits limits = {FIRST_FUNCTIONS, 0, FIRST_FLAME_NODES, SHORT_NAME_SIZE};
    for (;; limits.functions /= 2, limits.flame_nodes /= 2) {
        TRY(try_diff_limits(diff, &limits, out));
        if (out->size <= MAX_PAGE_SIZE)
            break;
    }
    if (diff->diff.functions.count > limits.functions) {
        notes_add(notes, "left out of the page: the %s functions that changed least",
                  human_count(diff->diff.functions.count - limits.functions).text);
    }
    return NULL;
}
