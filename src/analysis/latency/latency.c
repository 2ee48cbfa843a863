#include "analysis/latency/latency.h"

static struct error *create(void *state)
{
    return part_table_init(&((struct latency *)state)->parts);
}

static void destroy(void *state)
{
    struct latency *latency = state;
    sums_deinit(&latency->sums);
    part_table_deinit(&latency->parts);
    vec_deinit(&latency->wakers);
    arena_deinit(&latency->arena);
}

struct error *latency_add(struct latency *latency, struct latency_basis basis,
                          struct latency_sums *sums)
{
    struct latency_basis *own = &latency->basis;
    if (basis.fit == FIT_NONE || basis.fit < own->fit)
        return NULL;
    if (basis.fit > own->fit) {
        sums_deinit(&latency->sums);
        *own = basis;
    }
    if ((basis.clock.kind == CLOCK_NONE) != (own->clock.kind == CLOCK_NONE))
        return error_create("recordings with and without timestamps cannot be added up");

    own->clock = coarser_clock(own->clock, basis.clock);
    own->trigger = shorter_trigger(own->trigger, basis.trigger);
    own->has_switches &= basis.has_switches;
    TRY_ALLOC(sums_take(&latency->sums, &latency->options, sums));
    sums_settle_slowest(&latency->sums, &latency->options);
    return NULL;
}

/* Returns the best fit among the functions that ran, and tells whether any of them has another. */
static enum name_fit best_fit(const struct latency_fold *fold, bool *is_mixed)
{
    enum name_fit best = FIT_NONE;
    *is_mixed = false;
    for (size_t i = 0; i < fold->sums.subjects.capacity; i++) {
        const struct subject *subject = fold->sums.subjects.slots[i].value;
        enum name_fit fit = subject ? function_fit(subject->function, fold->options->name) : best;
        *is_mixed |= best != FIT_NONE && fit != best;
        best = MAX(best, fit);
    }
    return best;
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct latency *latency = state;
    struct switches switches;
    struct error *error = switches_init(recording, &switches);
    /* Which functions run is not known beforehand. If both fits do, a second pass is needed. */
    bool is_mixed = true;
    for (enum name_fit least = MAX(latency->basis.fit, FIT_LOOSE); is_mixed && !error; least++) {
        struct latency_fold fold = {&latency->options, &switches, &latency->parts, least,
                                    .totals = *totals};
        error = latency_fold_run(&fold, recording, options);
        struct latency_basis basis = {best_fit(&fold, &is_mixed), fold.clock, switches.are_recorded,
                                      fold.trigger};
        if (!error && !is_mixed) {
            *totals = fold.totals;
            error = latency_add(latency, basis, &fold.sums);
        }
        latency_fold_deinit(&fold);
    }
    if (!error && latency->options.compares)
        error = latency_find_wakers(latency, recording, options, &switches);
    switches_deinit(&switches);
    return error;
}

static void save_options(const void *state, struct text *out)
{
    const struct latency_options *options = &((const struct latency *)state)->options;
    wire_put_string(out, options->name);
    wire_put(out, options->compares);
    wire_put(out, options->slow_from);
    wire_put(out, options->slowest_count);
    wire_put(out, options->times_inlined);
    wire_put(out, options->splits_paths);
}

static struct error *load(void *state, struct wire *wire)
{
    struct latency_options *options = &((struct latency *)state)->options;
    options->name = wire_get_string(wire);
    options->compares = wire_get(wire);
    options->slow_from = wire_get(wire);
    options->slowest_count = wire_get_below(wire, MOST_SLOWEST_CALLS + 1);
    options->times_inlined = wire_get_since(wire, 2);
    options->splits_paths = wire_get_since(wire, 2);
    return NULL;
}

const struct question_ops latency_question_ops = {
    .size = sizeof(struct latency),
    .create = create,
    .destroy = destroy,
    .visit = visit,
    .name = "latency",
    .has_json = true,
    .save = latency_part_write,
    .merge = latency_part_merge,
    .save_options = save_options,
    .load = load,
};
