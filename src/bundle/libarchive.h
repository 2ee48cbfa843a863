/* libarchive is loaded on demand, since all that it links would slow the start of every command. */
#ifndef PTSCOPE_BUNDLE_LIBARCHIVE_H
#define PTSCOPE_BUNDLE_LIBARCHIVE_H

#include "base/optional.h"

#if HAVE_LIBARCHIVE
#include <archive.h>
#include <archive_entry.h>

#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(archive_, entry_filetype)                                                                    \
    X(archive_, entry_free)                                                                        \
    X(archive_, entry_hardlink)                                                                    \
    X(archive_, entry_new)                                                                         \
    X(archive_, entry_pathname)                                                                    \
    X(archive_, entry_set_mode)                                                                    \
    X(archive_, entry_set_mtime)                                                                   \
    X(archive_, entry_set_pathname)                                                                \
    X(archive_, entry_set_size)                                                                    \
    X(archive_, entry_size)                                                                        \
    X(archive_, error_string)                                                                      \
    X(archive_, filter_bytes)                                                                      \
    X(archive_, read_append_filter)                                                                \
    X(archive_, read_data_block)                                                                   \
    X(archive_, read_free)                                                                         \
    X(archive_, read_new)                                                                          \
    X(archive_, read_next_header)                                                                  \
    X(archive_, read_open_memory)                                                                  \
    X(archive_, read_support_format_tar)                                                           \
    X(archive_, write_add_filter)                                                                  \
    X(archive_, write_close)                                                                       \
    X(archive_, write_data)                                                                        \
    X(archive_, write_free)                                                                        \
    X(archive_, write_header)                                                                      \
    X(archive_, write_new)                                                                         \
    X(archive_, write_open)                                                                        \
    X(archive_, write_set_bytes_per_block)                                                         \
    X(archive_, write_set_format_pax_restricted)

OPTIONAL_LIBRARY(libarchive, "libarchive.so.13", LIBARCHIVE_FUNCTIONS)

/* Returns the cause of the last failure, which is never NULL. */
static inline const char *libarchive_cause(const struct libarchive *library,
                                           struct archive *archive)
{
    return library->error_string(archive) ?: "libarchive gives no cause";
}

#endif
#endif
