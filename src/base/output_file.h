/*
 * The files that commands write. Every output goes through here, and follows one rule: it appears
 * whole or not at all, and it never costs the user an input, a recording or a program.
 *
 * A regular file is written in the folder of its path, with mode 0600, and takes that path only
 * when it is published. Where the file system allows, it has no name until then, so not even
 * SIGKILL leaves a part of it behind. A symbolic link stays, and its target is replaced. What
 * cannot be replaced is written as it is: "-" for standard output, a device, a FIFO, /dev/fd/N.
 * output_rule.c decides what becomes of a file that is in the way.
 *
 *     struct output_file file;
 *     struct error *error = output_file_init(path, &file);
 *     if (!error)
 *         error = output_file_write(&file, data, size);
 *     return output_file_finish(&file, error);
 */
#ifndef PTSCOPE_BASE_OUTPUT_FILE_H
#define PTSCOPE_BASE_OUTPUT_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* What a file holds, as far as the rule cares. */
enum file_type {
    FILE_ORDINARY, /* anything else, such as an export or a page */
    FILE_RECORDING,
    FILE_BUNDLE,
    FILE_PROGRAM,
};

struct output_policy {
    enum file_type type;
    bool may_displace_input; /* the output may take an input's path, which then becomes PATH.old */
    bool fills_empty_file;   /* an empty file at the path is written into, and not replaced */
};

/* One of the further files of a recording in the folder form. */
struct output_member {
    const char *name; /* relative to the folder */
    const void *data;
    size_t size;
};

struct output_file {
    int fd;
    bool can_seek;
    const char *name; /* for messages */
    struct output_policy policy;
    char *target;    /* the path that it has yet to take; NULL if it is in its place */
    char *temporary; /* its path until then, if it has one */

    /*
     * If the caller sets these, the target becomes a folder that holds the members, and this file
     * under the name "data". They must last until the file is published.
     */
    const struct output_member *members;
    size_t member_count;
};

/* Starts an output. `path` must outlive the file, which must be finished even if this fails. */
MUST_USE struct error *output_file_init_as(const char *path, struct output_policy policy,
                                           struct output_file *file);

/* Does the same for an ordinary file. */
MUST_USE struct error *output_file_init(const char *path, struct output_file *file);

/* Writes all of the bytes, with no buffer. */
MUST_USE struct error *output_file_write(struct output_file *file, const void *data, size_t size);

/*
 * Gives the file its path now, and leaves it open. This is for a recording or a log, whose start is
 * worth keeping whatever happens to the rest. A second call does nothing.
 */
MUST_USE struct error *output_file_publish(struct output_file *file);

/*
 * Closes the file. It is published if `error` is NULL, and otherwise thrown away unless it was
 * published before. Returns that error, or its own.
 */
MUST_USE struct error *output_file_finish(struct output_file *file, struct error *error);

/* Closes the file as after an error: it stays only if it has been published. */
void output_file_abandon(struct output_file *file);

/* Starts, writes and finishes an ordinary file. */
MUST_USE struct error *output_file_save(const char *path, const void *data, size_t size);

/*
 * Saves a file at a path that belongs to ptscope, such as one in the build-id cache. The rule does
 * not protect what is there, and a symbolic link is replaced instead of followed.
 */
MUST_USE struct error *output_file_replace(const char *path, const void *data, size_t size);

/* The rest is between output_file.c and output_rule.c. `path` is where the output is going. */

/* Puts the file at its target, in the place of whatever is there. */
MUST_USE struct error *output_file_take_target(struct output_file *file);

/* Refuses the output if it may not take the place of what is at the path. */
MUST_USE struct error *output_rule_check(const struct output_file *file, const char *path);

/* Checks the rule again, puts aside what is in the way, and gives the file its target. */
MUST_USE struct error *output_rule_apply(struct output_file *file);

/* Removes a file, or a recording in the folder form. A folder that holds anything else stays. */
void remove_output(const char *path);

#endif
