/* Whole files in memory, and complete writes. */
#ifndef PTSCOPE_BASE_FILE_H
#define PTSCOPE_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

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

/* Files that are read rather than mapped, as those in /proc must be, and then cut into lines. */

/* Replaces `contents` with a regular file's, terminated. */
MUST_USE struct error *lines_read(const char *path, struct text *contents);

/* Terminates the line at `*position` in place, and steps over it. NULL at the end. */
char *lines_next(struct text *contents, size_t *position);

/* Makes folders, and copies files into them. */

/* With any parents that are missing. */
MUST_USE struct error *folder_create(const char *path);

/* For a file of /proc, which cannot be mapped. */
MUST_USE struct error *folder_copy_file(const char *source, const char *path);

#endif
