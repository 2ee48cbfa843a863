/* Parts of a thread's log that have been saved from being overwritten, and not yet read. */
#ifndef PTSCOPE_RECORD_SOFTWARE_LOG_COPY_H
#define PTSCOPE_RECORD_SOFTWARE_LOG_COPY_H

#include "base/error.h"
#include "base/vec.h"
#include "record/software/link.h"

struct log_copy {
    uint8_t *bytes; /* from the start of a window, or NULL if there are none */
    uint64_t base;  /* the position of the first of them */
    uint64_t start;
    uint64_t end;
};

/* Each goes on from the one before it. All zeros is empty. */
typedef VEC(struct log_copy) log_copies;

/* Returns the position from which a snapshot that ends at `end` takes the log. */
uint64_t log_copy_earliest(uint64_t end, uint64_t log_size);

/*
 * Fills a copy that has its `start` and `end`. The thread runs on meanwhile, so `start` is moved
 * past what it may have overwritten by then.
 */
MUST_USE struct error *log_copy_fill(struct log_copy *copy, const struct tracer_slot *slot,
                                     uint64_t log_size);

/* Frees the copies that end at a position or before it. */
void log_copies_drop(log_copies *copies, uint64_t end);

static inline uint64_t log_copies_size(const log_copies *copies)
{
    return copies->count ? vec_last(copies)->end - copies->items->base : 0;
}

#endif
