#include "image/search.h"

#include "base/optional.h"

#if HAVE_DEBUGINFOD

#include <elfutils/debuginfod.h>
#include <stdlib.h>
#include <unistd.h>

#define DEBUGINFOD_FUNCTIONS(X)                                                                    \
    X(debuginfod_, begin)                                                                          \
    X(debuginfod_, end)                                                                            \
    X(debuginfod_, find_executable)                                                                \
    X(debuginfod_, find_debuginfo)

OPTIONAL_LIBRARY(libdebuginfod, DEBUGINFOD_SONAME, DEBUGINFOD_FUNCTIONS)

bool debuginfod_fetch(const struct build_id *id, enum debuginfod_file file, struct path *path)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !*servers || !id->size)
        return false;
    struct libdebuginfod library;
    struct error *error = libdebuginfod_load(&library);
    debuginfod_client *client = error ? NULL : library.begin();
    error_destroy(error);
    if (!client)
        return false;

    char *found = NULL;
    int fd = file == DEBUGINFOD_EXECUTABLE
                 ? library.find_executable(client, id->bytes, id->size, &found)
                 : library.find_debuginfo(client, id->bytes, id->size, &found);
    if (fd >= 0) {
        path_format(path, "%s", found);
        close(fd);
    }
    free(found);
    library.end(client);
    return fd >= 0;
}

#else

bool debuginfod_fetch(const struct build_id *id, enum debuginfod_file file, struct path *path)
{
    (void)id, (void)file, (void)path;
    return false;
}

#endif
