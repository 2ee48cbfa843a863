/* Writes what is intact of a recording as a whole file, which stock perf reads. */
#ifndef PTSCOPE_REWRITE_REPAIR_H
#define PTSCOPE_REWRITE_REPAIR_H

#include "perfdata/file.h"

MUST_USE struct error *repair_write(const struct perf_file *file, const char *path,
                                    const struct notes *notes);

#endif
