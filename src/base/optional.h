/*
 * What a build may lack. Each ptscope_optional() in cmake/Dependencies.cmake defines HAVE_NAME as
 * 1 or 0 here, and adds a row to the table.
 */
#ifndef PTSCOPE_BASE_OPTIONAL_H
#define PTSCOPE_BASE_OPTIONAL_H

#include <ptscope_optional.h>
#include <stdbool.h>

#include "base/error.h"

struct optional {
    const char *name;
    const char *purpose;
    bool is_built;
};

/* The table ends with an entry whose name is NULL. */
extern const struct optional optional_parts[];

/* Returns the error for a request that needs a part which this build lacks. */
RETURNS_ERROR struct error *optional_missing(const char *name);

/*
 * Loads a library, which then stays loaded, and stores the address of each of the named functions
 * in `functions`, which is a struct of that many pointers. `names` ends with NULL.
 */
MUST_USE struct error *optional_load(const char *soname, const char *const *names, void *functions);

/*
 * For a library that is loaded on demand, because linking it would slow the start of every command.
 * `functions(X)` must expand to X(PREFIX, NAME) for each function. This defines `struct library`,
 * whose member NAME points to the function PREFIXNAME, and library_load(), which fills it in.
 */
#define OPTIONAL_LIBRARY(library, soname, functions)                                               \
    struct library {                                                                               \
        functions(OPTIONAL_POINTER)                                                                \
    };                                                                                             \
    static inline MUST_USE struct error *library##_load(struct library *loaded)                    \
    {                                                                                              \
        return optional_load(soname, (const char *const[]){functions(OPTIONAL_NAME) NULL},         \
                             loaded);                                                              \
    }

#define OPTIONAL_POINTER(prefix, name) __typeof__(prefix##name) *(name);
#define OPTIONAL_NAME(prefix, name) #prefix #name,

#endif
