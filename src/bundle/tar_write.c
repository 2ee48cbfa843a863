#include <assert.h>
#include <string.h>

#include "bundle/libarchive.h"
#include "bundle/tar.h"

#if HAVE_LIBARCHIVE

enum {
    PIECE_SIZE = 8 << 20
};

struct tar_writer {
    struct libarchive library;
    struct archive *archive;
    struct archive_entry *entry;
    struct output_file *file;
    struct error *error; /* the file's, which libarchive cannot carry */
};

static la_ssize_t write_to_file(struct archive *archive, void *context, const void *data,
                                size_t size)
{
    (void)archive;
    struct tar_writer *writer = context;
    if (!writer->error)
        writer->error = output_file_write(writer->file, data, size);
    return writer->error ? -1 : (la_ssize_t)size;
}

static int filter_for(const char *name)
{
    static const struct {
        const char *ending;
        int filter;
    } filters[] = {
        {".gz", ARCHIVE_FILTER_GZIP}, {".tgz", ARCHIVE_FILTER_GZIP},  {".zst", ARCHIVE_FILTER_ZSTD},
        {".xz", ARCHIVE_FILTER_XZ},   {".bz2", ARCHIVE_FILTER_BZIP2},
    };
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < ARRAY_SIZE(filters); i++) {
        if (strcmp(ending, filters[i].ending) == 0)
            return filters[i].filter;
    }
    return ARCHIVE_FILTER_NONE;
}

/* NULL data writes zeros. */
static bool write_data(struct tar_writer *writer, const struct tar_contents *contents,
                       const uint8_t *data, size_t size)
{
    static const uint8_t zeros[4096];
    for (size_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, data ? PIECE_SIZE : sizeof(zeros));
        const uint8_t *bytes = data ? data + done : zeros;
        if (writer->library.write_data(writer->archive, bytes, step) != (la_ssize_t)step)
            return false;
        contents->release(contents->context, bytes, step);
    }
    return true;
}

static bool write_member(struct tar_writer *writer, const struct tar_contents *contents,
                         const struct tar_member *member)
{
    const struct libarchive *library = &writer->library;
    library->entry_set_pathname(writer->entry, member->name);
    library->entry_set_mode(writer->entry, AE_IFREG | S_IRUSR | S_IWUSR);
    library->entry_set_mtime(writer->entry, contents->time, 0);
    library->entry_set_size(writer->entry, (la_int64_t)member->size);
    if (library->write_header(writer->archive, writer->entry) != ARCHIVE_OK)
        return false;

    size_t done = 0;
    for (size_t i = 0; member->patches && i < member->patches->count; i++) {
        const struct tar_patch *patch = &member->patches->items[i];
        assert(patch->offset >= done && patch->offset + patch->size <= member->size);
        if (!write_data(writer, contents, member->data + done, patch->offset - done) ||
            !write_data(writer, contents, patch->data, patch->size))
            return false;
        done = patch->offset + patch->size;
    }
    return write_data(writer, contents, member->data + done, member->size - done);
}

static bool write_archive(struct tar_writer *writer, const struct tar_contents *contents)
{
    const struct libarchive *library = &writer->library;
    struct archive *archive = writer->archive;
    /* Padding to blocks is for tapes. Without it, a plain member is written with no copy. */
    bool ok = library->write_set_format_pax_restricted(archive) == ARCHIVE_OK &&
              library->write_add_filter(archive, filter_for(writer->file->name)) == ARCHIVE_OK &&
              library->write_set_bytes_per_block(archive, 0) == ARCHIVE_OK &&
              library->write_open(archive, writer, NULL, write_to_file, NULL) == ARCHIVE_OK;
    for (size_t i = 0; ok && i < contents->count; i++)
        ok = write_member(writer, contents, &contents->members[i]);
    /* The archive is closed even after a failure, since freeing it would not do that. */
    return library->write_close(archive) == ARCHIVE_OK && ok;
}

struct error *tar_write(const struct tar_contents *contents, struct output_file *file)
{
    struct tar_writer writer = {.file = file};
    TRY(libarchive_load(&writer.library));
    writer.archive = writer.library.write_new();
    writer.entry = writer.library.entry_new();
    if (!writer.archive || !writer.entry) {
        writer.error = error_no_memory();
    } else if (!write_archive(&writer, contents) && !writer.error) {
        writer.error = error_create("cannot write %s: %s", file->name,
                                    libarchive_cause(&writer.library, writer.archive));
    }
    writer.library.entry_free(writer.entry);
    writer.library.write_free(writer.archive);
    return writer.error;
}

#else

struct error *tar_write(const struct tar_contents *contents, struct output_file *file)
{
    (void)contents;
    (void)file;
    return optional_missing("libarchive");
}

#endif
