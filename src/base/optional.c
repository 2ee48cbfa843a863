#include "base/optional.h"

#include <dlfcn.h>
#include <string.h>

const struct optional optional_parts[] = {OPTIONAL_PARTS{0}};

struct error *optional_missing(const char *name)
{
    const struct optional *part = optional_parts;
    while (part->name && strcmp(part->name, name) != 0)
        part++;
    return error_create("this ptscope was built without %s, which it needs for %s", name,
                        part->name ? part->purpose : "that");
}

struct error *optional_load(const char *soname, const char *const *names, void *functions)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return error_create("%s", dlerror());
    struct error *error = NULL;
    for (size_t i = 0; names[i] && !error; i++) {
        void *function = dlsym(library, names[i]);
        memcpy((char *)functions + i * sizeof(function), &function, sizeof(function));
        error = function ? NULL : error_create("%s is too old to have %s", soname, names[i]);
    }
    dlclose(library);
    return error;
}
