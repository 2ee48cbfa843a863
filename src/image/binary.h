/*
 * A file of code or symbols in memory, and a checked view of it if it is ELF. Pointers into it
 * last until it is closed. All zeros is a closed binary. Not thread-safe, but for its bytes.
 */
#ifndef PTSCOPE_IMAGE_BINARY_H
#define PTSCOPE_IMAGE_BINARY_H

#include <errno.h>
#include <gelf.h>

#include "base/file.h"
#include "image/dso.h"
#include "perfdata/file.h"

/* error_errno() gives this for a file that is not the one that was recorded. */
enum {
    BINARY_CHANGED = ESTALE
};

struct binary {
    struct code_bytes bytes;
    Elf *elf; /* NULL for any other kind of file */
    struct mapped_file mapping;
    uint8_t *copy;
    int64_t modified_ns; /* when its file was last written, since 1970; 0 if unknown */
};

/* `handle` is NULL, and the rest 0, for a section that is not there. */
struct section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name;
};

/* The last string of this table is known to be terminated. */
struct string_table {
    const char *data;
    size_t size;
};

struct build_id_text {
    char hex[2 * BUILD_ID_MAX_SIZE + 1];
};

/* Refuses a file that does not have the `expected` build id, unless that is empty. */
MUST_USE struct error *binary_open(const char *path, const struct build_id *expected,
                                   struct binary *binary);

/* Makes a binary of bytes in memory, which must outlive it. */
void binary_init(struct code_bytes bytes, struct binary *binary);

/* Checks the build id as binary_open() does, and closes the binary if it has another. */
MUST_USE struct error *binary_check(struct binary *binary, const char *path,
                                    const struct build_id *expected);

void binary_close(struct binary *binary);

struct section binary_section_at(const struct binary *binary, size_t index);
struct section binary_section(const struct binary *binary, const char *name);

/* Returns a section's contents, which are empty if the file does not hold them. */
struct code_bytes binary_section_bytes(const struct binary *binary, const struct section *section);

struct string_table binary_strings(const struct binary *binary, size_t section_index);

/* Returns NULL if the offset is outside the table. */
static inline const char *string_table_at(struct string_table table, size_t offset)
{
    return offset < table.size ? table.data + offset : NULL;
}

struct build_id binary_build_id(const struct binary *binary);

/* These two hash an ELF file. Recordings hold their results, which therefore must never change. */
struct fingerprint binary_fingerprint(const struct binary *binary);
struct build_id binary_contents_id(const struct binary *binary);

/* Finds the build id in the contents of a note section. */
struct build_id build_id_in_notes(struct code_bytes notes);

/* An empty id matches nothing. Trailing zeros are ignored, since old recordings pad a short id. */
bool build_id_matches(const struct build_id *first, const struct build_id *second);

struct build_id_text build_id_to_text(const struct build_id *id);

#endif
