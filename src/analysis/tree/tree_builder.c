#include "analysis/tree/node_store.h"

#include "base/order.h"

struct thread_top {
    struct traced_thread *thread;
    uint32_t node;
    struct thread_top *same_hash;
};

static uint32_t checked(struct tree_builder *builder, uint32_t node)
{
    builder->failed |= node == NO_NODE;
    return node;
}

uint32_t tree_builder_top(struct tree_builder *builder, const struct traced_thread *thread)
{
    uint64_t hash = hash_bytes(thread->name, strlen(thread->name)) ^
                    ((uint64_t)(uint32_t)thread->pid << 32 | (uint32_t)thread->tid);
    struct thread_top *first = map_get(&builder->tops_by_hash, hash);
    for (const struct thread_top *top = first; top; top = top->same_hash) {
        if (traced_thread_compare(top->thread, thread) == 0)
            return top->node;
    }

    struct thread_top like = {traced_thread_copy(thread, &builder->arena),
                              node_store_add_top(&builder->store), first};
    struct thread_top *top = arena_copy(&builder->arena, &like, sizeof(like));
    bool is_added = top && like.thread && like.node != NO_NODE && vec_push(&builder->tops, top) &&
                    map_put(&builder->tops_by_hash, hash, top);
    return checked(builder, is_added ? like.node : NO_NODE);
}

uint32_t tree_builder_child(struct tree_builder *builder, uint32_t parent,
                            const struct function *function)
{
    if (parent == NO_NODE)
        return NO_NODE;
    return checked(builder, node_store_child(&builder->store, parent, function));
}

void tree_builder_charge(struct tree_builder *builder, uint32_t node, uint64_t calls,
                         struct cost self)
{
    if (node != NO_NODE)
        node_store_charge(&builder->store, node, calls, self);
}

/* Adds what lies under the tree's node `top` to what lies under `node`. */
static void tree_builder_add_subtree(struct tree_builder *builder, uint32_t node,
                                     const struct call_tree *tree, uint32_t top)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t last = top;
    for (uint32_t i = top + 1; i < nodes[top].end && node != NO_NODE; last = i++) {
        for (; last != nodes[i].parent; last = nodes[last].parent)
            node = builder->store.nodes.items[node].parent;
        node = tree_builder_child(builder, node, nodes[i].function);
        tree_builder_charge(builder, node, nodes[i].calls, nodes[i].self);
    }
}

static int compare_tops(const void *a, const void *b)
{
    return traced_thread_compare((*(struct thread_top *const *)a)->thread,
                                 (*(struct thread_top *const *)b)->thread);
}

static bool lay_out(struct tree_builder *builder, struct call_tree *tree)
{
    size_t count = builder->tops.count;
    vec_sort(&builder->tops, compare_tops);
    uint32_t *tops = arena_alloc(&builder->arena, count * sizeof(*tops));
    for (size_t i = 0; tops && i < count; i++)
        tops[i] = builder->tops.items[i]->node;
    if (!tops || !node_store_lay_out(&builder->store, tops, count, true, tree))
        return false;

    uint32_t index = 0;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        struct call_node *node = &tree->nodes.items[i];
        if (node->function) {
            node->thread = tree->nodes.items[node->parent].thread;
            continue;
        }
        builder->tops.items[index]->thread->index = index;
        node->thread = builder->tops.items[index++]->thread;
    }
    arena_deinit(&tree->threads);
    tree->threads = builder->arena;
    builder->arena = (struct arena){0};
    return true;
}

struct error *tree_builder_finish(struct tree_builder *builder, struct call_tree *tree)
{
    for (uint32_t top = 0; top < tree->nodes.count; top = tree->nodes.items[top].end)
        tree_builder_add_subtree(builder, tree_builder_top(builder, tree->nodes.items[top].thread),
                                 tree, top);
    bool is_built = !builder->failed && lay_out(builder, tree);
    tree_builder_deinit(builder);
    return is_built ? NULL : error_no_memory();
}

void tree_builder_deinit(struct tree_builder *builder)
{
    node_store_deinit(&builder->store);
    vec_deinit(&builder->tops);
    map_deinit(&builder->tops_by_hash);
    arena_deinit(&builder->arena);
    *builder = (struct tree_builder){0};
}
