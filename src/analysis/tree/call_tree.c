#include "analysis/tree/call_tree.h"

#include "analysis/tree/call_tally.h"

struct tree_fold {
    struct call_tally *tallies;
    unsigned workers;
    const struct visitor *also;
    struct function_table *functions;
};

/* Finds the node under which each root belongs, now that all callers are known. */
struct root_finder {
    struct tree_builder *builder;
    struct map links; /* Keyed by inner root. */
    struct map nodes; /* Keyed by a thread's top and a root. */
    VEC(const struct root_link *) chain;
    struct arena arena;
};

struct error *tree_fold_create(unsigned workers, struct tree_fold **fold)
{
    *fold = malloc(sizeof(**fold));
    struct call_tally *tallies = *fold ? call_tallies_create(workers) : NULL;
    if (!tallies) {
        free(*fold);
        *fold = NULL;
        return error_no_memory();
    }
    **fold = (struct tree_fold){.tallies = tallies, .workers = workers};
    return NULL;
}

void tree_fold_destroy(struct tree_fold *fold)
{
    if (!fold)
        return;
    for (unsigned i = 0; i < fold->workers; i++)
        call_tally_deinit(&fold->tallies[i]);
    free(fold->tallies);
    free(fold);
}

static struct error *take_batch(void *context, unsigned worker, const struct batch_view *view)
{
    struct tree_fold *fold = context;
    TRY(call_tally_begin_batch(&fold->tallies[worker], fold->functions, view));
    return fold->also ? fold->also->batch(fold->also->context, worker, view) : NULL;
}

static struct error *take_event(void *fold, unsigned worker, const struct call_event *event)
{
    return call_tally_take(&((struct tree_fold *)fold)->tallies[worker], event);
}

static struct error *take_pairs(void *fold, unsigned worker, struct paired_ops *ops)
{
    return call_tally_take_pairs(tree_fold_tally(fold, worker), ops);
}

struct error *tree_fold_run(struct tree_fold *fold, const struct recording *recording,
                            const struct pass_options *options, const struct visitor *also,
                            struct text *journal, struct pass_totals *totals)
{
    struct visitor visitor = {
        .context = fold,
        .batch = also || function_table_follows_inlined(options->functions) ? take_batch : NULL,
        .event = take_event,
        .pairs = take_pairs,
        .journal = journal,
    };
    fold->also = also;
    fold->functions = options->functions;
    TRY(pass_run(recording, options, &visitor, totals));
    for (unsigned i = 0; i < fold->workers; i++)
        TRY_ALLOC(call_tally_settle_inlined(&fold->tallies[i]));
    return NULL;
}

struct call_tally *tree_fold_tally(struct tree_fold *fold, unsigned worker)
{
    return &fold->tallies[worker];
}

static uint32_t find_root(struct root_finder *finder, const struct stack_origin *origin)
{
    struct tree_builder *builder = finder->builder;
    uint32_t top = tree_builder_top(builder, origin->thread);
    const uint32_t *known = NULL;
    finder->chain.count = 0;
    for (const struct root_link *link = map_get(&finder->links, origin->root); link && !known;
         link = map_get(&finder->links, link->outer)) {
        known = map_get(&finder->nodes, (uint64_t)top << 32 | link->inner);
        builder->failed |= !known && !vec_push(&finder->chain, link);
    }

    uint32_t node = known ? *known : top;
    for (size_t i = finder->chain.count; i--;) {
        const struct root_link *link = finder->chain.items[i];
        node = tree_builder_child(builder, node, link->caller);
        uint32_t *kept = arena_copy(&finder->arena, &node, sizeof(node));
        builder->failed |=
            !kept || !map_put(&finder->nodes, (uint64_t)top << 32 | link->inner, kept);
    }
    return node;
}

static void add_tally(struct root_finder *finder, const struct call_tally *tally)
{
    struct tree_builder *builder = finder->builder;
    uint32_t *places = calloc(tally->store.nodes.count + 1, sizeof(*places));
    builder->failed |= !places;
    if (!places)
        return;
    vec_for_each (origin, &tally->origins)
        places[origin->node] = find_root(finder, origin);
    for (size_t i = 0; i < tally->store.nodes.count; i++) {
        const struct stored_node *node = &tally->store.nodes.items[i];
        if (node->function) {
            places[i] = tree_builder_child(builder, places[node->parent], node->function);
            tree_builder_charge(builder, places[i], node->calls, node->self);
        }
    }
    free(places);
}

struct error *tree_fold_finish(struct tree_fold *fold, struct call_tree *tree)
{
    struct tree_builder builder = {0};
    struct root_finder finder = {.builder = &builder};
    for (unsigned i = 0; i < fold->workers; i++) {
        vec_for_each (link, &fold->tallies[i].links)
            builder.failed |= !map_put(&finder.links, link->inner, link);
    }
    for (unsigned i = 0; i < fold->workers; i++)
        add_tally(&finder, &fold->tallies[i]);
    for (unsigned i = 0; i < fold->workers; i++)
        call_tally_deinit(&fold->tallies[i]);

    map_deinit(&finder.links);
    map_deinit(&finder.nodes);
    vec_deinit(&finder.chain);
    arena_deinit(&finder.arena);
    return tree_builder_finish(&builder, tree);
}

void call_tree_deinit(struct call_tree *tree)
{
    vec_deinit(&tree->nodes);
    arena_deinit(&tree->threads);
}
