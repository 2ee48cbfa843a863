#include "base/suggest.h"
#include "output/export/binaries.h"
#include "output/export/formats.h"

static const struct export_format *const formats[] = {
    &perfetto_format,  &chrome_format, &sqlite_format, &folded_format,  &pprof_format,
    &callgrind_format, &lcov_format,   &bolt_format,   &autofdo_format,
};

struct error *export_format_find(const char *name, const struct export_format **format)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        *format = formats[i];
        if (strcmp(name, formats[i]->name) == 0)
            return NULL;
        suggestion_offer(&suggestion, formats[i]->name);
    }
    return error_create("unknown format '%s'%s", name,
                        *suggestion.hint ? suggestion.hint : "; see 'ptscope export --help'");
}

struct folds {
    struct tree_fold *tree;
    struct counts_fold *counts;
};

static struct error *fold_piece(void *folds, unsigned worker, const struct piece *piece)
{
    return counts_fold_piece(((struct folds *)folds)->counts, worker, piece);
}

static struct error *fold_event(void *folds, unsigned worker, const struct call_event *event)
{
    return tree_fold_event(((struct folds *)folds)->tree, worker, event);
}

static struct error *add_unrun(struct counts *counts, const struct streamed *source)
{
    /* The list grows meanwhile, but only by modules that it has already. */
    for (size_t i = 0, count = counts->modules.count; i < count; i++) {
        const struct module *module = counts->modules.items[i].module;
        if (module->dso && is_covered(module, source->options))
            TRY(counts_add_unrun(counts, source->survey->functions, module->dso));
    }
    function_table_settle(source->survey->functions);
    counts_settle(counts);
    return NULL;
}

static struct error *fold(struct folds *folds, struct export_tally *tally,
                          const struct export_format *format, const struct streamed *source)
{
    unsigned workers = source->survey->replay.workers;
    struct visitor visitor = {folds, .piece = format->needs_counts ? fold_piece : NULL,
                              .event = format->needs_tree ? fold_event : NULL};
    if (format->needs_tree)
        TRY(tree_fold_create(workers, &folds->tree));
    if (format->needs_counts)
        TRY(counts_fold_create(&format->counts, workers, source->survey->functions,
                               &folds->counts));
    TRY(survey(source->recording, source->survey, &visitor, source->totals));
    if (format->needs_tree)
        TRY(tree_fold_finish(folds->tree, &tally->tree));
    if (format->needs_counts)
        TRY(counts_fold_finish(folds->counts, &tally->counts));
    return format->needs_unrun ? add_unrun(&tally->counts, source) : NULL;
}

struct error *export_tally_add(struct export_tally *tally, const struct export_format *format,
                               const struct streamed *source)
{
    struct folds folds = {0};
    struct error *error = fold(&folds, tally, format, source);
    tree_fold_destroy(folds.tree);
    counts_fold_destroy(folds.counts);
    return error;
}

void export_tally_deinit(struct export_tally *tally)
{
    call_tree_deinit(&tally->tree);
    counts_deinit(&tally->counts);
}

const struct instruction_count **find_function_heads(const struct counted *counted)
{
    const struct instruction_count **heads =
        calloc(function_table_count(counted->functions) + 1, sizeof(void *));
    if (!heads)
        return NULL;
    vec_for_each (row, &counted->tally->counts.instructions) {
        const struct instruction_count **head = &heads[row->function->index];
        if (!*head || row->offset == row->function->entry)
            *head = row;
    }
    return heads;
}
