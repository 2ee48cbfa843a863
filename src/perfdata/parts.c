/* Finds the files that make up a recording: one alone, those of a directory, or a bundle's. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "perfdata/reader.h"

enum {
    PART_NAME_SIZE = 32,
    MOST_LOST_PARTS = 64, /* in a row */
};

/* Returns the path FOLDER/NAME in the reader's memory, or NULL if memory ran out. */
static const char *join(struct perf_reader *reader, const char *folder, const char *name)
{
    char *path = format_string("%s/%s", folder, name);
    const char *copy = path ? arena_strndup(&reader->arena, path, SIZE_MAX) : NULL;
    free(path);
    return copy;
}

static struct error *keep_mapping(struct perf_reader *reader, struct mapped_file mapping)
{
    if (vec_push(&reader->mappings, mapping))
        return NULL;
    mapped_file_deinit(&mapping);
    return error_no_memory();
}

static struct error *add_part(struct perf_reader *reader, struct perf_part part)
{
    part.name = arena_strndup(&reader->arena, part.name, SIZE_MAX);
    return part.name && vec_push(&reader->parts, part) ? NULL : error_no_memory();
}

/* Adds nothing if the recording has no part of that name. */
static struct error *look_for_part(struct perf_reader *reader, const char *name, bool has_records)
{
    const struct perf_file *file = &reader->file;
    struct perf_part part = {name, join(reader, file->path, name), .has_records = has_records};
    TRY_ALLOC(part.path);
    if (file->bundle) {
        const struct tar_member *member =
            bundle_member(file->bundle, (struct bundle_key){BUNDLE_RECORDING, name, ""});
        if (!member)
            return NULL;
        part.bytes = (struct mapped_file){member->data, member->size};
    } else if (!file->directory || access(part.path, F_OK) != 0) {
        return NULL;
    } else {
        TRY(mapped_file_init(part.path, &part.bytes));
        TRY(keep_mapping(reader, part.bytes));
    }
    return add_part(reader, part);
}

static const char *thread_part_name(size_t number, char name[static PART_NAME_SIZE])
{
    snprintf(name, PART_NAME_SIZE, PERF_MAIN_PART ".%zu", number);
    return name;
}

/* `perf record --threads` leaves bare records in data.0, data.1 and so on. Some may be lost. */
static struct error *find_thread_parts(struct perf_reader *reader)
{
    char name[PART_NAME_SIZE];
    for (size_t number = 0, expected = 0; number < expected + MOST_LOST_PARTS; number++) {
        size_t count = reader->parts.count;
        TRY(look_for_part(reader, thread_part_name(number, name), true));
        for (; reader->parts.count > count && expected <= number; expected++) {
            const char *path = join(reader, reader->file.path, thread_part_name(expected, name));
            if (expected < number)
                perf_reader_add_damage(reader, (struct perf_damage){"missing", .file = path});
        }
    }
    return NULL;
}

static struct error *find_other_parts(struct perf_reader *reader)
{
    if (reader->file.directory || reader->file.bundle)
        TRY(find_thread_parts(reader));
    /* A problem with the copy of the kernel is reported later, when its code is needed. */
    static const char *const copies[] = {"kcore_dir/kallsyms", "kcore_dir/modules",
                                         "kcore_dir/kcore"};
    for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
        error_destroy(look_for_part(reader, copies[i], false));
    return NULL;
}

/* Replaces the bytes of the bundle with those of the main part in it. */
static struct error *enter_bundle(struct perf_reader *reader, const struct notes *notes,
                                  struct mapped_file *bytes)
{
    struct perf_file *file = &reader->file;
    TRY(bundle_open(*bytes, reader->name, notes, &reader->bundle));
    file->bundle = reader->bundle;
    file->origin = bundle_fact(file->bundle, FACT_ORIGIN);
    file->modified = strtoll(bundle_fact(file->bundle, FACT_MODIFIED), NULL, 10);

    const struct tar_member *member =
        bundle_member(file->bundle, (struct bundle_key){BUNDLE_RECORDING, PERF_MAIN_PART, ""});
    if (!member || !perf_input_has_magic(member->data, member->size))
        return error_create("%s is a bundle with no recording in it", reader->name);
    *bytes = (struct mapped_file){member->data, member->size};
    return NULL;
}

static struct error *enter_directory(struct perf_reader *reader)
{
    struct perf_file *file = &reader->file;
    file->directory = file->path;
    file->origin = join(reader, file->path, PERF_MAIN_PART);
    TRY_ALLOC(file->origin);
    if (access(file->directory, X_OK) == 0 && access(file->origin, F_OK) != 0) {
        const char *manifest = join(reader, file->path, MANIFEST_NAME);
        if (manifest && access(manifest, F_OK) == 0)
            return error_create("%s is an unpacked bundle; give the archive, or pack it with tar",
                                file->path);
        return error_create("%s is a directory with no recording in it", file->path);
    }
    reader->name = file->origin;
    return NULL;
}

struct error *perf_reader_find_parts(struct perf_reader *reader, int fd, const struct notes *notes)
{
    struct perf_file *file = &reader->file;
    struct stat status;
    bool is_stdin = strcmp(file->path, "-") == 0;
    file->origin = file->path;
    reader->name = is_stdin ? "standard input" : file->path;
    if (fd < 0 && !is_stdin && stat(file->path, &status) == 0 && S_ISDIR(status.st_mode))
        TRY(enter_directory(reader));

    struct mapped_file bytes;
    TRY(fd < 0 ? perf_input_map(file->origin, reader->name, &bytes)
               : mapped_file_init_on(fd, reader->name, &bytes));
    TRY(keep_mapping(reader, bytes));
    if ((fd < 0 && !is_stdin ? stat(file->origin, &status) : fstat(MAX(fd, 0), &status)) == 0)
        file->modified = status.st_mtime;
    if (!file->directory && !perf_input_has_magic(bytes.data, bytes.size))
        TRY(enter_bundle(reader, notes, &bytes));

    TRY(add_part(reader, (struct perf_part){PERF_MAIN_PART, reader->name, bytes, true}));
    TRY(find_other_parts(reader));
    file->parts = reader->parts.items;
    file->part_count = reader->parts.count;
    return NULL;
}
