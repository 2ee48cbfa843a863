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

    if (ground.clock.kind > own->clock.kind ||
        (ground.clock.kind == own->clock.kind && ground.clock.resolution > own->clock.resolution))
        own->clock = ground.clock;
    own->has_switches &= ground.has_switches;
    if (!sums_add(&latency->sums, &latency->options, sums))
        return error_no_memory();
    sums_settle_slowest(&latency->sums, &latency->options);
    return NULL;
}

/* One pass over a recording, for the functions that fit at least so well. */
struct attempt {
    const char *name;
    enum name_fit least_fit;
    struct latency_ground ground;
    bool is_mixed; /* some of those that ran fit less well than others */
    struct latency_sums sums;
    struct survey_totals totals;
};

static bool is_wanted(const void *context, const struct function *function)
{
    const struct attempt *attempt = context;
    return function_fit(function, attempt->name) >= attempt->least_fit;
}

static struct error *try_fit(const struct recording *recording,
                             const struct survey_options *options,
                             const struct fold_setting *setting, struct attempt *attempt)
{
    function_table_watch(options->functions, is_wanted, attempt);
    struct error *error = latency_fold(recording, options, setting, &attempt->sums,
                                       &attempt->ground.clock, &attempt->totals);
    function_table_watch(options->functions, NULL, NULL);

    enum name_fit *best = &attempt->ground.fit;
    for (size_t i = 0; i < attempt->sums.subjects.capacity; i++) {
        const struct subject *subject = attempt->sums.subjects.slots[i].value;
        enum name_fit fit = subject ? function_fit(subject->function, attempt->name) : *best;
        attempt->is_mixed |= *best != FIT_NONE && fit != *best;
        *best = MAX(*best, fit);
    }
    attempt->ground.has_switches = setting->switches->are_recorded;
    return error;
}

struct error *latency_survey(struct latency *latency, const struct recording *recording,
                             const struct survey_options *options, struct survey_totals *totals)
{
    struct switches switches;
    struct fold_setting setting = {&latency->options, &switches, &latency->parts};
    struct attempt attempt = {latency->options.name, MAX(latency->ground.fit, FIT_LOOSE),
                              .totals = *totals};
    struct error *error = switches_init(recording, &switches);
    if (!error)
        error = try_fit(recording, options, &setting, &attempt);

    /* Which functions run is not known beforehand. Seldom do both kinds. */
    if (!error && attempt.is_mixed) {
        sums_deinit(&attempt.sums);
        attempt = (struct attempt){attempt.name, FIT_EXACT, .totals = *totals};
        error = try_fit(recording, options, &setting, &attempt);
    }

    *totals = attempt.totals;
    if (!error)
        error = latency_add(latency, attempt.ground, &attempt.sums);
    if (!error)
        error = part_table_find_sources(&latency->parts);
    sums_deinit(&attempt.sums);
    switches_deinit(&switches);
    return error;
}
