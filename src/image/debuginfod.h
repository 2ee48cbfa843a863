/*
 * Files from the debuginfod servers that DEBUGINFOD_URLS names. libdebuginfod brings in libcurl and
 * its many libraries, so it is loaded only when there is something to ask.
 */
#ifndef PTSCOPE_IMAGE_DEBUGINFOD_H
#define PTSCOPE_IMAGE_DEBUGINFOD_H

#include "image/search.h"

enum debuginfod_file {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUGINFO,
};

/*
 * Gives the path of the library's cached copy. Returns false if no server is named, the id is
 * empty, the library is not installed, or no server has the file. Any thread may call it.
 */
bool debuginfod_fetch(const struct build_id *id, enum debuginfod_file file, struct path *path);

#endif
