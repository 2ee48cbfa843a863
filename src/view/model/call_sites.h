/*
 * What the calls that each instruction made have cost, with all that ran in them. The source pane
 * needs this to show on which of its lines a function waited for its callees.
 */
#ifndef PTSCOPE_VIEW_MODEL_CALL_SITES_H
#define PTSCOPE_VIEW_MODEL_CALL_SITES_H

#include "analysis/counts/counts.h"
#include "view/model/sketch.h"

/* A call that lies inside another from the same instruction is not counted again. */
struct call_site {
    const struct module *module;
    uint64_t end; /* The offset after the call instruction. */
    uint64_t instructions;
    uint64_t time; /* Wall time, without the tracer's pauses. */

    /* The function in which one call spent most, and what that was. Stubs are passed over. */
    const struct function *callee;
    struct cost longest;
    bool has_other_callees;
};

typedef VEC(struct call_site) call_sites;

/*
 * Makes a pass, and adds up the calls that lie inside `outer` or, if that is NULL, all of them.
 * If there is a `fold`, it gets every batch of that pass.
 */
MUST_USE struct error *call_sites_collect(const struct recording *recording,
                                          const struct pass_options *options,
                                          const struct span *outer, struct counts_fold *fold,
                                          call_sites *sites);

/* Returns the site of the instruction that ends at an offset, or NULL if it made no call. */
const struct call_site *call_sites_find(const call_sites *sites, const struct module *module,
                                        uint64_t end);

#endif
