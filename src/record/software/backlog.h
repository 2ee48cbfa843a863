/*
 * The part of one thread's trace that is not yet in the file, or that a snapshot may still want:
 * what the kernel would keep in an AUX ring. It starts and ends between packets. All zeros is
 * empty.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_BACKLOG_H
#define PTSCOPE_RECORD_SOFTWARE_BACKLOG_H

#include "base/text.h"

struct backlog {
    struct text bytes;
    uint64_t offset; /* of the first of them in the whole trace */
    uint64_t saved;  /* the offset up to which the trace has been saved or given up */
};

static inline uint64_t backlog_end(const struct backlog *backlog)
{
    return backlog->offset + backlog->bytes.size;
}

static inline bool backlog_has_news(const struct backlog *backlog)
{
    return backlog_end(backlog) > backlog->saved;
}

/* Drops what lies before the first PSB in the last `size` bytes; everything, if there is none. */
void backlog_cut_to_snapshot(struct backlog *backlog, uint64_t size);

/*
 * Drops the bytes, now that they are in the file. With `keeps_overlap` those from the last PSB on
 * stay, by which a reader can join the next snapshot to this one.
 */
void backlog_mark_saved(struct backlog *backlog, bool keeps_overlap);

void backlog_deinit(struct backlog *backlog);

#endif
