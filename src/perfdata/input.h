#ifndef PTSCOPE_PERFDATA_INPUT_H
#define PTSCOPE_PERFDATA_INPUT_H

#include <stdbool.h>

#include "base/file.h"

/*
 * Maps a file, or what a pipe holds up to its end. "-" is standard input. Anything that does not
 * start as a perf.data or a bundle does is refused at once. `name` is for messages.
 */
MUST_USE struct error *perf_input_map(const char *path, const char *name,
                                      struct mapped_file *input);

/* Returns whether the bytes start as a perf.data does. */
bool perf_input_has_magic(const uint8_t *data, size_t size);

#endif
