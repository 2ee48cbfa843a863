#include "analysis/tree/call_tally.h"

#include <assert.h>
#include <pthread.h>

#include "base/order.h"

enum {
    SKETCH_ROWS = 3,
    COUNTERS_PER_STACK = 4, /* A row has so many counters for each stack of the limit. */
};

/* The functions of a stack, from the bottom up. */
struct function_list {
    VEC(const struct function *) functions;
    uint32_t height;
};

struct heavy_stacks {
    pthread_mutex_t lock;
    struct tree_fold *fold; /* It has one worker, whose tally holds the stacks. */
    struct call_tally *kept;
    size_t limit;
    uint64_t *sketch;   /* Its rows, one after another. NULL until the limit is passed. */
    uint64_t threshold; /* The least estimate that is kept. It is 0 in the first pass. */
    struct map deepest; /* Maps the node of an origin in `kept` to a struct function_list. */
    struct arena arena;
    bool failed;
};

/* What is worked out for each node of a tally. */
struct node_facts {
    uint64_t hash;    /* That of its origin and its functions, and so the same in every run. */
    uint64_t total;   /* The instructions of the node and its callees. */
    uint32_t height;  /* The height of the deepest stack above it. */
    uint32_t deepest; /* The callee that leads there. */
    uint32_t place;   /* Its node in `kept`, or else that of its nearest caller. */
    bool is_kept;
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
                                     .limit = limit};
    return NULL;
}

void heavy_stacks_destroy(struct heavy_stacks *stacks)
{
    if (!stacks)
        return;
    tree_fold_destroy(stacks->fold);
    free(stacks->sketch);
    for (size_t i = 0; i < stacks->deepest.capacity; i++) {
        struct function_list *path = stacks->deepest.slots[i].value;
        if (path)
            vec_deinit(&path->functions);
    }
    map_deinit(&stacks->deepest);
    arena_deinit(&stacks->arena);
    free(stacks);
}

/* A function's index would not do, since it depends on which worker met it first. */
static uint64_t hash_of(uint64_t caller, const struct function *function)
{
    return hash_u64(caller + function->entry + function->depth +
                    hash_bytes(function->plain_name, strlen(function->plain_name)));
}

/* Returns the scope around a scope, or NULL if that is the host or this is no scope. */
static const struct function *outer_scope(const struct function *function)
{
    return function && function->depth > 1 ? function->outer : NULL;
}

/* Returns an array with an entry for each node, or NULL if memory ran out. */
static struct node_facts *find_facts(const struct call_tally *tally)
{
    const struct stored_node *nodes = tally->store.nodes.items;
    struct node_facts *facts = calloc(tally->store.nodes.count + 1, sizeof(*facts));
    if (!facts)
        return NULL;
    vec_for_each (origin, &tally->origins)
        facts[origin->node].hash = hash_u64(hash_u64(origin->thread->key) + origin->root);
    for (size_t i = 0; i < tally->store.nodes.count; i++) {
        if (nodes[i].function)
            facts[i].hash = hash_of(facts[nodes[i].parent].hash, nodes[i].function);
    }
    for (uint32_t i = (uint32_t)tally->store.nodes.count; i--;) {
        facts[i].total += nodes[i].self.instructions;
        if (!nodes[i].function)
            continue;
        struct node_facts *caller = &facts[nodes[i].parent];
        caller->total += facts[i].total;
        /* A scope stands for as many frames as it has inlined functions. */
        uint32_t height = facts[i].height + MAX(nodes[i].function->depth, 1);
        if (height > caller->height) {
            caller->height = height;
            caller->deepest = i;
        }
    }
    return facts;
}

static size_t sketch_width(const struct heavy_stacks *stacks)
{
    return stacks->limit * COUNTERS_PER_STACK;
}

static uint64_t *counter_of(const struct heavy_stacks *stacks, unsigned row, uint64_t hash)
{
    size_t width = sketch_width(stacks);
    return &stacks->sketch[row * width + hash_u64(hash + row) % width];
}

static void add_to_counters(struct heavy_stacks *stacks, uint64_t hash, uint64_t total)
{
    for (unsigned row = 0; row < SKETCH_ROWS; row++)
        *counter_of(stacks, row, hash) += total;
}

/* The scopes of a function are siblings here, but each is also a part of those around it. */
static void add_to_sketch(struct heavy_stacks *stacks, const struct call_tally *tally,
                          const struct node_facts *facts)
{
    for (size_t i = 0; i < tally->store.nodes.count; i++) {
        const struct stored_node *node = &tally->store.nodes.items[i];
        add_to_counters(stacks, facts[i].hash, facts[i].total);
        for (const struct function *scope = outer_scope(node->function); scope;
             scope = outer_scope(scope))
            add_to_counters(stacks, hash_of(facts[node->parent].hash, scope), facts[i].total);
    }
}

static bool may_be_heavy(const struct heavy_stacks *stacks, uint64_t hash)
{
    for (unsigned row = 0; row < SKETCH_ROWS; row++) {
        if (*counter_of(stacks, row, hash) < stacks->threshold)
            return false;
    }
    return true;
}

/* Returns a node's function if it is heavy, or else a heavy scope around it, or else NULL. */
static const struct function *function_to_keep(const struct heavy_stacks *stacks,
                                               const struct stored_node *node,
                                               const struct stored_node *nodes,
                                               const struct node_facts *caller)
{
    const struct function *function = node->function;
    /* A bottom frame always stays, since it has no caller to take its cost. */
    if (!nodes[node->parent].function || (caller->is_kept && !stacks->sketch))
        return function;
    while (caller->is_kept && function && !may_be_heavy(stacks, hash_of(caller->hash, function)))
        function = outer_scope(function);
    return caller->is_kept ? function : NULL;
}

/* This and the next three return false if memory ran out. */
static bool keep_heavy(struct heavy_stacks *stacks, const struct call_tally *tally,
                       struct node_facts *facts)
{
    const struct stored_node *nodes = tally->store.nodes.items;
    vec_for_each (origin, &tally->origins) {
        facts[origin->node].place = call_tally_origin(stacks->kept, origin->thread, origin->root);
        if (facts[origin->node].place == NO_NODE)
            return false;
    }
    for (size_t i = 0; i < tally->store.nodes.count; i++) {
        if (!nodes[i].function)
            continue;
        const struct node_facts *caller = &facts[nodes[i].parent];
        const struct function *kept = function_to_keep(stacks, &nodes[i], nodes, caller);
        facts[i].is_kept = kept == nodes[i].function;
        facts[i].place =
            kept ? node_store_child(&stacks->kept->store, caller->place, kept) : caller->place;
        if (facts[i].place == NO_NODE)
            return false;
        /* Only a scope that is kept takes time from its host. */
        struct cost self = nodes[i].self;
        self.fine_time = kept ? self.fine_time : 0;
        node_store_charge(&stacks->kept->store, facts[i].place,
                          facts[i].is_kept ? nodes[i].calls : 0, self);
    }
    return true;
}

static bool keep_deepest(struct heavy_stacks *stacks, const struct call_tally *tally,
                         const struct node_facts *facts)
{
    vec_for_each (origin, &tally->origins) {
        const struct node_facts *node = &facts[origin->node];
        struct function_list *path =
            map_get_or_add(&stacks->deepest, node->place, &stacks->arena, sizeof(*path));
        if (!path)
            return false;
        if (node->height <= path->height)
            continue;
        path->height = node->height;
        for (path->functions.count = 0; node->height; node = &facts[node->deepest]) {
            if (!vec_push(&path->functions, tally->store.nodes.items[node->deepest].function))
                return false;
        }
    }
    return true;
}

static bool start_sketch(struct heavy_stacks *stacks)
{
    stacks->sketch = calloc(SKETCH_ROWS * sketch_width(stacks), sizeof(*stacks->sketch));
    struct node_facts *facts = stacks->sketch ? find_facts(stacks->kept) : NULL;
    if (!facts)
        return false;
    add_to_sketch(stacks, stacks->kept, facts);
    call_tally_drop_stacks(stacks->kept);
    free(facts);
    return true;
}

static bool add_nodes(struct heavy_stacks *stacks, const struct call_tally *tally,
                      struct node_facts *facts)
{
    if (stacks->threshold)
        return keep_heavy(stacks, tally, facts) && keep_deepest(stacks, tally, facts);
    if (stacks->sketch) {
        add_to_sketch(stacks, tally, facts);
        return true;
    }
    return keep_heavy(stacks, tally, facts) &&
           (stacks->kept->store.nodes.count <= stacks->limit || start_sketch(stacks));
}

bool heavy_stacks_add(struct heavy_stacks *stacks, const struct call_tally *tally)
{
    struct node_facts *facts = find_facts(tally);
    pthread_mutex_lock(&stacks->lock);
    stacks->failed = stacks->failed || !facts || !add_nodes(stacks, tally, facts);
    bool is_added = !stacks->failed;
    pthread_mutex_unlock(&stacks->lock);
    free(facts);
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

/* Counts the counters that reach a value, in an average row. */
static size_t count_reaching(const struct heavy_stacks *stacks, uint64_t value)
{
    size_t count = 0;
    for (size_t i = 0; i < SKETCH_ROWS * sketch_width(stacks); i++)
        count += stacks->sketch[i] >= value;
    return count / SKETCH_ROWS;
}

bool heavy_stacks_start_second_pass(struct heavy_stacks *stacks)
{
    assert(!stacks->threshold);
    if (!stacks->sketch)
        return false;
    stacks->kept->links.count = 0;
    stacks->threshold = 1ULL << PARTITION_POINT(
                            power, 63, count_reaching(stacks, 1ULL << power) > stacks->limit / 2);
    return true;
}

uint64_t heavy_stacks_shortfall(const struct heavy_stacks *stacks)
{
    return stacks->threshold;
}

struct error *heavy_stacks_finish(struct heavy_stacks *stacks, struct call_tree *tree)
{
    assert(!stacks->sketch || stacks->threshold);
    /* The deepest stacks come without a cost, so it does not matter which of equals was kept. */
    vec_for_each (origin, &stacks->kept->origins) {
        const struct function_list *path = map_get(&stacks->deepest, origin->node);
        uint32_t node = origin->node;
        for (size_t i = 0; path && i < path->functions.count && node != NO_NODE; i++)
            node = node_store_child(&stacks->kept->store, node, path->functions.items[i]);
        if (node == NO_NODE)
            return error_no_memory();
    }
    return tree_fold_finish(stacks->fold, tree);
}
