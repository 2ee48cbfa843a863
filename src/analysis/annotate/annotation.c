#include "analysis/annotate/annotation.h"

#include "analysis/core/function.h"
#include "base/order.h"

struct annotator {
    struct counts_fold *fold;
    struct sample_counter *counters; /* Indexed by worker. */
    struct counts counts;
    bool has_counts;
};

static struct error *take_batch(void *context, unsigned worker, const struct batch_view *view)
{
    struct annotator *annotator = context;
    TRY(sample_counter_add_batch(&annotator->counters[worker], view));
    return annotator->has_counts ? counts_fold_batch(annotator->fold, worker, view) : NULL;
}

static int compare_listings(const void *first, const void *second)
{
    const struct listing *a = first, *b = second;
    return COMPARE(b->executed, a->executed) ?: function_compare(a->function, b->function);
}

/* Adds an empty listing for each function of the name, or if none ran, for its inlined copies. */
static struct error *find_functions(struct annotation *annotation, struct function_table *functions,
                                    const struct counts *counts)
{
    vec_for_each (row, &counts->instructions) {
        if (row->count)
            function_mark_run(row->function);
    }
    enum name_fit best;
    struct error *absence = function_best_fit(functions, annotation->name, &best);
    if (absence) {
        struct error *error = annotation_find_hosts(annotation, functions, counts);
        if (!error && !annotation->listings.count)
            return annotation->has_counts
                       ? absence
                       : error_wrap(absence, "with no branches, only samples tell what ran");
        error_destroy(absence);
        return error;
    }
    for (size_t i = 0; i < function_table_count(functions); i++) {
        const struct function *function = function_table_at(functions, i);
        if (function_has_run(function) && function_fit(function, annotation->name) == best)
            TRY_ALLOC(vec_push(&annotation->listings, (struct listing){.function = function}));
    }
    return NULL;
}

static struct error *list_functions(struct annotation *annotation,
                                    const struct recording *recording,
                                    struct function_table *functions, const struct counts *counts)
{
    TRY(find_functions(annotation, functions, counts));
    vec_for_each (listing, &annotation->listings) {
        TRY(listing_fill(listing, recording, counts, &annotation->samples));
        if (listing->inlined)
            listing_keep_inlined(listing, annotation->name);
    }
    vec_sort(&annotation->listings, compare_listings);
    return NULL;
}

static struct error *count(struct annotator *annotator, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    TRY(counts_fold_create(&(struct counts_options){0}, options->pipeline.workers,
                           options->functions, &annotator->fold));
    TRY(sample_counter_add_records(annotator->counters, recording, options->selection));
    struct visitor visitor = {annotator, take_batch, .steps = STEP_PEBS};
    TRY(pass_run(recording, options, &visitor, totals));
    return counts_fold_finish(annotator->fold, &annotator->counts);
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct annotation *annotation = state;
    const char *name = annotation->name;
    TRY(pass_expect_trace(recording));
    annotation->has_counts = recording_has_every_branch(recording);
    unsigned workers = options->pipeline.workers;
    struct annotator annotator = {.counters = calloc(workers, sizeof(*annotator.counters)),
                                  .has_counts = annotation->has_counts};
    TRY_ALLOC(annotator.counters);
    for (unsigned i = 0; i < workers; i++)
        annotator.counters[i] = (struct sample_counter){name, .functions = options->functions};

    struct error *error = count(&annotator, recording, options, totals);
    if (!error)
        error = sample_counters_sum(annotator.counters, workers, &annotation->samples);
    if (!error)
        error = list_functions(annotation, recording, options->functions, &annotator.counts);
    for (unsigned i = 0; i < workers; i++)
        sample_counter_deinit(&annotator.counters[i]);
    free(annotator.counters);
    counts_fold_destroy(annotator.fold);
    counts_deinit(&annotator.counts);
    return error;
}

static void destroy(void *state)
{
    struct annotation *annotation = state;
    vec_for_each (listing, &annotation->listings)
        vec_deinit(&listing->instructions);
    vec_deinit(&annotation->listings);
    vec_deinit(&annotation->samples);
}

bool sample_group_next(const struct listed_instruction *instruction, struct sample_group *group)
{
    size_t next = group->addresses
                      ? (size_t)(group->addresses - instruction->samples) + group->address_count
                      : 0;
    if (next == instruction->sample_count)
        return false;
    *group = (struct sample_group){.addresses = instruction->samples + next};
    for (; next < instruction->sample_count &&
           instruction->samples[next].event == group->addresses->event;
         next++) {
        group->address_count++;
        group->count += instruction->samples[next].count;
        group->weight += instruction->samples[next].weight;
    }
    return true;
}

const struct question_ops annotate_question_ops = {
    .size = sizeof(struct annotation),
    .borrows_recording = true,
    .destroy = destroy,
    .visit = visit,
};
