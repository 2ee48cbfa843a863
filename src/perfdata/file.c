#include "perfdata/file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/mapping_guard.h"
#include "base/order.h"
#include "perfdata/reader.h"

static struct error *read_part(struct perf_reader *reader, const struct perf_part *part)
{
    struct mapped_file input = part->bytes;
    bool has_header = part == reader->file.parts;
    reader->name = part->path;
    struct cursor records = cursor_over(input.data, input.size);
    reader->ending = (struct perf_damage){.what = has_header ? NULL : CUT_SHORT};
    reader->is_cut = false;
    if (has_header)
        TRY(perf_reader_parse_header(reader, &input, &records));
    TRY(perf_reader_scan(reader, &input, records));
    return vec_push(&reader->record_ends, reader->records.count) ? NULL : error_no_memory();
}

/* With a descriptor, `path` is only a name. */
static struct error *read_recording(struct perf_reader *reader, int fd, const char *path,
                                    const struct notes *notes)
{
    struct perf_file *file = &reader->file;
    file->path = arena_strndup(&reader->arena, path, SIZE_MAX);
    TRY_ALLOC(file->path);

    TRY(perf_reader_find_parts(reader, fd, notes));
    for (size_t i = 0; i < file->part_count && file->parts[i].has_records; i++)
        TRY(read_part(reader, &file->parts[i]));
    reader->name = file->parts[0].path;
    if (reader->events.count == 0)
        return error_create("%s is damaged or cut short: it describes no events", reader->name);

    TRY(perf_reader_parse_features(reader));
    TRY(perf_reader_complete_events(reader));
    return perf_reader_divide_trace(reader);
}

static void report_unknown(const struct perf_reader *reader, const struct notes *notes)
{
    if (reader->unknown_records || reader->unknown_features) {
        notes_add(notes,
                  "%s: skipping what this version does not know (records: %zu, features: %zu)",
                  reader->name, reader->unknown_records, reader->unknown_features);
    }
}

static struct error *open_file(int fd, const char *name, struct perf_file_options options,
                               const struct notes *notes, struct perf_file **file)
{
    *file = NULL;
    struct perf_reader *reader = calloc(1, sizeof(*reader));
    TRY_ALLOC(reader);

    reader->options = options;
    struct error *error = read_recording(reader, fd, name, notes);
    vec_for_each (mapping, &reader->mappings)
        error = mapping_guard_blame(mapping->data, error);
    if (!error)
        error = perf_reader_report_damage(reader, notes);
    if (error) {
        perf_file_destroy(&reader->file);
        return error;
    }
    report_unknown(reader, notes);
    *file = &reader->file;
    return NULL;
}

struct error *perf_file_open(const char *path, const struct notes *notes, struct perf_file **file)
{
    return open_file(-1, path, (struct perf_file_options){0}, notes, file);
}

struct error *perf_file_open_on(int fd, const char *name, const struct notes *notes,
                                struct perf_file **file)
{
    return open_file(fd, name, (struct perf_file_options){0}, notes, file);
}

struct error *perf_file_open_with(const char *path, struct perf_file_options options,
                                  const struct notes *notes, struct perf_file **file)
{
    return open_file(-1, path, options, notes, file);
}

void perf_file_destroy(struct perf_file *file)
{
    struct perf_reader *reader = (struct perf_reader *)file;
    if (!reader)
        return;
    bundle_destroy(reader->bundle);
    vec_for_each (mapping, &reader->mappings)
        mapped_file_deinit(mapping);
    vec_deinit(&reader->mappings);
    vec_deinit(&reader->parts);
    vec_deinit(&reader->record_ends);
    vec_deinit(&reader->damage);
    vec_deinit(&reader->pieces);
    vec_deinit(&reader->events);
    vec_deinit(&reader->records);
    vec_deinit(&reader->build_ids);
    vec_deinit(&reader->versions);
    vec_deinit(&reader->files);
    text_deinit(&reader->file_pieces);
    map_deinit(&reader->ids);
    arena_deinit(&reader->arena);
    free(reader);
}

const struct perf_embedded_file *perf_features_find_file(const struct perf_features *features,
                                                         const char *path)
{
    const struct perf_embedded_file *files = features->files;
    size_t count = features->file_count;
    size_t found = PARTITION_POINT(i, count, strcmp(files[i].path, path) < 0);
    return found < count && strcmp(files[found].path, path) == 0 ? &files[found] : NULL;
}

const struct perf_id *perf_file_find_id(const struct perf_file *file, uint64_t id)
{
    return map_get(&((const struct perf_reader *)file)->ids, id);
}

struct perf_group perf_file_group_at(const struct perf_file *file, size_t event)
{
    const struct perf_group *groups = file->features.groups;
    size_t count = file->features.group_count;
    size_t found = PARTITION_POINT(i, count, groups[i].leader < event);
    bool leads = found < count && groups[found].leader == event;
    return leads ? groups[found] : (struct perf_group){NULL, (uint32_t)event, 1};
}

const struct perf_part *perf_file_part_at(const struct perf_file *file, const uint8_t *data)
{
    for (size_t i = 0; i < file->part_count; i++) {
        const struct perf_part *part = &file->parts[i];
        if ((uintptr_t)data - (uintptr_t)part->bytes.data < part->bytes.size)
            return part;
    }
    return NULL;
}

/* Only a mapped file can be read again; what was decompressed or swapped would be lost. */
void perf_file_release(const struct perf_file *file, const uint8_t *data, size_t size)
{
    const struct perf_part *part = perf_file_part_at(file, data);
    if (!part)
        return;
    /* Within a bundle, a file need not start a page. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t head = -(uintptr_t)data % page;
    size_t length = MIN(size, (size_t)(part->bytes.data + part->bytes.size - data));
    if (length >= head + page)
        madvise((void *)(data + head), (length - head) / page * page, MADV_DONTNEED);
}

const struct perf_record *perf_file_next_record(const struct perf_file *file,
                                                const struct perf_record *record)
{
    for (const struct perf_record *next = record + 1; next < file->records + file->record_count;
         next++) {
        if (next->type == record->type)
            return next;
    }
    return NULL;
}

const struct perf_record *perf_file_find_record(const struct perf_file *file, uint32_t type)
{
    return type < ARRAY_SIZE(file->first_of_type) ? file->first_of_type[type] : NULL;
}
