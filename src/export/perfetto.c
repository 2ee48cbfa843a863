/*
 * A Perfetto trace of track events, in one sequence with interned names. The numbers of the fields
 * are those of Perfetto's perfetto_trace.proto.
 */
#include "export/formats.h"
#include "export/protobuf.h"

#if HAVE_NANOPB
#include "export/timeline.h"

enum {
    TRACE_PACKET = 1,

    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,

    INTERNED_CATEGORIES = 1,
    INTERNED_NAMES = 2,
    INTERNED_ANNOTATION_NAMES = 3,
    ENTRY_IID = 1, /* It is the same in each of those three messages. */
    ENTRY_NAME = 2,

    DESCRIPTOR_UUID = 1,
    DESCRIPTOR_NAME = 2,
    DESCRIPTOR_PROCESS = 3,
    DESCRIPTOR_THREAD = 4,
    DESCRIPTOR_PARENT_UUID = 5,
    DESCRIPTOR_COUNTER = 8,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,
    COUNTER_UNIT_NAME = 6,

    EVENT_CATEGORY_IIDS = 3,
    EVENT_ANNOTATIONS = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_IID = 10,
    EVENT_TRACK_UUID = 11,
    EVENT_COUNTER_VALUE = 30,

    ANNOTATION_NAME_IID = 1,
    ANNOTATION_UINT = 3,
    ANNOTATION_STRING = 6,
    ANNOTATION_POINTER = 7,
};

enum sequence_flag {
    SEQUENCE_STATE_CLEARED = 1,
    SEQUENCE_NEEDS_STATE = 2,
};

enum event_type {
    TYPE_SLICE_BEGIN = 1,
    TYPE_SLICE_END = 2,
    TYPE_INSTANT = 3,
    TYPE_COUNTER = 4,
};

enum {
    SEQUENCE = 1,
    NOTE_TRACK = INT32_MAX,
};

struct perfetto {
    struct text *out;
    struct numbering interned[INTERNED_ANNOTATION_NAMES + 1]; /* Indexed by field. */
    struct text fresh;       /* The interned entries that the current packet must bring. */
    VEC(uint64_t) name_iids; /* Indexed by a function's index. 0 if it has none yet. */
    uint64_t category_iids[SLICE_CATEGORIES];
    uint64_t instructions_iid;
};

/* The two messages that are open. */
struct open_event {
    size_t packet;
    size_t event;
};

static uint64_t iid_of(struct perfetto *perfetto, uint32_t field, const char *name)
{
    struct numbered numbered = numbering_add(&perfetto->interned[field], name);
    if (numbered.new_text) {
        size_t entry = proto_begin(&perfetto->fresh, field);
        proto_number(&perfetto->fresh, ENTRY_IID, numbered.number);
        proto_string(&perfetto->fresh, ENTRY_NAME, numbered.new_text);
        proto_end(&perfetto->fresh, entry);
    }
    perfetto->out->failed |= perfetto->interned[field].failed || perfetto->fresh.failed;
    return numbered.number;
}

static uint64_t name_iid_of(struct perfetto *perfetto, const struct function *function)
{
    if (!vec_extend(&perfetto->name_iids, function->index + 1UL)) {
        perfetto->out->failed = true;
        return 0;
    }
    uint64_t *iid = &perfetto->name_iids.items[function->index];
    return *iid ?: (*iid = iid_of(perfetto, INTERNED_NAMES, function->name));
}

static size_t begin_packet(struct text *out)
{
    size_t packet = proto_begin(out, TRACE_PACKET);
    proto_number(out, PACKET_SEQUENCE_ID, SEQUENCE);
    return packet;
}

static struct open_event begin_event(struct perfetto *perfetto, enum event_type type,
                                     const struct track *track, uint64_t time)
{
    struct text *out = perfetto->out;
    struct open_event open = {.packet = begin_packet(out)};
    proto_number(out, PACKET_TIMESTAMP, time);
    proto_number(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    open.event = proto_begin(out, PACKET_TRACK_EVENT);
    proto_number(out, EVENT_TYPE, type);
    proto_number(out, EVENT_TRACK_UUID, track->number);
    return open;
}

static void end_event(struct perfetto *perfetto, struct open_event open)
{
    struct text *out = perfetto->out;
    proto_end(out, open.event);
    if (perfetto->fresh.size) {
        size_t interned = proto_begin(out, PACKET_INTERNED_DATA);
        text_add(out, perfetto->fresh.data, perfetto->fresh.size);
        proto_end(out, interned);
        perfetto->fresh.size = 0;
    }
    proto_end(out, open.packet);
}

static void annotate(struct text *out, uint64_t key_iid, const struct instant_detail *detail)
{
    size_t annotation = proto_begin(out, EVENT_ANNOTATIONS);
    proto_number(out, ANNOTATION_NAME_IID, key_iid);
    if (detail->text)
        proto_string(out, ANNOTATION_STRING, detail->text);
    else
        proto_number(out, detail->is_hex ? ANNOTATION_POINTER : ANNOTATION_UINT, detail->number);
    proto_end(out, annotation);
}

static void write_edge(void *context, const struct slice_edge *edge)
{
    struct perfetto *perfetto = context;
    struct text *out = perfetto->out;
    struct open_event open = begin_event(perfetto, edge->is_end ? TYPE_SLICE_END : TYPE_SLICE_BEGIN,
                                         edge->track, edge->time);
    if (edge->is_end) {
        annotate(out, perfetto->instructions_iid,
                 &(struct instant_detail){.number = edge->instructions});
    } else {
        proto_number(out, EVENT_CATEGORY_IIDS, perfetto->category_iids[edge->category]);
        proto_number(out, EVENT_NAME_IID, name_iid_of(perfetto, edge->function));
    }
    if (edge->ending) {
        annotate(out, iid_of(perfetto, INTERNED_ANNOTATION_NAMES, "end"),
                 &(struct instant_detail){.text = edge->ending});
    }
    end_event(perfetto, open);
}

static void write_instant(void *context, const struct instant *instant)
{
    struct perfetto *perfetto = context;
    struct text *out = perfetto->out;
    struct open_event open = begin_event(perfetto, TYPE_INSTANT, instant->track, instant->time);
    proto_number(out, EVENT_CATEGORY_IIDS,
                 iid_of(perfetto, INTERNED_CATEGORIES, instant->category));
    proto_number(out, EVENT_NAME_IID, iid_of(perfetto, INTERNED_NAMES, instant->name));
    for (size_t i = 0; i < instant->detail_count; i++) {
        const struct instant_detail *detail = &instant->details[i];
        annotate(out, iid_of(perfetto, INTERNED_ANNOTATION_NAMES, detail->key), detail);
    }
    end_event(perfetto, open);
}

static void write_counter(void *context, const struct track *track, uint64_t time, uint64_t value)
{
    struct perfetto *perfetto = context;
    struct open_event open = begin_event(perfetto, TYPE_COUNTER, track, time);
    proto_number(perfetto->out, EVENT_COUNTER_VALUE, value);
    end_event(perfetto, open);
}

static void describe_track(struct text *out, const struct track *track)
{
    size_t message;
    if (track->kind == TRACK_PROCESS) {
        message = proto_begin(out, DESCRIPTOR_PROCESS);
        proto_number(out, PROCESS_PID, (uint64_t)track->id);
        proto_string(out, PROCESS_NAME, track->name);
    } else if (track->kind == TRACK_THREAD) {
        message = proto_begin(out, DESCRIPTOR_THREAD);
        proto_number(out, THREAD_PID, (uint64_t)track->process->id);
        proto_number(out, THREAD_TID, (uint64_t)track->id);
        proto_string(out, THREAD_NAME, track->name);
    } else {
        proto_string(out, DESCRIPTOR_NAME, track->name);
        proto_number(out, DESCRIPTOR_PARENT_UUID, track->process->number);
        message = proto_begin(out, DESCRIPTOR_COUNTER);
        proto_string(out, COUNTER_UNIT_NAME, track->unit);
    }
    proto_end(out, message);
}

static void write_track(void *context, struct track *track)
{
    struct text *out = ((struct perfetto *)context)->out;
    size_t packet = begin_packet(out);
    size_t descriptor = proto_begin(out, PACKET_TRACK_DESCRIPTOR);
    proto_number(out, DESCRIPTOR_UUID, track->number);
    describe_track(out, track);
    proto_end(out, descriptor);
    proto_end(out, packet);
}

/* Writes a note as the name of a track, so that it is always in view. It needs an event to show. */
static void write_note(struct perfetto *perfetto, uint64_t time, const char *note)
{
    struct text *out = perfetto->out;
    size_t packet = begin_packet(out);
    size_t descriptor = proto_begin(out, PACKET_TRACK_DESCRIPTOR);
    proto_number(out, DESCRIPTOR_UUID, NOTE_TRACK);
    proto_string(out, DESCRIPTOR_NAME, note);
    proto_end(out, descriptor);
    proto_end(out, packet);
    write_instant(perfetto, &(struct instant){&(struct track){.number = NOTE_TRACK}, time,
                                              .category = "note", .name = note});
}

static void write_begin(void *context, uint64_t origin, const char *note)
{
    struct perfetto *perfetto = context;
    size_t packet = begin_packet(perfetto->out);
    proto_number(perfetto->out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    proto_end(perfetto->out, packet);

    for (enum slice_category category = 0; category < SLICE_CATEGORIES; category++) {
        perfetto->category_iids[category] =
            iid_of(perfetto, INTERNED_CATEGORIES, slice_category_name(category));
    }
    perfetto->instructions_iid = iid_of(perfetto, INTERNED_ANNOTATION_NAMES, "instructions");
    if (note)
        write_note(perfetto, origin, note);
}

static struct error *stream_perfetto(const struct streamed *source, struct export_writer *output)
{
    struct perfetto perfetto = {.out = &output->text};
    struct timeline_writer writer = {&perfetto,  write_begin,   write_track,
                                     write_edge, write_instant, write_counter};
    struct error *error = timeline_write(source, &writer, output);
    for (size_t i = 0; i < ARRAY_SIZE(perfetto.interned); i++)
        numbering_deinit(&perfetto.interned[i]);
    text_deinit(&perfetto.fresh);
    vec_deinit(&perfetto.name_iids);
    return error;
}

const struct export_format perfetto_format = {
    .name = "perfetto",
    .holds_time = true,
    .options = EXPORT_MIN_DURATION,
    .is_binary = true,
    .stream = stream_perfetto,
};
#else
const struct export_format perfetto_format = {.name = "perfetto", .lacks = "nanopb"};
#endif
