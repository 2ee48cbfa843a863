/*
 * What the source pane shows: how often each instruction ran, in the whole trace or during one
 * call, and the instructions of one function with the lines of that function that they belong to.
 */
#ifndef PTSCOPE_VIEW_MODEL_CODE_H
#define PTSCOPE_VIEW_MODEL_CODE_H

#include "analysis/annotate/annotation.h"
#include "view/model/call_sites.h"
#include "view/model/window.h"

/* All zeros is empty. */
struct code_counts {
    struct counts counts;
    VEC(const struct function *) scopes; /* For each of its instructions, the scope or NULL. */
    call_sites sites;
};

/* A call, as a window has described it to the page. */
struct call_key {
    const struct timeline_lane *lane;
    const struct function *function;
    uint64_t begin; /* The times of its two instants. */
    uint64_t end;
    uint64_t instructions;
    double shift; /* Of several calls that are alike, the one drawn this far from its tick. */
};

/*
 * Decodes the trace, and counts all that ran during a call or, if that is NULL, in the whole trace.
 * Fails with EINVAL if there is no such call. Deinitialise the counts even after a failure.
 */
MUST_USE struct error *code_counts_init(const struct overview *overview,
                                        const struct call_key *call,
                                        struct interruption interruption,
                                        struct code_counts *counts);

void code_counts_deinit(struct code_counts *counts);

struct code_row {
    const struct listing *host;
    const struct listed_instruction *instruction;
    const struct function *callee; /* The inlined callee that it belongs to, or NULL. */
    struct source_line line;       /* Its own line, or that of the call to that callee. */
};

/* An inlined function has code in each function that it was inlined into. */
struct code_listing {
    VEC(struct listing) hosts; /* The one in which most of it ran comes first. */
    size_t hosts_left_out;
    VEC(struct code_row) rows; /* By host, and then as in its listing. */
};

/* It has no rows if the function's code is not known. Deinitialise it even after a failure. */
MUST_USE struct error *code_listing_init(const struct overview *overview,
                                         const struct code_counts *counts,
                                         const struct function *function,
                                         struct code_listing *listing);

void code_listing_deinit(struct code_listing *listing);

#endif
