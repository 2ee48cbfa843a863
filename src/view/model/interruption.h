/* A reason to give up a pass, such as Ctrl-C, or a page that no longer waits for the answer. */
#ifndef PTSCOPE_VIEW_MODEL_INTERRUPTION_H
#define PTSCOPE_VIEW_MODEL_INTERRUPTION_H

#include <errno.h>
#include <stdbool.h>

#include "base/error.h"

struct interruption {
    bool (*has_come)(void *context); /* or NULL. Any thread may ask it */
    void *context;
};

/* Fails with EINTR once it has come. */
static inline MUST_USE struct error *interruption_check(struct interruption interruption)
{
    if (interruption.has_come && interruption.has_come(interruption.context))
        return error_from_errno(EINTR, "decoding stopped");
    return NULL;
}

#endif
