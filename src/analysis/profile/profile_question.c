#include "analysis/profile/profile_question.h"

static struct aggregate_needs needs_of(const struct profile_question *question)
{
    static const struct counts_options by_line = {.lines = true, .time = true};
    return (struct aggregate_needs){.calls = CALLS_BY_CALLER,
                                    .inlined = question->query.shows_inlined,
                                    .counts = question->query.view == BY_LINE ? &by_line : NULL};
}

static struct error *create(void *state)
{
    struct profile_question *question = state;
    question->query.profile = &question->sums.profile;
    question->query.counts = &question->sums.counts;
    return NULL;
}

static void destroy(void *state)
{
    aggregates_deinit(&((struct profile_question *)state)->sums);
}

static struct error *save(void *state, const struct recording *recording,
                          const struct pass_options *options, struct pass_totals *totals,
                          struct text *part)
{
    struct profile_question *question = state;
    struct aggregate_needs needs = needs_of(question);
    return aggregates_add(&question->sums, &needs, recording, options, totals, part);
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    return save(state, recording, options, totals, NULL);
}

static struct error *merge(void *state, struct wire *shards, size_t count,
                           struct function_table *functions)
{
    (void)functions;
    struct profile_question *question = state;
    struct aggregate_needs needs = needs_of(question);
    return aggregates_merge(&question->sums, &needs, shards, count);
}

static void save_options(const void *state, struct text *out)
{
    const struct profile_question *question = state;
    wire_put(out, question->query.view);
    wire_put(out, question->query.order);
    wire_put_string(out, question->query.function ?: "");
    wire_put(out, question->has_limit);
    wire_put(out, question->query.limit);
    wire_put(out, question->query.shows_inlined);
}

static struct error *load(void *state, struct wire *options)
{
    struct profile_question *question = state;
    question->query.view = (enum profile_view)wire_get_below(options, CALLEES_OF + 1);
    question->query.order = (enum profile_order)wire_get_below(options, ORDER_TOTAL_TIME + 1);
    question->query.function = wire_get_string(options);
    question->has_limit = wire_get(options);
    question->query.limit = wire_get(options);
    question->query.shows_inlined = wire_get_since(options, 2);
    return NULL;
}

const struct question_ops profile_question_ops = {
    .size = sizeof(struct profile_question),
    .create = create,
    .destroy = destroy,
    .visit = visit,
    .name = "profile",
    .has_json = true,
    .save = save,
    .merge = merge,
    .save_options = save_options,
    .load = load,
};
