/*
 * An export is a recording in the format of another tool.
 *
 * A counting format is written from aggregates, which add up over recordings and shards, and need
 * no binary once they have been made. A streaming format is written while one recording is decoded.
 */
#ifndef PTSCOPE_EXPORT_EXPORT_H
#define PTSCOPE_EXPORT_EXPORT_H

#include "analysis/pass/question.h"
#include "analysis/profile/aggregates.h"
#include "analysis/tree/call_tree.h"
#include "export/writer.h"

/* The options that only some formats have. */
enum export_option {
    EXPORT_WEIGHT = 1 << 0,
    EXPORT_MIN_DURATION = 1 << 1,
    EXPORT_BINARY = 1 << 2,
    EXPORT_INLINE = 1 << 3,
};

struct export_options {
    bool weighs_time;
    bool hides_inlined;
    uint64_t min_duration;     /* In nanoseconds. */
    struct name_list binaries; /* Names or paths. If it is empty, the format chooses. */
    const struct notes *notes;
};

/* These are the totals from which a counting format is written. */
struct counted {
    const struct aggregates *tally;
    struct function_table *functions;
    const struct pass_totals *totals;
    const struct export_options *options;
};

/* An open recording, which a streaming format is written from. */
struct streamed {
    const struct recording *recording;
    const struct pass_options *pass;
    struct pass_totals *totals;
    const struct export_options *options;
};

struct export_format {
    const char *name;
    unsigned options; /* A set of enum export_option. */
    bool is_binary;
    bool holds_time;
    const char *lacks; /* The optional library that it needs and this build lacks, or NULL. */

    /* A counting format sets these. */
    enum call_detail calls;
    bool needs_counts;
    bool needs_unrun; /* It also lists the code that did not run. */
    struct counts_options counts;
    struct error *(*write)(const struct counted *counted, struct export_writer *output);

    /* A streaming format sets this. */
    struct error *(*stream)(const struct streamed *streamed, struct export_writer *output);
};

MUST_USE struct error *export_format_find(const char *name, const struct export_format **format);

/* The counting formats as a question. It also holds the options of a streaming format. */
struct export_question {
    const struct export_format *format;
    struct export_options options;
    struct aggregates sums;
};

extern const struct question_ops export_question_ops;

/* Writes a counting format from what the question has gathered. */
MUST_USE struct error *export_question_write(struct export_question *question,
                                             struct function_table *functions,
                                             const struct pass_totals *totals,
                                             struct export_writer *output);

/*
 * Makes the pass that goes ahead of a streaming format's own, and refuses --min-duration for a
 * trace without time. Deinitialise the roots even after an error.
 */
MUST_USE struct error *export_find_roots(const struct streamed *source, struct roots *roots);

#endif
