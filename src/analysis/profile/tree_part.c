#include "analysis/profile/aggregates.h"

#include "analysis/stacks/journal.h"
#include "analysis/tree/call_tally.h"
#include "analysis/tree/node_store.h"

static void write_subtree(struct text *out, const struct call_tree *tree, uint32_t top)
{
    const struct call_node *nodes = tree->nodes.items;
    wire_put_cost(out, nodes[top].self);
    wire_put(out, nodes[top].end - top - 1);
    for (uint32_t i = top + 1; i < nodes[top].end; i++) {
        uint32_t climb = 0;
        for (uint32_t last = i - 1; last != nodes[i].parent; last = nodes[last].parent)
            climb++;
        wire_put(out, climb);
        wire_put_function(out, nodes[i].function);
        wire_put(out, nodes[i].calls);
        wire_put_cost(out, nodes[i].self);
    }
}

static void charge(struct stored_node *node, struct wire *wire)
{
    node->self = cost_plus(node->self, wire_get_cost(wire));
}

static struct error *read_subtree(struct wire *wire, struct node_store *store, uint32_t node)
{
    charge(&store->nodes.items[node], wire);
    size_t depth = 0;
    for (size_t count = wire_get_count(wire); count--; depth++) {
        for (size_t climb = wire_get_below(wire, depth + 1); climb--; depth--)
            node = store->nodes.items[node].parent;
        const struct function *function = wire_get_function(wire);
        if (!wire_expect(wire, function && depth < 4UL * MAX_STACK_DEPTH))
            break;
        node = node_store_child(store, node, function);
        if (node == NO_NODE)
            return error_no_memory();
        store->nodes.items[node].calls += wire_get(wire);
        charge(&store->nodes.items[node], wire);
    }
    return wire_check(wire);
}

static struct error *write_whole(struct tree_fold *fold, struct text *out)
{
    struct call_tree tree = {0};
    struct error *error = tree_fold_finish(fold, &tree);
    for (uint32_t top = 0; !error && top < tree.nodes.count; top = tree.nodes.items[top].end) {
        wire_put_thread(out, tree.nodes.items[top].thread);
        write_subtree(out, &tree, top);
    }
    call_tree_deinit(&tree);
    return error;
}

static struct error *merge_whole(struct wire *wire, struct call_tree *tree)
{
    struct tree_builder builder = {0};
    struct error *error = wire_check(wire);
    while (!error && cursor_left(&wire->cursor)) {
        struct traced_thread thread = wire_get_thread(wire);
        uint32_t top = tree_builder_top(&builder, &thread);
        error = top == NO_NODE ? error_no_memory() : read_subtree(wire, &builder.store, top);
    }
    if (!error)
        return tree_builder_finish(&builder, tree);
    tree_builder_deinit(&builder);
    return error;
}

/* Writes what one worker saw of each segment, from the segment's bottom frame up. */
static struct error *write_segments(const struct call_tally *tally, struct text *out)
{
    struct call_tree tree = {0};
    struct text block = {0};
    bool has_room = call_tally_lay_out(tally, &tree);
    for (uint32_t i = 0, top = 0; has_room && i < tally->origins.count;
         i++, top = tree.nodes.items[top].end) {
        block.size = 0;
        write_subtree(&block, &tree, top + 1);
        wire_put(out, tally->origins.items[i].root);
        wire_put_block(out, &block);
    }
    text_deinit(&block);
    call_tree_deinit(&tree);
    return has_room ? NULL : error_no_memory();
}

struct error *tree_part_write(const struct recording *recording, const struct pass_options *options,
                              const struct visitor *also, struct pass_totals *totals,
                              struct text *out)
{
    struct tree_fold *fold;
    struct text journal = {0};
    struct text stacks = {0};
    bool is_shard = options->shard.count > 1;
    TRY(tree_fold_create(options->pipeline.workers, &fold));
    struct error *error =
        tree_fold_run(fold, recording, options, also, is_shard ? &journal : NULL, totals);
    if (!error && !is_shard)
        error = write_whole(fold, &stacks);
    for (unsigned i = 0; !error && is_shard && i < options->pipeline.workers; i++)
        error = write_segments(tree_fold_tally(fold, i), &stacks);
    wire_put_block(out, &journal);
    wire_put_block(out, &stacks);
    text_deinit(&journal);
    text_deinit(&stacks);
    tree_fold_destroy(fold);
    return error;
}

struct segment_tally {
    struct wire subtree;
    struct segment_tally *next; /* What another worker saw of the same segment. */
};

struct merger {
    struct tree_fold *fold;
    struct map segments;
    struct arena arena;
};

static uint64_t key_of(struct segment_id id)
{
    return (uint64_t)id.shard << 32 | id.root;
}

static struct error *index_segments(struct merger *merger, uint32_t shard, struct wire wire)
{
    while (!wire_is_bad(&wire) && cursor_left(&wire.cursor)) {
        uint64_t key =
            key_of((struct segment_id){shard, (uint32_t)wire_get_below(&wire, UINT32_MAX)});
        struct segment_tally like = {wire_get_block(&wire), map_get(&merger->segments, key)};
        struct segment_tally *tally = arena_copy(&merger->arena, &like, sizeof(like));
        TRY_ALLOC(tally && map_put(&merger->segments, key, tally));
    }
    return wire_check(&wire);
}

static struct error *merge_event(void *context, unsigned worker, const struct call_event *event)
{
    struct merger *merger = context;
    struct call_tally *tally = tree_fold_tally(merger->fold, worker);
    TRY(call_tally_take(tally, event));
    if (event->kind != CALL_SEGMENT)
        return NULL;
    for (struct segment_tally *seen = map_get(&merger->segments, key_of(event->segment)); seen;
         seen = seen->next)
        TRY(read_subtree(&seen->subtree, &tally->store, tally->node));
    return NULL;
}

static struct error *merge_shards(struct merger *merger, struct wire *shards, struct wire *journals,
                                  size_t count, struct call_tree *tree)
{
    TRY(tree_fold_create(1, &merger->fold));
    for (uint32_t i = 0; i < count; i++) {
        journals[i] = wire_get_block(&shards[i]);
        TRY(index_segments(merger, i, wire_get_block(&shards[i])));
    }
    TRY(journal_replay(journals, count, &(struct visitor){merger, .event = merge_event}));
    return tree_fold_finish(merger->fold, tree);
}

struct error *tree_part_merge(struct wire *shards, size_t count, struct call_tree *tree)
{
    if (count == 1) {
        wire_get_block(shards);
        struct wire stacks = wire_get_block(shards);
        return merge_whole(&stacks, tree);
    }

    struct merger merger = {0};
    struct wire *journals = calloc(count, sizeof(*journals));
    struct error *error =
        journals ? merge_shards(&merger, shards, journals, count, tree) : error_no_memory();
    free(journals);
    tree_fold_destroy(merger.fold);
    map_deinit(&merger.segments);
    arena_deinit(&merger.arena);
    return error;
}
