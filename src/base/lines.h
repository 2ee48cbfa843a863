/* Files that are read rather than mapped, as those in /proc must be, and then cut into lines. */
#ifndef PTSCOPE_BASE_LINES_H
#define PTSCOPE_BASE_LINES_H

#include "base/error.h"
#include "base/text.h"

/* Replaces `contents` with a regular file's, terminated. */
MUST_USE struct error *lines_read(const char *path, struct text *contents);

/* Terminates the line at `*position` in place, and steps over it. NULL at the end. */
char *lines_next(struct text *contents, size_t *position);

#endif
