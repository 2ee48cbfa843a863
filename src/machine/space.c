/* A persistent AVL tree of disjoint mappings. Every change is built from join(). */
#include "machine/space.h"

#include "machine/space_history.h"

enum side {
    BELOW,
    ABOVE,
};

struct space {
    const struct space *child[2];
    const struct mapping *mapping;
    int height;
};

/* If memory runs out during an edit, it still ends with a well-formed tree, which is discarded. */
struct edit {
    struct arena *arena;
    bool failed;
};

const struct mapping *space_find(const struct space *space, uint64_t address)
{
    while (space) {
        const struct mapping *mapping = space->mapping;
        if (address >= mapping->start && address < mapping->end)
            return mapping->dso ? mapping : NULL;
        space = space->child[address >= mapping->start];
    }
    return NULL;
}

const struct mapping *space_find_next(const struct space *space, uint64_t address)
{
    for (;;) {
        const struct mapping *next = NULL;
        for (const struct space *node = space; node;) {
            bool is_candidate = node->mapping->start >= address;
            next = is_candidate ? node->mapping : next;
            node = node->child[is_candidate ? BELOW : ABOVE];
        }
        if (!next || next->dso)
            return next;
        address = next->end;
    }
}

const struct mapping *space_first(const struct space *space)
{
    while (space && space->child[BELOW])
        space = space->child[BELOW];
    return space && space->mapping->dso ? space->mapping : NULL;
}

struct code_bytes mapping_code(const struct mapping *mapping, uint64_t address)
{
    if (mapping->patch.data)
        return code_bytes_skip(mapping->patch, address - mapping->start);
    return dso_code(mapping->dso, mapping_offset(mapping, address));
}

static int height(const struct space *tree)
{
    return tree ? tree->height : 0;
}

/* Makes a node with `near` on one side and `far` on the other. */
static const struct space *make(struct edit *edit, enum side side, const struct space *near,
                                const struct mapping *mapping, const struct space *far)
{
    struct space *node = mapping ? arena_alloc(edit->arena, sizeof(*node)) : NULL;
    if (!node) {
        edit->failed = true;
        return NULL;
    }
    node->child[side] = near;
    node->child[!side] = far;
    node->mapping = mapping;
    node->height = MAX(height(near), height(far)) + 1;
    return node;
}

/* Works as make() does, where `near` may be taller than `far` by two. */
static const struct space *balance(struct edit *edit, enum side side, const struct space *near,
                                   const struct mapping *mapping, const struct space *far)
{
    if (!near || height(near) <= height(far) + 1)
        return make(edit, side, near, mapping, far);

    const struct space *outer = near->child[side];
    const struct space *inner = near->child[!side];
    if (!inner || height(inner) <= height(outer))
        return make(edit, side, outer, near->mapping, make(edit, side, inner, mapping, far));
    return make(edit, side, make(edit, side, outer, near->mapping, inner->child[side]),
                inner->mapping, make(edit, side, inner->child[!side], mapping, far));
}

/* Returns the part of a mapping that lies on one side of an address inside it. */
static const struct mapping *cut(struct edit *edit, const struct mapping *mapping, enum side side,
                                 uint64_t address)
{
    struct mapping part = *mapping;
    if (side == BELOW) {
        part.end = address;
    } else {
        part.start = address;
        part.offset = mapping_offset(mapping, address);
        part.patch = code_bytes_skip(mapping->patch, address - mapping->start);
    }
    return arena_copy(edit->arena, &part, sizeof(part));
}

/* NOLINTBEGIN(misc-no-recursion): each call descends a level of a balanced tree */

/* Works as make() does, for trees of any heights. */
static const struct space *join(struct edit *edit, enum side side, const struct space *near,
                                const struct mapping *mapping, const struct space *far)
{
    if (far && height(far) > height(near) + 1)
        return balance(edit, side, join(edit, side, near, mapping, far->child[side]), far->mapping,
                       far->child[!side]);
    if (height(near) > height(far) + 1)
        return join(edit, !side, far, mapping, near);
    return make(edit, side, near, mapping, far);
}

/* Returns the part of the tree that lies on one side of an address. */
static const struct space *keep(struct edit *edit, const struct space *tree, enum side side,
                                uint64_t address)
{
    if (!tree)
        return NULL;
    const struct mapping *mapping = tree->mapping;
    const struct space *near = tree->child[side];
    if (mapping->start < address && address < mapping->end)
        return join(edit, side, near, cut(edit, mapping, side, address), NULL);
    if ((mapping->start >= address) != (side == ABOVE))
        return keep(edit, near, side, address);
    return join(edit, side, near, mapping, keep(edit, tree->child[!side], side, address));
}

static const struct space *overlay(struct edit *edit, const struct space *tree,
                                   const struct mapping *mapping)
{
    if (tree && (mapping->end <= tree->mapping->start || mapping->start >= tree->mapping->end)) {
        enum side side = mapping->start >= tree->mapping->end ? ABOVE : BELOW;
        return join(edit, side, overlay(edit, tree->child[side], mapping), tree->mapping,
                    tree->child[!side]);
    }
    return join(edit, BELOW, keep(edit, tree, BELOW, mapping->start), mapping,
                keep(edit, tree, ABOVE, mapping->end));
}

/* NOLINTEND(misc-no-recursion) */

struct error *space_overlay(struct arena *arena, struct mapping mapping, const struct space **space)
{
    if (mapping.start >= mapping.end)
        return NULL;
    const struct mapping *copy = arena_copy(arena, &mapping, sizeof(mapping));
    TRY_ALLOC(copy);

    struct edit edit = {.arena = arena};
    const struct space *result = overlay(&edit, *space, copy);
    if (edit.failed)
        return error_no_memory();
    *space = result;
    return NULL;
}
