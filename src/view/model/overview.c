#include "view/model/overview.h"

#include "base/order.h"

enum {
    CALLS_PER_POINT = 4, /* A sketch has room for one point for so many calls. */
    CALLS_PER_STACK = 4, /* The totals have room for one stack for so many calls. */
    CALLS_PER_RUN = 2,   /* There is room for one run of inlined code for so many calls. */
    FEWEST_STACKS = 1 << 12,
};

/* In nanoseconds. No core is faster, so a trace that seems to be has too few timestamps. */
#define SHORTEST_INSTRUCTION_TIME 0.1

static struct error *rank_functions(struct overview *overview)
{
    const struct profile_functions *functions = &overview->range_totals.functions;
    for (size_t left = function_table_count(overview->job.options.functions); left; left--)
        TRY_ALLOC(vec_push(&overview->ranks, NO_RANK));
    for (uint32_t rank = 0; rank < functions->list.count; rank++)
        overview->ranks.items[functions->list.items[rank].function->index] = rank;
    return NULL;
}

static struct error *measure_threads(struct overview *overview, const struct call_tree *tree)
{
    uint32_t *depths = calloc(tree->nodes.count + 1, sizeof(*depths));
    TRY_ALLOC(depths);
    struct timeline_lane *lane = NULL;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        if (node->function)
            depths[i] = depths[node->parent] + 1;
        else
            lane = lanes_find(&overview->lanes, node->thread->key);
        if (lane) {
            lane->depth = MAX(lane->depth, depths[i]);
            lane->instructions += node->self.instructions;
        }
    }
    free(depths);
    return NULL;
}

static double mean_instruction_time(const struct overview *overview)
{
    struct cost whole = overview->range_totals.whole;
    if (!whole.busy || !whole.instructions || overview->totals.time_is_modelled)
        return 1;
    return MAX((double)whole.busy / (double)whole.instructions, SHORTEST_INSTRUCTION_TIME);
}

static struct error *lay_axis(struct overview *overview)
{
    uint64_t flow = overview->totals.first_time;
    uint64_t points = overview->sketch.first_point_time;
    if (overview->is_timed)
        overview->origin = flow && points ? MIN(flow, points) : MAX(flow, points);

    TRY(placing_bound_lanes(overview));
    uint64_t end = overview->totals.last_time;
    vec_for_each (lane, &overview->lanes.all)
        end = MAX(end, (*lane)->end);
    overview->length = end - overview->origin;
    vec_for_each (lane, &overview->lanes.all) {
        if ((*lane)->begin > (*lane)->end || (*lane)->cpu >= 0) {
            (*lane)->begin = 0;
            (*lane)->end = end;
        }
    }
    return NULL;
}

static int compare_dsos(const void *first, const void *second)
{
    return strcmp(dso_path(*(struct dso *const *)first), dso_path(*(struct dso *const *)second));
}

static struct error *summarise(struct overview *overview, const struct call_tree *tree)
{
    lanes_close(&overview->lanes);
    vec_for_each (point, &overview->sketch.points)
        point->lane->tracks |= 1U << point->track;
    vec_sort(&overview->missing.dsos, compare_dsos);
    TRY(measure_threads(overview, tree));
    overview->time_per_instruction = mean_instruction_time(overview);
    TRY(lay_axis(overview));
    return rank_functions(overview);
}

struct error *overview_create(const struct recording *recording, const struct pass_options *options,
                              size_t max_calls, struct overview **overview)
{
    struct overview *created = malloc(sizeof(*created));
    TRY_ALLOC(created);
    *created = (struct overview){
        .job = {recording,
                *options,
                recording_is_timed(recording) ? TIMEBASE_STAMPS : TIMEBASE_INSTRUCTIONS,
                {.to = UINT64_MAX},
                .lanes = &created->lanes,
                .sleeps = &created->sleeps},
        .missing = {.lock = PTHREAD_MUTEX_INITIALIZER},
        .is_timed = recording_is_timed(recording),
        .lanes = {.lock = PTHREAD_MUTEX_INITIALIZER},
        .sketch = {.max_spans = max_calls,
                   .max_points = max_calls / CALLS_PER_POINT,
                   .point_shift = UNMERGED},
        .runs = {.max_spans = max_calls / CALLS_PER_RUN},
        .waits = {.max_spans = max_calls},
        .range_totals = {.max_stacks = MAX(max_calls / CALLS_PER_STACK, (size_t)FEWEST_STACKS)},
    };

    struct call_tree tree = {0};
    struct sketch_job job = created->job;
    job.range_totals = &created->range_totals;
    job.tree = &tree;
    job.runs = &created->runs;
    job.waits = &created->waits;
    job.lengths = &created->lengths;
    job.missing = &created->missing;
    struct error *error = sleeps_list(&job, &created->sleeps)
                              ?: sketch_recording(&job, &created->sketch, &created->totals);
    if (!error)
        error = summarise(created, &tree);
    call_tree_deinit(&tree);
    if (error)
        overview_destroy(created);
    else
        *overview = created;
    return error;
}

void overview_destroy(struct overview *overview)
{
    if (!overview)
        return;
    lanes_deinit(&overview->lanes);
    sketch_deinit(&overview->sketch);
    sketch_deinit(&overview->runs);
    sketch_deinit(&overview->waits);
    vec_deinit(&overview->sleeps);
    vec_deinit(&overview->missing.dsos);
    lengths_deinit(&overview->lengths);
    range_totals_deinit(&overview->range_totals);
    vec_deinit(&overview->ranks);
    free(overview);
}
