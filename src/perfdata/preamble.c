#include "perfdata/description.h"

#include "perfdata/build.h"

void preamble_of_file(struct text *out, const struct perf_description *description,
                      struct perf_file_header *header)
{
    const struct perf_event *events = description->events;
    size_t count = description->event_count;
    uint64_t id_count = 0;
    for (size_t i = 0; i < count; i++)
        id_count += events[i].id_count;

    header->magic = PERF_MAGIC;
    header->size = sizeof(*header);
    header->attr_size = PERF_ATTR_SIZE_VER7 + sizeof(struct perf_section);
    header->attrs.offset = sizeof(*header) + id_count * sizeof(uint64_t);
    header->attrs.size = count * header->attr_size;
    header->data.offset = header->attrs.offset + header->attrs.size;

    text_add(out, header, sizeof(*header));
    for (size_t i = 0; i < count; i++)
        text_add(out, events[i].ids, events[i].id_count * sizeof(uint64_t));

    struct perf_section ids = {.offset = sizeof(*header)};
    for (size_t i = 0; i < count; i++) {
        ids = (struct perf_section){ids.offset + ids.size, events[i].id_count * sizeof(uint64_t)};
        put_attr(out, &events[i].attr);
        text_add(out, &ids, sizeof(ids));
    }
}

struct spare_build_ids preamble_add_spare_features(struct text *out,
                                                   const struct feature_set *features,
                                                   struct perf_file_header *header)
{
    struct spare_build_ids ids = {0};
    const struct text *bodies = features->bodies;
    struct perf_spare_features spare = {PERF_SPARE_MAGIC,
                                        features->present | 1 << PERF_FEATURE_BUILD_ID};
    text_add(out, &spare, sizeof(spare));
    size_t entry = out->size;
    text_fill(out, 0, (size_t)__builtin_popcountll(spare.present) * sizeof(struct perf_section));

    for (uint32_t id = 0; id < PERF_FEATURE_END && !out->failed; id++) {
        if (!(spare.present >> id & 1))
            continue;
        struct perf_section section = {out->size, bodies[id].size};
        memcpy(out->data + entry, &section, sizeof(section));
        text_add(out, bodies[id].data, bodies[id].size);
        if (id == PERF_FEATURE_BUILD_ID) {
            ids = (struct spare_build_ids){section, entry};
            text_fill(out, 0, SPARE_BUILD_ID_ROOM);
        }
        entry += sizeof(section);
    }
    put_padding(out, 0);
    header->data.offset = out->size;
    if (!out->failed)
        memcpy(out->data, header, sizeof(*header));
    return ids;
}

static void build_feature(struct text *out, uint32_t id, const struct text *body)
{
    size_t start = record_begin(out, PERF_RECORD_HEADER_FEATURE, 0);
    put_u64(out, id);
    text_add(out, body->data, body->size);
    record_end(out, start, NULL);
}

/* The tracing data is too large for a record, so it follows one. */
static void build_tracing_data(struct text *out, const struct text *data)
{
    size_t start = record_begin(out, PERF_RECORD_HEADER_TRACING_DATA, 0);
    put_u32(out, (uint32_t)ROUND_UP(data->size, PERF_RECORD_ALIGNMENT));
    record_end(out, start, NULL);
    text_add(out, data->data, data->size);
    put_padding(out, start);
}

static void build_attr(struct text *out, const struct perf_event *event)
{
    size_t start = record_begin(out, PERF_RECORD_HEADER_ATTR, 0);
    put_attr(out, &event->attr);
    text_add(out, event->ids, event->id_count * sizeof(uint64_t));
    record_end(out, start, NULL);
}

static void build_event_name(struct text *out, const struct perf_event *event)
{
    size_t start = record_begin(out, PERF_RECORD_EVENT_UPDATE, 0);
    put_u64(out, PERF_EVENT_UPDATE_NAME);
    put_u64(out, event->ids[0]);
    put_string(out, event->name);
    record_end(out, start, NULL);
}

/* A feature that is too large for a record is left out. Readers need none, or get it otherwise. */
static bool suits_pipe(uint32_t id, const struct text *body)
{
    return id != PERF_FEATURE_TRACING_DATA && id != PERF_FEATURE_AUXTRACE && body->size > 0 &&
           body->size <= PERF_RECORD_MAX_SIZE - 3 * sizeof(uint64_t);
}

void preamble_of_pipe(struct text *out, const struct perf_description *description,
                      const struct feature_set *features)
{
    const struct perf_event *events = description->events;
    size_t count = description->event_count;
    const struct text *bodies = features->bodies;
    put_u64(out, PERF_MAGIC);
    put_u64(out, PERF_PIPE_HEADER_SIZE);

    for (size_t i = 0; i < count; i++)
        build_attr(out, &events[i]);
    for (uint32_t id = 0; id < PERF_FEATURE_END; id++) {
        if (suits_pipe(id, &bodies[id]))
            build_feature(out, id, &bodies[id]);
    }
    build_feature(out, PERF_FEATURE_END, &(struct text){0});
    if (features->present >> PERF_FEATURE_TRACING_DATA & 1)
        build_tracing_data(out, &bodies[PERF_FEATURE_TRACING_DATA]);
    for (size_t i = 0; i < count; i++) {
        if (events[i].id_count)
            build_event_name(out, &events[i]);
    }
}
