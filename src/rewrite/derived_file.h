/* A recording that is made from another, and keeps what that says of the machine and the run. */
#ifndef PTSCOPE_REWRITE_DERIVED_FILE_H
#define PTSCOPE_REWRITE_DERIVED_FILE_H

#include "base/map.h"
#include "perfdata/writer.h"

struct derived_file {
    struct output_file output;
    struct output_member kernel_copy[PERF_KERNEL_PART_COUNT];
    struct perf_writer *writer;
};

struct derived_file_options {
    const char *path;
    bool may_displace_input; /* `path` may be the old recording's, which then becomes PATH.old */
    bool omits_kernel_copy;  /* otherwise kcore_dir goes along, unless the output is a stream */
};

/*
 * Starts the file, with the old one's features, build ids and damage. The description gives the
 * events, their groups and `has_auxtrace`. The file must be finished even if this fails.
 */
MUST_USE struct error *derived_file_init(const struct perf_file *old,
                                         struct derived_file_options options,
                                         struct perf_description description,
                                         struct derived_file *file);

/* Publishes the file or throws it away, as output_file_finish() does. */
MUST_USE struct error *derived_file_finish(struct derived_file *file, struct error *error);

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
