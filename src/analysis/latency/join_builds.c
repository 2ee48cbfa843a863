/*
 * Adds up the calls of several builds of a program. Left apart, each build's paths and branches
 * would look unusual beside the typical calls of all the builds together.
 */
#include "analysis/core/builds.h"
#include "analysis/latency/latency.h"
#include "base/order.h"

struct joiner {
    const struct latency *latency;
    struct latency *joined;
    struct build_match match;
    const struct part **parts; /* What each of the latency's parts has become. */
};

/* A way of a branch, and the function that stands for its own. */
struct located_way {
    const struct part *way;
    const struct function *stand_in;
};

static int compare_lines(const struct located_way *a, const struct located_way *b)
{
    const struct branch_source *first = &a->way->source;
    const struct branch_source *second = &b->way->source;
    int order = function_compare(a->stand_in, b->stand_in) ?: strcmp(first->file, second->file);
    return order ?: COMPARE(first->line, second->line)
               ?: COMPARE(first->target_line, second->target_line);
}

static int compare_ways(const void *first, const void *second)
{
    const struct located_way *a = first;
    const struct located_way *b = second;
    int order =
        compare_lines(a, b) ?: module_compare(a->way->function->module, b->way->function->module);
    return order ?: part_compare(a->way, b->way);
}

/* The ways that lead from one line to another are matched with the first build's, in order. */
static bool match_ways(struct joiner *joiner)
{
    const struct part_table *table = &joiner->latency->parts;
    VEC(struct located_way) ways = {0};
    if (!vec_reserve(&ways, part_table_count(table)))
        return false;
    for (size_t i = 0; i < part_table_count(table); i++) {
        const struct part *part = part_table_at(table, i);
        if (part_is_branch(part) && part->source.file) {
            ways.items[ways.count++] =
                (struct located_way){part, stand_in_for(&joiner->match, part->function)};
        }
    }
    vec_sort(&ways, compare_ways);

    const struct located_way *first = ways.items;
    const struct located_way *own_first = first;
    vec_for_each (way, &ways) {
        if (compare_lines(first, way) != 0)
            first = own_first = way;
        if (way->way->function->module != own_first->way->function->module)
            own_first = way;
        const struct part *counterpart = first[way - own_first].way;
        if (counterpart->function->module == first->way->function->module)
            joiner->parts[way->way->index] = joiner->parts[counterpart->index];
    }
    vec_deinit(&ways);
    return true;
}

static bool join_parts(struct joiner *joiner)
{
    const struct part_table *table = &joiner->latency->parts;
    for (size_t i = 0; i < part_table_count(table); i++) {
        struct part like = *part_table_at(table, i);
        like.caller = like.caller ? joiner->parts[like.caller->index] : NULL;
        if (!part_is_branch(&like))
            like.function = stand_in_for(&joiner->match, like.function);
        joiner->parts[i] = part_table_add(&joiner->joined->parts, &like);
        if (!joiner->parts[i])
            return false;
    }
    return match_ways(joiner);
}

static bool join_group(struct joiner *joiner, const struct call_group *group)
{
    struct latency_sums *sums = &joiner->joined->sums;
    struct call_group like = *group;
    like.traits.place = like.traits.place ? joiner->parts[like.traits.place->index] : NULL;
    struct call_group *joined = sums_add_group(sums, &joiner->joined->options, &like);
    vec_for_each (entry, &group->parts.entries) {
        if (!joined || !part_sums_add(&joined->parts, joiner->parts[entry->part], &entry->sum))
            return false;
    }
    return joined;
}

static bool join_subject(struct joiner *joiner, const struct subject *subject)
{
    /* Binaries with different names stay apart in the list, so that the user can choose one. */
    const struct function *function = stand_in_for(&joiner->match, subject->function);
    if (strcmp(function->module->name, subject->function->module->name) != 0)
        function = subject->function;
    struct subject *joined = sums_subject(&joiner->joined->sums, function);
    if (joined)
        joined->calls += subject->calls;
    return joined;
}

static bool join(struct joiner *joiner)
{
    const struct latency_sums *sums = &joiner->latency->sums;
    struct latency *joined = joiner->joined;
    struct latency_sums rest = *sums;
    rest.groups = rest.subjects = (struct map){0};
    bool fits = join_parts(joiner) && sums_take(&joined->sums, &joined->options, &rest);
    sums_settle_slowest(&joined->sums, &joined->options);
    for (size_t i = 0; fits && i < sums->groups.capacity; i++)
        fits = !sums->groups.slots[i].value || join_group(joiner, sums->groups.slots[i].value);
    for (size_t i = 0; fits && i < sums->subjects.capacity; i++) {
        const struct subject *subject = sums->subjects.slots[i].value;
        fits = !subject || join_subject(joiner, subject);
    }
    vec_for_each (waker, &joiner->latency->wakers) {
        fits = fits && vec_push(&joined->wakers, *waker);
        if (fits)
            vec_last(&joined->wakers)->path = joiner->parts[waker->path->index];
    }
    return fits;
}

struct error *latency_join_builds(const struct latency *latency, struct function_table *functions,
                                  struct latency *joined, const struct latency **result)
{
    *joined = (struct latency){.options = latency->options, .basis = latency->basis};
    *result = latency;
    struct joiner joiner = {latency, joined, .parts = NULL};
    struct error *error = build_match_init(functions, latency->options.name, &joiner.match);
    if (!error && joiner.match.stand_ins) {
        *result = joined;
        joiner.parts = calloc(part_table_count(&latency->parts), sizeof(*joiner.parts));
        error = latency_question_ops.create(joined);
        if (!error && !(joiner.parts && join(&joiner)))
            error = error_no_memory();
    }
    free(joiner.parts);
    free(joiner.match.stand_ins);
    return error;
}
