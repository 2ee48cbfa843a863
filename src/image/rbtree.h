/*
 * The textbook red-black tree (Cormen et al., "Introduction to Algorithms"), held in one array.
 *
 * Nodes are numbered from 1 in order of insertion, so a caller keeps its data in a parallel array;
 * 0 is no node. Equal keys stay in order of insertion. All zeros is an empty tree.
 */
#ifndef PTSCOPE_IMAGE_RBTREE_H
#define PTSCOPE_IMAGE_RBTREE_H

#include <stdint.h>

#include "base/vec.h"

struct rbtree_node {
    uint64_t key;
    uint32_t child[2]; /* lower keys, then the others */
    uint32_t parent;
    bool red;
};

struct rbtree {
    VEC(struct rbtree_node) nodes;
    uint32_t root;
    uint32_t last; /* the node that comes last in order, or 0 if that is not known */
};

/* Returns the new node, or 0 if memory ran out. */
MUST_USE uint32_t rbtree_insert(struct rbtree *tree, uint64_t key);

void rbtree_remove(struct rbtree *tree, uint32_t node);

uint32_t rbtree_first(const struct rbtree *tree);
uint32_t rbtree_next(const struct rbtree *tree, uint32_t node);

void rbtree_deinit(struct rbtree *tree);

#endif
