/* Tells the user where the software source could not follow a process, and what to do. */
#ifndef PTSCOPE_RECORD_SOFTWARE_NOTICES_H
#define PTSCOPE_RECORD_SOFTWARE_NOTICES_H

#include <stddef.h>

#include "base/error.h"
#include "perfdata/software.h"

/* The owner sets the first member, and leaves the rest as zeros. */
struct notices {
    const struct notes *notes;
    size_t count;
    uint64_t hashes[8]; /* of what has been said; nothing is said twice, and nothing past these */
};

/* `name` is the program's, or NULL. */
void notices_add_obstacle(struct notices *notices, int32_t pid, const char *name,
                          enum software_obstacle obstacle);
void notices_add_failure(struct notices *notices, int32_t pid, const char *name,
                         const struct error *failure);

#endif
