/* Whole files in memory, and complete writes. */
#ifndef PTSCOPE_BASE_FILE_H
#define PTSCOPE_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* `data` is NULL for an empty file. See mapping_guard.h for one that shrinks. */
struct mapped_file {
    const uint8_t *data;
    size_t size;
};

/* Opens a regular file for reading. Anything else is refused without blocking on it. */
MUST_USE struct error *open_regular_file(const char *path, int *fd);

/* For temporary data: on disk where possible, since it can be larger than memory. -1 sets errno. */
int open_nameless_file(void);

/* Maps a regular file for reading, and refuses anything else likewise. */
MUST_USE struct error *mapped_file_init(const char *path, struct mapped_file *file);

/* The same for one that the caller has open, and keeps. `path` is for messages. */
MUST_USE struct error *mapped_file_init_on(int fd, const char *path, struct mapped_file *file);

void mapped_file_deinit(struct mapped_file *file);

/* False if either is not there. */
bool is_same_file(const char *first, const char *second);

/* Retries short and interrupted writes. `name` is for the error's message. */
MUST_USE struct error *write_all(int fd, const void *data, size_t size, const char *name);

#endif
