/* A profile's edges in order, each with the instruction that made its calls. */
#ifndef PTSCOPE_EXPORT_CALL_GRAPH_H
#define PTSCOPE_EXPORT_CALL_GRAPH_H

#include "export/export.h"

struct call_edge {
    const struct function *caller;
    const struct function *callee;
    uint64_t calls;
    /* A recursive call adds nothing, so the edges into a function add up to its total. */
    struct cost cost;
    /* The instruction that made all the calls, or NULL if there is no single one. */
    const struct instruction_count *site;
};

struct call_graph {
    VEC(struct call_edge) edges; /* by caller, then by callee */
    struct cost *selves;         /* each function's own, by its index */
};

/* The graph must be deinitialised even if this fails. */
MUST_USE struct error *call_graph_init(const struct counted *counted, struct call_graph *graph);

const struct call_edge *call_graph_callees(const struct call_graph *graph,
                                           const struct function *caller, size_t *count);

void call_graph_deinit(struct call_graph *graph);

#endif
