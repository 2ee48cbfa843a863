#include "analysis/latency/comparison.h"

#include <math.h>

#include "base/order.h"

#define LEAST_SHARE 0.02    /* A finding's share of the difference, or of the first finding. */
#define LEAST_CONTRAST 0.25 /* How much more often one side's calls must take a branch. */
#define LEAST_DROP 0.98     /* The frequency counts as lower below this ratio. */

enum {
    MAX_FINDINGS = 5
};

static double difference(const struct comparison *comparison, uint64_t slow, uint64_t typical)
{
    return per_call(comparison, SIDE_SLOW, slow) - per_call(comparison, SIDE_TYPICAL, typical);
}

static double extra_of(const struct comparison *comparison, const struct tally *slow,
                       const struct tally *typical)
{
    return comparison->weighs_time
               ? difference(comparison, slow->time, typical->time)
               : difference(comparison, slow->instructions, typical->instructions);
}

/* The totals of the paths, less what the findings so far account for. */
struct search {
    const struct comparison *comparison;
    const struct part_table *parts;
    struct tally *left[SIDE_COUNT];
    struct lead {
        const struct part *best_callee;
        bool is_found;
    } * leads;
};

static double extra_left(const struct search *search, const struct part *path)
{
    return extra_of(search->comparison, &search->left[SIDE_SLOW][path->index],
                    &search->left[SIDE_TYPICAL][path->index]);
}

static void find_best_callees(struct search *search)
{
    for (size_t i = 0; i < part_table_count(search->parts); i++) {
        const struct part *path = part_table_at(search->parts, i);
        search->leads[i].best_callee = NULL;
        if (!path->caller || search->leads[i].is_found)
            continue;
        const struct part **best = &search->leads[path->caller->index].best_callee;
        double lead = *best ? extra_left(search, path) - extra_left(search, *best) : 1;
        if (lead > 0 || (lead == 0 && part_compare(path, *best) < 0))
            *best = path;
    }
}

static const struct part *find_first_unusual(const struct comparison *comparison,
                                             const struct part *path)
{
    const struct part *first_unusual = path;
    for (; path->caller; path = path->caller) {
        double shares[SIDE_COUNT];
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            shares[side] =
                per_call(comparison, side, group_part(&comparison->sides[side], path->index).calls);
        }
        if (shares[SIDE_TYPICAL] < shares[SIDE_SLOW] / 2)
            first_unusual = path;
    }
    return first_unusual;
}

/* Makes a finding of a path, going down for as long as one callee has most of the difference. */
static struct path_finding take_path(struct search *search, const struct part *path)
{
    for (const struct part *callee; (callee = search->leads[path->index].best_callee) &&
                                    extra_left(search, callee) > extra_left(search, path) / 2;)
        path = callee;

    struct path_finding finding = {path, find_first_unusual(search->comparison, path),
                                   .extra = extra_left(search, path)};
    search->leads[path->index].is_found = true;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        finding.sums[side] = search->left[side][path->index];
        for (const struct part *above = path; above; above = above->caller) {
            search->left[side][above->index].time -= finding.sums[side].time;
            search->left[side][above->index].instructions -= finding.sums[side].instructions;
        }
    }
    return finding;
}

static int compare_paths(const void *first, const void *second)
{
    const struct path_finding *a = first;
    const struct path_finding *b = second;
    return a->extra != b->extra ? COMPARE(b->extra, a->extra) : part_compare(a->path, b->path);
}

static bool search_paths(struct search *search, struct comparison *comparison)
{
    const struct part *root = search->parts->root;
    struct path_finding own = {root, root, .extra = 0};
    for (enum side side = 0; side < SIDE_COUNT; side++)
        own.sums[side] = group_part(&comparison->sides[side], root->index).tally;
    own.extra = extra_of(comparison, &own.sums[SIDE_SLOW], &own.sums[SIDE_TYPICAL]);
    double least = fmax(comparison->extra * LEAST_SHARE, 0);
    if (own.extra > least && !vec_push(&comparison->paths, own))
        return false;

    for (size_t round = 0; round < MAX_FINDINGS; round++) {
        find_best_callees(search);
        const struct part *callee = search->leads[root->index].best_callee;
        if (!callee || extra_left(search, callee) <= least)
            break;
        if (!vec_push(&comparison->paths, take_path(search, callee)))
            return false;
    }
    vec_sort(&comparison->paths, compare_paths);
    return true;
}

static bool find_paths(const struct part_table *parts, struct comparison *comparison)
{
    struct search search = {
        comparison,
        parts,
        {group_path_totals(&comparison->sides[SIDE_SLOW], parts),
         group_path_totals(&comparison->sides[SIDE_TYPICAL], parts)},
        calloc(part_table_count(parts), sizeof(struct lead)),
    };
    bool fits = search.left[SIDE_SLOW] && search.left[SIDE_TYPICAL] && search.leads &&
                search_paths(&search, comparison);
    free(search.left[SIDE_SLOW]);
    free(search.left[SIDE_TYPICAL]);
    free(search.leads);
    return fits;
}

static int compare_places(const void *a, const void *b)
{
    return part_compare(((const struct branch_finding *)a)->branch,
                        ((const struct branch_finding *)b)->branch);
}

static int compare_weights(const void *first, const void *second)
{
    const struct branch_finding *a = first;
    const struct branch_finding *b = second;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : compare_places(a, b);
}

static void keep_weightiest(struct branch_findings *findings)
{
    vec_sort(&findings->list, compare_weights);
    const struct branch_finding *list = findings->list.items;
    findings->list.count = PARTITION_POINT(i, MIN(findings->list.count, (size_t)MAX_FINDINGS),
                                           list[i].weight >= list[0].weight * LEAST_SHARE);
}

/* Weighs the ways that one instruction goes. If two set the calls apart equally well, the one that
 * typical calls pass less often is the likelier cause, and the other a loop in a shared callee. */
static bool weigh_ways(struct comparison *comparison, struct branch_finding *ways, size_t count)
{
    uint64_t reached = 0;
    uint64_t passes = 0;
    for (size_t i = 0; i < count; i++) {
        reached += ways[i].sums[SIDE_TYPICAL].calls;
        passes += ways[i].sums[SIDE_TYPICAL].tally.count;
    }
    bool is_shared = per_call(comparison, SIDE_TYPICAL, reached) >= LEAST_CONTRAST;
    double tie_break = LEAST_SHARE / (1 + per_call(comparison, SIDE_TYPICAL, passes));

    for (struct branch_finding *way = ways; way < ways + count; way++) {
        const struct part_sum *sums = way->sums;
        double contrast = difference(comparison, sums[SIDE_SLOW].calls, sums[SIDE_TYPICAL].calls);
        way->weight = contrast + tie_break;
        if (is_shared && contrast >= LEAST_CONTRAST && !vec_push(&comparison->deciding.list, *way))
            return false;
        way->weight =
            difference(comparison, sums[SIDE_SLOW].tally.count, sums[SIDE_TYPICAL].tally.count);
        bool is_usual = per_call(comparison, SIDE_SLOW, sums[SIDE_SLOW].calls) >= LEAST_CONTRAST;
        if (is_usual && way->weight > 1 && !vec_push(&comparison->repeated.list, *way))
            return false;
    }
    return true;
}

static bool find_branches(const struct part_table *parts, struct comparison *comparison)
{
    VEC(struct branch_finding) all = {0};
    bool fits = true;
    for (size_t i = 0; fits && i < part_table_count(parts); i++) {
        struct branch_finding way = {.branch = part_table_at(parts, i)};
        for (enum side side = 0; side < SIDE_COUNT; side++)
            way.sums[side] = group_part(&comparison->sides[side], way.branch->index);
        fits = !part_is_branch(way.branch) || vec_push(&all, way);
    }
    vec_sort(&all, compare_places);

    for (size_t first = 0, end = 0; fits && first < all.count; first = end) {
        const struct part *branch = all.items[first].branch;
        while (end < all.count && all.items[end].branch->function == branch->function &&
               all.items[end].branch->from == branch->from)
            end++;
        fits = weigh_ways(comparison, &all.items[first], end - first);
    }
    vec_deinit(&all);
    keep_weightiest(&comparison->deciding);
    keep_weightiest(&comparison->repeated);
    return fits;
}

static bool gather_sides(const struct latency_sums *sums, struct comparison *comparison)
{
    const struct division *division = &comparison->division;
    for (size_t i = 0; i < sums->groups.capacity; i++) {
        const struct call_group *group = sums->groups.slots[i].value;
        if (!group)
            continue;
        struct call_group *sum = &comparison->strays;
        if (division_holds_slow(division, group))
            sum = &comparison->sides[SIDE_SLOW];
        else if (division_holds_typical(division, group))
            sum = &comparison->sides[SIDE_TYPICAL];
        if (!group_add(sum, &comparison->arena, group))
            return false;
    }
    return true;
}

static bool find_stray_path(const struct latency *latency, struct comparison *comparison)
{
    if (comparison->strays.calls == 0)
        return true;
    struct comparison other = {.sides = {comparison->strays, comparison->sides[SIDE_TYPICAL]},
                               .weighs_time = latency_has_time(latency)};
    bool fits = find_paths(&latency->parts, &other);
    comparison->stray_path = other.paths.count ? other.paths.items[0].path : NULL;
    vec_deinit(&other.paths);
    return fits;
}

struct error *comparison_init(const struct latency *latency, const struct latency_summary *summary,
                              struct comparison *comparison)
{
    *comparison = (struct comparison){0};
    struct division *division = &comparison->division;
    TRY(divide_calls(latency, summary, division));
    if (division->rule != DIVIDED_NOT && !gather_sides(&latency->sums, comparison))
        return error_no_memory();
    if (!comparison->sides[SIDE_SLOW].calls || !comparison->sides[SIDE_TYPICAL].calls) {
        division->rule = DIVIDED_NOT;
        return NULL;
    }

    struct cost slow = comparison->sides[SIDE_SLOW].spent.cost;
    struct cost typical = comparison->sides[SIDE_TYPICAL].spent.cost;
    double extra_time = difference(comparison, slow.time, typical.time);
    comparison->weighs_time =
        extra_time > (division->axis == AXIS_LENGTH ? 0 : 2 * (double)division->resolution);
    comparison->extra = comparison->weighs_time
                            ? extra_time
                            : difference(comparison, slow.instructions, typical.instructions);
    bool fits = find_paths(&latency->parts, comparison) &&
                find_branches(&latency->parts, comparison) && find_stray_path(latency, comparison);
    return fits ? NULL : error_no_memory();
}

void comparison_deinit(struct comparison *comparison)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        map_deinit(&comparison->sides[side].parts);
    map_deinit(&comparison->strays.parts);
    vec_deinit(&comparison->paths);
    vec_deinit(&comparison->deciding.list);
    vec_deinit(&comparison->repeated.list);
    arena_deinit(&comparison->arena);
}

uint64_t comparison_time_lost_to_frequency(const struct comparison *comparison)
{
    const struct call_group *slow = &comparison->sides[SIDE_SLOW];
    double own = (double)group_megahertz(slow);
    double typical = (double)group_megahertz(&comparison->sides[SIDE_TYPICAL]);
    if (own == 0 || own >= typical * LEAST_DROP)
        return 0;
    return (uint64_t)(per_call(comparison, SIDE_SLOW, slow->spent.cost.busy) * (1 - own / typical));
}
