/* Makes folders, and copies files into them. */
#ifndef PTSCOPE_BASE_FOLDER_H
#define PTSCOPE_BASE_FOLDER_H

#include "base/error.h"

/* With any parents that are missing. */
MUST_USE struct error *folder_create(const char *path);

/* For a file of /proc, which cannot be mapped. */
MUST_USE struct error *folder_copy_file(const char *source, const char *path);

#endif
