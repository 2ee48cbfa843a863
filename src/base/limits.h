/*
 * The limits on what a recording or a command line may ask for, each well above real use.
 * docs/users/limits.md lists them, with those that belong to one command.
 */
#ifndef PTSCOPE_BASE_LIMITS_H
#define PTSCOPE_BASE_LIMITS_H

#include <stddef.h>

#include "base/error.h"

enum {
    MAX_EVENTS = 1 << 16,
    MAX_EVENT_STRING_SIZE = 1 << 16, /* as typed, or as the name in a recording */
    MAX_CPUS = 1 << 14,              /* twice what Linux supports */
    MAX_STREAMS = 1 << 18,
    MAX_THREADS = 1 << 21,
    MAX_MAPPINGS = 1 << 22,
    MAX_TEXT_FILE_SIZE = 1 << 30,
    /* Compressed records may take this many times their size in memory, plus the allowance. */
    MAX_EXPANSION = 1000,
    EXPANSION_ALLOWANCE = 64 << 20,
};

/* Returns NULL if `count` is within the limit. */
static inline MUST_USE struct error *limit_check(const char *owner, size_t count, int limit,
                                                 const char *things)
{
    if (likely(count <= (size_t)limit))
        return NULL;
    return error_create("%s has more than %d %s, which is the limit", owner, limit, things);
}

#endif
