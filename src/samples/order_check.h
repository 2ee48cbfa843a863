/*
 * Finds out whether the samples of a pass have depended on the order among its streams.
 *
 * That order is exact only if every new time has a mark, which makes a trace with CYC packets much
 * slower to decode and to merge. Without those marks, the flow is still in order by epoch, and the
 * steps by time. That is enough unless two streams change one thread's stack in the same epoch, or
 * meet one missing binary at the same time. All zeros is a check that has seen nothing.
 */
#ifndef PTSCOPE_SAMPLES_ORDER_CHECK_H
#define PTSCOPE_SAMPLES_ORDER_CHECK_H

#include "base/map.h"
#include "pipeline/pipeline.h"

struct order_check {
    struct map threads; /* Where each stack last changed. */
    struct map dsos; /* Where each binary had its first sample without code, and its first error. */
    struct arena arena;
    bool has_mattered;
};

/* Takes each list in order. */
MUST_USE struct error *order_check_stacks(struct order_check *check,
                                          const struct recording *recording,
                                          const struct slice_list *list);

/* Takes each step that lacks a binary's code, in order. */
MUST_USE struct error *order_check_missing(struct order_check *check, const struct dso *dso,
                                           uint32_t stream, const struct mark *mark);

void order_check_deinit(struct order_check *check);

#endif
