#include <inttypes.h>

#include "render/terminal.h"
#include "view/http/answers.h"

struct window_writer {
    struct json *json;
    const struct overview *overview;
    const struct extent *extent;
    struct placing placing;
    struct text label;
};

unsigned flags_for_page(uint32_t flags)
{
    static const uint32_t order[] = {
        FRAME_FOUND,      FRAME_UNFINISHED, FRAME_SPANS_GAP, FRAME_UNWOUND, FRAME_TAIL_CALLED,
        FRAME_INTERRUPTS, SPAN_STAY,        SPAN_INLINED,    SPAN_SAMPLED,  SPAN_CUT};
    unsigned bits = 0;
    for (unsigned i = 0; i < ARRAY_SIZE(order); i++)
        bits |= flags & order[i] ? 1U << i : 0;
    return bits;
}

static void write_shift(struct json *json, double shift)
{
    json_unsigned(json, NULL, (uint64_t)(1000 * shift));
}

static void write_call(const struct window_writer *writer, const struct span *span)
{
    struct json *json = writer->json;
    double late = placing_shift(&writer->placing, span->end);
    if ((double)(int64_t)(span->end.time - writer->extent->from) + late < 0 ||
        span->begin.time > writer->extent->to)
        return;
    json_begin_array(json, NULL);
    json_signed(json, NULL, span->level);
    json_unsigned(json, NULL, overview_rank(writer->overview, span->function));
    json_unsigned(json, NULL, flags_for_page(span->flags));
    json_unsigned(json, NULL, span->end.instructions - span->begin.instructions);
    json_signed(json, NULL, (int64_t)(span->begin.time - writer->overview->origin));
    json_unsigned(json, NULL, span->end.time - span->begin.time);
    write_shift(json, placing_shift(&writer->placing, span->begin));
    write_shift(json, late);
    json_unsigned(json, NULL, span->length);
    json_unsigned(json, NULL, span->paused);
    json_end_array(json);
}

/* Returns a point's label, or NULL if its value is a number. */
static const char *label_of(struct text *label, const struct point *point)
{
    label->size = 0;
    if (point->label)
        text_add_escaped(label, point->label);
    switch (point->track) {
    case TRACK_THREAD:
        if (point->label)
            text_printf(label, " %" PRIu64, point->value);
        break;
    case TRACK_PEBS:
        text_printf(label, " at %#" PRIx64, point->value);
        if (point->address)
            text_printf(label, ", data at %#" PRIx64, point->address);
        break;
    case TRACK_PTWRITE:
        text_printf(label, "%#" PRIx64, point->value);
        break;
    case TRACK_SNAPSHOTS:
        if (point->value)
            text_printf(label, " that took %s", human_duration(point->value).text);
        break;
    case TRACK_GAPS:
        text_add_string(label, point->value ? " was not found" : "");
        break;
    default:
        return NULL;
    }
    return text_string(label);
}

static void write_point(struct window_writer *writer, const struct point *point)
{
    struct json *json = writer->json;
    json_begin_array(json, NULL);
    json_signed(json, NULL, (int64_t)(point->at.time - writer->overview->origin));
    write_shift(json, track_has_lengths(point->track) ? (double)point->offset
                                                      : placing_shift(&writer->placing, point->at));
    json_unsigned(json, NULL, point->count);
    const char *label = label_of(&writer->label, point);
    if (label)
        json_string(json, NULL, label);
    else
        json_unsigned(json, NULL, point->value);
    json_end_array(json);
}

static void write_tracks(struct window_writer *writer, struct point_run points)
{
    json_begin_object(writer->json, "tracks");
    for (size_t i = 0; i < points.count;) {
        enum track track = points.items[i].track;
        json_begin_array(writer->json, track_name(track));
        while (i < points.count && points.items[i].track == track)
            write_point(writer, &points.items[i++]);
        json_end_array(writer->json);
    }
    json_end_object(writer->json);
}

static struct error *write_lane(struct window_writer *writer, const struct sketch *window,
                                const struct timeline_lane *lane)
{
    struct span_run spans = spans_of_lane(&window->spans, lane);
    struct point_run points = points_of_lane(&window->points, lane);
    TRY(placing_learn(&writer->placing, spans, points));
    json_begin_object(writer->json, NULL);
    json_unsigned(writer->json, "lane", lane->index);
    json_begin_array(writer->json, "calls");
    for (size_t i = 0; i < spans.count; i++)
        write_call(writer, &spans.items[i]);
    json_end_array(writer->json);
    write_tracks(writer, points);
    json_end_object(writer->json);
    return writer->label.failed ? error_no_memory() : NULL;
}

struct error *answer_window(struct json *json, const char *key, const struct overview *overview,
                            const struct extent *extent, const struct window *window)
{
    json_begin_object(json, key);
    json_unsigned(json, "from", extent->from - overview->origin);
    json_unsigned(json, "to", extent->to - overview->origin);
    json_decimal(
        json, "grain",
        overview_grain(overview, MAX(window->sketch.span_shift, window->sketch.point_shift)), 0);
    json_decimal(json, "inlinedGrain", overview_grain(overview, window->runs.span_shift), 0);

    struct window_writer writer = {
        json, overview, extent,
        .placing = {.time_per_instruction = overview->time_per_instruction}};
    struct error *error = NULL;
    json_begin_array(json, "lanes");
    vec_for_each (lane, &overview->lanes.all) {
        if (!error && extent_holds(extent, *lane, 0, UINT64_MAX))
            error = write_lane(&writer, &window->sketch, *lane);
    }
    json_end_array(json);
    json_end_object(json);
    placing_deinit(&writer.placing);
    text_deinit(&writer.label);
    return error;
}
