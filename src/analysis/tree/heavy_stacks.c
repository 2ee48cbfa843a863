#include "analysis/tree/call_tally.h"

#include <pthread.h>

#define INDISPENSABLE UINT64_MAX

enum {
    POWERS = 64
};

struct heavy_stacks {
    pthread_mutex_t lock;
    struct tree_fold *fold; /* It has one worker, whose tally holds the stacks. */
    struct call_tally *kept;
    VEC(uint64_t) credits; /* For each node, the shortfall when it was added. */
    uint64_t shortfall;
    size_t limit;
    size_t full_count; /* It exceeds the limit if so many nodes cannot be dropped. */
    bool failed;
};

/* What decides whether a node is kept. */
struct standing {
    uint64_t weight;  /* It is no less than that of any callee. */
    uint64_t total;   /* The instructions of the node and its callees. */
    uint32_t height;  /* The height of the deepest stack above it. */
    uint32_t deepest; /* The callee that leads there, or 0. */
};

struct error *heavy_stacks_create(size_t limit, struct heavy_stacks **stacks)
{
    struct tree_fold *fold;
    TRY(tree_fold_create(1, &fold));
    *stacks = malloc(sizeof(**stacks));
    if (!*stacks) {
        tree_fold_destroy(fold);
        return error_no_memory();
    }
    **stacks = (struct heavy_stacks){PTHREAD_MUTEX_INITIALIZER, fold, tree_fold_tally(fold, 0),
                                     .limit = limit, .full_count = limit};
    return NULL;
}

void heavy_stacks_destroy(struct heavy_stacks *stacks)
{
    if (!stacks)
        return;
    tree_fold_destroy(stacks->fold);
    vec_deinit(&stacks->credits);
    free(stacks);
}

static void weigh(const struct heavy_stacks *stacks, struct standing *standings)
{
    for (uint32_t i = (uint32_t)stacks->kept->store.nodes.count; i--;) {
        const struct stored_node *node = &stacks->kept->store.nodes.items[i];
        struct standing *own = &standings[i];
        own->total += node->self.instructions;
        own->weight = MAX(own->weight, own->total + stacks->credits.items[i]);
        if (!node->function)
            continue;
        struct standing *caller = &standings[node->parent];
        caller->total += own->total;
        caller->weight = MAX(caller->weight, own->weight);
        if (own->height >= caller->height) {
            caller->height = own->height + 1;
            caller->deepest = i;
        }
    }
}

/* Returns a weight that at most half the limit of nodes exceed. */
static uint64_t next_shortfall(const struct heavy_stacks *stacks, const struct standing *standings)
{
    size_t counts[POWERS] = {0};
    for (size_t i = 0; i < stacks->kept->store.nodes.count; i++) {
        uint64_t excess = standings[i].weight - MIN(standings[i].weight, stacks->shortfall);
        counts[POWERS - 1 - __builtin_clzll(excess | 1)]++;
    }
    unsigned power = POWERS - 1;
    for (size_t above = counts[power]; power && above <= stacks->limit / 2; above += counts[power])
        power--;
    return stacks->shortfall + (2ULL << power) - 1;
}

/* Protects the bottom frames, since a top cannot take their cost, and each top's deepest stack. */
static void spare_indispensable(const struct call_tally *tally, struct standing *standings)
{
    for (size_t i = 0; i < tally->store.nodes.count; i++) {
        const struct stored_node *node = &tally->store.nodes.items[i];
        if (node->function && !tally->store.nodes.items[node->parent].function)
            standings[i].weight = INDISPENSABLE;
    }
    vec_for_each (origin, &tally->origins) {
        for (uint32_t i = standings[origin->node].deepest; i; i = standings[i].deepest)
            standings[i].weight = INDISPENSABLE;
    }
}

/* Copies the nodes that stay. `places` gets each node's new index, or that of its nearest
 * caller. */
static bool copy_heavy(struct heavy_stacks *stacks, const struct standing *standings,
                       uint32_t *places, struct node_store *heavy)
{
    for (size_t i = 0; i < stacks->kept->store.nodes.count; i++) {
        const struct stored_node *node = &stacks->kept->store.nodes.items[i];
        bool stays = !node->function || standings[i].weight > stacks->shortfall;
        if (!node->function)
            places[i] = node_store_add_top(heavy);
        else if (stays)
            places[i] = node_store_child(heavy, places[node->parent], node->function);
        else
            places[i] = places[node->parent];
        if (places[i] == NO_NODE)
            return false;
        node_store_charge(heavy, places[i], stays ? node->calls : 0, node->self);
        if (stays)
            stacks->credits.items[places[i]] = stacks->credits.items[i];
    }
    return true;
}

static bool drop_light(struct heavy_stacks *stacks)
{
    struct call_tally *kept = stacks->kept;
    struct standing *standings = calloc(kept->store.nodes.count, sizeof(*standings));
    uint32_t *places = calloc(kept->store.nodes.count, sizeof(*places));
    struct node_store heavy = {0};
    bool has_room = standings && places;
    if (has_room) {
        weigh(stacks, standings);
        stacks->shortfall = next_shortfall(stacks, standings);
        spare_indispensable(kept, standings);
        has_room = copy_heavy(stacks, standings, places, &heavy);
    }
    if (has_room) {
        vec_for_each (origin, &kept->origins)
            origin->node = places[origin->node];
        stacks->credits.count = heavy.nodes.count;
        stacks->full_count = MAX(stacks->limit, 2 * heavy.nodes.count);
    }
    node_store_deinit(&kept->store);
    kept->store = heavy;
    free(standings);
    free(places);
    return has_room;
}

static bool add_nodes(struct heavy_stacks *stacks, const struct call_tally *tally, uint32_t *places)
{
    struct node_store *store = &stacks->kept->store;
    vec_for_each (origin, &tally->origins) {
        places[origin->node] = call_tally_origin(stacks->kept, origin->thread, origin->root);
        if (places[origin->node] == NO_NODE)
            return false;
    }
    for (size_t i = 0; i < tally->store.nodes.count; i++) {
        const struct stored_node *node = &tally->store.nodes.items[i];
        if (node->function)
            places[i] = node_store_child(store, places[node->parent], node->function);
        if (places[i] == NO_NODE)
            return false;
        node_store_charge(store, places[i], node->calls, node->self);
    }
    while (stacks->credits.count < store->nodes.count) {
        if (!vec_push(&stacks->credits, stacks->shortfall))
            return false;
    }
    return store->nodes.count <= stacks->full_count || drop_light(stacks);
}

bool heavy_stacks_add(struct heavy_stacks *stacks, const struct call_tally *tally)
{
    uint32_t *places = calloc(tally->store.nodes.count + 1, sizeof(*places));
    pthread_mutex_lock(&stacks->lock);
    stacks->failed = stacks->failed || !places || !add_nodes(stacks, tally, places);
    bool is_added = !stacks->failed;
    pthread_mutex_unlock(&stacks->lock);
    free(places);
    return is_added;
}

bool heavy_stacks_add_links(struct heavy_stacks *stacks, const struct call_tally *tally)
{
    vec_for_each (link, &tally->links) {
        if (!vec_push(&stacks->kept->links, *link))
            return false;
    }
    return true;
}

uint64_t heavy_stacks_shortfall(const struct heavy_stacks *stacks)
{
    return stacks->shortfall;
}

struct error *heavy_stacks_finish(struct heavy_stacks *stacks, struct call_tree *tree)
{
    return tree_fold_finish(stacks->fold, tree);
}
