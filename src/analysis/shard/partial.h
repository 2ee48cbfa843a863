/*
 * Partial results: what a command has made of some recordings or shards, in a file that can be
 * merged with others on any machine. docs/formats.md has the layout.
 *
 * The file holds the question and, for each recording, a part. Both are the command's own.
 */
#ifndef PTSCOPE_ANALYSIS_SHARD_PARTIAL_H
#define PTSCOPE_ANALYSIS_SHARD_PARTIAL_H

#include "analysis/core/wire.h"
#include "analysis/pass/pass.h"
#include "base/file.h"

/* Appends to `parts`, which starts empty, what was made of a pass with these options. */
void partial_add_part(struct text *parts, const struct recording *recording,
                      const struct pass_options *options, const struct text *part);

struct partial_contents {
    const char *command;
    const struct text *question; /* it must name no function, and be equal in all that are merged */
    struct function_table *functions;
    const struct pass_totals *totals;
    const struct text *parts;
};

void partial_write(const struct partial_contents *contents, struct text *out);

/* Every shard of one recording, in order. */
struct partial_recording {
    struct wire *shards;
    size_t count;
};

struct partial_file {
    struct mapped_file mapped;
    struct wire_names names;
};

struct partial_part {
    uint64_t recording;
    struct shard shard;
    struct wire wire;
    size_t order; /* in which they were added */
};

/* Set `functions`, and leave the rest as zeros. */
struct partial_set {
    struct function_table *functions;
    const char *command;
    struct wire question;
    struct pass_totals totals;
    VEC(struct partial_recording) recordings; /* once complete */

    VEC(struct partial_file *) files;
    VEC(struct partial_part) parts;
    struct arena arena;
};

/* `path` must outlive the set. */
MUST_USE struct error *partial_set_add(struct partial_set *set, const char *path);

/* After the last file. Refuses a set in which a shard is missing, or is there twice. */
MUST_USE struct error *partial_set_complete(struct partial_set *set);

void partial_set_deinit(struct partial_set *set);

#endif
