#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/order.h"
#include "bundle/libarchive.h"
#include "bundle/tar.h"

#define UNPACKED_NAME "a temporary file to unpack it in"

enum {
    BLOCK_SIZE = 512,
    LONGEST_NAME = 1024,
    /*
     * To stop a decompression bomb, the unpacked size is limited to a fixed part plus a multiple of
     * the archive's size.
     */
    FREE_UNPACKED_SIZE = 256 << 20,
    MOST_EXPANSION = 200,
};

enum compression {
    NOT_AN_ARCHIVE,
    PLAIN,
    GZIP,
    ZSTD,
    XZ,
    BZIP2,
};

static enum compression find_compression(const uint8_t *data, size_t size)
{
    static const struct {
        enum compression compression;
        size_t offset;
        const char *bytes;
    } signs[] = {
        {PLAIN, 257, "ustar"},         {GZIP, 0, "\x1f\x8b"}, {ZSTD, 0, "\x28\xb5\x2f\xfd"},
        {ZSTD, 0, "\x50\x2a\x4d\x18"}, /* the skippable frame that pzstd starts with */
        {XZ, 0, "\xfd\x37zXZ"},        {BZIP2, 0, "BZh"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
        size_t length = strlen(signs[i].bytes);
        if (size >= signs[i].offset + length &&
            memcmp(data + signs[i].offset, signs[i].bytes, length) == 0)
            return signs[i].compression;
    }
    return NOT_AN_ARCHIVE;
}

bool tar_is_likely(const uint8_t *data, size_t size)
{
    return find_compression(data, size) != NOT_AN_ARCHIVE;
}

void tar_deinit(struct tar *tar)
{
    vec_deinit(&tar->members);
    mapped_file_deinit(&tar->unpacked);
    arena_deinit(&tar->names);
}

const struct tar_member *tar_find(const struct tar *tar, const char *name)
{
    const struct tar_member *members = tar->members.items;
    size_t found = PARTITION_POINT(i, tar->members.count, strcmp(members[i].name, name) < 0);
    return found < tar->members.count && !strcmp(members[found].name, name) ? &members[found]
                                                                            : NULL;
}

#if HAVE_LIBARCHIVE

struct tar_reader {
    struct libarchive library;
    struct archive *archive;
    struct mapped_file input;
    struct tar *tar;
    uint64_t most_unpacked;
    int unpacked_fd; /* -1 until a member needs it */
    uint64_t unpacked_size;
};

struct data_block {
    const void *data;
    size_t size;
    la_int64_t offset; /* in the member; a sparse one skips its holes */
};

/* Drops the "." and the doubled slashes that tar keeps from its command line. */
static struct error *take_name(struct tar *tar, const char *stored, const char **name)
{
    if (strlen(stored) > LONGEST_NAME)
        return error_create("it has a name of over %d bytes", LONGEST_NAME);
    char *copy = arena_alloc(&tar->names, strlen(stored) + 1);
    TRY_ALLOC(copy);

    *name = copy;
    for (const char *part = stored; *part; part += *part == '/') {
        size_t length = strcspn(part, "/");
        if (stored[0] == '/' || (length == 2 && strncmp(part, "..", 2) == 0))
            return error_create("the name %s leads outside it", stored);
        if (length > 1 || (length == 1 && part[0] != '.')) {
            if (copy > *name)
                *copy++ = '/';
            copy = mempcpy(copy, part, length);
        }
        part += length;
    }
    return NULL;
}

static struct error *check_expansion(const struct tar_reader *reader, uint64_t size)
{
    if (size <= reader->most_unpacked)
        return NULL;
    return error_create("it unpacks to over %" PRIu64 " MiB, the limit for its size; if you trust "
                        "it, decompress it first",
                        reader->most_unpacked >> 20);
}

static int next_block(struct tar_reader *reader, struct data_block *block)
{
    return reader->library.read_data_block(reader->archive, &block->data, &block->size,
                                           &block->offset);
}

/* libarchive avoids copies, so an uncompressed member comes as one block within the input. */
static bool lies_in_input(const struct tar_reader *reader, struct data_block block, size_t size)
{
    size_t start = (uintptr_t)block.data - (uintptr_t)reader->input.data;
    return block.offset == 0 && start < reader->input.size &&
           block.size == MIN(size, reader->input.size - start);
}

static struct error *write_unpacked(struct tar_reader *reader, struct data_block block)
{
    if (lseek(reader->unpacked_fd, (off_t)reader->unpacked_size + block.offset, SEEK_SET) < 0)
        return error_from_errno(errno, "cannot write " UNPACKED_NAME);
    return write_all(reader->unpacked_fd, block.data, block.size, UNPACKED_NAME);
}

/* Unpacks a member from its first block on. Its `data` is set once the unpacked file is mapped. */
static struct error *unpack(struct tar_reader *reader, struct data_block block, int status,
                            struct tar_member *member)
{
    TRY(check_expansion(reader, reader->unpacked_size + member->size));
    if (reader->unpacked_fd < 0 && (reader->unpacked_fd = open_nameless_file()) < 0)
        return error_from_errno(errno, "cannot create " UNPACKED_NAME);

    size_t end = 0;
    for (; status == ARCHIVE_OK; status = next_block(reader, &block)) {
        if ((uint64_t)block.offset > member->size ||
            block.size > member->size - (size_t)block.offset)
            break;
        TRY(write_unpacked(reader, block));
        end = (size_t)block.offset + block.size;
    }
    member->is_cut = status != ARCHIVE_EOF;
    member->size = member->is_cut ? end : member->size;
    reader->unpacked_size += ROUND_UP(member->size, BLOCK_SIZE);
    return NULL;
}

static struct error *read_contents(struct tar_reader *reader, struct tar_member *member)
{
    struct data_block block;
    int status = next_block(reader, &block);
    if (status != ARCHIVE_OK || !lies_in_input(reader, block, member->size))
        return unpack(reader, block, status, member);
    *member = (struct tar_member){.name = member->name,
                                  .data = block.data,
                                  .size = block.size,
                                  .is_cut = block.size < member->size};
    return NULL;
}

static struct error *read_member(struct tar_reader *reader, struct archive_entry *entry)
{
    const struct libarchive *library = &reader->library;
    struct tar_member member = {.size = (size_t)MAX(library->entry_size(entry), 0)};
    TRY(take_name(reader->tar, library->entry_pathname(entry) ?: "", &member.name));
    if (library->entry_filetype(entry) == AE_IFDIR && !member.size)
        return NULL;
    if (library->entry_filetype(entry) != AE_IFREG || library->entry_hardlink(entry))
        return error_create("%s in it is a link or a special file", member.name);

    if (member.size)
        TRY(read_contents(reader, &member));
    else
        member.data = reader->input.data;
    return vec_push(&reader->tar->members, member) ? NULL : error_no_memory();
}

/* Allows one layer of compression. libarchive would undo many, and only the last can be bounded. */
static struct error *open_archive(struct tar_reader *reader)
{
    static const int filters[] = {
        [GZIP] = ARCHIVE_FILTER_GZIP,
        [ZSTD] = ARCHIVE_FILTER_ZSTD,
        [XZ] = ARCHIVE_FILTER_XZ,
        [BZIP2] = ARCHIVE_FILTER_BZIP2,
    };
    const struct libarchive *library = &reader->library;
    struct archive *archive = reader->archive;
    struct mapped_file input = reader->input;
    int filter = filters[find_compression(input.data, input.size)];
    if (library->read_support_format_tar(archive) == ARCHIVE_OK &&
        library->read_append_filter(archive, filter) == ARCHIVE_OK &&
        library->read_open_memory(archive, input.data, input.size) == ARCHIVE_OK)
        return NULL;
    return error_create("it does not start a tar archive (%s); if it is a perf.data, decompress it",
                        libarchive_cause(library, archive));
}

static struct error *read_members(struct tar_reader *reader)
{
    const struct libarchive *library = &reader->library;
    TRY(open_archive(reader));

    /* After a damaged header, each retry looks one block further. */
    for (;;) {
        struct archive_entry *entry;
        int status = library->read_next_header(reader->archive, &entry);
        TRY(check_expansion(reader, (uint64_t)library->filter_bytes(reader->archive, 0)));
        if (status == ARCHIVE_OK || status == ARCHIVE_WARN)
            TRY(read_member(reader, entry));
        else if (status != ARCHIVE_RETRY)
            return NULL;
    }
}

static struct error *map_unpacked(struct tar_reader *reader)
{
    struct tar *tar = reader->tar;
    if (reader->unpacked_fd < 0)
        return NULL;
    /* The extra byte gives an address even to a member that was cut to nothing. */
    if (ftruncate(reader->unpacked_fd, (off_t)reader->unpacked_size + 1) != 0)
        return error_from_errno(errno, "cannot write " UNPACKED_NAME);
    TRY(mapped_file_init_on(reader->unpacked_fd, UNPACKED_NAME, &tar->unpacked));

    const uint8_t *next = tar->unpacked.data;
    vec_for_each (member, &tar->members) {
        if (!member->data) {
            member->data = next;
            next += ROUND_UP(member->size, BLOCK_SIZE);
        }
    }
    return NULL;
}

static int compare_members(const void *first, const void *second)
{
    return strcmp(((const struct tar_member *)first)->name,
                  ((const struct tar_member *)second)->name);
}

/* Refuses two members of one name, since tools disagree on which of them counts. */
static struct error *sort_members(struct tar *tar)
{
    vec_sort(&tar->members, compare_members);
    for (size_t i = 1; i < tar->members.count; i++) {
        if (compare_members(&tar->members.items[i - 1], &tar->members.items[i]) == 0)
            return error_create("it holds %s twice", tar->members.items[i].name);
    }
    return NULL;
}

struct error *tar_init(struct mapped_file archive, struct tar *tar)
{
    *tar = (struct tar){0};
    struct tar_reader reader = {
        .input = archive,
        .tar = tar,
        .most_unpacked = FREE_UNPACKED_SIZE + MOST_EXPANSION * archive.size,
        .unpacked_fd = -1,
    };
    TRY(libarchive_load(&reader.library));
    reader.archive = reader.library.read_new();
    TRY_ALLOC(reader.archive);

    struct error *error = read_members(&reader);
    if (!error)
        error = map_unpacked(&reader);
    reader.library.read_free(reader.archive);
    if (reader.unpacked_fd >= 0)
        close(reader.unpacked_fd);
    return error ? error : sort_members(tar);
}

#else

struct error *tar_init(struct mapped_file archive, struct tar *tar)
{
    (void)archive;
    *tar = (struct tar){0};
    return optional_missing("libarchive");
}

#endif
