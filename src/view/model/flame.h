/* The flame graph: the call tree, with the threads of one name added up. */
#ifndef PTSCOPE_VIEW_MODEL_FLAME_H
#define PTSCOPE_VIEW_MODEL_FLAME_H

#include "analysis/tree/call_tree.h"

struct flame_node {
    const struct function *function; /* NULL at depth 0 */
    const char *thread_name;         /* only at depth 0 */
    uint32_t depth;
    uint64_t calls;
    uint64_t instructions; /* with its callees', as is the time */
    uint64_t busy;
};

/* In preorder. */
struct flame {
    VEC(struct flame_node) nodes;
    struct arena names;
    uint64_t threshold; /* the nodes with fewer instructions are left out */
};

/* Keeps at most `limit` nodes: those with the most instructions. `flame` starts with no nodes. */
MUST_USE struct error *flame_build(const struct call_tree *tree, size_t limit, struct flame *flame);

/* The flame's own threshold, or a higher one that no more than `limit` nodes reach. */
uint64_t flame_threshold(const struct flame *flame, size_t limit);

void flame_deinit(struct flame *flame);

#endif
