#include "view/model/range_totals.h"

#include "analysis/tree/call_tally.h"
#include "base/order.h"

static int compare_costs(const void *left, const void *right)
{
    const struct profile_function *a = left;
    const struct profile_function *b = right;
    return COMPARE(b->sum.total.instructions, a->sum.total.instructions)
               ?: function_compare(a->function, b->function);
}

static struct error *draw_up(struct range_totals *range_totals, const struct profile *profile,
                             struct call_tree *tree)
{
    vec_for_each (thread, &profile->threads)
        range_totals->whole = cost_plus(range_totals->whole, thread->sum.total);
    TRY(profile_list_functions(profile_source_table(profile), &range_totals->functions));
    vec_sort(&range_totals->functions.list, compare_costs);

    range_totals->shortfall = heavy_stacks_shortfall(profile->stacks);
    TRY(heavy_stacks_finish(profile->stacks, tree));
    TRY(call_tree_show_inlined(tree));
    range_totals->flame.threshold = range_totals->shortfall;
    return flame_build(tree, MAX_FLAME_NODES, &range_totals->flame);
}

static struct error *recount_stacks(struct heavy_stacks *stacks, const struct recording *recording,
                                    struct pass_options options, uint32_t steps)
{
    if (!heavy_stacks_start_second_pass(stacks))
        return NULL;
    options.notes = NULL;
    struct profile again = {.stacks = stacks};
    struct error *error = profile_add_recording(
        &again, recording, &options, &(struct visitor){.steps = steps}, &(struct pass_totals){0});
    profile_deinit(&again);
    return error;
}

struct error *range_totals_add_recording(struct range_totals *range_totals,
                                         const struct recording *recording,
                                         const struct pass_options *options,
                                         const struct visitor *also, struct pass_totals *totals,
                                         struct call_tree *tree)
{
    struct profile profile = {0};
    TRY(heavy_stacks_create(range_totals->max_stacks, &profile.stacks));
    struct error *error = profile_add_recording(&profile, recording, options, also, totals)
                              ?: recount_stacks(profile.stacks, recording, *options, also->steps)
                              ?: draw_up(range_totals, &profile, tree);
    heavy_stacks_destroy(profile.stacks);
    profile_deinit(&profile);
    return error;
}

void range_totals_deinit(struct range_totals *range_totals)
{
    vec_deinit(&range_totals->functions.list);
    flame_deinit(&range_totals->flame);
}
