/*
 * The Trace Event Format, in JSON.
 *
 * Its readers sort by time, and each breaks ties in its own way. So no two events of a thread get
 * one time: the later is moved on by a picosecond. Times count from a whole second near the start,
 * so that a reader's floating point can still tell those apart.
 */
#include <float.h>

#include "base/json.h"
#include "export/formats.h"
#include "export/timeline.h"

enum {
    PICOSECONDS_PER_NANOSECOND = 1000,
    PICOSECONDS_PER_MICROSECOND = 1000000,
    MICROSECOND_DECIMALS = 6,
};

struct chrome {
    struct text *out;
    uint64_t origin;
    const char *note;
    bool has_events;
    struct map names; /* Each function's, as JSON, by its index. */
    struct arena arena;
    struct text clean;
    struct text quoted;
};

/* Opens an event with its fixed members. The caller adds others through the result. */
static struct json begin_event(struct chrome *chrome, char phase, const struct track *track)
{
    const struct track *process = track->process ?: track;
    struct text *out = chrome->out;
    text_add_string(out, chrome->has_events ? ",\n{\"ph\":\"" : "\n{\"ph\":\"");
    chrome->has_events = true;
    text_add_char(out, phase);
    text_add_string(out, "\",\"pid\":");
    text_add_unsigned(out, (uint64_t)process->id, 0);
    text_add_string(out, ",\"tid\":");
    text_add_unsigned(out, (uint64_t)(track->kind == TRACK_THREAD ? track : process)->id, 0);
    return (struct json){out, .depth = 1, .follows_value = true};
}

static uint64_t picoseconds_at(const struct chrome *chrome, uint64_t time)
{
    return (MAX(time, chrome->origin) - chrome->origin) * PICOSECONDS_PER_NANOSECOND;
}

/* Returns a time that the track has not used. The step grows where a double would lose it. */
static uint64_t take_free_time(const struct chrome *chrome, struct track *track, uint64_t time)
{
    uint64_t taken = MAX(picoseconds_at(chrome, time), track->memo);
    track->memo = taken + 1 + (taken >> (DBL_MANT_DIG - 2));
    return taken;
}

static void write_time(struct text *out, uint64_t picoseconds)
{
    text_add_string(out, ",\"ts\":");
    text_add_unsigned(out, picoseconds / PICOSECONDS_PER_MICROSECOND, 0);
    uint64_t fraction = picoseconds % PICOSECONDS_PER_MICROSECOND;
    int decimals = MICROSECOND_DECIMALS;
    for (; fraction && fraction % 10 == 0; decimals--)
        fraction /= 10;
    if (fraction) {
        text_add_char(out, '.');
        text_add_zero_padded(out, fraction, decimals);
    }
}

static void write_begin(void *context, uint64_t origin, const char *note)
{
    struct chrome *chrome = context;
    chrome->origin = origin - origin % NANOSECONDS_PER_SECOND;
    chrome->note = note;

    struct json json = {.text = chrome->out};
    json_begin_object(&json, NULL);
    json_string(&json, "displayTimeUnit", "ns");
    json_begin_object(&json, "otherData");
    json_unsigned(&json, "origin_seconds", origin / NANOSECONDS_PER_SECOND);
    if (note)
        json_string(&json, "note", note);
    json_end_object(&json);
    json_begin_array(&json, "traceEvents");
}

static void write_metadata(struct chrome *chrome, const struct track *track, const char *name,
                           const char *key, const char *value)
{
    struct json json = begin_event(chrome, 'M', track);
    json_string(&json, "name", name);
    json_begin_object(&json, "args");
    json_string(&json, key, value);
    json_end_object(&json);
    json_end_object(&json);
}

static void write_track(void *context, struct track *track)
{
    struct chrome *chrome = context;
    if (track->kind == TRACK_THREAD)
        write_metadata(chrome, track, "thread_name", "name", track->name);
    if (track->kind == TRACK_PROCESS)
        write_metadata(chrome, track, "process_name", "name", track->name);
    if (track->kind == TRACK_PROCESS && chrome->note)
        write_metadata(chrome, track, "process_labels", "labels", chrome->note);
}

static const char *quoted_name(struct chrome *chrome, const struct function *function)
{
    char *name = map_get(&chrome->names, function->index);
    if (likely(name))
        return name;
    chrome->quoted.size = 0;
    json_string(&(struct json){.text = &chrome->quoted}, NULL,
                clean_name(&chrome->clean, function->name));
    name = arena_strndup(&chrome->arena, text_string(&chrome->quoted), SIZE_MAX);
    chrome->out->failed |= chrome->clean.failed || chrome->quoted.failed || !name ||
                           !map_put(&chrome->names, function->index, name);
    return name ?: "";
}

static void write_edge(void *context, const struct slice_edge *edge)
{
    struct chrome *chrome = context;
    struct text *out = chrome->out;
    begin_event(chrome, edge->is_end ? 'E' : 'B', edge->track);
    write_time(out, take_free_time(chrome, edge->track, edge->time));
    text_add_string(out, ",\"ticount\":");
    text_add_unsigned(out, edge->thread_instructions, 0);
    text_add_string(out, ",\"cat\":\"");
    text_add_string(out, slice_category_name(edge->category));
    text_add_string(out, "\",\"name\":");
    text_add_string(out, quoted_name(chrome, edge->function));
    text_add_char(out, '}');
}

static void write_instant(void *context, const struct instant *instant)
{
    struct chrome *chrome = context;
    uint64_t time = instant->is_in_order ? take_free_time(chrome, instant->track, instant->time)
                                         : picoseconds_at(chrome, instant->time);
    struct json json = begin_event(chrome, 'i', instant->track);
    write_time(chrome->out, time);
    json_string(&json, "s", "t");
    json_string(&json, "cat", instant->category);
    json_string(&json, "name", instant->name);
    json_begin_object(&json, "args");
    for (size_t i = 0; i < instant->detail_count; i++) {
        const struct instant_detail *detail = &instant->details[i];
        if (detail->text)
            json_string(&json, detail->key, detail->text);
        else if (detail->is_hex)
            json_address(&json, detail->key, detail->number);
        else
            json_unsigned(&json, detail->key, detail->number);
    }
    json_end_object(&json);
    json_end_object(&json);
}

static void write_counter(void *context, const struct track *track, uint64_t time, uint64_t value)
{
    struct chrome *chrome = context;
    struct json json = begin_event(chrome, 'C', track);
    write_time(chrome->out, picoseconds_at(chrome, time));
    json_string(&json, "name", track->name);
    json_begin_object(&json, "args");
    json_unsigned(&json, track->unit, value);
    json_end_object(&json);
    json_end_object(&json);
}

static struct error *stream_chrome(const struct streamed *source, struct export_writer *output)
{
    struct chrome chrome = {.out = &output->text};
    struct timeline_writer writer = {&chrome,    write_begin,   write_track,
                                     write_edge, write_instant, write_counter};
    struct error *error = timeline_write(source, &writer, output);
    text_add_string(&output->text, "\n]}\n");
    map_deinit(&chrome.names);
    arena_deinit(&chrome.arena);
    text_deinit(&chrome.clean);
    text_deinit(&chrome.quoted);
    return error;
}

const struct export_format chrome_format = {
    .name = "chrome",
    .holds_time = true,
    .options = EXPORT_MIN_DURATION,
    .stream = stream_chrome,
};
