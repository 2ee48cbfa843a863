#include "perfdata/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "perfdata/sink.h"

enum {
    /* For some fifty binaries. Any others are told apart by their inodes. */
    SPARE_BUILD_ID_ROOM = 4096
};

struct perf_writer {
    struct sink sink;
    uint64_t size;
    struct perf_file_header header;
    struct feature_set features;
    struct text pending;
    struct perf_section spare_ids; /* the build ids among the spare features */
    uint64_t spare_ids_entry;      /* its place in their table; 0 if there are none */
    uint64_t whole_size;           /* up to the last record that is all there */
    bool has_failed;
    ZSTD_CCtx *compressor; /* NULL for no compression */
};

static struct error *emit(struct perf_writer *writer, const void *data, size_t size)
{
    /* Nothing may follow a torn record, even if the disk has room again. */
    if (writer->has_failed)
        return error_create("cannot write %s after an earlier failure", writer->sink.name);
    struct error *error = write_all(writer->sink.fd, data, size, writer->sink.name);
    writer->has_failed = error;
    writer->size += size;
    return error;
}

static struct error *rewrite(struct perf_writer *writer, uint64_t offset, const void *data,
                             size_t size)
{
    if (lseek(writer->sink.fd, (off_t)offset, SEEK_SET) < 0)
        return error_from_errno(errno, "cannot write %s", writer->sink.name);
    struct error *error = write_all(writer->sink.fd, data, size, writer->sink.name);
    if (!error && lseek(writer->sink.fd, 0, SEEK_END) < 0)
        error = error_from_errno(errno, "cannot write %s", writer->sink.name);
    writer->has_failed |= error != NULL;
    return error;
}

static struct error *emit_records(struct perf_writer *writer, struct text *records)
{
    if (records->failed) {
        return error_create("cannot write %s: a record is over 64 KiB, or memory ran out",
                            writer->sink.name);
    }
    TRY(emit(writer, records->data, records->size));
    records->size = 0;
    return NULL;
}

static struct error *flush(struct perf_writer *writer)
{
    return emit_records(writer, &writer->pending);
}

/* Passes on the result of writing whole records. */
static struct error *end_records(struct perf_writer *writer, struct error *error)
{
    if (!error)
        writer->whole_size = writer->size;
    return error;
}

struct error *perf_writer_add(struct perf_writer *writer, struct text *records)
{
    return end_records(writer, emit_records(writer, records));
}

static bool has_feature(const struct perf_writer *writer, uint32_t id)
{
    return writer->features.present >> id & 1;
}

static struct error *check_features(const struct perf_writer *writer)
{
    for (uint32_t id = 0; id < PERF_FEATURE_END; id++) {
        if (writer->features.bodies[id].failed)
            return error_no_memory();
    }
    return NULL;
}

/* The header, each event's ids, and the attrs. The size of the data stays 0 until the end. */
static void begin_file(struct perf_writer *writer, const struct perf_event *events, size_t count)
{
    uint64_t id_count = 0;
    for (size_t i = 0; i < count; i++)
        id_count += events[i].id_count;

    struct perf_file_header *header = &writer->header;
    header->size = sizeof(*header);
    header->attr_size = PERF_ATTR_SIZE_VER7 + sizeof(struct perf_section);
    header->attrs.offset = sizeof(*header) + id_count * sizeof(uint64_t);
    header->attrs.size = count * header->attr_size;
    header->data.offset = header->attrs.offset + header->attrs.size;

    struct text *out = &writer->pending;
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

/* Moves the start of the data past them. */
static void add_spare_features(struct perf_writer *writer)
{
    struct text *out = &writer->pending;
    const struct text *bodies = writer->features.bodies;
    struct perf_spare_features spare = {PERF_SPARE_MAGIC,
                                        writer->features.present | 1 << PERF_FEATURE_BUILD_ID};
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
            writer->spare_ids = section;
            writer->spare_ids_entry = entry;
            text_fill(out, 0, SPARE_BUILD_ID_ROOM);
        }
        entry += sizeof(section);
    }
    put_padding(out, 0);
    writer->header.data.offset = out->size;
    if (!out->failed)
        memcpy(out->data, &writer->header, sizeof(writer->header));
}

static void build_feature(struct text *out, uint32_t id, const struct text *body)
{
    size_t start = record_begin(out, PERF_RECORD_HEADER_FEATURE, 0);
    put_u64(out, id);
    text_add(out, body->data, body->size);
    record_end(out, start, NULL);
}

/* The data follows the record, which cannot hold it. */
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

/* A feature that no record can hold is left out: each only informs, or has a second home. */
static bool suits_pipe(uint32_t id, const struct text *body)
{
    return id != PERF_FEATURE_TRACING_DATA && id != PERF_FEATURE_AUXTRACE && body->size > 0 &&
           body->size <= PERF_RECORD_MAX_SIZE - 3 * sizeof(uint64_t);
}

static void begin_pipe(struct perf_writer *writer, const struct perf_event *events, size_t count)
{
    struct text *out = &writer->pending;
    const struct text *bodies = writer->features.bodies;
    writer->header.size = PERF_PIPE_HEADER_SIZE;
    text_add(out, &writer->header, PERF_PIPE_HEADER_SIZE);

    for (size_t i = 0; i < count; i++)
        build_attr(out, &events[i]);
    for (uint32_t id = 0; id < PERF_FEATURE_END; id++) {
        if (suits_pipe(id, &bodies[id]))
            build_feature(out, id, &bodies[id]);
    }
    build_feature(out, PERF_FEATURE_END, &(struct text){0});
    if (has_feature(writer, PERF_FEATURE_TRACING_DATA))
        build_tracing_data(out, &bodies[PERF_FEATURE_TRACING_DATA]);
    for (size_t i = 0; i < count; i++) {
        if (events[i].id_count)
            build_event_name(out, &events[i]);
    }
}

static struct error *begin(struct perf_writer *writer, const struct perf_description *description)
{
    if (description->compression_level) {
        writer->compressor = ZSTD_createCCtx();
        if (!writer->compressor)
            return error_no_memory();
        size_t result = ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel,
                                               description->compression_level);
        if (ZSTD_isError(result))
            return error_create("cannot compress %s: %s", writer->sink.name,
                                ZSTD_getErrorName(result));
    }
    feature_set_describe(&writer->features, description);
    TRY(check_features(writer));

    writer->header.magic = PERF_MAGIC;
    if (writer->sink.can_seek)
        begin_file(writer, description->events, description->event_count);
    else
        begin_pipe(writer, description->events, description->event_count);
    if (writer->sink.can_seek && description->has_spare_features)
        add_spare_features(writer);
    return end_records(writer, flush(writer));
}

/* Without a descriptor, `name` is a path. */
static struct error *create(int fd, const char *name, const struct perf_description *description,
                            struct perf_writer **writer)
{
    *writer = calloc(1, sizeof(**writer));
    if (!*writer)
        return error_no_memory();
    struct sink *sink = &(*writer)->sink;
    struct error *error = fd < 0 ? sink_init(name, sink) : sink_init_on(fd, name, sink);
    if (!error)
        error = begin(*writer, description);
    if (error) {
        perf_writer_discard(*writer);
        *writer = NULL;
    }
    return error;
}

struct error *perf_writer_create(const char *path, const struct perf_description *description,
                                 struct perf_writer **writer)
{
    return create(-1, path, description, writer);
}

struct error *perf_writer_create_on(int fd, const char *name,
                                    const struct perf_description *description,
                                    struct perf_writer **writer)
{
    return create(fd, name, description, writer);
}

/* All the records are one zstd stream, flushed at the end of each. They cannot be padded. */
static struct error *add_compressed(struct perf_writer *writer, const void *data, size_t size)
{
    char *record = text_reserve(&writer->pending, PERF_RECORD_MAX_SIZE);
    if (!record)
        return error_no_memory();

    ZSTD_inBuffer input = {data, size, 0};
    ZSTD_outBuffer output = {record, PERF_RECORD_MAX_SIZE, sizeof(struct perf_event_header)};
    size_t left = ZSTD_compressStream2(writer->compressor, &output, &input, ZSTD_e_flush);
    if (left != 0) {
        return error_create("cannot compress %s: %s", writer->sink.name,
                            ZSTD_isError(left) ? ZSTD_getErrorName(left) : "a block is too long");
    }
    struct perf_event_header header = {PERF_RECORD_COMPRESSED, 0, (uint16_t)output.pos};
    memcpy(record, &header, sizeof(header));
    return emit(writer, record, output.pos);
}

struct error *perf_writer_add_raw(struct perf_writer *writer, const void *data, size_t size)
{
    if (!writer->compressor)
        return end_records(writer, emit(writer, data, size));
    for (size_t done = 0; done < size; done += PERF_COMPRESSION_BLOCK_SIZE) {
        TRY(add_compressed(writer, (const char *)data + done,
                           MIN(size - done, PERF_COMPRESSION_BLOCK_SIZE)));
    }
    return end_records(writer, NULL);
}

/* The index is a count, then the place and size of each record. */
static void index_auxtrace(struct perf_writer *writer, struct perf_section record)
{
    struct text *index = feature_set_add(&writer->features, PERF_FEATURE_AUXTRACE);
    if (index->size == 0)
        put_u64(index, 0);
    text_add(index, &record, sizeof(record));
    if (!index->failed) {
        uint64_t count = index->size / sizeof(record);
        memcpy(index->data, &count, sizeof(count));
    }
}

struct error *perf_writer_add_auxtrace(struct perf_writer *writer,
                                       const struct perf_auxtrace *auxtrace,
                                       const struct iovec *pieces, size_t piece_count)
{
    uint64_t size = 0;
    for (size_t i = 0; i < piece_count; i++)
        size += pieces[i].iov_len;
    struct perf_auxtrace fields = *auxtrace;
    fields.size = ROUND_UP(size, PERF_RECORD_ALIGNMENT);

    struct text *out = &writer->pending;
    size_t start = record_begin(out, PERF_RECORD_AUXTRACE, 0);
    text_add(out, &fields, sizeof(fields));
    record_end(out, start, NULL);
    if (writer->sink.can_seek)
        index_auxtrace(writer, (struct perf_section){writer->size, out->size});
    TRY(flush(writer));

    for (size_t i = 0; i < piece_count; i++)
        TRY(emit(writer, pieces[i].iov_base, pieces[i].iov_len));
    text_fill(out, 0, fields.size - size);
    return end_records(writer, flush(writer));
}

/* The entry goes first and its table second, so that the file is good at every moment. */
static struct error *add_spare_build_id(struct perf_writer *writer, const void *entry, size_t size)
{
    struct perf_section *ids = &writer->spare_ids;
    if (!writer->spare_ids_entry || ids->size + size > SPARE_BUILD_ID_ROOM)
        return NULL;
    TRY(rewrite(writer, ids->offset + ids->size, entry, size));
    ids->size += size;
    return rewrite(writer, writer->spare_ids_entry, ids, sizeof(*ids));
}

struct error *perf_writer_add_build_id(struct perf_writer *writer,
                                       const struct perf_build_id *build_id)
{
    if (writer->sink.can_seek) {
        struct text *ids = feature_set_add(&writer->features, PERF_FEATURE_BUILD_ID);
        size_t start = ids->size;
        build_build_id(ids, 0, build_id);
        TRY(check_features(writer));
        return add_spare_build_id(writer, ids->data + start, ids->size - start);
    }
    build_build_id(&writer->pending, PERF_RECORD_HEADER_BUILD_ID, build_id);
    return flush(writer);
}

uint64_t perf_writer_size(const struct perf_writer *writer)
{
    return writer->size;
}

static struct error *rewrite_header(struct perf_writer *writer)
{
    return rewrite(writer, 0, &writer->header, sizeof(writer->header));
}

static struct error *write_features(struct perf_writer *writer)
{
    const struct text *bodies = writer->features.bodies;
    size_t count = (size_t)__builtin_popcountll(writer->features.present);
    uint64_t offset = writer->size + count * sizeof(struct perf_section);
    for (uint32_t id = 0; id < PERF_FEATURE_END; id++) {
        if (has_feature(writer, id)) {
            put_u64(&writer->pending, offset);
            put_u64(&writer->pending, bodies[id].size);
            offset += bodies[id].size;
        }
    }
    TRY(flush(writer));
    for (uint32_t id = 0; id < PERF_FEATURE_END; id++)
        TRY(emit(writer, bodies[id].data, bodies[id].size));
    return NULL;
}

struct error *perf_writer_finish(struct perf_writer *writer)
{
    if (!writer->sink.can_seek)
        return NULL;

    /* Readers take a size of 0 for a recording that was killed. */
    if (writer->size == writer->header.data.offset) {
        build_finished_round(&writer->pending);
        TRY(end_records(writer, flush(writer)));
    }
    /* The records are made readable first, in case the disk is full, or fills up. */
    writer->header.data.size = writer->whole_size - writer->header.data.offset;
    TRY(rewrite_header(writer));

    TRY(check_features(writer));
    TRY(write_features(writer));
    writer->header.features[0] = writer->features.present;
    return rewrite_header(writer);
}

void perf_writer_destroy(struct perf_writer *writer)
{
    if (!writer)
        return;
    ZSTD_freeCCtx(writer->compressor);
    text_deinit(&writer->pending);
    feature_set_deinit(&writer->features);
    sink_deinit(&writer->sink);
    free(writer);
}

void perf_writer_discard(struct perf_writer *writer)
{
    if (writer)
        sink_remove(&writer->sink);
    perf_writer_destroy(writer);
}
