/*
 * Chooses which calls are slow, and which are typical, from how they are distributed.
 *
 * A slow path shows as a cliff: going down from the slowest call, the length falls sharply within a
 * few calls. A cliff counts for more if it is steep, if what lies above it is far from the median,
 * and if that is several calls but still rare. Waits blur the cliffs in time, so those in the count
 * of instructions are weighed too, and preferred. Calls that the machine held up would blur both,
 * so they are set aside first. Below the cliffs, a call is still slow if it is far longer than its
 * instructions explain.
 */
#include "analysis/latency/comparison.h"

#include <assert.h>
#include <math.h>

#include "base/order.h"

/* A cliff must be as large as the spread of the middle half of the calls, within these ratios. */
#define LEAST_FALL 1.1
#define SURE_FALL 1.5

enum {
    CLIFF_SPAN = 4,    /* A cliff may span a quarter as many calls as lie above it. */
    CHANCE_CALLS = 4,  /* Among about so few calls at the top, large falls also come by chance. */
    ENOUGH_CALLS = 20, /* More calls above a cliff make it no more credible. */
    RARITY_POWER = 8,  /* A cliff below a tenth of all calls counts less than half. */
    PREFERENCE_FOR_INSTRUCTIONS = 4,
    MOST_CLIFFS = 4,
    RARE = 20, /* At most one call in so many lies above any cliff but the first. */
    TAIL = 100,
    FENCE_SPREADS = 3, /* Tukey's fence for far outliers, on a logarithmic scale. */
    FENCE_PACE = 3,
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

struct divider {
    const struct latency *latency;
    struct division *division;
    group_list held_up;                            /* The groups that are set aside. */
    struct distribution distributions[AXIS_COUNT]; /* Those of the typical side. */
};

static int compare_bands(const void *a, const void *b)
{
    return COMPARE(((const struct band *)b)->least, ((const struct band *)a)->least);
}

static bool distribute(const group_list *groups, struct distribution *distribution)
{
    enum axis axis = distribution->axis;
    distribution->bands.count = distribution->calls = 0;
    vec_for_each (each, groups) {
        const struct call_group *group = *each;
        if (!vec_push(&distribution->bands,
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
    assert(bands);
    return &bands[PARTITION_POINT(i, distribution->bands.count - 1, bands[i].calls < rank)];
}

/* Returns the value that only one call in so many exceeds. */
static uint64_t top_of(const struct distribution *distribution, uint64_t one_in)
{
    return band_at(distribution, distribution->calls / one_in + 1)->most;
}

static uint64_t median_of(const struct distribution *distribution)
{
    return top_of(distribution, 2);
}

static double fall_between(const struct distribution *distribution, const struct band *high,
                           const struct band *low)
{
    return (double)high->least / MAX((double)low->most + (double)distribution->resolution, 1);
}

/* Returns the ratio between the upper and the lower quartile. */
static double spread_of(const struct distribution *distribution)
{
    return fall_between(distribution, band_at(distribution, distribution->calls / 4 + 1),
                        band_at(distribution, distribution->calls - distribution->calls / 4));
}

static struct cliff weigh_cliff(const struct distribution *distribution, const struct band *top,
                                double least_fall)
{
    const struct band *foot =
        band_at(distribution, top->calls + (top->calls + CLIFF_SPAN - 1) / CLIFF_SPAN);
    double fall = fall_between(distribution, top, foot);
    double height =
        1 + ((double)top->least - (double)median_of(distribution)) * distribution->height_per_unit;
    if (fall < 1 + (least_fall - 1) * (1 + CHANCE_CALLS / (double)top->calls) ||
        height < LEAST_FALL)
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

static struct cliff find_cliff(const struct distribution *distribution, bool is_first)
{
    double least_fall =
        is_first ? MIN(MAX(spread_of(distribution), LEAST_FALL), SURE_FALL) : SURE_FALL;
    struct cliff best = {0};
    vec_for_each (top, &distribution->bands) {
        if (top->calls > distribution->calls / (is_first ? 2 : RARE))
            break;
        struct cliff cliff = weigh_cliff(distribution, top, least_fall);
        if (cliff.weight > best.weight)
            best = cliff;
    }
    return best;
}

/* Describes the typical side, which must have calls. */
static bool describe_typical(struct divider *divider)
{
    struct distribution *distributions = divider->distributions;
    const group_list *groups = &divider->division->sides[SIDE_TYPICAL];
    struct cost cost = {0};
    vec_for_each (group, groups)
        cost = cost_plus(cost, (*group)->spent.cost);
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        if (!distribute(groups, &distributions[axis]))
            return false;
    }
    double time_per_instruction =
        cost.busy && cost.instructions ? (double)cost.busy / (double)cost.instructions : 1;
    double working = time_per_instruction * (double)median_of(&distributions[AXIS_INSTRUCTIONS]);
    double usual = fmax(fmax((double)median_of(&distributions[AXIS_LENGTH]), working), 1);
    distributions[AXIS_LENGTH].height_per_unit = 1 / usual;
    distributions[AXIS_INSTRUCTIONS].height_per_unit = time_per_instruction / usual;
    return true;
}

/* A group is slow if it reaches `from` along the axis, and takes `pace` for each instruction. */
struct bound {
    enum axis axis;
    uint64_t from;
    double pace;
};

/* Moves the groups beyond a bound from one list to another. */
static bool move_groups(group_list *from, struct bound bound, group_list *to)
{
    size_t kept = 0;
    vec_for_each (each, from) {
        const struct call_group *group = *each;
        if (group->least[bound.axis] < bound.from ||
            (double)group->least[AXIS_LENGTH] < bound.pace * (double)group->most[AXIS_INSTRUCTIONS])
            from->items[kept++] = group;
        else if (!vec_push(to, group))
            return false;
    }
    from->count = kept;
    return true;
}

static bool call_slow(struct divider *divider, struct bound bound)
{
    group_list *sides = divider->division->sides;
    return move_groups(&sides[SIDE_TYPICAL], bound, &sides[SIDE_SLOW]) &&
           (!sides[SIDE_TYPICAL].count || describe_typical(divider));
}

static bool divide_at_cliffs(struct divider *divider)
{
    for (unsigned i = 0; i < MOST_CLIFFS; i++) {
        struct cliff in_length = find_cliff(&divider->distributions[AXIS_LENGTH], i == 0);
        struct cliff in_instructions =
            find_cliff(&divider->distributions[AXIS_INSTRUCTIONS], i == 0);
        struct bound bound = {AXIS_LENGTH, in_length.top, 0};
        if (in_instructions.weight * PREFERENCE_FOR_INSTRUCTIONS > in_length.weight)
            bound = (struct bound){AXIS_INSTRUCTIONS, in_instructions.top, 0};
        if (!bound.from)
            break;
        divider->division->axis = i == 0 ? bound.axis : divider->division->axis;
        if (!call_slow(divider, bound))
            return false;
    }
    return true;
}

static uint64_t saturated(double value)
{
    return value < 0x1p63 ? (uint64_t)value : 1ULL << 63;
}

static bool divide_at_fence(struct divider *divider)
{
    const struct distribution *lengths = &divider->distributions[AXIS_LENGTH];
    double median = (double)median_of(lengths) + (double)lengths->resolution;
    double instructions = (double)median_of(&divider->distributions[AXIS_INSTRUCTIONS]);
    double fence = fmax((double)top_of(lengths, 4) * pow(spread_of(lengths), FENCE_SPREADS),
                        FENCE_PACE * fmax(median, (double)top_of(lengths, RARE) / 2));
    return call_slow(divider, (struct bound){AXIS_LENGTH, saturated(fence) + 1,
                                             FENCE_PACE * median / fmax(instructions, 1)});
}

/* The user has said from which length on a call is slow, by asking for a snapshot after it. */
static bool divide_at_trigger(struct divider *divider)
{
    const uint64_t trigger = divider->latency->basis.trigger;
    uint64_t from = trigger - trigger / 8;
    if (!trigger || from <= median_of(&divider->distributions[AXIS_LENGTH]))
        return true;
    struct bound bound = {AXIS_LENGTH, from, 0};
    return move_groups(&divider->held_up, bound, &divider->division->sides[SIDE_SLOW]) &&
           call_slow(divider, bound);
}

/* Calls that were held up are slow if that made them longer than nearly all typical ones. */
static bool take_back_held_up(struct divider *divider)
{
    group_list *sides = divider->division->sides;
    const struct distribution *lengths = &divider->distributions[AXIS_LENGTH];
    uint64_t from = MAX(2 * (median_of(lengths) + lengths->resolution), top_of(lengths, TAIL)) + 1;
    return move_groups(&divider->held_up, (struct bound){AXIS_LENGTH, from, 0},
                       &sides[SIDE_SLOW]) &&
           move_groups(&divider->held_up, (struct bound){0}, &sides[SIDE_TYPICAL]);
}

static bool set_aside_held_up(struct divider *divider)
{
    group_list *typical = &divider->division->sides[SIDE_TYPICAL];
    uint64_t balance = 0;
    vec_for_each (group, typical) {
        bool is_held_up = (*group)->traits.nature >= NATURE_STALLED;
        balance += is_held_up ? -(*group)->calls : (*group)->calls;
    }
    /* What most calls do is typical, whatever it is. */
    if ((int64_t)balance <= 0)
        return true;
    size_t kept = 0;
    vec_for_each (group, typical) {
        if ((*group)->traits.nature < NATURE_STALLED)
            typical->items[kept++] = *group;
        else if (!vec_push(&divider->held_up, *group))
            return false;
    }
    typical->count = kept;
    return true;
}

/* Lists the slowest hundredth of the typical calls, in whole bands above the median. */
static bool find_tail(struct divider *divider)
{
    const struct distribution *lengths = &divider->distributions[AXIS_LENGTH];
    uint64_t from = 0;
    vec_for_each (band, &lengths->bands) {
        if ((from && band->calls > lengths->calls / TAIL) ||
            band->least <= median_of(lengths) + lengths->resolution)
            break;
        from = band->least;
    }
    vec_for_each (group, &divider->division->sides[SIDE_TYPICAL]) {
        if (from && (*group)->least[AXIS_LENGTH] >= from &&
            !vec_push(&divider->division->tail, *group))
            return false;
    }
    return true;
}

/* An unfinished call that is not slow yet may have become so, and is typical only for lack of any.
 */
static void prefer_finished(group_list *typical)
{
    size_t kept = 0;
    vec_for_each (group, typical) {
        if (!(*group)->traits.is_unfinished)
            typical->items[kept++] = *group;
    }
    typical->count = kept ?: typical->count;
}

static bool divide(struct divider *divider)
{
    struct division *division = divider->division;
    uint64_t asked = divider->latency->options.slow_from;
    division->rule = asked ? DIVIDED_AS_ASKED : DIVIDED_AT_CLIFF;
    if (asked)
        return call_slow(divider, (struct bound){AXIS_LENGTH, asked, 0});
    if (!(set_aside_held_up(divider) && describe_typical(divider) && divide_at_trigger(divider) &&
          divide_at_cliffs(divider) && divide_at_fence(divider) && take_back_held_up(divider) &&
          describe_typical(divider)))
        return false;
    division->most_instructions = top_of(&divider->distributions[AXIS_INSTRUCTIONS], TAIL);
    return find_tail(divider);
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

static int compare_groups(const void *first, const void *second)
{
    const struct call_group *a = *(const struct call_group *const *)first;
    const struct call_group *b = *(const struct call_group *const *)second;
    int order = COMPARE(a->least[AXIS_LENGTH], b->least[AXIS_LENGTH])
                    ?: COMPARE(a->least[AXIS_INSTRUCTIONS], b->least[AXIS_INSTRUCTIONS])
                    ?: COMPARE(a->traits.nature, b->traits.nature)
                    ?: COMPARE(a->traits.is_unfinished, b->traits.is_unfinished);
    if (order || !a->traits.place || !b->traits.place)
        return order ?: COMPARE(!a->traits.place, !b->traits.place);
    return part_compare(a->traits.place, b->traits.place);
}

const struct call_group *median_group(group_list *groups)
{
    assert(groups->count > 0);
    vec_sort(groups, compare_groups);
    uint64_t calls = 0;
    vec_for_each (group, groups)
        calls += (*group)->calls;
    const struct call_group *const *group = groups->items;
    for (uint64_t left = calls / 2; group < vec_last(groups) && left >= (*group)->calls; group++)
        left -= (*group)->calls;
    return *group;
}

uint64_t groups_median(group_list *groups)
{
    if (!groups->count)
        return 0;
    const struct call_group *group = median_group(groups);
    return group->least[AXIS_LENGTH] + (group->most[AXIS_LENGTH] - group->least[AXIS_LENGTH]) / 2;
}

struct error *divide_calls(const struct latency *latency, const struct latency_summary *summary,
                           struct division *division)
{
    *division = (struct division){.resolution = resolution_of(latency, summary)};
    group_list *typical = &division->sides[SIDE_TYPICAL];
    for (size_t i = 0; i < latency->sums.groups.capacity; i++) {
        const struct call_group *group = latency->sums.groups.slots[i].value;
        TRY_ALLOC(!group || vec_push(typical, group));
    }
    if (!typical->count)
        return NULL;

    struct divider divider = {
        latency, division,
        .distributions = {[AXIS_LENGTH] = {.axis = AXIS_LENGTH, .resolution = division->resolution},
                          [AXIS_INSTRUCTIONS] = {.axis = AXIS_INSTRUCTIONS}}};
    bool fits = divide(&divider);
    prefer_finished(typical);
    vec_sort(&division->sides[SIDE_SLOW], compare_groups);
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++)
        vec_deinit(&divider.distributions[axis].bands);
    vec_deinit(&divider.held_up);
    TRY_ALLOC(fits);
    return NULL;
}
