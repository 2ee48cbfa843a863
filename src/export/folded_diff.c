#include "export/folded_diff.h"

#include "export/writer.h"
#include "render/diff/common.h"

static int compare_stacks(const void *a, const void *b)
{
    return diff_stack_compare(*(const struct diff_stack *const *)a,
                              *(const struct diff_stack *const *)b);
}

static uint64_t weight_of(const struct diff *diff, const struct diff_sum *sum)
{
    return diff->options.metric == METRIC_TIME ? sum->self.time : sum->self.instructions;
}

static void add_line(const struct diff *diff, const struct diff_stack *stack,
                     const struct name_path *names, struct text *out)
{
    vec_for_each (name, &names->names) {
        if (name != names->names.items)
            text_add_char(out, ';');
        text_add_name(out, *name, ";");
    }
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        text_add_char(out, ' ');
        text_add_unsigned(out, weight_of(diff, &stack->sums[side]), 0);
    }
    text_add_char(out, '\n');
}

struct error *diff_write_folded(const void *state, const struct answer_context *context,
                                struct text *out)
{
    (void)context;
    const struct diff *diff = state;
    VEC(const struct diff_stack *) stacks = {0};
    TRY_ALLOC(vec_reserve(&stacks, diff->stacks.objects.count + 1));
    vec_for_each (object, &diff->stacks.objects) {
        const struct diff_stack *stack = *object;
        if (weight_of(diff, &stack->sums[BEFORE]) || weight_of(diff, &stack->sums[AFTER]))
            stacks.items[stacks.count++] = stack;
    }
    vec_sort(&stacks, compare_stacks);

    struct name_path names = {0};
    for (size_t i = 0; i < stacks.count && !out->failed; i++) {
        out->failed = !diff_stack_names(stacks.items[i], &names);
        add_line(diff, stacks.items[i], &names, out);
    }
    vec_deinit(&names.names);
    vec_deinit(&stacks);
    return NULL;
}
