/*
 * An audit of a recording: how much of its trace can be decoded, and what is missing and why.
 *
 * Every byte of a stream is counted once: as decoded, or as part of a gap, which reaches from an
 * error to the packet at which the decoder found its way again. docs/check.md has the definitions.
 */
#ifndef PTSCOPE_ANALYSIS_CHECK_AUDIT_H
#define PTSCOPE_ANALYSIS_CHECK_AUDIT_H

#include "analysis/check/gaps.h"
#include "analysis/pass/question.h"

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
