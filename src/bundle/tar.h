/*
 * Tar archives of regular files, plain or compressed.
 *
 * Reading extracts nothing by name. A member of a plain archive is used where it lies; any other
 * is unpacked into one temporary file that has no name, and so cannot be left behind.
 */
#ifndef PTSCOPE_BUNDLE_TAR_H
#define PTSCOPE_BUNDLE_TAR_H

#include "base/arena.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/vec.h"

/* Bytes that are written in place of some of a member's own. */
struct tar_patch {
    size_t offset;
    size_t size;
    const void *data; /* NULL for zeros */
};

/* The patches are in order of offset, and do not overlap. */
typedef VEC(struct tar_patch) tar_patch_list;

struct tar_member {
    const char *name;
    const uint8_t *data;
    size_t size;
    bool is_cut;                   /* the archive ends within it */
    const tar_patch_list *patches; /* only for writing; may be NULL */
};

struct tar {
    VEC(struct tar_member) members; /* by name, which is relative and has no "." or ".." in it */
    struct mapped_file unpacked;
    struct arena names;
};

/* Returns whether a file starts as a tar archive does, or as a compressed one may. */
bool tar_is_likely(const uint8_t *data, size_t size);

/*
 * Reads an archive, which must outlive the result. That must be deinitialised even if this fails.
 * Damage only loses members. A link, a device, or a name that leads outside or comes twice is an
 * error.
 */
MUST_USE struct error *tar_init(struct mapped_file archive, struct tar *tar);

void tar_deinit(struct tar *tar);

/* Returns the member of that name, or NULL. */
const struct tar_member *tar_find(const struct tar *tar, const char *name);

struct tar_contents {
    const struct tar_member *members;
    size_t count;
    int64_t time; /* of every member */

    /* This is called for each range that has been written, so that its pages can be reclaimed. */
    void (*release)(const void *context, const uint8_t *data, size_t size);
    const void *context;
};

/* Writes the archive, compressed if the file's name ends in .gz, .tgz, .zst, .xz or .bz2. */
MUST_USE struct error *tar_write(const struct tar_contents *contents, struct output_file *file);

#endif
