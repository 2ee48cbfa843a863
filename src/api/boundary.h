/*
 * What crosses the edge of libptscope. An error is the library's own under a public name. A struct
 * with a size is copied between the caller's version and ours, so that either may be the newer.
 */
#ifndef PTSCOPE_API_BOUNDARY_H
#define PTSCOPE_API_BOUNDARY_H

#include <ptscope/ptscope.h>

#include "base/error.h"

static inline struct ptscope_error *publish(struct error *error)
{
    return (struct ptscope_error *)error;
}

/* What `theirs` lacks, or all if it is NULL, becomes 0. What we lack must be 0 there. */
MUST_USE struct error *sized_take(const char *name, const void *theirs, void *ours, size_t size);

/* Fills as much as the size of `theirs` says, and leaves that size alone. False if it has none. */
bool sized_give(const void *ours, size_t size, void *theirs);

RETURNS_ERROR struct error *null_argument(const char *name);

/* In a public function that returns an error: refuses a NULL argument. */
#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return publish(null_argument(#argument));                                              \
    } while (0)

/* Refuses a flag that only a later version knows. */
MUST_USE struct error *check_flags(const char *name, uint32_t flags, uint32_t known);

#endif
