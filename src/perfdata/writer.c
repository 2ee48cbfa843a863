#include "perfdata/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "perfdata/description.h"

enum {
    LEAST_FRAME_SIZE = 256 << 10, /* before compression */
    /* perf reads the path of an entry, and all that follows it, into a buffer of PATH_MAX bytes. */
    LONGEST_ENTRY_PATH = 4000,
};

struct perf_writer {
    const struct output_file *file;
    uint64_t size;
    struct perf_file_header header;
    struct feature_set features;
    struct text pending;
    struct spare_build_ids spare_ids;
    uint64_t whole_size; /* up to the last record that is all there */
    bool has_failed;
    ZSTD_CCtx *compressor; /* NULL for no compression */
    size_t frame_size;     /* of what went into the frame under way */
};

static struct error *emit(struct perf_writer *writer, const void *data, size_t size)
{
    /* Nothing may follow a partly written record, even if the disk has room again. */
    if (writer->has_failed)
        return error_create("cannot write %s after an earlier failure", writer->file->name);
    struct error *error = write_all(writer->file->fd, data, size, writer->file->name);
    writer->has_failed = error;
    writer->size += size;
    return error;
}

static struct error *rewrite(struct perf_writer *writer, uint64_t offset, const void *data,
                             size_t size)
{
    if (lseek(writer->file->fd, (off_t)offset, SEEK_SET) < 0)
        return error_from_errno(errno, "cannot write %s", writer->file->name);
    struct error *error = write_all(writer->file->fd, data, size, writer->file->name);
    if (!error && lseek(writer->file->fd, 0, SEEK_END) < 0)
        error = error_from_errno(errno, "cannot write %s", writer->file->name);
    writer->has_failed |= error != NULL;
    return error;
}

static struct error *emit_records(struct perf_writer *writer, struct text *records)
{
    if (records->failed) {
        return error_create("cannot write %s: a record is over 64 KiB, or memory ran out",
                            writer->file->name);
    }
    TRY(emit(writer, records->data, records->size));
    records->size = 0;
    return NULL;
}

static struct error *flush(struct perf_writer *writer)
{
    return emit_records(writer, &writer->pending);
}

/* Returns the result of a write. If it succeeded, notes that the file ends with a whole record. */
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

static struct error *begin(struct perf_writer *writer, const struct perf_description *description)
{
    if (description->compression_level) {
        writer->compressor = ZSTD_createCCtx();
        TRY_ALLOC(writer->compressor);
        size_t result = ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel,
                                               description->compression_level);
        if (ZSTD_isError(result))
            return error_create("cannot compress %s: %s", writer->file->name,
                                ZSTD_getErrorName(result));
    }
    feature_set_describe(&writer->features, description);
    TRY(check_features(writer));

    struct text *out = &writer->pending;
    if (writer->file->can_seek)
        preamble_of_file(out, description, &writer->header);
    else
        preamble_of_pipe(out, description, &writer->features);
    if (writer->file->can_seek && description->has_spare_features)
        writer->spare_ids = preamble_add_spare_features(out, &writer->features, &writer->header);
    return end_records(writer, flush(writer));
}

struct error *perf_writer_create(const struct output_file *file,
                                 const struct perf_description *description,
                                 struct perf_writer **writer)
{
    *writer = calloc(1, sizeof(**writer));
    TRY_ALLOC(*writer);
    (*writer)->file = file;
    struct error *error = begin(*writer, description);
    if (error) {
        perf_writer_destroy(*writer);
        *writer = NULL;
    }
    return error;
}

/* Fills one record, which cannot be padded. `left` is not 0 if zstd has more to give. */
static struct error *add_compressed(struct perf_writer *writer, ZSTD_inBuffer *input,
                                    ZSTD_EndDirective ending, size_t *left)
{
    char *record = text_reserve(&writer->pending, PERF_RECORD_MAX_SIZE);
    TRY_ALLOC(record);

    ZSTD_outBuffer output = {record, PERF_RECORD_MAX_SIZE, sizeof(struct perf_event_header)};
    *left = ZSTD_compressStream2(writer->compressor, &output, input, ending);
    if (ZSTD_isError(*left))
        return error_create("cannot compress %s: %s", writer->file->name, ZSTD_getErrorName(*left));
    struct perf_event_header header = {PERF_RECORD_COMPRESSED, 0, (uint16_t)output.pos};
    memcpy(record, &header, sizeof(header));
    return emit(writer, record, output.pos);
}

/* After damage, a reader can resume only where both a frame and a record start. */
static struct error *compress_records(struct perf_writer *writer, const char *data, size_t size)
{
    writer->frame_size += size;
    for (size_t done = 0; done < size;) {
        ZSTD_inBuffer input = {data + done, MIN(size - done, PERF_COMPRESSION_BLOCK_SIZE), 0};
        done += input.size;
        bool ends_frame = done == size && writer->frame_size >= LEAST_FRAME_SIZE;
        for (size_t left = 1; left || input.pos < input.size;)
            TRY(add_compressed(writer, &input, ends_frame ? ZSTD_e_end : ZSTD_e_flush, &left));
        writer->frame_size = ends_frame ? 0 : writer->frame_size;
    }
    return NULL;
}

struct error *perf_writer_add_raw(struct perf_writer *writer, const void *data, size_t size)
{
    return end_records(writer, writer->compressor ? compress_records(writer, data, size)
                                                  : emit(writer, data, size));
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
    if (writer->file->can_seek)
        index_auxtrace(writer, (struct perf_section){writer->size, out->size});
    TRY(flush(writer));

    for (size_t i = 0; i < piece_count; i++)
        TRY(emit(writer, pieces[i].iov_base, pieces[i].iov_len));
    text_fill(out, 0, fields.size - size);
    return end_records(writer, flush(writer));
}

/* The entry is written before its table, so that the file is valid at every moment. */
static struct error *add_spare_build_id(struct perf_writer *writer, const void *entry, size_t size)
{
    struct perf_section *ids = &writer->spare_ids.section;
    if (!writer->spare_ids.entry || ids->size + size > SPARE_BUILD_ID_ROOM)
        return NULL;
    TRY(rewrite(writer, ids->offset + ids->size, entry, size));
    ids->size += size;
    return rewrite(writer, writer->spare_ids.entry, ids, sizeof(*ids));
}

/* Writes the entry among the build ids that has just been built in `pending`. */
static struct error *add_pending_build_id(struct perf_writer *writer)
{
    if (!writer->file->can_seek || writer->pending.failed)
        return flush(writer);
    size_t size = writer->pending.size;
    writer->pending.size = 0;
    text_add(feature_set_add(&writer->features, PERF_FEATURE_BUILD_ID), writer->pending.data, size);
    TRY(check_features(writer));
    return add_spare_build_id(writer, writer->pending.data, size);
}

/* In the file form, build ids are entries of a feature, whose type is 0. */
static uint32_t build_id_type(const struct perf_writer *writer)
{
    return writer->file->can_seek ? 0 : PERF_RECORD_HEADER_BUILD_ID;
}

struct error *perf_writer_add_build_id(struct perf_writer *writer,
                                       const struct perf_build_id *build_id)
{
    writer->pending.size = 0;
    build_build_id(&writer->pending, build_id_type(writer), build_id);
    return add_pending_build_id(writer);
}

struct error *perf_writer_add_version(struct perf_writer *writer,
                                      const struct perf_file_version *version)
{
    if (strlen(version->path) > LONGEST_ENTRY_PATH)
        return NULL;
    writer->pending.size = 0;
    build_file_version(&writer->pending, build_id_type(writer), version);
    return add_pending_build_id(writer);
}

struct error *perf_writer_add_damage(struct perf_writer *writer, struct perf_damage damage)
{
    damage.what = strlen(damage.what) > LONGEST_ENTRY_PATH ? DAMAGED : damage.what;
    writer->pending.size = 0;
    build_damage(&writer->pending, build_id_type(writer), &damage);
    return add_pending_build_id(writer);
}

struct error *perf_writer_add_command_end(struct perf_writer *writer, struct perf_command_end end)
{
    writer->pending.size = 0;
    build_command_end(&writer->pending, build_id_type(writer), end);
    return add_pending_build_id(writer);
}

/* The pieces have no place in the spare copy, whose room is for the build ids. */
struct error *perf_writer_add_file(struct perf_writer *writer,
                                   const struct perf_embedded_file *file)
{
    size_t path_length = strlen(file->path);
    struct text *out = writer->file->can_seek
                           ? feature_set_add(&writer->features, PERF_FEATURE_BUILD_ID)
                           : &writer->pending;
    for (size_t offset = 0, count; offset < file->size && path_length < LONGEST_ENTRY_PATH;
         offset += count) {
        count = MIN(file->size - offset, LONGEST_ENTRY_PATH - (offset ? 0 : path_length));
        build_file_piece(out, build_id_type(writer), file, offset, (uint16_t)count);
        TRY(writer->file->can_seek ? check_features(writer) : flush(writer));
    }
    return NULL;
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
    if (!writer->file->can_seek)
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
    free(writer);
}
