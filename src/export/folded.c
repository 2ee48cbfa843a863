/*
 * Folded stacks, `a;b;c N`, for flame graphs. A line knows only names, so the threads' trees are
 * first merged into one tree of names.
 */
#include "base/order.h"
#include "export/formats.h"
#include "render/answers.h"

/* A node of the tree of names. The fields from `caller` on are its key. */
struct stack {
    uint64_t weight;
    size_t end; /* Where its text ends in the line that is being written. */
    struct stack *first_callee;
    struct stack *next; /* The caller's next callee, in order of name. */
    struct stack *caller;
    const char *name; /* It is interned, and escaped for a line. */
};

struct folding {
    struct interner names;
    struct interner stacks;
    struct stack root;
    const char **name_of;    /* Indexed by a function's index. */
    struct stack **stack_of; /* Indexed by a node's index. */
    struct text line;
};

static const char *name_of(struct folding *folding, const struct function *function)
{
    const char **name = &folding->name_of[function->index];
    if (!*name) {
        folding->line.size = 0;
        text_add_name(&folding->line, function->name, ";");
        /* This is the mark that flame graphs know. */
        if (function->is_inlined && !folding->line.failed) {
            folding->line.size -= strlen(INLINED_MARK);
            text_add_string(&folding->line, "_[i]");
        }
        const char *text = text_string(&folding->line);
        *name = folding->line.failed ? NULL : intern(&folding->names, text, 0, strlen(text) + 1);
    }
    return *name;
}

static bool merge_threads(struct folding *folding, const struct counted *counted)
{
    const struct call_tree *tree = &counted->tally->tree;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        struct stack *stack = &folding->root;
        if (node->function) {
            struct stack key = {.caller = folding->stack_of[node->parent],
                                .name = name_of(folding, node->function)};
            stack = intern(&folding->stacks, &key, offsetof(struct stack, caller), sizeof(key));
            if (!key.name || !stack)
                return false;
        }
        stack->weight += counted->options->weighs_time ? node->self.busy : node->self.instructions;
        folding->stack_of[i] = stack;
    }
    return true;
}

static int compare_backwards(const void *first, const void *second)
{
    const struct stack *a = *(void *const *)first, *b = *(void *const *)second;
    return strcmp(b->name, a->name);
}

static void link_callees(struct folding *folding)
{
    vec_sort(&folding->stacks.objects, compare_backwards);
    vec_for_each (object, &folding->stacks.objects) {
        struct stack *stack = *object;
        stack->next = stack->caller->first_callee;
        stack->caller->first_callee = stack;
    }
}

/* Returns the next stack in preorder. */
static struct stack *stack_after(const struct stack *stack)
{
    if (stack->first_callee)
        return stack->first_callee;
    while (stack->caller && !stack->next)
        stack = stack->caller;
    return stack->next;
}

static struct error *write_lines(struct folding *folding, struct export_writer *output)
{
    struct text *line = &folding->line;
    for (struct stack *stack = &folding->root; (stack = stack_after(stack));) {
        line->size = stack->caller->end;
        if (stack->caller != &folding->root)
            text_add_char(line, ';');
        text_add_string(line, stack->name);
        stack->end = line->size;
        if (line->failed)
            return error_no_memory();
        if (!stack->weight)
            continue;
        text_add(&output->text, line->data, line->size);
        text_add_char(&output->text, ' ');
        text_add_unsigned(&output->text, stack->weight, 0);
        text_add_char(&output->text, '\n');
        TRY(export_writer_pass(output));
    }
    return NULL;
}

static struct error *write_folded(const struct counted *counted, struct export_writer *output)
{
    if (counted->options->weighs_time && counted->totals->instructions &&
        !totals_have_time(counted->totals))
        return error_create("--weight time needs a trace with timestamps");

    struct folding folding = {
        .name_of = calloc(function_table_count(counted->functions) + 1, sizeof(void *)),
        .stack_of = calloc(counted->tally->tree.nodes.count + 1, sizeof(void *)),
    };
    struct error *error = NULL;
    if (folding.name_of && folding.stack_of && merge_threads(&folding, counted)) {
        link_callees(&folding);
        error = write_lines(&folding, output);
    } else {
        error = error_no_memory();
    }
    free(folding.name_of);
    free(folding.stack_of);
    interner_deinit(&folding.names);
    interner_deinit(&folding.stacks);
    text_deinit(&folding.line);
    return error;
}

const struct export_format folded_format = {
    .name = "folded",
    .options = EXPORT_WEIGHT | EXPORT_INLINE,
    .calls = CALLS_BY_STACK,
    .write = write_folded,
};
