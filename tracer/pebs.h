/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Emulates PEBS via PT: counts events as instructions retire, and records every Nth. */
#ifndef PTSCOPE_TRACER_PEBS_H
#define PTSCOPE_TRACER_PEBS_H

#include "record/software/protocol.h"
#include "valgrind_core.h"

/* The events until each counter's next record. */
struct pebs_counters {
    uint64_t left[TRACER_MAX_COUNTERS];
};

/* The running thread's. */
extern struct pebs_counters pebs_counters;

struct pebs_counters pebs_new_counters(void);

/* Whether an instruction causes one kind of event. */
struct occurrence {
    bool is_possible;
    IRExpr *condition; /* NULL for always */
    IRExpr *address;   /* of the data; NULL for none */
};

/* Adds the counting of an instruction's events, where it ends and goes to `next_ip`. */
void pebs_instrument(IRSB *block, const struct occurrence occurrences[TRACER_EVENT_COUNT],
                     IRExpr *condition, Addr ip, IRExpr *next_ip);

#endif
