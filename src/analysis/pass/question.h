/*
 * A question is an analysis that a command asks of recordings, such as a profile. It is one folder
 * of analysis/ and one table of operations. The loop over the inputs, --shard, --partial and
 * `merge` work through that table alone, and know no question by name.
 *
 * A question's state is a struct of its own that holds its options and its result. It starts as
 * zeros, gets its options from the command line or from `load`, and must not move after `create`.
 *
 *     one run:     options -> create -> visit each recording            -> render
 *     --partial:   options -> create -> save each recording, save_options
 *     merge:       load    -> create -> merge each recording's shards   -> render
 */
#ifndef PTSCOPE_ANALYSIS_PASS_QUESTION_H
#define PTSCOPE_ANALYSIS_PASS_QUESTION_H

#include "analysis/core/wire.h"
#include "analysis/pass/pass.h"

struct question_ops {
    size_t size; /* The size of the state. */
    /* The result points into the recording, so it must be rendered while that is still open. */
    bool borrows_recording;

    /* Prepares an empty result once the options are set. It is NULL if zeros are enough. */
    struct error *(*create)(void *state);
    /* Frees what the state owns. It is called in any case, even if `create` was not. */
    void (*destroy)(void *state);
    /* Passes over a recording, and adds it to the result and to `totals`. */
    struct error *(*visit)(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals);

    /* The rest is set only for a question whose results add up over recordings and shards. */

    const char *name; /* Identifies the question in a partial result. */
    bool has_json;    /* The answer can be JSON, so a partial result remembers --json. */
    /* Like `visit`, but appends what it finds to `part`, in place of adding it to the result. */
    struct error *(*save)(void *state, const struct recording *recording,
                          const struct pass_options *options, struct pass_totals *totals,
                          struct text *part);
    /* Adds to the result what `save` wrote for each shard of one recording, given in order. */
    struct error *(*merge)(void *state, struct wire *shards, size_t count,
                           struct function_table *functions);
    /* Writes the options, without wire_put_function(). Only partials with equal options merge. */
    void (*save_options)(const void *state, struct text *out);
    /* Reads what `save_options` wrote. The caller checks the wire afterwards. */
    struct error *(*load)(void *state, struct wire *options);
};

#endif
