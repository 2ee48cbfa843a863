#include "view/model/account.h"

#include "analysis/tree/call_tally.h"
#include "base/order.h"

enum {
    MAX_FLAME_NODES = 50000
};

static int compare_costs(const void *left, const void *right)
{
    const struct profile_function *a = left;
    const struct profile_function *b = right;
    return COMPARE(b->sum.total.instructions, a->sum.total.instructions)
               ?: function_compare(a->function, b->function);
}

static struct error *draw_up(struct account *account, const struct profile *profile,
                             struct call_tree *tree)
{
    vec_for_each (thread, &profile->threads)
        account->whole = cost_plus(account->whole, thread->sum.total);
    TRY(profile_list_functions(profile, &account->functions));
    vec_sort(&account->functions.list, compare_costs);

    account->shortfall = heavy_stacks_shortfall(profile->stacks);
    TRY(heavy_stacks_finish(profile->stacks, tree));
    account->flame.threshold = account->shortfall;
    return flame_build(tree, MAX_FLAME_NODES, &account->flame);
}

struct error *account_add_recording(struct account *account, const struct recording *recording,
                                    const struct pass_options *options, const struct visitor *also,
                                    struct pass_totals *totals, struct call_tree *tree)
{
    struct profile profile = {0};
    TRY(heavy_stacks_create(account->max_stacks, &profile.stacks));
    struct error *error = profile_add_recording(&profile, recording, options, also, totals)
                              ?: draw_up(account, &profile, tree);
    heavy_stacks_destroy(profile.stacks);
    profile_deinit(&profile);
    return error;
}

void account_deinit(struct account *account)
{
    vec_deinit(&account->functions.list);
    flame_deinit(&account->flame);
}
