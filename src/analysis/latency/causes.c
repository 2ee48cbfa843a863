/*
 * Gathers the slow groups into causes, and keeps only what the evidence supports.
 *
 * Every run has calls that are slow by accident. An interrupt that the trace does not show looks
 * like instructions that ran slowly, and so do cold caches or a busy neighbour on the same core.
 * Such calls name no function, unless they are too many, too long or too much in one place for
 * that.
 */
#include "analysis/latency/comparison.h"

#include <math.h>

#include "base/order.h"

#define LEAST_RATIO 1.1 /* Calls must be this much longer, or run twice the instructions. */
#define MOST_INTERRUPT_SHARE 0.08 /* Interrupts take less of all the time than this. */
#define LEAST_CONCENTRATION 0.25  /* A path's share of the extra time, beyond its usual share. */
#define MOST_OF 0.67
#define CHANCE_DEVIATIONS 2.5

enum {
    SEVERAL = 3,       /* Fewer calls need a difference that is large. */
    ENOUGH_CALLS = 20, /* More calls make a cause no more credible. */
    /* These are the ratios to a typical call up to which the machine alone may slow one... */
    NEIGHBOUR_RATIO = 2, /* ...for long, as by sharing its core; */
    EVEN_RATIO = 4,      /* ...or for a while, in every function alike. */
    COLD_RATIO = 8,      /* Caches that others have emptied slow several functions by up to this. */
    SAME_LENGTH_RATIO = 4,
    /* In nanoseconds. Cold caches and a few page faults cost less, in several calls or in one. */
    NOTABLE_EXTRA = 30000,
    LARGE_EXTRA = 100000,
    LARGE_FIRST_EXTRA = 1000000,
};

/* Slow groups with one diagnosis. */
struct cluster {
    enum cause_kind kind;
    const struct part *place; /* It is NULL where the diagnosis does not depend on one. */
    group_list groups;
};

typedef VEC(struct cluster) cluster_list;

void cause_deinit(struct cause *cause)
{
    part_sums_deinit(&cause->calls.parts);
    vec_deinit(&cause->paths);
    vec_deinit(&cause->deciding.list);
    vec_deinit(&cause->repeated.list);
}

double cause_extra_elsewhere(const struct cause *cause, size_t count)
{
    double rest = cause->extra - cause->displaced;
    for (size_t i = 0; i < count; i++)
        rest -= cause->paths.items[i].extra;
    return fmax(rest, 0);
}

/* Whether a finding looks just as an interrupt would, which is placed only roughly. */
static bool may_be_interrupt(const struct path_finding *finding)
{
    return (finding->kind == CAUSE_SLOWER && !finding->is_in_repeat) ||
           (finding->kind == CAUSE_UNTRACED && !finding->is_unusual);
}

static bool diagnose(const struct comparison *comparison, const struct call_group *group,
                     struct cluster *diagnosis)
{
    struct cause cause = {.calls = *group};
    bool fits = search_paths(comparison, &cause, 1);
    *diagnosis = (struct cluster){.kind = cause.kind};
    if (cause_is_in_code(cause.kind) && !may_be_interrupt(cause.paths.items))
        diagnosis->place = cause.paths.items[0].first_unusual;
    vec_deinit(&cause.paths);
    return fits;
}

static bool belongs_to(const struct cluster *cluster, const struct cluster *diagnosis,
                       const struct call_group *group)
{
    if (cluster->kind != diagnosis->kind)
        return false;
    /* Another path often has several callees, of which now one and now another takes longest. */
    return cluster->place == diagnosis->place ||
           (cluster->kind == CAUSE_PATH && cluster->place->caller &&
            group_part(group, cluster->place->index).calls == group->calls);
}

static bool add_to_cluster(const struct comparison *comparison, const struct call_group *group,
                           cluster_list *clusters)
{
    struct cluster diagnosis;
    if (!diagnose(comparison, group, &diagnosis))
        return false;
    vec_for_each (cluster, clusters) {
        if (belongs_to(cluster, &diagnosis, group))
            return vec_push(&cluster->groups, group);
    }
    return vec_push(clusters, diagnosis) && vec_push(&vec_last(clusters)->groups, group);
}

/* Returns how many of some sorted groups are far shorter than those that have most of the time. */
static size_t count_far_shorter(const group_list *groups)
{
    uint64_t left = 0;
    vec_for_each (group, groups)
        left += (*group)->spent.cost.time;
    left /= 2;
    const struct call_group *const *middle = vec_last(groups);
    for (; middle > groups->items && (*middle)->spent.cost.time < left; middle--)
        left -= (*middle)->spent.cost.time;
    return PARTITION_POINT(i, (size_t)(middle - groups->items),
                           groups->items[i]->most[AXIS_LENGTH] <
                               (*middle)->least[AXIS_LENGTH] / SAME_LENGTH_RATIO);
}

static double length_ratio(const struct comparison *comparison, const struct cause *cause)
{
    struct cost typical = comparison->typical.spent.cost;
    uint64_t usual = cause->weighs_time ? typical.time : typical.instructions;
    return 1 + cause->extra / fmax(per_call(&comparison->typical, usual), 1);
}

static bool is_longer(const struct comparison *comparison, const struct cause *cause)
{
    const struct call_group *typical = &comparison->typical;
    return cause->extra > 0 && (length_ratio(comparison, cause) >= LEAST_RATIO ||
                                per_call(&cause->calls, cause->calls.spent.cost.instructions) >=
                                    2 * per_call(typical, typical->spent.cost.instructions));
}

/* Returns the share of a typical call's time that the first path has. */
static double usual_share(const struct comparison *comparison, const struct cause *cause)
{
    return (double)cause->paths.items[0].sums[SIDE_TYPICAL].time /
           fmax((double)comparison->typical.spent.cost.time, 1);
}

static double concentration_of(const struct comparison *comparison, const struct cause *cause)
{
    return cause->paths.items[0].extra / cause->extra - usual_share(comparison, cause);
}

/* Whether the calls are more than interrupts would make, which fall anywhere alike. */
static bool exceeds_interrupts(const struct comparison *comparison, const struct cause *cause)
{
    double calls = (double)cause->calls.calls;
    double usual = usual_share(comparison, cause);
    double by_chance = CHANCE_DEVIATIONS * sqrt(usual * (1 - usual) / calls);
    double all_time = (double)comparison->typical.spent.cost.time + cause->extra * calls;
    return (calls >= SEVERAL && concentration_of(comparison, cause) >
                                    fmax(by_chance, LEAST_CONCENTRATION + 2 / calls)) ||
           (calls >= 2 * SEVERAL && cause->extra * calls > MOST_INTERRUPT_SHARE * all_time);
}

/* Whether calls that go the way of typical ones are slow by more than accident. */
static bool slowness_has_reason(const struct comparison *comparison, const struct cause *cause,
                                uint64_t stalled_calls)
{
    double ratio = length_ratio(comparison, cause);
    bool is_large = cause->extra >= (cause->calls.calls >= SEVERAL ? NOTABLE_EXTRA : LARGE_EXTRA);
    if (ratio < NEIGHBOUR_RATIO && comparison->division.rule != DIVIDED_AS_ASKED)
        return false;
    if (!may_be_interrupt(cause->paths.items))
        return is_large || exceeds_interrupts(comparison, cause);
    if (ratio < EVEN_RATIO && concentration_of(comparison, cause) < LEAST_CONCENTRATION &&
        usual_share(comparison, cause) < 1 - LEAST_CONCENTRATION)
        return false;
    if (ratio < COLD_RATIO && !is_large && cause->paths.items[0].extra < MOST_OF * cause->extra)
        return false;
    bool is_one_stall = 2 * stalled_calls > cause->calls.calls ||
                        (cause->kind == CAUSE_UNTRACED && cause->extra < LARGE_EXTRA);
    return (is_large && !is_one_stall && ratio >= EVEN_RATIO) ||
           exceeds_interrupts(comparison, cause);
}

static bool is_major(const struct cause *cause)
{
    if (cause->is_first_call)
        return cause->extra >= LARGE_FIRST_EXTRA && cause->kind != CAUSE_UNEXPLAINED;
    if (cause->kind == CAUSE_FAULTS)
        return cause->calls.calls >= SEVERAL || cause->extra >= LARGE_EXTRA;
    return cause->kind != CAUSE_UNEXPLAINED;
}

static void judge(const struct comparison *comparison, struct cause *cause, uint64_t stalled_calls)
{
    const struct latency *latency = comparison->latency;
    bool goes_usual_way = cause->kind == CAUSE_SLOWER ||
                          ((cause->kind == CAUSE_SYSTEM_CALL || cause->kind == CAUSE_UNTRACED) &&
                           !cause->paths.items[0].is_unusual);
    if (goes_usual_way && !slowness_has_reason(comparison, cause, stalled_calls))
        cause->kind = CAUSE_UNEXPLAINED;
    if (!cause_is_in_code(cause->kind))
        cause->paths.count = 0;
    else if (cause->kind != CAUSE_SLOWER && cause->kind != CAUSE_FAULTS &&
             cause_waker(comparison, cause))
        cause->kind = cause->paths.items[0].kind = CAUSE_THREAD;
    cause->is_first_call = cause->calls.calls == 1 && latency->sums.first_start &&
                           cause->calls.longest.start == latency->sums.first_start;
    cause->is_major = is_major(cause);
}

/* Makes a cause of some groups. Those that it cannot explain are added to `unexplained`, if set. */
static bool add_cause(struct comparison *comparison, group_list groups, group_list *unexplained)
{
    if (!vec_push(&comparison->causes, (struct cause){.median = groups_median(&groups)}))
        return false;
    struct cause *cause = vec_last(&comparison->causes);
    cause->example = median_group(&groups)->longest;
    uint64_t stalled_calls = 0;
    vec_for_each (group, &groups) {
        stalled_calls += (*group)->traits.nature == NATURE_STALLED ? (*group)->calls : 0;
        cause->calls.traits.is_unfinished |= (*group)->traits.is_unfinished;
        if (!group_add(&cause->calls, *group))
            return false;
    }
    if (!search_paths(comparison, cause, MOST_PATHS))
        return false;
    cause->kind = unexplained ? cause->kind : CAUSE_UNEXPLAINED;
    judge(comparison, cause, stalled_calls);

    bool counts = comparison->division.rule == DIVIDED_AS_ASKED || is_longer(comparison, cause);
    bool is_put_off = unexplained && cause->kind == CAUSE_UNEXPLAINED;
    if (counts && !is_put_off)
        return search_branches(comparison, cause);
    cause_deinit(&comparison->causes.items[--comparison->causes.count]);
    vec_for_each (group, &groups) {
        if (counts && !vec_push(unexplained, *group))
            return false;
    }
    return true;
}

/* Calls that ran slower for different reasons differ at least in their lengths. */
static bool add_cluster(struct comparison *comparison, const struct cluster *cluster,
                        group_list *unexplained)
{
    for (group_list left = cluster->groups; left.count;) {
        size_t shorter = cluster->kind == CAUSE_SLOWER ? count_far_shorter(&left) : 0;
        if (!add_cause(comparison, (group_list){left.items + shorter, left.count - shorter, 0},
                       unexplained))
            return false;
        left.count = shorter;
    }
    return true;
}

/* The program's own causes come first, since the machine's are the same for any program. */
static int tier_of(const struct cause *cause)
{
    if (cause->kind == CAUSE_UNEXPLAINED)
        return 0;
    if (!cause->is_major)
        return 1;
    return cause_is_in_code(cause->kind) ? 3 : 2;
}

struct ranked_cause {
    struct cause cause;
    int tier;
    double weight;
    size_t order;
};

static int compare_ranks(const void *first, const void *second)
{
    const struct ranked_cause *a = first;
    const struct ranked_cause *b = second;
    int order = COMPARE(b->tier, a->tier) ?: COMPARE(b->weight, a->weight);
    return order ?: COMPARE(a->order, b->order);
}

static struct ranked_cause rank(const struct comparison *comparison, const struct cause *cause)
{
    double calls = (double)cause->calls.calls;
    double rarity = (double)comparison->typical.calls / ((double)comparison->typical.calls + calls);
    double strength =
        log(fmax(length_ratio(comparison, cause), 1)) * log1p(fmin(calls, ENOUGH_CALLS));
    struct ranked_cause ranked = {*cause, tier_of(cause), strength * pow(rarity, 4),
                                  (size_t)(cause - comparison->causes.items)};
    /* The calls that set off snapshots are the ones that the user has asked about. */
    uint64_t trigger = comparison->latency->basis.trigger;
    if (trigger && cause->calls.most[AXIS_LENGTH] >= trigger - trigger / 8)
        ranked.tier += 4;
    return ranked;
}

static double extra_length(const struct comparison *comparison, const struct cause *cause)
{
    const struct latency *latency = comparison->latency;
    struct cost slow = cause->calls.spent.cost;
    struct cost typical = comparison->typical.spent.cost;
    double usual =
        per_call(&comparison->typical, latency_length(latency, typical.time, typical.instructions));
    return fmax((double)latency_length(latency, slow.time, slow.instructions) -
                    usual * (double)cause->calls.calls,
                1);
}

static bool put_in_order(struct comparison *comparison)
{
    VEC(struct ranked_cause) ranks = {0};
    if (!vec_reserve(&ranks, comparison->causes.count))
        return false;
    double sum = 0;
    vec_for_each (cause, &comparison->causes) {
        ranks.items[ranks.count++] = rank(comparison, cause);
        sum += extra_length(comparison, cause);
    }
    vec_sort(&ranks, compare_ranks);
    for (size_t i = 0; i < ranks.count; i++) {
        struct cause *cause = &comparison->causes.items[i];
        *cause = ranks.items[i].cause;
        cause->share = extra_length(comparison, cause) / sum;
    }
    vec_deinit(&ranks);
    return true;
}

bool find_causes(struct comparison *comparison)
{
    cluster_list clusters = {0};
    group_list unexplained = {0};
    bool fits = true;
    vec_for_each (group, &comparison->division.sides[SIDE_SLOW])
        fits = fits && add_to_cluster(comparison, *group, &clusters);
    vec_for_each (cluster, &clusters) {
        fits = fits && add_cluster(comparison, cluster, &unexplained);
        vec_deinit(&cluster->groups);
    }
    fits = fits && (!unexplained.count || add_cause(comparison, unexplained, NULL)) &&
           put_in_order(comparison);
    vec_deinit(&clusters);
    vec_deinit(&unexplained);
    return fits;
}
