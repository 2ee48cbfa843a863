/* libarchive, loaded on demand: all that it links would slow the start of every command. */
#ifndef PTSCOPE_BUNDLE_LIBARCHIVE_H
#define PTSCOPE_BUNDLE_LIBARCHIVE_H

#include "base/optional.h"

#if HAVE_LIBARCHIVE
#include <archive.h>
#include <archive_entry.h>

#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(entry_filetype)                                                                              \
    X(entry_free)                                                                                  \
    X(entry_hardlink)                                                                              \
    X(entry_new)                                                                                   \
    X(entry_pathname)                                                                              \
    X(entry_set_mode)                                                                              \
    X(entry_set_mtime)                                                                             \
    X(entry_set_pathname)                                                                          \
    X(entry_set_size)                                                                              \
    X(entry_size)                                                                                  \
    X(error_string)                                                                                \
    X(filter_bytes)                                                                                \
    X(read_append_filter)                                                                          \
    X(read_data_block)                                                                             \
    X(read_free)                                                                                   \
    X(read_new)                                                                                    \
    X(read_next_header)                                                                            \
    X(read_open_memory)                                                                            \
    X(read_support_format_tar)                                                                     \
    X(write_add_filter)                                                                            \
    X(write_close)                                                                                 \
    X(write_data)                                                                                  \
    X(write_free)                                                                                  \
    X(write_header)                                                                                \
    X(write_new)                                                                                   \
    X(write_open)                                                                                  \
    X(write_set_bytes_per_block)                                                                   \
    X(write_set_format_pax_restricted)

/* Each archive_NAME() is the member NAME. */
struct libarchive {
#define DECLARE(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* The library stays loaded. */
MUST_USE struct error *libarchive_load(struct libarchive *library);

/* What went wrong last; never NULL. */
const char *libarchive_cause(const struct libarchive *library, struct archive *archive);

#endif
#endif
