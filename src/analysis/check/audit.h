/*
 * An audit of a recording: how much of its trace can be decoded, and what is missing and why.
 *
 * Every byte of a stream is counted once: as decoded, or as part of a gap, which reaches from an
 * error to the packet at which the decoder found its way again. docs/commands/check.md has the
 * definitions.
 */
#ifndef PTSCOPE_ANALYSIS_CHECK_AUDIT_H
#define PTSCOPE_ANALYSIS_CHECK_AUDIT_H

#include "analysis/pass/question.h"
#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "image/dso.h"

/* The gaps of a recording, by cause. However many there are, only the first few are kept whole. */

/* A cause comes before those that it can bring about. */
enum gap_cause {
    GAP_DAMAGED_FILE,
    GAP_FOREIGN_TRACE,
    GAP_UNTRACED,
    GAP_CUT_OFF,
    GAP_OVERWRITTEN,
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
    uint64_t obstacle; /* For GAP_UNTRACED, an enum software_obstacle. */
};

struct gap_group {
    enum gap_cause cause;
    struct dso *dso;   /* The binary that is missing or changed, or NULL. */
    uint64_t obstacle; /* That of each of its gaps. */
    uint64_t count;
    uint64_t bytes;
    uint64_t duration;
    VEC(struct gap) earliest;
};

/* All zeros is empty. */
struct gaps {
    VEC(struct gap_group *) groups;
    uint64_t count;
    struct map index; /* Keyed by binary, or else by cause and obstacle. */
    struct arena arena;
};

MUST_USE struct error *gaps_add(struct gaps *gaps, enum gap_cause cause, struct dso *dso,
                                const struct gap *gap);

/* Sorts by cause and then by binary, whatever the order in which the gaps were added. */
void gaps_sort(struct gaps *gaps);

void gaps_deinit(struct gaps *gaps);

enum ratio_source {
    RATIO_UNUSED,
    RATIO_RECORDED,
    RATIO_CONFIGURED,
    RATIO_INFERRED, /* It was worked out from the trace, or from the TSC's rate. */
    RATIO_UNKNOWN,
};

/* The state of the question. It points into its recording. */
struct audit {
    const struct recording *recording;
    bool has_branches; /* It has enough of them to follow the code. */
    bool is_timed;
    struct timing_ratios ratios;
    enum ratio_source tsc_ratio;
    enum ratio_source nonturbo_ratio;

    /* The rest counts only what was selected. */
    uint64_t *samples; /* Indexed by event. */
    uint64_t lost_records;
    uint64_t lost_samples;
    uint64_t decoded_bytes;
    uint64_t undecoded_bytes;
    uint64_t stretches; /* How many times the trace starts afresh. */
    struct gaps gaps;
};

extern const struct question_ops check_question_ops;

/* Decodes the streams and adds what they show. Tells whether the trace has any frequency. */
MUST_USE struct error *audit_streams(struct audit *audit, const struct decode_setup *setup,
                                     const struct pass_options *options, struct pass_totals *totals,
                                     bool *has_frequency);

#endif
