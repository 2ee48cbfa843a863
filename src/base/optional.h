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

/* Ends with a NULL name. */
extern const struct optional optional_parts[];

/* The error for asking something of a part that this build lacks. */
RETURNS_ERROR struct error *optional_missing(const char *name);

#endif
