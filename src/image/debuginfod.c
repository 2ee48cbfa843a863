#include "image/debuginfod.h"

#include "base/optional.h"

#if HAVE_DEBUGINFOD

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <stdlib.h>
#include <unistd.h>

#define LOAD(library, function) ((__typeof__(&(function)))dlsym(library, #function))

static bool ask(void *library, const struct build_id *id, enum debuginfod_file file,
                struct path *path)
{
    __auto_type begin = LOAD(library, debuginfod_begin);
    __auto_type end = LOAD(library, debuginfod_end);
    __auto_type find = file == DEBUGINFOD_EXECUTABLE ? LOAD(library, debuginfod_find_executable)
                                                     : LOAD(library, debuginfod_find_debuginfo);
    debuginfod_client *client = begin && end && find ? begin() : NULL;
    if (!client)
        return false;

    char *found = NULL;
    int fd = find(client, id->bytes, id->size, &found);
    if (fd >= 0) {
        path_format(path, "%s", found);
        close(fd);
    }
    free(found);
    end(client);
    return fd >= 0;
}

bool debuginfod_fetch(const struct build_id *id, enum debuginfod_file file, struct path *path)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !*servers || !id->size)
        return false;
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return false;
    bool is_found = ask(library, id, file, path);
    dlclose(library);
    return is_found;
}

#else

bool debuginfod_fetch(const struct build_id *id, enum debuginfod_file file, struct path *path)
{
    (void)id, (void)file, (void)path;
    return false;
}

#endif
