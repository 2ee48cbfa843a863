/*
 * An output that appears whole or not at all.
 *
 * A regular file is written beside its place, with mode 0600, and renamed by the commit, so a
 * failure leaves what was there. Where the file system allows, it has no name until then, and not
 * even SIGKILL leaves litter. A symbolic link stays, and its target is replaced. What cannot be
 * replaced is written as it is: "-" for standard output, a device, a FIFO, /dev/fd/N.
 *
 *     struct output_file file;
 *     struct error *error = output_file_init(path, &file);
 *     if (!error)
 *         error = output_file_write(&file, data, size);
 *     return output_file_finish(&file, error);
 */
#ifndef PTSCOPE_BASE_OUTPUT_FILE_H
#define PTSCOPE_BASE_OUTPUT_FILE_H

#include <stddef.h>

#include "base/error.h"

struct output_file {
    int fd;
    const char *name; /* for messages */
    char *target;     /* the path that it will take; NULL if it is written in place */
    char *temporary;  /* its path until then, if it has one */
};

/* `path` must outlive the file, which must be finished even if this fails. */
MUST_USE struct error *output_file_init(const char *path, struct output_file *file);

/* Unbuffered. */
MUST_USE struct error *output_file_write(struct output_file *file, const void *data, size_t size);

/* Commits the file if `error` is NULL, else throws it away. Returns that error, or its own. */
MUST_USE struct error *output_file_finish(struct output_file *file, struct error *error);

/* All three steps. */
MUST_USE struct error *output_file_save(const char *path, const void *data, size_t size);

/* The same for a path that the user did not choose: what is there is replaced, never followed. */
MUST_USE struct error *output_file_replace(const char *path, const void *data, size_t size);

/* Refuses an output that would replace the input. Either may be "-". */
MUST_USE struct error *output_file_spare_input(const char *path, const char *input);

#endif
