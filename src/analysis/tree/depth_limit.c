/* Keeps a format that spells out each stack from growing with the square of a runaway recursion. */
#include "analysis/tree/node_store.h"

enum {
    MAX_SPELT_DEPTH = 16384
};

struct copy {
    uint32_t depth;
    uint32_t callees_go_under; /* The builder's node that takes this one's callees. */
};

/* Fills in the depth of each node, and returns the greatest. */
static uint32_t find_depths(const struct call_tree *tree, struct copy *copies)
{
    uint32_t greatest = 0;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        copies[i].depth = node->function ? copies[node->parent].depth + 1 : 0;
        greatest = MAX(greatest, copies[i].depth);
    }
    return greatest;
}

static struct error *rebuild(struct call_tree *tree, struct copy *copies,
                             const struct function *marker)
{
    struct tree_builder builder = {0};
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        uint32_t above = copies[node->parent].callees_go_under;
        uint32_t copy = node->function ? tree_builder_child(&builder, above, node->function)
                                       : tree_builder_top(&builder, node->thread);
        tree_builder_charge(&builder, copy, node->calls, node->self);
        if (copies[i].depth == MAX_SPELT_DEPTH)
            copy = tree_builder_child(&builder, copy, marker);
        copies[i].callees_go_under = copies[i].depth > MAX_SPELT_DEPTH ? above : copy;
    }
    struct call_tree limited = {0};
    struct error *error = tree_builder_finish(&builder, &limited);
    call_tree_deinit(tree);
    *tree = limited;
    return error;
}

struct error *call_tree_limit_depth(struct call_tree *tree, struct function_table *functions,
                                    const struct notes *notes)
{
    struct copy *copies = calloc(tree->nodes.count + 1, sizeof(*copies));
    TRY_ALLOC(copies);
    struct error *error = NULL;
    if (find_depths(tree, copies) > MAX_SPELT_DEPTH) {
        const struct function *marker = function_table_add(
            functions, (struct function){.name = "[deeper]",
                                         .module = function_table_module_of(functions, NULL)});
        notes_add(notes, "stacks deeper than %d end in '[deeper]' and their last function",
                  MAX_SPELT_DEPTH);
        error = marker ? rebuild(tree, copies, marker) : error_no_memory();
    }
    free(copies);
    return error;
}
