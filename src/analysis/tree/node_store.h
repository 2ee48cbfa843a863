/* A node store is a growing forest of call stacks, with the cost of each. All zeros is empty. */
#ifndef PTSCOPE_ANALYSIS_TREE_NODE_STORE_H
#define PTSCOPE_ANALYSIS_TREE_NODE_STORE_H

#include "analysis/tree/call_tree.h"
#include "base/map.h"

#define NO_NODE UINT32_MAX

/* A node comes after its parent. One at the top has neither a parent nor a function. */
struct stored_node {
    const struct function *function;
    uint32_t parent;
    uint64_t calls;
    struct cost self;
};

/* A slot of the hash table of children. A free slot has the key 0. */
struct node_slot {
    uint64_t key;
    uint32_t child;
};

struct node_store {
    VEC(struct stored_node) nodes;
    struct node_slot *slots;
    unsigned slot_bits;
};

/* These return NO_NODE if memory ran out. A store must have a top before it is asked for a child.
 */
uint32_t node_store_add_top(struct node_store *store);
uint32_t node_store_find_child(struct node_store *store, uint32_t parent,
                               const struct function *function);

/* The key is never 0. */
static inline uint64_t node_key(uint32_t parent, const struct function *function)
{
    return (uint64_t)(function->index + 1) << 32 | parent;
}

/* This is Fibonacci hashing. */
static inline size_t node_store_first_slot(const struct node_store *store, uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> (64 - store->slot_bits);
}

/* Does what node_store_find_child() does, with the common case inlined. */
static inline uint32_t node_store_child(struct node_store *store, uint32_t parent,
                                        const struct function *function)
{
    uint64_t key = node_key(parent, function);
    const struct node_slot *slot = &store->slots[node_store_first_slot(store, key)];
    return likely(slot->key == key) ? slot->child : node_store_find_child(store, parent, function);
}

static inline void node_store_charge(struct node_store *store, uint32_t node, uint64_t calls,
                                     struct cost self)
{
    struct stored_node *stored = &store->nodes.items[node];
    stored->calls += calls;
    stored->self = cost_plus(stored->self, self);
}

/* Where a walk goes from a node. Either may be NO_NODE. */
struct node_links {
    uint32_t first_child;
    uint32_t next_sibling;
};

/* Returns the links of every node, for the caller to free, or NULL if memory ran out. */
struct node_links *node_store_link(const struct node_store *store);

/*
 * Replaces the tree's nodes with the store's, in the order of `tops`, which must list every top.
 * Their threads are left NULL. False if memory ran out.
 */
MUST_USE bool node_store_lay_out(const struct node_store *store, const uint32_t *tops, size_t count,
                                 bool sorts, struct call_tree *tree);

void node_store_clear(struct node_store *store);
void node_store_deinit(struct node_store *store);

/* A tree builder adds up call trees and tallies into one call tree. All zeros is empty. A step that
 * fails sets `failed` and returns NO_NODE, which every later step accepts. */
struct tree_builder {
    struct node_store store;
    VEC(struct thread_top *) tops;
    struct map tops_by_hash;
    struct arena arena;
    bool failed;
};

uint32_t tree_builder_top(struct tree_builder *builder, const struct traced_thread *thread);
uint32_t tree_builder_child(struct tree_builder *builder, uint32_t parent,
                            const struct function *function);
void tree_builder_charge(struct tree_builder *builder, uint32_t node, uint64_t calls,
                         struct cost self);

/* Adds the builder's contents to the tree, and deinitialises the builder. */
MUST_USE struct error *tree_builder_finish(struct tree_builder *builder, struct call_tree *tree);

void tree_builder_deinit(struct tree_builder *builder);

#endif
