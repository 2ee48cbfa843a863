/* Finds the branch at which some slow calls leave the typical course, and the loop that they run.
 */
#include "analysis/latency/comparison.h"

#include <math.h>

#include "analysis/core/builds.h"
#include "base/order.h"

#define LEAST_CONTRAST 0.5 /* How much more often the slow calls must go one way. */
#define LEAST_SHARE 0.02   /* A repeated branch's share of the first. */
#define NEARLY_ALL 0.95
#define MOST_CHANCE 0.01 /* That some branch would set the calls apart so well by accident. */

enum {
    MOST_FINDINGS = 5,
    NEARBY_BRANCHES = 32, /* A result is tested within so many other branches. */
};

static int compare_instructions(const struct part *a, const struct part *b)
{
    return COMPARE(a->function->index, b->function->index) ?: COMPARE(a->from, b->from);
}

static int compare_ways(const void *a, const void *b)
{
    return compare_instructions(*(const struct part *const *)a, *(const struct part *const *)b);
}

bool list_typical_ways(struct comparison *comparison)
{
    vec_for_each (entry, &comparison->typical.parts.entries) {
        const struct part *way = part_table_at(&comparison->latency->parts, entry->part);
        if (entry->is_branch && !vec_push(&comparison->typical_ways, way))
            return false;
    }
    vec_sort(&comparison->typical_ways, compare_ways);
    return true;
}

static struct branch_finding look_up(const struct comparison *comparison,
                                     const struct call_group *slow, const struct part *branch)
{
    return (struct branch_finding){
        branch,
        {group_part(slow, branch->index), group_part(&comparison->typical, branch->index)},
        .weight = 0};
}

static double extra_turns(const struct comparison *comparison, const struct call_group *slow,
                          const struct part_sum sums[SIDE_COUNT])
{
    return per_call(slow, sums[SIDE_SLOW].tally.count) -
           per_call(&comparison->typical, sums[SIDE_TYPICAL].tally.count);
}

/* Returns the path whose loop runs a finding more often: the caller of its first such step. */
static const struct part *looping_path(const struct comparison *comparison,
                                       const struct call_group *slow,
                                       const struct path_finding *finding)
{
    const struct call_group *typical = &comparison->typical;
    double work = per_call(slow, finding->sums[SIDE_SLOW].instructions) /
                  fmax(per_call(typical, finding->sums[SIDE_TYPICAL].instructions), 1);
    const struct part *looping = finding->path;
    for (const struct part *path = finding->path; path->caller; path = path->caller) {
        double entries = per_call(slow, group_part(slow, path->index).tally.count) /
                         fmax(per_call(typical, group_part(typical, path->index).tally.count), 1);
        if (entries > 1 && entries * entries >= work)
            looping = path->caller;
    }
    return looping;
}

static bool is_in_path(const struct comparison *comparison, const struct part *branch,
                       const struct part *path)
{
    /* The branch may be that of another build, so this goes by name. */
    if (path->function)
        return source_name_compare(branch->function, path->function) == 0;
    return function_fit(branch->function, comparison->latency->options.name) != FIT_NONE ||
           map_get(&comparison->latency->sums.subjects, branch->function->index);
}

const struct part *find_loop(const struct comparison *comparison, const struct call_group *slow,
                             const struct path_finding *finding)
{
    const struct part *path = looping_path(comparison, slow, finding);
    const struct part *best = NULL;
    double most = 1;
    vec_for_each (entry, &slow->parts.entries) {
        /* Typical calls can only lower the turns, so most ways need no closer look. */
        if (!entry->is_branch || 2 * per_call(slow, entry->sum.tally.count) < most)
            continue;
        const struct part *part = part_table_at(&comparison->latency->parts, entry->part);
        /* Of the branches of a loop's body, the one that goes back stands for the loop. */
        double turns = extra_turns(comparison, slow, look_up(comparison, slow, part).sums) *
                       (part->to <= part->from ? 2 : 1);
        if ((turns > most || (turns == most && best && part_compare(part, best) < 0)) &&
            is_in_path(comparison, part, path)) {
            best = part;
            most = turns;
        }
    }
    return best;
}

static int compare_weights(const void *first, const void *second)
{
    const struct branch_finding *a = first;
    const struct branch_finding *b = second;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight)
                                  : part_compare(a->branch, b->branch);
}

static bool find_repeated(const struct comparison *comparison, struct cause *cause)
{
    const struct call_group *slow = &cause->calls;
    const struct part *loop = find_loop(comparison, slow, &cause->paths.items[0]);
    struct branch_findings *repeated = &cause->repeated;
    if (!loop)
        return true;
    double least =
        LEAST_SHARE * extra_turns(comparison, slow, look_up(comparison, slow, loop).sums);
    vec_for_each (entry, &slow->parts.entries) {
        if (!entry->is_branch)
            continue;
        struct branch_finding way =
            look_up(comparison, slow, part_table_at(&comparison->latency->parts, entry->part));
        way.weight = way.branch == loop ? INFINITY : extra_turns(comparison, slow, way.sums);
        if (way.weight > fmax(least, 1) && !vec_push(&repeated->list, way))
            return false;
    }
    vec_sort(&repeated->list, compare_weights);
    repeated->list.count = MIN(repeated->list.count, (size_t)MOST_FINDINGS);
    return true;
}

static double mean_rank(const struct part_sum *sum)
{
    return (double)sum->ranks / (double)MAX(sum->calls, 1U);
}

/* Returns the typical calls' sum over all the ways of a branch's instruction. */
static struct part_sum sum_typical_ways(const struct comparison *comparison,
                                        const struct part *branch)
{
    const struct part *const *ways = comparison->typical_ways.items;
    size_t count = comparison->typical_ways.count;
    struct part_sum sum = {0};
    for (size_t i = PARTITION_POINT(k, count, compare_instructions(ways[k], branch) < 0);
         i < count && compare_instructions(ways[i], branch) == 0; i++) {
        struct part_sum typical = group_part(&comparison->typical, ways[i]->index);
        part_sum_add(&sum, &typical);
    }
    return sum;
}

/* Lists the ways that the slow calls go far more often, of branches that typical calls reach too.
 */
static bool list_contrasts(const struct comparison *comparison, struct cause *cause)
{
    vec_for_each (entry, &cause->calls.parts.entries) {
        double share = per_call(&cause->calls, entry->sum.calls);
        if (!entry->is_branch || share < LEAST_CONTRAST)
            continue;
        struct branch_finding way = look_up(
            comparison, &cause->calls, part_table_at(&comparison->latency->parts, entry->part));
        struct part_sum reached = sum_typical_ways(comparison, way.branch);
        if (!reached.calls)
            continue;
        /* If the typical calls that get here go the same way, the calls do not part here. */
        way.weight = share - (double)way.sums[SIDE_TYPICAL].calls /
                                 (double)MIN(reached.calls, comparison->typical.calls);
        way.is_repeated = reached.tally.count / 2 >= comparison->typical.calls;
        if (way.weight >= LEAST_CONTRAST && !vec_push(&cause->deciding.list, way))
            return false;
    }
    return true;
}

/* Whether a way sets the calls apart about as well as the best does. */
static bool is_as_good(const struct branch_finding *way, const struct branch_finding *best)
{
    return (double)way->sums[SIDE_SLOW].calls >= NEARLY_ALL * (double)best->sums[SIDE_SLOW].calls &&
           NEARLY_ALL * (double)way->sums[SIDE_TYPICAL].calls <=
               (double)best->sums[SIDE_TYPICAL].calls +
                   (1 - NEARLY_ALL) * (double)way->sums[SIDE_SLOW].calls;
}

/* A call that is slow for another reason also goes some rare ways, so a few calls prove nothing. */
static bool is_beyond_chance(const struct comparison *comparison, const struct cause *cause,
                             const struct branch_finding *best)
{
    double usual = per_call(&comparison->typical, best->sums[SIDE_TYPICAL].calls + 1);
    return cause->kind == CAUSE_PATH || cause->paths.items[0].is_unusual ||
           (best->sums[SIDE_SLOW].calls > 1 && pow(usual, (double)best->sums[SIDE_SLOW].calls) *
                                                       (double)cause->calls.parts.entries.count <
                                                   MOST_CHANCE);
}

static bool is_on_path(const struct comparison *comparison, const struct part *branch,
                       const struct part *path)
{
    while (path && !is_in_path(comparison, branch, path))
        path = path->caller;
    return path;
}

/*
 * A helper such as a hash function goes its own way for each input, and decides nothing by that.
 * So a switch or a repeated branch off the path counts only if the path branches soon after it.
 */
static void drop_bystanders(const struct comparison *comparison, struct cause *cause, double entry)
{
    struct branch_findings *deciding = &cause->deciding;
    double next_on_path = entry;
    size_t kept = deciding->list.count;
    for (size_t i = deciding->list.count; i--;) {
        const struct branch_finding way = deciding->list.items[i];
        const struct part_sum *slow = &way.sums[SIDE_SLOW];
        if (is_on_path(comparison, way.branch, cause->paths.items[0].path))
            next_on_path = fmin(next_on_path, mean_rank(slow));
        bool is_bystander = (way.branch->kind == PART_JUMP || way.is_repeated) &&
                            next_on_path - mean_rank(slow) > NEARBY_BRANCHES;
        if (!is_bystander || isinf(next_on_path))
            deciding->list.items[--kept] = way;
    }
    deciding->list.count -= kept;
    memmove(deciding->list.items, deciding->list.items + kept,
            deciding->list.count * sizeof(*deciding->list.items));
}

/* Keeps the ways that set the calls apart best, in the order in which the slow calls came to them.
 */
static void keep_deciding(const struct comparison *comparison, struct cause *cause)
{
    struct branch_findings *deciding = &cause->deciding;
    const struct path_finding *finding = &cause->paths.items[0];
    /* Only a branch that comes before the unusual path is entered can have led to it. */
    struct part_sum entry = group_part(&cause->calls, finding->first_unusual->index);
    double latest = finding->is_unusual ? mean_rank(&entry) : INFINITY;
    vec_sort(&deciding->list, compare_weights);
    const struct branch_finding *first = deciding->list.items;
    const struct branch_finding *end = first + deciding->list.count;
    while (first < end && mean_rank(&first->sums[SIDE_SLOW]) > latest)
        first++;
    if (first == end || !is_beyond_chance(comparison, cause, first)) {
        deciding->list.count = 0;
        return;
    }

    struct branch_finding best = *first;
    size_t kept = 0;
    vec_for_each (way, &deciding->list) {
        way->weight = -mean_rank(&way->sums[SIDE_SLOW]);
        if (is_as_good(way, &best))
            deciding->list.items[kept++] = *way;
    }
    deciding->list.count = kept;
    vec_sort(&deciding->list, compare_weights);
    drop_bystanders(comparison, cause, latest);
    if (deciding->list.count && mean_rank(&deciding->list.items[0].sums[SIDE_SLOW]) > latest)
        deciding->list.count = 0;
    deciding->list.count = MIN(deciding->list.count, (size_t)MOST_FINDINGS);
}

bool search_branches(const struct comparison *comparison, struct cause *cause)
{
    if (!cause->paths.count)
        return true;
    if (!list_contrasts(comparison, cause))
        return false;
    if (cause->deciding.list.count)
        keep_deciding(comparison, cause);
    return (cause->kind != CAUSE_PATH && cause->kind != CAUSE_LOOP) ||
           find_repeated(comparison, cause);
}
