/* Finds the paths in which some slow calls spent their extra length, and of what kind that is. */
#include "analysis/latency/comparison.h"

#include <assert.h>
#include <math.h>

#include "base/order.h"

#define LEAST_SHARE 0.02    /* A finding's share of the difference. */
#define LEAST_MORE_WORK 1.2 /* A lower ratio of instructions counts as the same instructions. */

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
    struct map leads; /* Keyed by the path's index. */
    struct arena arena;
};

static void add_total(struct path_total *sum, const struct path_total *more, uint64_t factor)
{
    sum->tally.instructions += factor * more->tally.instructions;
    sum->tally.busy += factor * more->tally.busy;
    sum->tally.time += factor * more->tally.time;
    for (size_t i = 0; i < ASPECT_COUNT; i++) {
        sum->aspects[i].count += factor * more->aspects[i].count;
        sum->aspects[i].time += factor * more->aspects[i].time;
    }
}

static int compare_deepest_first(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)b, *(const uint32_t *)a);
}

/* Adds each path's total to its caller's. A part's index is above that of its caller. */
static bool add_up_callees(const struct part_table *parts, const struct map *totals)
{
    VEC(uint32_t) indexes = {0};
    if (!vec_reserve(&indexes, totals->count))
        return false;
    for (size_t i = 0; i < totals->capacity; i++) {
        if (totals->slots[i].value)
            indexes.items[indexes.count++] = (uint32_t)totals->slots[i].key;
    }
    vec_sort(&indexes, compare_deepest_first);
    vec_for_each (index, &indexes) {
        const struct part *caller = part_table_at(parts, *index)->caller;
        if (caller)
            add_total(map_get(totals, caller->index), map_get(totals, *index), 1);
    }
    vec_deinit(&indexes);
    return true;
}

/* Returns a path's total, and makes sure that its callers have one. NULL if memory ran out. */
static struct path_total *total_of(const struct part *path, struct map *totals, struct arena *arena)
{
    assert(path);
    for (const struct part *step = path; step && !map_get(totals, step->index);
         step = step->caller) {
        if (!map_get_or_add(totals, step->index, arena, sizeof(struct path_total)))
            return NULL;
    }
    return map_get(totals, path->index);
}

bool sum_paths(const struct part_table *parts, const struct call_group *group, struct map *totals,
               struct arena *arena)
{
    if (!total_of(parts->root, totals, arena))
        return false;
    for (size_t i = 0; i < group->parts.capacity; i++) {
        const struct part_sum *sum = group->parts.slots[i].value;
        const struct part *part = sum ? part_table_at(parts, group->parts.slots[i].key) : NULL;
        const struct part *path = part && part->kind == PART_ASPECT ? part->caller : part;
        if (!path || !part_is_path(path))
            continue;
        struct path_total *total = total_of(path, totals, arena);
        if (!total)
            return false;
        tally_add(part == path ? &total->tally : &total->aspects[part->aspect], &sum->tally);
    }
    return add_up_callees(parts, totals);
}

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
    for (size_t i = 0; i < search->leads.capacity; i++) {
        struct lead *lead = search->leads.slots[i].value;
        if (lead)
            lead->best_callee = NULL;
    }
    for (size_t i = 0; i < search->leads.capacity; i++) {
        struct lead *lead = search->leads.slots[i].value;
        if (!lead || !lead->caller || lead->is_found)
            continue;
        struct lead **best = &lead->caller->best_callee;
        double gain = *best ? extra_of(search, lead->left) - extra_of(search, (*best)->left) : 1;
        if (gain > 0 || (gain == 0 && part_compare(lead->path, (*best)->path) < 0))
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
            add_total(&above->left[side], &totals[side], UINT64_MAX);
    }
    return add_finding(search, lead->path, totals);
}

/* Returns the total of the function's own code. */
static struct path_total own_total(const struct part_table *parts, const struct map *totals)
{
    struct path_total own = *(const struct path_total *)map_get(totals, parts->root->index);
    for (size_t i = 0; i < totals->capacity; i++) {
        const struct path_total *total = totals->slots[i].value;
        if (total && part_table_at(parts, totals->slots[i].key)->caller == parts->root)
            add_total(&own, total, UINT64_MAX);
    }
    return own;
}

static bool make_leads(struct search *search, const struct map *totals)
{
    const struct comparison *comparison = search->comparison;
    for (size_t i = 0; i < totals->capacity; i++) {
        struct map_slot slot = totals->slots[i];
        if (!slot.value)
            continue;
        const struct part *path = part_table_at(&comparison->latency->parts, slot.key);
        struct lead *lead = map_get_or_add(&search->leads, slot.key, &search->arena, sizeof(*lead));
        if (!lead ||
            (path->caller && !(lead->caller = map_get_or_add(&search->leads, path->caller->index,
                                                             &search->arena, sizeof(*lead)))))
            return false;
        const struct path_total *typical = map_get(&comparison->typical_totals, slot.key);
        lead->path = path;
        lead->left[SIDE_SLOW] = *(const struct path_total *)slot.value;
        lead->left[SIDE_TYPICAL] = typical ? *typical : (struct path_total){0};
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

static bool find_paths(struct search *search, const struct map *totals, size_t most)
{
    const struct comparison *comparison = search->comparison;
    const struct part_table *parts = &comparison->latency->parts;
    struct cause *cause = search->cause;
    struct lead *root = map_get(&search->leads, parts->root->index);
    weigh_calls(search, root);

    double least = fmax(cause->extra * LEAST_SHARE, 0);
    const struct path_total own[SIDE_COUNT] = {own_total(parts, totals),
                                               own_total(parts, &comparison->typical_totals)};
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

bool search_paths(const struct comparison *comparison, struct cause *cause, size_t most)
{
    struct search search = {.comparison = comparison, .cause = cause};
    struct map totals = {0};
    bool fits = sum_paths(&comparison->latency->parts, &cause->calls, &totals, &search.arena) &&
                make_leads(&search, &totals) && find_paths(&search, &totals, most);
    map_deinit(&totals);
    map_deinit(&search.leads);
    arena_deinit(&search.arena);

    double lost = (double)comparison_time_lost_to_frequency(comparison, &cause->calls);
    if (cause->weighs_time && 2 * fmax(cause->displaced, lost) > cause->extra)
        cause->kind = lost > cause->displaced ? CAUSE_FREQUENCY : CAUSE_PREEMPTED;
    else
        cause->kind = cause->paths.count ? cause->paths.items[0].kind : CAUSE_UNEXPLAINED;
    return fits;
}
