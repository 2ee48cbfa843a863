#include "analysis/latency/comparison.h"

#include <math.h>

#include "base/order.h"

/* A cliff must be as large as the spread of the middle half of the calls, within these ratios. */
#define LEAST_FALL 1.1
#define SURE_FALL 1.5

enum {
    CLIFF_SPAN = 4,    /* A cliff may span a quarter as many calls as lie above it. */
    ENOUGH_CALLS = 20, /* More calls above a cliff make it no more credible. */
    RARITY_POWER = 8,  /* A cliff below a tenth of all calls counts less than half. */
    PREFERENCE_FOR_INSTRUCTIONS = 4,
    RUNNER_UP = 64, /* A cliff in instructions that comes this near has strays above it. */
    STRAY_FALL = 4,
    NEVER_STRAY = 900, /* So many thousandths of the calls are never strays. */
    TAIL = 100,
};

struct band {
    uint64_t least;
    uint64_t most;
    uint64_t calls; /* The calls in the band and, once sorted, in those above it. */
};

/* The distribution of the calls along one axis, with the highest band first. */
struct distribution {
    VEC(struct band) bands;
    enum axis axis;
    uint64_t calls;
    uint64_t resolution;
    /* A value counts as a call of the median's length, plus this much for each unit beyond it. */
    double height_per_unit;
};

struct cliff {
    double weight; /* It is 0 if there is no cliff. */
    uint64_t top;
};

static int compare_bands(const void *a, const void *b)
{
    return COMPARE(((const struct band *)b)->least, ((const struct band *)a)->least);
}

/* Makes the distribution of the calls that `among` holds as slow. */
static bool distribution_init(const struct latency_sums *sums, enum axis axis,
                              const struct division *among, struct distribution *distribution)
{
    *distribution = (struct distribution){
        .axis = axis, .resolution = axis == AXIS_LENGTH ? among->resolution : 0};
    for (size_t i = 0; i < sums->groups.capacity; i++) {
        const struct call_group *group = sums->groups.slots[i].value;
        if (group && division_holds_slow(among, group) &&
            !vec_push(&distribution->bands,
                      (struct band){group->least[axis], group->most[axis], group->calls}))
            return false;
    }
    vec_sort(&distribution->bands, compare_bands);

    struct band *bands = distribution->bands.items;
    size_t count = 0;
    for (size_t i = 0; i < distribution->bands.count; i++) {
        struct band band = bands[i];
        band.calls = distribution->calls += band.calls;
        if (count && axis_band(axis, bands[count - 1].least) == axis_band(axis, band.least)) {
            count--;
            band.most = MAX(band.most, bands[count].most);
        }
        bands[count++] = band;
    }
    distribution->bands.count = count;
    return true;
}

/* Returns the band of the call of that rank, where the highest call has rank 1. */
static const struct band *band_at(const struct distribution *distribution, uint64_t rank)
{
    const struct band *bands = distribution->bands.items;
    return &bands[PARTITION_POINT(i, distribution->bands.count - 1, bands[i].calls < rank)];
}

static uint64_t median_of(const struct distribution *distribution)
{
    return band_at(distribution, distribution->calls / 2 + 1)->most;
}

static double fall_between(const struct distribution *distribution, const struct band *high,
                           const struct band *low)
{
    return (double)high->least / MAX((double)low->most + (double)distribution->resolution, 1);
}

static struct cliff weigh_cliff(const struct distribution *distribution, const struct band *top,
                                double least_fall)
{
    const struct band *foot =
        band_at(distribution, top->calls + (top->calls + CLIFF_SPAN - 1) / CLIFF_SPAN);
    double fall = fall_between(distribution, top, foot);
    double height =
        1 + ((double)top->least - (double)median_of(distribution)) * distribution->height_per_unit;
    if (fall < least_fall || height < LEAST_FALL)
        return (struct cliff){0};
    /*
     * A call that runs far more instructions is of interest, even if waits take most of its time.
     */
    if (distribution->axis == AXIS_INSTRUCTIONS)
        height = sqrt(height * (double)top->least / fmax((double)median_of(distribution), 1));

    const struct band *edge = top;
    for (const struct band *band = top; band < foot; band++) {
        if (fall_between(distribution, band, band + 1) > fall_between(distribution, edge, edge + 1))
            edge = band;
    }
    double credit = log1p((double)MIN(edge->calls, (uint64_t)ENOUGH_CALLS));
    double rarity = pow(1 - (double)edge->calls / (double)distribution->calls, RARITY_POWER);
    return (struct cliff){log(fall) * log(height) * credit * rarity, edge->least};
}

static struct cliff find_cliff(const struct distribution *distribution)
{
    double spread =
        fall_between(distribution, band_at(distribution, distribution->calls / 4 + 1),
                     band_at(distribution, distribution->calls - distribution->calls / 4));
    double least_fall = MIN(MAX(spread, LEAST_FALL), SURE_FALL);
    struct cliff best = {0};
    vec_for_each (top, &distribution->bands) {
        if (top->calls > distribution->calls / 2)
            break;
        struct cliff cliff = weigh_cliff(distribution, top, least_fall);
        if (cliff.weight > best.weight)
            best = cliff;
    }
    return best;
}

/* Returns where the slowest hundredth starts, in whole bands above the median, or else 0. */
static uint64_t find_tail(const struct distribution *distribution)
{
    uint64_t from = 0;
    vec_for_each (band, &distribution->bands) {
        if ((from && band->calls > distribution->calls / TAIL) ||
            band->least <= median_of(distribution) + distribution->resolution)
            break;
        from = band->least;
    }
    return from;
}

static void choose(const struct distribution distributions[AXIS_COUNT], struct division *division)
{
    struct cliff in_length = find_cliff(&distributions[AXIS_LENGTH]);
    struct cliff in_instructions = find_cliff(&distributions[AXIS_INSTRUCTIONS]);
    bool by_instructions = in_instructions.weight * PREFERENCE_FOR_INSTRUCTIONS > in_length.weight;
    division->rule = DIVIDED_AT_CLIFF;
    division->axis = by_instructions ? AXIS_INSTRUCTIONS : AXIS_LENGTH;
    division->slow_from = by_instructions ? in_instructions.top : in_length.top;
    if (!by_instructions && in_instructions.weight * RUNNER_UP > in_length.weight)
        division->typical_up_to[AXIS_INSTRUCTIONS] = in_instructions.top - 1;
    for (enum axis axis = 0; axis < AXIS_COUNT && !division->slow_from; axis++) {
        division->slow_from = find_tail(&distributions[axis]);
        division->rule = division->slow_from ? DIVIDED_AT_TAIL : DIVIDED_NOT;
        division->axis = axis;
    }
}

/* Leaves out the strays, as one call that waited a thousand times as long would decide every
 * mean. */
static bool leave_out_strays(const struct latency_sums *sums, const struct latency_summary *summary,
                             struct division *division)
{
    struct distribution slow;
    bool fits = distribution_init(sums, AXIS_LENGTH, division, &slow);
    uint64_t most_strays =
        division->axis == AXIS_LENGTH ? slow.calls / CLIFF_SPAN : (slow.calls - 1) / 2;
    for (size_t i = 0; fits && i + 1 < slow.bands.count; i++) {
        const struct band *band = &slow.bands.items[i];
        if (band->calls <= most_strays && fall_between(&slow, band, band + 1) >= STRAY_FALL)
            division->slow_up_to = band[1].most;
    }
    if (fits && slow.bands.count)
        division->typical_up_to[AXIS_LENGTH] = MAX(median_of(&slow) + 2 * division->resolution,
                                                   summary_quantile(summary, NEVER_STRAY));
    vec_deinit(&slow.bands);
    return fits;
}

/* Returns by how much the clock alone can change a length. One that ticks only at PSBs gives most
 * calls no time at all, and a few a whole PSB period. */
static uint64_t resolution_of(const struct latency *latency, const struct latency_summary *summary)
{
    const struct length_rank *ranks = summary->ranks.items;
    if (latency->basis.clock.kind == CLOCK_SYNC_POINTS && summary->ranks.count > 1 &&
        ranks[0].length == 0)
        return ranks[1].length;
    return latency->basis.clock.resolution;
}

static void set_heights(const struct latency *latency, const struct call_group *all,
                        struct distribution distributions[AXIS_COUNT])
{
    struct cost cost = all->spent.cost;
    double time_per_instruction = latency_has_time(latency) && cost.busy && cost.instructions
                                      ? (double)cost.busy / (double)cost.instructions
                                      : 1;
    double working = time_per_instruction * (double)median_of(&distributions[AXIS_INSTRUCTIONS]);
    double usual = fmax(fmax((double)median_of(&distributions[AXIS_LENGTH]), working), 1);
    distributions[AXIS_LENGTH].height_per_unit = 1 / usual;
    distributions[AXIS_INSTRUCTIONS].height_per_unit = time_per_instruction / usual;
}

struct error *divide_calls(const struct latency *latency, const struct latency_summary *summary,
                           struct division *division)
{
    *division = (struct division){.slow_from = latency->options.slow_from,
                                  .slow_up_to = UINT64_MAX,
                                  .typical_up_to = {UINT64_MAX, UINT64_MAX},
                                  .resolution = resolution_of(latency, summary)};
    if (division->slow_from || summary->all.calls == 0) {
        bool divides = summary->all.least[AXIS_LENGTH] < division->slow_from &&
                       summary->all.most[AXIS_LENGTH] >= division->slow_from;
        division->rule = divides ? DIVIDED_AS_ASKED : DIVIDED_NOT;
        return NULL;
    }

    struct distribution distributions[AXIS_COUNT] = {0};
    bool fits = true;
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++)
        fits = fits && distribution_init(&latency->sums, axis, division, &distributions[axis]);
    if (fits && distributions[AXIS_LENGTH].bands.count &&
        distributions[AXIS_INSTRUCTIONS].bands.count) {
        set_heights(latency, &summary->all, distributions);
        choose(distributions, division);
    }
    if (fits && division->rule == DIVIDED_AT_CLIFF)
        fits = leave_out_strays(&latency->sums, summary, division);
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++)
        vec_deinit(&distributions[axis].bands);
    return fits ? NULL : error_no_memory();
}
