/* The gaps of a recording, by cause. However many there are, only the first few are kept whole. */
#ifndef PTSCOPE_ANALYSIS_CHECK_GAPS_H
#define PTSCOPE_ANALYSIS_CHECK_GAPS_H

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "image/dso.h"

/* A cause comes before those that it can bring about. */
enum gap_cause {
    GAP_DAMAGED_FILE,
    GAP_FOREIGN_TRACE,
    GAP_LOST_AUX_DATA,
    GAP_OVERFLOW,
    GAP_LOST_RECORDS,
    GAP_LOST_SAMPLES,
    GAP_CHANGED_BINARY,
    GAP_MISSING_BINARY,
    GAP_UNKNOWN_CODE,
    GAP_MISMATCH,
    GAP_BAD_PACKET,
    GAP_ENDLESS_LOOP,
    GAP_NO_SYNC,
    GAP_RECORDED_ERROR,
    GAP_MISSING_RATIOS,
};

enum {
    MOST_LISTED_GAPS = 100
};

/* One gap. A field that is unknown is 0, or -1 for an id. */
struct gap {
    uint64_t time;
    uint64_t duration; /* The time until decoding went on. */
    uint64_t address;
    uint64_t offset; /* The offset in its stream or, if it has none, in the file. */
    uint64_t bytes;  /* How many were not decoded. */
    int32_t cpu;
    int32_t tid;
};

struct gap_group {
    enum gap_cause cause;
    struct dso *dso; /* The binary that is missing or changed, or NULL. */
    uint64_t count;
    uint64_t bytes;
    uint64_t duration;
    VEC(struct gap) earliest;
};

/* All zeros is empty. */
struct gaps {
    VEC(struct gap_group *) groups;
    uint64_t count;
    struct map index;
    struct arena arena;
};

MUST_USE struct error *gaps_add(struct gaps *gaps, enum gap_cause cause, struct dso *dso,
                                const struct gap *gap);

/* Sorts by cause and then by binary, whatever the order in which the gaps were added. */
void gaps_sort(struct gaps *gaps);

void gaps_deinit(struct gaps *gaps);

#endif
