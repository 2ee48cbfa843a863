/* Tidies a path by its text alone, which is wrong where ".." follows a symbolic link. */
#ifndef PTSCOPE_BASE_PLAIN_PATH_H
#define PTSCOPE_BASE_PLAIN_PATH_H

#include "base/text.h"

/* Without ".", repeated slashes, and each ".." that follows a name. */
void text_add_plain_path(struct text *plain, const char *path);

#endif
