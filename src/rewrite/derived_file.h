/* A recording that is made from another, and keeps what that says of the machine and the run. */
#ifndef PTSCOPE_REWRITE_DERIVED_FILE_H
#define PTSCOPE_REWRITE_DERIVED_FILE_H

#include "base/map.h"
#include "perfdata/writer.h"

/*
 * Creates the file, with the old one's features and build ids. The description gives the events,
 * their groups and `has_auxtrace`. Discard the writer even if this fails.
 */
MUST_USE struct error *derived_file_create(const char *path, const struct perf_file *old,
                                           struct perf_description description,
                                           struct perf_writer **writer);

/*
 * Copies the trace. Where damage took some trace, the copy has an OVF packet for the loss, and
 * resumes at the next PSB.
 */
struct trace_copier {
    struct perf_writer *writer;
    const struct perf_file *file;
    size_t next_piece;
    struct map rings; /* to whether each waits for a PSB */
    struct arena arena;
};

/* Takes each AUXTRACE record of the file in turn. */
MUST_USE struct error *trace_copier_add(struct trace_copier *copier,
                                        const struct perf_record *record);

void trace_copier_deinit(struct trace_copier *copier);

#endif
