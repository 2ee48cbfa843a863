#include "bundle/libarchive.h"

#if HAVE_LIBARCHIVE
#include <dlfcn.h>

struct error *libarchive_load(struct libarchive *library)
{
    void *handle = dlopen("libarchive.so.13", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return error_create("bundles need libarchive: %s", dlerror());

    bool is_whole = true;
#define BIND(name) is_whole &= (library->name = dlsym(handle, "archive_" #name)) != NULL;
    LIBARCHIVE_FUNCTIONS(BIND)
#undef BIND
    dlclose(handle);
    return is_whole ? NULL : error_create("bundles need a newer libarchive");
}

const char *libarchive_cause(const struct libarchive *library, struct archive *archive)
{
    return library->error_string(archive) ?: "libarchive gives no cause";
}

#endif
