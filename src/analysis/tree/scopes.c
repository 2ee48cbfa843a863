/* Turns a tree that has scopes into one of the source's functions. */
#include <assert.h>

#include "analysis/tree/node_store.h"

/* Returns the node for a scope's innermost function, below those that it was inlined through. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_INLINED_DEPTH bounds it */
static uint32_t find_inlined(struct node_store *store, uint32_t host, const struct function *scope)
{
    uint32_t outer = scope->outer == scope->host ? host : find_inlined(store, host, scope->outer);
    return outer == NO_NODE ? NO_NODE : node_store_child(store, outer, scope->source);
}

static bool copy_nodes(const struct call_tree *tree, uint32_t *places, uint32_t *tops,
                       struct node_store *store, size_t *top_count)
{
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        const struct function *function = node->function;
        uint32_t parent = places[node->parent];
        assert(!function || store->slots); /* A tree starts with a thread's node. */
        if (!function)
            places[i] = tops[(*top_count)++] = node_store_add_top(store);
        else if (function->host)
            places[i] = find_inlined(store, parent, function);
        else
            places[i] = node_store_child(store, parent, function);
        if (places[i] == NO_NODE)
            return false;

        struct cost self = node->self;
        self.fine_time = 0;
        node_store_charge(store, places[i], node->calls, self);
    }
    return true;
}

static bool resolve(const struct call_tree *tree, struct call_tree *resolved)
{
    struct node_store store = {0};
    size_t top_count = 0;
    uint32_t *places = calloc(2 * tree->nodes.count + 1, sizeof(*places));
    uint32_t *tops = places ? places + tree->nodes.count : NULL;
    bool is_made = places && copy_nodes(tree, places, tops, &store, &top_count) &&
                   node_store_lay_out(&store, tops, top_count, true, resolved);
    for (uint32_t i = 0, top = 0; is_made && i < resolved->nodes.count; i++) {
        struct call_node *node = &resolved->nodes.items[i];
        node->thread = node->function ? resolved->nodes.items[node->parent].thread
                                      : tree->nodes.items[top].thread;
        top = node->function ? top : tree->nodes.items[top].end;
    }
    node_store_deinit(&store);
    free(places);
    return is_made;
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
    bool is_made = resolve(tree, &resolved);
    vec_deinit(&tree->nodes);
    tree->nodes = resolved.nodes;
    TRY_ALLOC(is_made);
    return NULL;
}
