/* Gathers what a counting format needs, from recordings or from partial results. */
#include "analysis/counts/counts_part.h"
#include "analysis/profile/tree_part.h"
#include "export/binaries.h"

struct folds {
    struct tree_fold *tree;
    struct counts_fold *counts;
};

static struct error *fold_batch(void *folds, unsigned worker, const struct batch_view *view)
{
    return counts_fold_batch(((struct folds *)folds)->counts, worker, view);
}

static struct error *fold_event(void *folds, unsigned worker, const struct call_event *event)
{
    return tree_fold_event(((struct folds *)folds)->tree, worker, event);
}

static struct error *fold_pairs(void *folds, unsigned worker, struct paired_ops *ops)
{
    return tree_fold_pairs(((struct folds *)folds)->tree, worker, ops);
}

static struct error *count_stacks(struct folds *folds, const struct streamed *source,
                                  struct call_tree *tree)
{
    struct visitor visitor = {folds, folds->counts ? fold_batch : NULL, fold_event,
                              .pairs = fold_pairs};
    TRY(tree_fold_create(source->pass->pipeline.workers, &folds->tree));
    TRY(pass_run(source->recording, source->pass, &visitor, source->totals));
    return tree_fold_finish(folds->tree, tree);
}

static struct error *add_unrun(struct counts *counts, const struct streamed *source)
{
    /* The list grows meanwhile, but only by modules that it has already. */
    for (size_t i = 0, count = counts->modules.count; i < count; i++) {
        const struct module *module = counts->modules.items[i].module;
        if (module->dso && is_covered(module, source->options))
            TRY(counts_add_unrun(counts, source->pass->functions, module->dso));
    }
    function_table_settle(source->pass->functions);
    counts_settle(counts);
    return NULL;
}

static struct error *fold(struct folds *folds, struct export_tally *tally,
                          const struct export_format *format, const struct streamed *source,
                          struct text *part)
{
    const struct pass_options *options = source->pass;
    if (format->needs_counts)
        TRY(counts_fold_create(&format->counts, options->pipeline.workers, options->functions,
                               &folds->counts));
    const struct visitor *counter =
        folds->counts ? &(struct visitor){folds, .batch = fold_batch} : NULL;
    if (format->calls == CALLS_NONE)
        TRY(pass_run(source->recording, options, counter, source->totals));
    else if (part)
        TRY(tree_part_write(source->recording, options, counter, source->totals, part));
    else if (format->calls == CALLS_BY_CALLER)
        TRY(profile_add_recording(&tally->profile, source->recording, options, counter,
                                  source->totals));
    else
        TRY(count_stacks(folds, source, &tally->tree));

    if (format->needs_counts)
        TRY(counts_fold_finish(folds->counts, &tally->counts));
    if (format->needs_unrun)
        TRY(add_unrun(&tally->counts, source));
    if (format->needs_counts && part)
        counts_part_write(&tally->counts, part);
    return NULL;
}

struct error *export_tally_add(struct export_tally *tally, const struct export_format *format,
                               const struct streamed *source, struct text *part)
{
    struct folds folds = {0};
    struct error *error = fold(&folds, tally, format, source, part);
    tree_fold_destroy(folds.tree);
    counts_fold_destroy(folds.counts);
    return error;
}

struct error *export_tally_merge(struct export_tally *tally, const struct export_format *format,
                                 struct partial_set *set)
{
    vec_for_each (recording, &set->recordings) {
        if (format->calls == CALLS_BY_CALLER)
            TRY(tree_part_merge_flat(recording->shards, recording->count, &tally->profile));
        if (format->calls == CALLS_BY_STACK)
            TRY(tree_part_merge(recording->shards, recording->count, &tally->tree));
        if (format->needs_counts)
            TRY(counts_part_merge(recording->shards, recording->count, &tally->counts));
    }
    return NULL;
}

void export_tally_deinit(struct export_tally *tally)
{
    profile_deinit(&tally->profile);
    call_tree_deinit(&tally->tree);
    counts_deinit(&tally->counts);
}
