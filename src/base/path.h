/* File paths, built in buffers on the stack. */
#ifndef PTSCOPE_BASE_PATH_H
#define PTSCOPE_BASE_PATH_H

#include <limits.h>
#include <stdarg.h>

#include "base/macros.h"
#include "base/text.h"

/* A path that is too long comes out empty, and so names no file. */
struct path {
    char text[PATH_MAX];
};

/* Both return the path's text. */
const char *path_format(struct path *path, const char *format, ...) PRINTF_LIKE(2, 3);
const char *path_format_list(struct path *path, const char *format, va_list arguments)
    PRINTF_LIKE(2, 0);

/*
 * Appends a path without ".", repeated slashes, and each ".." that follows a name. It goes by the
 * text alone, which is wrong where ".." follows a symbolic link.
 */
void text_add_plain_path(struct text *plain, const char *path);

#endif
