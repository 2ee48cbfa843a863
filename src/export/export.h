/*
 * Exports: a recording in the formats of other tools.
 *
 * A counting format is written from a tally, which adds up over recordings and shards, and needs
 * no binary once it has been made. A streaming format is written while one recording is decoded.
 */
#ifndef PTSCOPE_EXPORT_EXPORT_H
#define PTSCOPE_EXPORT_EXPORT_H

#include "analysis/counts/counts.h"
#include "analysis/profile/profile.h"
#include "analysis/shard/partial.h"
#include "export/writer.h"

/* The options that only some formats have. */
enum export_option {
    EXPORT_WEIGHT = 1 << 0,
    EXPORT_MIN_DURATION = 1 << 1,
    EXPORT_BINARY = 1 << 2,
};

struct export_options {
    bool weighs_time;
    uint64_t min_duration;     /* in nanoseconds */
    struct name_list binaries; /* names or paths; empty for the format's own choice */
    const struct notes *notes;
};

/* What a counting format needs to know of the calls. */
enum export_calls {
    CALLS_NONE,
    CALLS_BY_CALLER, /* the tally's profile */
    CALLS_BY_STACK,  /* its tree */
};

/* All zeros is empty. */
struct export_tally {
    struct profile profile;
    struct call_tree tree;
    struct counts counts;
};

/* What a counting format is written from. */
struct counted {
    const struct export_tally *tally;
    struct function_table *functions;
    const struct pass_totals *totals;
    const struct export_options *options;
};

/* An open recording: what a streaming format is written from, or a tally is made from. */
struct streamed {
    const struct recording *recording;
    const struct pass_options *pass;
    struct pass_totals *totals;
    const struct export_options *options;
};

struct export_format {
    const char *name;
    unsigned options; /* of enum export_option */
    bool is_binary;
    bool holds_time;
    const char *lacks; /* the optional library that it needs and this build lacks, or NULL */

    /* A counting format. */
    enum export_calls calls;
    bool needs_counts;
    bool needs_unrun; /* the code that did not run, in the binaries that it covers */
    struct counts_options counts;
    struct error *(*write)(const struct counted *counted, struct export_writer *output);

    /* A streaming one. */
    struct error *(*stream)(const struct streamed *streamed, struct export_writer *output);
};

MUST_USE struct error *export_format_find(const char *name, const struct export_format **format);

/* Decodes a recording. What the format needs goes to the tally or, if that is set, to `part`. */
MUST_USE struct error *export_tally_add(struct export_tally *tally,
                                        const struct export_format *format,
                                        const struct streamed *source, struct text *part);

/* Adds the parts of a complete set. */
MUST_USE struct error *export_tally_merge(struct export_tally *tally,
                                          const struct export_format *format,
                                          struct partial_set *set);

/* For a format that spells out its stacks. Each function keeps its calls and its own cost. */
MUST_USE struct error *export_tally_limit_depth(struct export_tally *tally,
                                                struct function_table *functions,
                                                const struct notes *notes);

void export_tally_deinit(struct export_tally *tally);

#endif
