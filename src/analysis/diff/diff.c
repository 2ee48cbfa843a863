#include "analysis/diff/diff.h"

#include <assert.h>

#include "base/order.h"

static struct error *create(void *state)
{
    struct diff *diff = state;
    for (enum diff_side side = 0; diff->options.function && side < DIFF_SIDES; side++) {
        diff->recordings[side].latency.options.name = diff->options.function;
        diff->recordings[side].latency.options.times_inlined = true;
        TRY(latency_question_ops.create(&diff->recordings[side].latency));
    }
    return NULL;
}

static void destroy(void *state)
{
    struct diff *diff = state;
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        struct diff_recording *recording = &diff->recordings[side];
        call_tree_deinit(&recording->tree);
        vec_deinit(&recording->waits);
        summary_deinit(&recording->summary);
        latency_question_ops.destroy(&recording->latency);
    }
    vec_deinit(&diff->functions);
    interner_deinit(&diff->stacks);
    vec_deinit(&diff->paths);
    arena_deinit(&diff->arena);
}

static int compare_functions(const void *first, const void *second)
{
    const struct diff_function *a = *(const struct diff_function *const *)first;
    const struct diff_function *b = *(const struct diff_function *const *)second;
    return COMPARE(b->weight, a->weight)
               ?: COMPARE(b->sums[AFTER].self.instructions, a->sums[AFTER].self.instructions)
               ?: strcmp(a->name, b->name);
}

static int compare_paths(const void *first, const void *second)
{
    const struct diff_path *a = first;
    const struct diff_path *b = second;
    return COMPARE(b->weight, a->weight)
               ?: COMPARE(b->total.instructions, a->total.instructions)
               ?: diff_stack_compare(a->stack, b->stack);
}

/* The software source slows a program, and more so with `cyc`. The hardware does not. */
static bool have_like_clocks(const struct diff_recording *before,
                             const struct diff_recording *after)
{
    const struct pass_totals *a = &before->totals;
    const struct pass_totals *b = &after->totals;
    return a->last_time && b->last_time && a->time_is_modelled == b->time_is_modelled &&
           a->is_from_tracer == b->is_from_tracer &&
           (!a->is_from_tracer || before->has_cycles == after->has_cycles);
}

static struct error *compare(struct diff *diff, struct function_table *functions)
{
    diff->has_time = have_like_clocks(&diff->recordings[BEFORE], &diff->recordings[AFTER]);
    if (!diff->has_time && diff->options.metric == METRIC_TIME)
        return error_create(
            "--metric time needs two recordings with timestamps, made in the same way");
    function_table_settle(functions);
    TRY_ALLOC(diff_join(diff, functions));
    diff_judge(diff);
    vec_sort(&diff->functions, compare_functions);
    vec_sort(&diff->paths, compare_paths);
    return NULL;
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct diff *diff = state;
    assert(diff->visited < DIFF_SIDES);
    struct diff_recording *measured = &diff->recordings[diff->visited++];
    TRY(diff_measure(measured, recording, options));
    pass_totals_add(totals, &measured->totals);
    if (!measured->totals.instructions)
        return error_create(NOTHING_RAN);
    measured->has_cycles = recording->pt_event->attr.config & PT_CONFIG_CYC;
    if (diff->options.lists_stacks)
        TRY(call_tree_limit_depth(&measured->tree, options->functions, options->notes));
    if (diff->options.function) {
        struct pass_options quiet = *options;
        quiet.progress = (struct progress){0};
        quiet.notes = NULL;
        TRY(latency_question_ops.visit(&measured->latency, recording, &quiet,
                                       &(struct pass_totals){0}));
        /* The tree of the next recording must be of real calls too. */
        function_table_follow_inlined(options->functions, false);
        TRY(summary_init(&measured->latency, &measured->summary));
    }
    return diff->visited == DIFF_SIDES ? compare(diff, options->functions) : NULL;
}

const struct question_ops diff_question_ops = {
    .size = sizeof(struct diff),
    .create = create,
    .destroy = destroy,
    .visit = visit,
};
