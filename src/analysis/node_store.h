/* A forest of call stacks that grows, with the cost of each. All zeros is an empty one. */
#ifndef PTSCOPE_ANALYSIS_NODE_STORE_H
#define PTSCOPE_ANALYSIS_NODE_STORE_H

#include "analysis/call_tree.h"

#define NO_NODE UINT32_MAX

/* A node comes after its parent. One at the top has neither a parent nor a function. */
struct stored_node {
    const struct function *function;
    uint32_t parent;
    uint32_t last_child; /* that was asked for, or 0 */
    uint64_t calls;
    struct cost self;
};

struct node_store {
    VEC(struct stored_node) nodes;
    uint32_t *slots; /* by parent and function; 0 is free */
    size_t slot_count;
};

/* These return NO_NODE if memory ran out. */
uint32_t node_store_add_top(struct node_store *store);
uint32_t node_store_find_child(struct node_store *store, uint32_t parent,
                               const struct function *function);

/* The same, but quick where a function calls what it called last. */
static inline uint32_t node_store_child(struct node_store *store, uint32_t parent,
                                        const struct function *function)
{
    uint32_t last = store->nodes.items[parent].last_child;
    return store->nodes.items[last].function == function
               ? last
               : node_store_find_child(store, parent, function);
}

/*
 * Replaces the tree's nodes with the store's, in the order of `tops`, which must list every top.
 * Their threads are left NULL. False if memory ran out.
 */
MUST_USE bool node_store_lay_out(const struct node_store *store, const uint32_t *tops, size_t count,
                                 bool sorts, struct call_tree *tree);

void node_store_clear(struct node_store *store);
void node_store_deinit(struct node_store *store);

#endif
