/*
 * Expands compressed records. Those of a file are one zstd stream, which cuts the records in it
 * anywhere. The stream has no checksums, and after a gap it may still yield bytes, but wrong ones.
 * So after any damage it is given up until a record starts a new frame.
 */
#ifndef PTSCOPE_PERFDATA_EXPANDER_H
#define PTSCOPE_PERFDATA_EXPANDER_H

#include <zstd.h>

#include "base/text.h"
#include "perfdata/reader.h"

struct expander {
    ZSTD_DCtx *stream;
    struct text pending; /* the start of a record */
    uint64_t offset;     /* of the last record that was given */
    size_t least_hole;
    bool is_broken;
};

/* Adds to the reader the records that this one completes. */
MUST_USE struct error *expander_add(struct expander *expander, struct perf_reader *reader,
                                    const struct perf_record *record);

/* Says that records may have been lost here, so the stream must start again. */
void expander_break(struct expander *expander);

/* Reports a record that was left incomplete. */
void expander_finish(struct expander *expander, struct perf_reader *reader);

#endif
