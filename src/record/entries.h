/* Finds the functions of a file that a name means, by the same rules as `latency`. */
#ifndef PTSCOPE_RECORD_ENTRIES_H
#define PTSCOPE_RECORD_ENTRIES_H

#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

struct function_entry {
    uint64_t offset; /* in the file */
    uint64_t size;
};

/* All zeros is an empty list. */
struct function_entries {
    VEC(struct function_entry) list;
};

/* If no function fits, the error has the nearest names. Free the list even then. */
MUST_USE struct error *function_entries_find(const char *path, const char *typed,
                                             const struct notes *notes,
                                             struct function_entries *entries);

#endif
