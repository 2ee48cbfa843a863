/* The bytes of a recording, wherever they come from. */
#ifndef PTSCOPE_PERFDATA_INPUT_H
#define PTSCOPE_PERFDATA_INPUT_H

#include <stdbool.h>

#include "base/file.h"

/*
 * Maps a file, or what a pipe holds up to its end. "-" is standard input. Anything that does not
 * start as perf.data does is refused at once. `name` is for messages.
 */
MUST_USE struct error *perf_input_map(const char *path, const char *name,
                                      struct mapped_file *input);

/* Maps all of a regular file that the caller has open, and keeps. */
MUST_USE struct error *perf_input_map_on(int fd, const char *name, struct mapped_file *input);

#endif
