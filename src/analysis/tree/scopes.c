/* Turns a tree that has scopes into one of the source's functions, or one of the compiled ones. */
#include <assert.h>

#include "analysis/tree/node_store.h"

/* Returns the node for a scope's innermost function, below those that it was inlined through. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_INLINED_DEPTH bounds it */
static uint32_t find_inlined(struct node_store *store, uint32_t host, const struct function *scope)
{
    uint32_t outer = scope->outer == scope->host ? host : find_inlined(store, host, scope->outer);
    return outer == NO_NODE ? NO_NODE : node_store_child(store, outer, scope->source);
}

/* Some of a tree's threads, each with all its nodes. */
struct node_range {
    const struct call_node *nodes;
    uint32_t first; /* The index in the tree of the first of `nodes`. */
    size_t count;
};

static bool copy_nodes(struct node_range range, bool keeps_inlined, uint32_t *places,
                       uint32_t *tops, struct node_store *store, size_t *top_count)
{
    for (uint32_t i = 0; i < range.count; i++) {
        const struct call_node *node = &range.nodes[i];
        uint32_t parent = places[node->parent - range.first];
        bool is_scope = node->function && node->function->host;
        assert(!node->function || store->slots); /* A tree starts with a thread's node. */
        if (!node->function)
            places[i] = tops[(*top_count)++] = node_store_add_top(store);
        else if (!is_scope)
            places[i] = node_store_child(store, parent, node->function);
        else
            places[i] = keeps_inlined ? find_inlined(store, parent, node->function) : parent;
        if (places[i] == NO_NODE)
            return false;

        struct cost self = node->self;
        self.fine_time = is_scope ? self.fine_time : 0;
        node_store_charge(store, places[i], node->calls, self);
        store->nodes.items[parent].self.fine_time -= self.fine_time;
    }
    return true;
}

static bool resolve(struct node_range range, bool keeps_inlined, bool sorts,
                    struct call_tree *resolved)
{
    struct node_store store = {0};
    size_t top_count = 0;
    uint32_t *places = calloc(2 * range.count + 1, sizeof(*places));
    uint32_t *tops = places ? places + range.count : NULL;
    bool is_made = places && copy_nodes(range, keeps_inlined, places, tops, &store, &top_count) &&
                   node_store_lay_out(&store, tops, top_count, sorts, resolved);
    for (uint32_t i = 0, top = 0; is_made && i < resolved->nodes.count; i++) {
        struct call_node *node = &resolved->nodes.items[i];
        node->thread =
            node->function ? resolved->nodes.items[node->parent].thread : range.nodes[top].thread;
        top = node->function ? top : range.nodes[top].end - range.first;
    }
    node_store_deinit(&store);
    free(places);
    return is_made;
}

/* Such a tree is only flattened, so its callees need no order. */
bool call_tree_resolve_scopes(const struct call_tree *tree, uint32_t top, bool keeps_inlined,
                              struct call_tree *resolved)
{
    const struct call_node *nodes = &tree->nodes.items[top];
    return resolve((struct node_range){nodes, top, nodes->end - top}, keeps_inlined, false,
                   resolved);
}

/* Each scope takes its whole nanoseconds from what its function has left, so the sum stays. */
static void round_scopes(struct call_tree *tree)
{
    vec_for_each (node, &tree->nodes) {
        if (!node->function || !node->function->host)
            continue;
        struct cost *host = &tree->nodes.items[node->parent].self;
        uint64_t time = MIN(node->self.fine_time / FINE_TIME_UNIT, host->busy);
        node->self.busy += time;
        node->self.time += time;
        node->self.fine_time = 0;
        host->busy -= time;
        host->time -= time;
    }
}

struct error *call_tree_show_inlined(struct call_tree *tree)
{
    struct call_tree resolved = {0};
    round_scopes(tree);
    bool is_made = resolve((struct node_range){tree->nodes.items, 0, tree->nodes.count}, true, true,
                           &resolved);
    vec_deinit(&tree->nodes);
    tree->nodes = resolved.nodes;
    TRY_ALLOC(is_made);
    return NULL;
}
