/* Adds up call trees and tallies into one call tree. All zeros is an empty builder. */
#ifndef PTSCOPE_ANALYSIS_TREE_TREE_BUILDER_H
#define PTSCOPE_ANALYSIS_TREE_TREE_BUILDER_H

#include "analysis/tree/node_store.h"
#include "base/map.h"

/* A step that fails sets `failed` and returns NO_NODE, which every step accepts. */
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
