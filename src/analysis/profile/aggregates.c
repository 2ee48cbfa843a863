#include "analysis/profile/aggregates.h"

static struct error *add_tree(struct call_tree *tree, const struct recording *recording,
                              const struct pass_options *options, const struct visitor *also,
                              struct pass_totals *totals)
{
    struct tree_fold *fold;
    TRY(tree_fold_create(options->pipeline.workers, &fold));
    struct error *error =
        tree_fold_run(fold, recording, options, also, NULL, totals) ?: tree_fold_finish(fold, tree);
    tree_fold_destroy(fold);
    return error;
}

/* Makes the pass. `counter` is the visitor that counts instructions, or NULL. */
static struct error *add_calls(struct aggregates *sums, enum call_detail calls,
                               const struct recording *recording,
                               const struct pass_options *options, const struct visitor *counter,
                               struct pass_totals *totals, struct text *part)
{
    if (calls == CALLS_NONE)
        return pass_run(recording, options, counter, totals);
    if (part)
        return tree_part_write(recording, options, counter, totals, part);
    if (calls == CALLS_BY_CALLER)
        return profile_add_recording(&sums->profile, recording, options, counter, totals);
    return add_tree(&sums->tree, recording, options, counter, totals);
}

static struct error *add_unrun(struct counts *counts, const struct aggregate_needs *needs,
                               struct function_table *functions)
{
    /* The loop appends rows, but only of modules that the list already has. */
    for (size_t i = 0, count = counts->modules.count; i < count; i++) {
        const struct module *module = counts->modules.items[i].module;
        if (module->dso && needs->lists_unrun(module, needs->context))
            TRY(counts_add_unrun(counts, functions, module->dso));
    }
    function_table_settle(functions);
    counts_settle(counts);
    return NULL;
}

struct error *aggregates_add(struct aggregates *sums, const struct aggregate_needs *needs,
                             const struct recording *recording, const struct pass_options *options,
                             struct pass_totals *totals, struct text *part)
{
    function_table_follow_inlined(options->functions, needs->inlined && needs->calls != CALLS_NONE);
    if (!needs->counts)
        return add_calls(sums, needs->calls, recording, options, NULL, totals, part);

    struct counts_fold *fold;
    TRY(counts_fold_create(needs->counts, options->pipeline.workers, options->functions, &fold));
    struct visitor counter = {.context = fold, .batch = counts_fold_batch};
    struct error *error = add_calls(sums, needs->calls, recording, options, &counter, totals, part);
    if (!error)
        error = counts_fold_finish(fold, &sums->counts);
    counts_fold_destroy(fold);
    if (!error && needs->lists_unrun)
        error = add_unrun(&sums->counts, needs, options->functions);
    if (!error && part)
        counts_part_write(&sums->counts, part);
    return error;
}

static struct error *merge_profile(struct profile *profile, bool follows_inlined,
                                   struct wire *shards, size_t count)
{
    struct call_tree tree = {0};
    struct error *error =
        tree_part_merge(shards, count, &tree) ?: profile_add_tree(profile, &tree, follows_inlined);
    call_tree_deinit(&tree);
    return error;
}

struct error *aggregates_merge(struct aggregates *sums, const struct aggregate_needs *needs,
                               struct wire *shards, size_t count)
{
    if (needs->calls == CALLS_BY_CALLER)
        TRY(merge_profile(&sums->profile, needs->inlined, shards, count));
    if (needs->calls == CALLS_BY_STACK)
        TRY(tree_part_merge(shards, count, &sums->tree));
    return needs->counts ? counts_part_merge(shards, count, &sums->counts) : NULL;
}

void aggregates_deinit(struct aggregates *sums)
{
    profile_deinit(&sums->profile);
    call_tree_deinit(&sums->tree);
    counts_deinit(&sums->counts);
}
