#include "analysis/latency/latency.h"

struct error *latency_init(const struct latency_options *options, struct latency *latency)
{
    *latency = (struct latency){.options = *options};
    return part_table_init(&latency->parts);
}

void latency_deinit(struct latency *latency)
{
    sums_deinit(&latency->sums);
    part_table_deinit(&latency->parts);
}

struct error *latency_add(struct latency *latency, struct latency_ground ground,
                          const struct latency_sums *sums)
{
    struct latency_ground *own = &latency->ground;
    if (ground.fit == FIT_NONE || ground.fit < own->fit)
        return NULL;
    if (ground.fit > own->fit) {
        sums_deinit(&latency->sums);
        *own = ground;
    }
    if ((ground.clock.kind == CLOCK_NONE) != (own->clock.kind == CLOCK_NONE))
        return error_create("recordings with and without timestamps cannot be added up");

    own->clock = coarser_clock(own->clock, ground.clock);
    own->has_switches &= ground.has_switches;
    if (!sums_add(&latency->sums, &latency->options, sums))
        return error_no_memory();
    sums_settle_slowest(&latency->sums, &latency->options);
    return NULL;
}

/* The best fit among the functions that ran, and whether any of them has another. */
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

struct error *latency_add_recording(struct latency *latency, const struct recording *recording,
                                    const struct pass_options *options, struct pass_totals *totals)
{
    struct switches switches;
    struct error *error = switches_init(recording, &switches);
    /* Which functions run is not known beforehand. Seldom do both kinds, which costs a pass. */
    bool is_mixed = true;
    for (enum name_fit least = MAX(latency->ground.fit, FIT_LOOSE); is_mixed && !error; least++) {
        struct latency_fold fold = {&latency->options, &switches, &latency->parts, least,
                                    .totals = *totals};
        error = latency_fold_run(&fold, recording, options);
        struct latency_ground ground = {best_fit(&fold, &is_mixed), fold.clock,
                                        switches.are_recorded};
        if (!error && !is_mixed) {
            *totals = fold.totals;
            error = latency_add(latency, ground, &fold.sums);
        }
        latency_fold_deinit(&fold);
    }
    switches_deinit(&switches);
    return error;
}
