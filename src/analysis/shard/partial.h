/*
 * A partial result is what a question has made of some recordings or shards, in a file that can be
 * merged with others on any machine. docs/integrators/formats.md has the layout.
 *
 * The file holds the question's name and options, the totals, the names of all functions, and one
 * part for each recording. Only the question's own operations read or write its options and parts.
 */
#ifndef PTSCOPE_ANALYSIS_SHARD_PARTIAL_H
#define PTSCOPE_ANALYSIS_SHARD_PARTIAL_H

#include "analysis/pass/question.h"
#include "base/file.h"

#define PARTIAL_MAGIC "ptscope partial\n"

enum {
    PARTIAL_MAGIC_SIZE = sizeof(PARTIAL_MAGIC) - 1,
    /* The file stores op kinds, op flags, frame flags and roles, so changing them changes this. */
    PARTIAL_VERSION = 2,
};

/* Returns the 64-bit FNV-1a hash, which is a file's checksum and also identifies its recording. */
static inline uint64_t partial_hash(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

/* A partial result in the making. `parts` starts empty, and the caller deinitialises it. */
struct partial_writer {
    const struct question_ops *ops;
    void *state;
    bool wants_json;
    struct text parts;
};

/* Passes over a recording, or the shard of it that the options name, and keeps that part. */
MUST_USE struct error *partial_add_recording(struct partial_writer *writer,
                                             const struct recording *recording,
                                             const struct pass_options *options,
                                             struct pass_totals *totals);

/* Appends the whole file to `out`, which must be empty. */
void partial_write(const struct partial_writer *writer, struct function_table *functions,
                   const struct pass_totals *totals, struct text *out);

struct partial_file {
    struct mapped_file mapped;
    struct wire_names names;
};

struct partial_part {
    uint64_t recording; /* A hash that is the same for all shards of one run. */
    struct shard shard;
    struct wire wire;
    size_t order; /* How many parts were added before this one. */
};

/* The partial results of one merge. Start with `functions` set, and the rest as zeros. */
struct partial_set {
    struct function_table *functions;
    const char *name; /* The name and the options of the question, which all files must share. */
    struct wire options;
    struct pass_totals totals;

    VEC(struct partial_file *) files;
    VEC(struct partial_part) parts;
    struct arena arena;
};

/* Reads a file into the set. `path` must outlive the set. */
MUST_USE struct error *partial_set_add(struct partial_set *set, const char *path);

/* Call this after the last file. It refuses a set in which a shard is missing or is there twice. */
MUST_USE struct error *partial_set_complete(struct partial_set *set);

/*
 * Loads a complete set into a question's state, which starts as zeros. Sets `wants_json` if the
 * partial results were made with --json.
 */
MUST_USE struct error *partial_set_merge(struct partial_set *set, const struct question_ops *ops,
                                         void *state, bool *wants_json);

void partial_set_deinit(struct partial_set *set);

#endif
