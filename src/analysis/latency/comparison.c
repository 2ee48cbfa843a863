#include "analysis/latency/comparison.h"

#define LEAST_DROP 0.98 /* The frequency counts as lower below this ratio. */

static bool gather(const group_list *groups, struct call_group *sum)
{
    vec_for_each (group, groups) {
        if (!group_add(sum, *group))
            return false;
    }
    return true;
}

static bool compare(struct comparison *comparison)
{
    struct division *division = &comparison->division;
    if (!gather(&division->sides[SIDE_TYPICAL], &comparison->typical))
        return false;
    if (!comparison->typical.calls)
        return true;
    comparison->typical.traits = division->sides[SIDE_TYPICAL].items[0]->traits;
    comparison->typical_median = groups_median(&division->sides[SIDE_TYPICAL]);
    if (division->sides[SIDE_SLOW].count &&
        !(path_totals_init(&comparison->latency->parts, &comparison->typical,
                           &comparison->typical_totals) &&
          list_typical_ways(comparison) && find_causes(comparison)))
        return false;
    if (comparison->causes.count)
        return true;

    comparison->tail = (struct cause){.kind = CAUSE_UNEXPLAINED,
                                      .median = groups_median(&division->tail),
                                      .weighs_time = latency_has_time(comparison->latency)};
    return gather(&division->tail, &comparison->tail.calls);
}

struct error *comparison_init(const struct latency *latency, const struct latency_summary *summary,
                              struct comparison *comparison)
{
    *comparison = (struct comparison){.latency = latency};
    TRY(divide_calls(latency, summary, &comparison->division));
    TRY_ALLOC(compare(comparison));
    if (!comparison->causes.count)
        comparison->division.rule = comparison->tail.calls.calls ? DIVIDED_AT_TAIL : DIVIDED_NOT;
    return NULL;
}

void comparison_deinit(struct comparison *comparison)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        vec_deinit(&comparison->division.sides[side]);
    vec_deinit(&comparison->division.tail);
    part_sums_deinit(&comparison->typical.parts);
    vec_for_each (cause, &comparison->causes)
        cause_deinit(cause);
    vec_deinit(&comparison->causes);
    cause_deinit(&comparison->tail);
    path_totals_deinit(&comparison->typical_totals);
    vec_deinit(&comparison->typical_ways);
}

uint64_t comparison_time_lost_to_frequency(const struct comparison *comparison,
                                           const struct call_group *slow)
{
    double own = (double)group_megahertz(slow);
    double typical = (double)group_megahertz(&comparison->typical);
    if (own == 0 || own >= typical * LEAST_DROP)
        return 0;
    return (uint64_t)(per_call(slow, slow->spent.cost.busy) * (1 - own / typical));
}

const struct waker *cause_waker(const struct comparison *comparison, const struct cause *cause)
{
    vec_for_each (waker, &comparison->latency->wakers) {
        if (cause->paths.count && waker->path == cause->paths.items[0].path)
            return waker;
    }
    return NULL;
}
