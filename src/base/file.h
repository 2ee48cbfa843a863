/* Reading whole files, by mapping or by copying them, and the plain operations on descriptors. */
#ifndef PTSCOPE_BASE_FILE_H
#define PTSCOPE_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

struct stat;

/* `data` is NULL for an empty file. mapping_guard.h says what happens if the file shrinks. */
struct mapped_file {
    const uint8_t *data;
    size_t size;
};

/* Opens a regular file for reading. Anything else is refused without blocking on it. */
MUST_USE struct error *open_regular_file(const char *path, int *fd);

/*
 * Creates a file for temporary data, on disk where possible, since the data can be larger than
 * memory. Returns -1 and sets errno on failure.
 */
int open_nameless_file(void);

/* Maps a regular file for reading, and refuses anything else. */
MUST_USE struct error *mapped_file_init(const char *path, struct mapped_file *file);

/* Maps a file that the caller has open, and keeps open. `path` is for messages. */
MUST_USE struct error *mapped_file_init_on(int fd, const char *path, struct mapped_file *file);

void mapped_file_deinit(struct mapped_file *file);

/* Replaces `contents` with a regular file's, terminated. Unlike mapping, this works in /proc. */
MUST_USE struct error *lines_read(const char *path, struct text *contents);

/* Terminates the line at `*position` in place, steps over it, and returns it. NULL is the end. */
char *lines_next(struct text *contents, size_t *position);

/*
 * From now on, remembers each file that is mapped or read here, so that no output can replace it.
 * The list lasts as long as the process, so only a program turns it on, before it starts threads.
 */
void input_files_track(void);

bool input_files_contain(const struct stat *status);

/*
 * These two go on after a short or interrupted call, and wait for a descriptor that is
 * non-blocking. `name` is for the error's message. Reading gives fewer bytes only at the end.
 */
MUST_USE struct error *write_all(int fd, const void *data, size_t size, const char *name);
MUST_USE struct error *read_all(int fd, void *data, size_t size, const char *name, size_t *count);

/* Follows symbolic links. */
bool is_regular_file(const char *path);

/* Returns when a file was last written, in nanoseconds since 1970, or 0 if it is not there. */
int64_t file_modified_ns(const char *path);

/* Creates a folder, and any parents that are missing. */
MUST_USE struct error *folder_create(const char *path);

#endif
