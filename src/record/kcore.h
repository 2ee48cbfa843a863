/*
 * The folder form of a recording, for --kcore. The kernel patches its own code, so only a copy of
 * its memory decodes a trace of it. The folder holds `data`, and beside it kcore_dir/ with
 * `kcore`, `kallsyms` and `modules`.
 */
#ifndef PTSCOPE_RECORD_KCORE_H
#define PTSCOPE_RECORD_KCORE_H

#include <stdbool.h>

#include "perfdata/file.h"

/*
 * Moves a recording that is in the way to PATH.old, if either it or the new one is a folder.
 * The writer sees to the case of two files.
 */
MUST_USE struct error *kcore_folder_back_up(const char *path, bool new_is_folder, bool *moved);

/* Creates all but `data`. */
MUST_USE struct error *kcore_folder_create(const char *path, bool *created);

/* Undoes the above. */
void kcore_folder_undo(const char *path, bool created, bool moved);

/*
 * Has `write_data` write a recording that is made from another. As in perf, the copy of the kernel
 * goes along, unless the output is a stream.
 */
MUST_USE struct error *
kcore_folder_derive(const struct perf_file *source, bool wants_kernel, const char *path,
                    struct error *(*write_data)(void *context, const char *path), void *context);

#endif
