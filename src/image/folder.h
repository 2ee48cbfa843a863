/* Makes folders, and files that only their owner can read and that appear whole or not at all. */
#ifndef PTSCOPE_IMAGE_FOLDER_H
#define PTSCOPE_IMAGE_FOLDER_H

#include <stddef.h>

#include "base/error.h"

/* With any parents that are missing. */
MUST_USE struct error *folder_create(const char *path);

MUST_USE struct error *folder_write_file(const char *path, const void *data, size_t size);

/* For a file of /proc, which cannot be mapped. */
MUST_USE struct error *folder_copy_file(const char *source, const char *path);

#endif
