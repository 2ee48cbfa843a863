#include "image/rbtree.h"

enum {
    LEFT,
    RIGHT,
};

/* Node 0 is the black sentinel. Its parent is scratch, which a removal relies on. */
static struct rbtree_node *at(const struct rbtree *tree, uint32_t node)
{
    return &tree->nodes.items[node];
}

static bool side_of(const struct rbtree *tree, uint32_t node)
{
    return at(tree, at(tree, node)->parent)->child[LEFT] != node;
}

static void attach(struct rbtree *tree, uint32_t parent, bool side, uint32_t node)
{
    if (parent)
        at(tree, parent)->child[side] = node;
    else
        tree->root = node;
    at(tree, node)->parent = parent;
}

static void transplant(struct rbtree *tree, uint32_t old, uint32_t node)
{
    attach(tree, at(tree, old)->parent, side_of(tree, old), node);
}

/* Rotates a node above its parent, keeping the order of the keys. */
static void lift(struct rbtree *tree, uint32_t node)
{
    uint32_t parent = at(tree, node)->parent;
    bool side = side_of(tree, node);
    transplant(tree, parent, node);
    attach(tree, parent, side, at(tree, node)->child[!side]);
    attach(tree, node, !side, parent);
}

static void repair_double_red(struct rbtree *tree, uint32_t node)
{
    for (uint32_t parent; at(tree, parent = at(tree, node)->parent)->red;) {
        uint32_t grandparent = at(tree, parent)->parent;
        bool side = side_of(tree, parent);
        uint32_t uncle = at(tree, grandparent)->child[!side];

        at(tree, grandparent)->red = true;
        if (!at(tree, uncle)->red) {
            uint32_t middle = side_of(tree, node) == side ? parent : node;
            if (middle == node)
                lift(tree, middle);
            lift(tree, middle);
            at(tree, middle)->red = false;
            break;
        }
        at(tree, parent)->red = at(tree, uncle)->red = false;
        node = grandparent;
    }
    at(tree, tree->root)->red = false;
}

uint32_t rbtree_insert(struct rbtree *tree, uint64_t key)
{
    if (!tree->nodes.count && !vec_push(&tree->nodes, (struct rbtree_node){0}))
        return 0;
    if (tree->nodes.count > UINT32_MAX ||
        !vec_push(&tree->nodes, (struct rbtree_node){.key = key, .red = true}))
        return 0;

    /* Keys mostly come in order, and the greatest needs no search for its place. */
    uint32_t node = (uint32_t)(tree->nodes.count - 1), parent = 0;
    bool follows_last = tree->last && key >= at(tree, tree->last)->key;
    bool side = LEFT, is_last = true;
    for (uint32_t next = follows_last ? tree->last : tree->root; next;
         next = at(tree, next)->child[side]) {
        parent = next;
        side = key >= at(tree, next)->key;
        is_last &= side;
    }
    tree->last = is_last ? node : tree->last;
    attach(tree, parent, side, node);
    repair_double_red(tree, node);
    return node;
}

/* The paths through `node`, which may be the sentinel, are one black node short. */
static void repair_missing_black(struct rbtree *tree, uint32_t node)
{
    while (node != tree->root && !at(tree, node)->red) {
        uint32_t parent = at(tree, node)->parent;
        bool side = side_of(tree, node);
        uint32_t sibling = at(tree, parent)->child[!side];
        if (at(tree, sibling)->red) {
            at(tree, sibling)->red = false;
            at(tree, parent)->red = true;
            lift(tree, sibling);
            sibling = at(tree, parent)->child[!side];
        }

        uint32_t near = at(tree, sibling)->child[side];
        uint32_t far = at(tree, sibling)->child[!side];
        if (!at(tree, near)->red && !at(tree, far)->red) {
            at(tree, sibling)->red = true;
            node = parent;
            continue;
        }
        if (!at(tree, far)->red) {
            lift(tree, near);
            far = sibling;
            sibling = near;
        }
        at(tree, sibling)->red = at(tree, parent)->red;
        at(tree, parent)->red = at(tree, far)->red = false;
        lift(tree, sibling);
        return;
    }
    at(tree, node)->red = false;
}

static uint32_t leftmost(const struct rbtree *tree, uint32_t node)
{
    while (at(tree, node)->child[LEFT])
        node = at(tree, node)->child[LEFT];
    return node;
}

void rbtree_remove(struct rbtree *tree, uint32_t node)
{
    /* A node with two children is replaced by its successor, whose place is the one that goes. */
    const struct rbtree_node *old = at(tree, node);
    uint32_t gone =
        old->child[LEFT] && old->child[RIGHT] ? leftmost(tree, old->child[RIGHT]) : node;
    uint32_t orphan = at(tree, gone)->child[!at(tree, gone)->child[LEFT]];
    bool was_red = at(tree, gone)->red;

    tree->last = node == tree->last ? 0 : tree->last;
    transplant(tree, gone, orphan);
    if (gone != node) {
        transplant(tree, node, gone);
        at(tree, gone)->red = old->red;
        attach(tree, gone, LEFT, old->child[LEFT]);
        attach(tree, gone, RIGHT, old->child[RIGHT]);
    }
    if (!was_red)
        repair_missing_black(tree, orphan);
}

uint32_t rbtree_first(const struct rbtree *tree)
{
    return tree->root ? leftmost(tree, tree->root) : 0;
}

uint32_t rbtree_next(const struct rbtree *tree, uint32_t node)
{
    if (at(tree, node)->child[RIGHT])
        return leftmost(tree, at(tree, node)->child[RIGHT]);
    while (at(tree, node)->parent && side_of(tree, node) == RIGHT)
        node = at(tree, node)->parent;
    return at(tree, node)->parent;
}

void rbtree_deinit(struct rbtree *tree)
{
    vec_deinit(&tree->nodes);
    tree->root = tree->last = 0;
}
