/*
 * A reader hands out events from one buffer after another. ptscope_fold() uses a reader too, but
 * there each worker passes its events straight to the caller's visitor.
 */
#include <errno.h>
#include <stdatomic.h>

#include "api/recording.h"

struct visitor {
    bool (*visit)(void *context, unsigned worker, const struct ptscope_event *event);
    void *context;
};

struct ptscope_reader {
    struct ptscope_recording *recording;
    uint32_t kinds;
    struct visitor visitor; /* It is all zeros unless the reader folds. */
    atomic_bool has_ended;

    struct sample_options samples;
    struct decode_setup setup;
    struct sampler sampler;
    struct sink sink;
    struct replay *replay;
    struct event_cursor events;
};

static struct error *render(void *context, unsigned worker, struct sample_buffer *buffer)
{
    struct ptscope_reader *reader = context;
    TRY(events_pack(&reader->setup, reader->kinds, &reader->recording->spaces, buffer));
    TRY(recording_check_files(reader->recording->inner));
    struct visitor visitor = reader->visitor;
    if (!visitor.visit)
        return NULL;

    struct event_cursor events = events_of(buffer);
    for (const struct ptscope_event *event; !reader->has_ended && (event = events_next(&events));) {
        if (!visitor.visit(visitor.context, worker, event))
            reader->has_ended = true;
    }
    return NULL;
}

static struct error *take_options(const struct ptscope_decode_options *given,
                                  struct ptscope_reader *reader, struct pipeline_options *replay)
{
    struct ptscope_decode_options options;
    TRY(sized_take("ptscope_decode_options", given, &options, sizeof(options)));
    TRY(check_flags("ptscope_decode_options.kinds", options.kinds, ALL_EVENT_KINDS));
    if (options.workers > MAX_WORKERS)
        return error_numbered(EINVAL, "there can be at most %d workers", MAX_WORKERS);
    if (options.end_time && options.end_time < options.start_time)
        return error_numbered(EINVAL, "the end time is before the start time");

    *replay = (struct pipeline_options){.workers = MAX(options.workers, 1U)};
    reader->kinds = options.kinds ? options.kinds : PTSCOPE_EVENT_FLOW | PTSCOPE_EVENT_ERROR;
    reader->samples = samples_for_events(reader->kinds);

    struct time_range range = {options.start_time, options.end_time};
    if (range.end == UINT64_MAX)
        range.end = 0;
    if ((range.start || range.end) && !vec_push(&reader->samples.selection.times, range))
        return error_no_memory();
    return NULL;
}

static struct error *start(struct ptscope_reader *reader,
                           const struct ptscope_decode_options *options)
{
    const struct ptscope_recording *recording = reader->recording;
    struct pipeline_options replay;
    TRY(take_options(options, reader, &replay));

    struct decode_options needs = sampler_needs(&reader->samples);
    needs.settings = recording->settings;
    TRY(decode_setup_init(recording->inner, &needs, &recording->notes, &reader->setup));
    TRY(sampler_init(&reader->setup, &reader->samples, &reader->sampler));
    reader->sink = (struct sink){.context = reader, .render = render};
    return replay_create(&reader->sampler, &replay, &reader->sink, &reader->replay);
}

static struct error *create(struct ptscope_recording *recording,
                            const struct ptscope_decode_options *options, struct visitor visitor,
                            struct ptscope_reader **reader)
{
    *reader = calloc(1, sizeof(**reader));
    TRY_ALLOC(*reader);
    (*reader)->recording = recording;
    (*reader)->visitor = visitor;
    struct error *error = start(*reader, options);
    if (error) {
        ptscope_reader_destroy(*reader);
        *reader = NULL;
    }
    return error;
}

struct ptscope_error *ptscope_reader_create(struct ptscope_recording *recording,
                                            const struct ptscope_decode_options *options,
                                            struct ptscope_reader **reader)
{
    REQUIRE(reader);
    *reader = NULL;
    REQUIRE(recording);
    return publish(create(recording, options, (struct visitor){0}, reader));
}

static struct error *take_buffer(struct ptscope_reader *reader)
{
    const struct sample_buffer *buffer;
    struct error *error = replay_next(reader->replay, &buffer);
    /* A file that has shrunk reads as zeros, which may be why the events ended or failed. */
    struct error *loss = recording_check_files(reader->recording->inner);
    if (loss) {
        error_destroy(error);
        error = loss;
    }
    if (buffer && !error)
        reader->events = events_of(buffer);
    else
        reader->has_ended = true;
    return error;
}

struct ptscope_error *ptscope_reader_next(struct ptscope_reader *reader,
                                          const struct ptscope_event **event)
{
    REQUIRE(event);
    *event = NULL;
    REQUIRE(reader);
    struct error *error = NULL;
    while (!(*event = events_next(&reader->events)) && !reader->has_ended)
        error = take_buffer(reader);
    return publish(error);
}

void ptscope_reader_destroy(struct ptscope_reader *reader)
{
    if (!reader)
        return;
    replay_destroy(reader->replay);
    sampler_deinit(&reader->sampler);
    decode_setup_deinit(&reader->setup);
    selection_deinit(&reader->samples.selection);
    free(reader);
}

struct ptscope_error *
ptscope_fold(struct ptscope_recording *recording, const struct ptscope_decode_options *options,
             bool (*visit)(void *context, unsigned worker, const struct ptscope_event *event),
             void *context)
{
    REQUIRE(recording);
    REQUIRE(visit);
    struct ptscope_reader *reader;
    struct error *error = create(recording, options, (struct visitor){visit, context}, &reader);
    while (!error && !reader->has_ended)
        error = take_buffer(reader);
    ptscope_reader_destroy(reader);
    return publish(error);
}
