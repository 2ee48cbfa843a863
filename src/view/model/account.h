/* An account: what each function and each stack cost, for the page's table and flame graph. */
#ifndef PTSCOPE_VIEW_MODEL_ACCOUNT_H
#define PTSCOPE_VIEW_MODEL_ACCOUNT_H

#include "analysis/profile/profile.h"
#include "view/model/flame.h"

/* Start with `max_stacks` set, and the rest zero. */
struct account {
    size_t max_stacks; /* that are held during the pass; see heavy_stacks.h */
    struct cost whole;
    struct profile_functions functions; /* the costliest first; always exact */
    struct flame flame;
    uint64_t shortfall; /* in instructions, of each node of the flame graph */
};

/*
 * `also` is as profile_add_recording() takes it. `tree` gets the stacks that the flame graph is
 * made of, and must be deinitialised even if this fails.
 */
MUST_USE struct error *account_add_recording(struct account *account,
                                             const struct recording *recording,
                                             const struct pass_options *options,
                                             const struct visitor *also, struct pass_totals *totals,
                                             struct call_tree *tree);

void account_deinit(struct account *account);

#endif
