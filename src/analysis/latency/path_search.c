/* Finds the paths in which some slow calls spent their extra length, and of what kind that is. */
#include "analysis/latency/comparison.h"

#include <assert.h>
#include <math.h>

#include "base/order.h"

#define LEAST_SHARE 0.02 /* A finding's share of the difference. */
#define LEAST_SHARE_BESIDE_PREEMPTION 0.1
#define LEAST_MORE_WORK 1.2 /* A lower ratio of instructions counts as the same instructions. */

enum {
    LEAST_EXTRA_BESIDE_PREEMPTION = 100000 /* In nanoseconds. */
};

/* A path of the slow calls, with its totals less what the findings so far account for. */
struct lead {
    const struct part *path;
    struct path_total left[SIDE_COUNT];
    struct lead *caller;
    struct lead *best_callee;
    bool is_found;
};

struct search {
    const struct comparison *comparison;
    struct cause *cause;
    VEC(struct lead) leads; /* The root is the first. */
};

static double difference(const struct search *search, double slow, double typical)
{
    return slow / (double)search->cause->calls.calls -
           typical / (double)search->comparison->typical.calls;
}

/* Evaluates an expression of `total` for both sides, and gives the difference for the mean call. */
#define EXTRA(search, totals, expression)                                                          \
    ({                                                                                             \
        const struct path_total *total = &(totals)[SIDE_SLOW];                                     \
        double slow_ = (double)(expression);                                                       \
        total = &(totals)[SIDE_TYPICAL];                                                           \
        difference(search, slow_, (double)(expression));                                           \
    })

static uint64_t displaced_time(const struct path_total *total)
{
    return MIN(total->aspects[ASPECT_PREEMPTED].time + total->aspects[ASPECT_STOLEN].time,
               total->tally.time);
}

/* No path is to blame for the time in which its thread had no CPU. */
static uint64_t own_time(const struct path_total *total)
{
    return total->tally.time - displaced_time(total);
}

static double extra_of(const struct search *search, const struct path_total totals[SIDE_COUNT])
{
    return search->cause->weighs_time ? EXTRA(search, totals, own_time(total))
                                      : EXTRA(search, totals, total->tally.instructions);
}

static void find_best_callees(struct search *search)
{
    /* A lead comes after its caller. */
    vec_for_each (lead, &search->leads) {
        lead->best_callee = NULL;
        if (!lead->caller || lead->is_found)
            continue;
        struct lead **best = &lead->caller->best_callee;
        double gain = *best ? extra_of(search, lead->left) - extra_of(search, (*best)->left) : 0;
        if (!*best || gain > 0 || (gain == 0 && part_compare(lead->path, (*best)->path) < 0))
            *best = lead;
    }
}

static void find_first_unusual(const struct search *search, struct path_finding *finding)
{
    const struct call_group *slow = &search->cause->calls;
    const struct call_group *typical = &search->comparison->typical;
    finding->first_unusual = finding->path;
    for (const struct part *path = finding->path; path->caller; path = path->caller) {
        if (per_call(typical, group_part(typical, path->index).calls) <
            per_call(slow, group_part(slow, path->index).calls) / 2) {
            finding->first_unusual = path;
            finding->is_unusual = true;
        }
    }
}

static bool handles_page_fault(const struct part *path)
{
    for (; path->function; path = path->caller) {
        if (strstr(path->function->name, "exc_page_fault") ||
            strcmp(path->function->name, "page_fault") == 0)
            return true;
    }
    return false;
}

/* Tells more work from the same work at a slower pace, by which accounts for most of the growth. */
static enum cause_kind kind_of_running(const struct search *search,
                                       const struct path_finding *finding)
{
    const struct call_group *slow = &search->cause->calls;
    const struct call_group *typical = &search->comparison->typical;
    if (finding->is_unusual)
        return handles_page_fault(finding->path) ? CAUSE_FAULTS : CAUSE_PATH;
    const struct tally *sums = finding->sums;
    double work = per_call(slow, sums[SIDE_SLOW].instructions) /
                  fmax(per_call(typical, sums[SIDE_TYPICAL].instructions), 1);
    double time =
        per_call(slow, sums[SIDE_SLOW].busy) / fmax(per_call(typical, sums[SIDE_TYPICAL].busy), 1);
    /* If some typical calls do as much in less time, the work is not what makes these slow. */
    bool is_more = per_call(slow, slow->spent.cost.instructions) >
                   (double)search->comparison->division.most_instructions;
    if (search->cause->weighs_time && (!is_more || work < LEAST_MORE_WORK || work * work < time))
        return CAUSE_SLOWER;
    const struct part *loop = find_loop(search->comparison, slow, finding);
    bool is_usual = loop && 2 * group_part(typical, loop->index).calls >= typical->calls;
    return is_usual ? CAUSE_LOOP : CAUSE_PATH;
}

static void find_kind(const struct search *search, const struct path_total totals[SIDE_COUNT],
                      struct path_finding *finding)
{
    double faults = EXTRA(search, totals, total->aspects[ASPECT_FAULTS].time);
    double parked = EXTRA(search, totals, total->aspects[ASPECT_PARKED].time);
    double running = EXTRA(search, totals, total->tally.busy) - faults;
    double outside = finding->extra - running - faults - parked;
    double most = fmax(fmax(faults, parked), fmax(running, outside));
    if (!search->cause->weighs_time || most == running) {
        finding->kind = kind_of_running(search, finding);
        finding->is_in_repeat =
            2 * EXTRA(search, totals, total->aspects[ASPECT_REPEATS].time) > finding->extra &&
            search->cause->weighs_time;
    } else if (most == faults || most == parked) {
        finding->kind = most == faults ? CAUSE_FAULTS : CAUSE_PARKED;
    } else if (!totals[SIDE_SLOW].aspects[ASPECT_SYSTEM_CALLS].count) {
        finding->kind = CAUSE_UNTRACED;
    } else {
        finding->kind = CAUSE_SYSTEM_CALL;
    }
    bool waits = finding->kind == CAUSE_SYSTEM_CALL || finding->kind <= CAUSE_LOOP;
    if (waits && path_wait_kind(finding->path) == WAIT_FOR_THREAD)
        finding->kind = CAUSE_THREAD;
}

static bool add_finding(struct search *search, const struct part *path,
                        const struct path_total totals[SIDE_COUNT])
{
    struct path_finding finding = {path, .extra = extra_of(search, totals)};
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        finding.sums[side] = totals[side].tally;
        finding.sums[side].time = own_time(&totals[side]);
    }
    find_first_unusual(search, &finding);
    find_kind(search, totals, &finding);
    return vec_push(&search->cause->paths, finding);
}

/* Makes a finding of a path, going down for as long as one callee has most of the difference. */
static bool take_path(struct search *search, struct lead *lead)
{
    while (lead->best_callee &&
           extra_of(search, lead->best_callee->left) > extra_of(search, lead->left) / 2)
        lead = lead->best_callee;

    const struct path_total totals[SIDE_COUNT] = {lead->left[SIDE_SLOW], lead->left[SIDE_TYPICAL]};
    lead->is_found = true;
    for (struct lead *above = lead; above; above = above->caller) {
        for (enum side side = 0; side < SIDE_COUNT; side++)
            path_total_add(&above->left[side], &totals[side], UINT64_MAX);
    }
    return add_finding(search, lead->path, totals);
}

static bool make_leads(struct search *search, const struct path_totals *totals)
{
    if (!vec_reserve(&search->leads, totals->paths.count))
        return false;
    struct lead *leads = search->leads.items;
    assert(leads); /* There is always the root. */
    vec_for_each (slow, &totals->paths) {
        leads[search->leads.count++] = (struct lead){
            .path = slow->path,
            .left[SIDE_SLOW] = slow->total,
            .left[SIDE_TYPICAL] = path_totals_find(&search->comparison->typical_totals, slow->path),
            .caller = slow->caller == NO_POSITION ? NULL : &leads[slow->caller],
        };
    }
    return true;
}

static int compare_paths(const void *first, const void *second)
{
    const struct path_finding *a = first;
    const struct path_finding *b = second;
    return a->extra != b->extra ? COMPARE(b->extra, a->extra) : part_compare(a->path, b->path);
}

/* Sets what is known of the calls as a whole. */
static void weigh_calls(struct search *search, const struct lead *root)
{
    const struct comparison *comparison = search->comparison;
    struct cause *cause = search->cause;
    double time = EXTRA(search, root->left, total->tally.time);
    double instructions = EXTRA(search, root->left, total->tally.instructions);
    cause->weighs_time = latency_has_time(comparison->latency) &&
                         (time > 2 * (double)comparison->division.resolution || instructions <= 0);
    cause->extra = cause->weighs_time ? time : instructions;
    cause->displaced =
        cause->weighs_time ? fmax(EXTRA(search, root->left, displaced_time(total)), 0) : 0;
}

static bool find_paths(struct search *search, const struct path_totals *totals, size_t most)
{
    const struct comparison *comparison = search->comparison;
    const struct part_table *parts = &comparison->latency->parts;
    struct cause *cause = search->cause;
    struct lead *root = search->leads.items;
    weigh_calls(search, root);

    double least = fmax(cause->extra * LEAST_SHARE, 0);
    const struct path_total own[SIDE_COUNT] = {path_totals_own(totals),
                                               path_totals_own(&comparison->typical_totals)};
    if (extra_of(search, own) > least && !add_finding(search, parts->root, own))
        return false;
    for (size_t round = 0; round < most; round++) {
        find_best_callees(search);
        if (!root->best_callee || extra_of(search, root->best_callee->left) <= least)
            break;
        if (!take_path(search, root->best_callee))
            return false;
    }
    vec_sort(&cause->paths, compare_paths);
    return true;
}

/* A call that runs long is likely to be preempted too, which must not hide why it ran long. */
static bool is_slow_without_preemption(const struct comparison *comparison,
                                       const struct cause *cause)
{
    const struct path_finding *first = cause->paths.items;
    if (!cause->paths.count || !(first->is_unusual || first->kind <= CAUSE_LOOP))
        return false;
    double usual = per_call(&comparison->typical, comparison->typical.spent.cost.time);
    return first->extra >= fmax(usual, LEAST_EXTRA_BESIDE_PREEMPTION) &&
           cause->extra - cause->displaced >= LEAST_SHARE_BESIDE_PREEMPTION * cause->extra;
}

bool search_paths(const struct comparison *comparison, struct cause *cause, size_t most)
{
    struct search search = {.comparison = comparison, .cause = cause};
    struct path_totals totals;
    bool fits = path_totals_init(&comparison->latency->parts, &cause->calls, &totals) &&
                make_leads(&search, &totals) && find_paths(&search, &totals, most);
    path_totals_deinit(&totals);
    vec_deinit(&search.leads);

    double lost = (double)comparison_time_lost_to_frequency(comparison, &cause->calls);
    double displaced = is_slow_without_preemption(comparison, cause) ? 0 : cause->displaced;
    if (cause->weighs_time && 2 * fmax(displaced, lost) > cause->extra)
        cause->kind = lost > displaced ? CAUSE_FREQUENCY : CAUSE_PREEMPTED;
    else
        cause->kind = cause->paths.count ? cause->paths.items[0].kind : CAUSE_UNEXPLAINED;
    return fits;
}
