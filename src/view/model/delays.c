/* The points for the software source's page faults and pauses, as a batch's clock has them. */
#include "view/model/op_flow.h"
#include "view/model/sketcher.h"

struct delay_lister {
    const struct sketch_job *job;
    const struct batch_view *view;
    point_list *points;
};

/* Adds a point that begins at a moment of the batch, if its thread and its stamp are selected. */
static struct error *add_point(const struct delay_lister *lister, struct cost moment,
                               struct point point)
{
    const struct batch_view *view = lister->view;
    const struct mark *marks = view->batch->marks.items;
    size_t after = PARTITION_POINT(i, view->batch->marks.count - 1,
                                   marks[i].instructions <= moment.instructions);
    const struct mark *mark = &marks[after ? after - 1 : 0];
    if (!selection_holds_thread(view->selection, &mark->context->thread) ||
        !selection_holds_cpu(view->selection, view->stream->cpu) ||
        !selection_holds_time(view->selection, moment.stamped))
        return NULL;

    struct thread_name name;
    struct traced_thread thread = mark_thread(view, mark, &name);
    TRY(lanes_of_thread(lister->job->lanes, &thread, &point.lane));
    point.at.time = moment.stamped;
    point.order = point.offset = cost_clock(moment) - moment.stamped;
    if (point.lane && extent_holds(&lister->job->extent, point.lane, point.at.time, point.at.time))
        TRY_ALLOC(vec_push(lister->points, point));
    return NULL;
}

/* A pause comes at the end of the time between two stamps. */
static struct error *add_pauses(const struct delay_lister *lister, const struct batch_clock *clock)
{
    for (const struct interval *interval = clock->intervals.items;
         interval < vec_last(&clock->intervals); interval++) {
        if (likely(interval[1].base == interval->base))
            continue;
        struct cost start = moment_in(clock, interval, interval->first);
        struct cost end = moment_in(clock, interval + 1, interval[1].first);
        struct point point = {
            .count = 1, .track = TRACK_PAUSES, .value = end.paused - start.paused};
        start.time = end.time;
        if (point.value)
            TRY(add_point(lister, start, point));
    }
    return NULL;
}

static struct error *add_faults(const struct delay_lister *lister, const struct batch_clock *clock)
{
    const struct interval *interval = clock->intervals.items;
    vec_for_each (delay, &clock->delays) {
        if (delay->kind != DELAY_FAULT)
            continue;
        while (interval[1].first <= delay->first)
            interval++;
        struct point point = {.count = delay->events, .track = TRACK_FAULTS, .value = delay->time};
        TRY(add_point(lister, moment_in(clock, interval, delay->first), point));
    }
    return NULL;
}

struct error *tracks_add_delays(const struct sketch_job *job, const struct batch_view *view,
                                point_list *points)
{
    if (!view->batch->delays.count || view->batch->marks.count < 2 || !view->setup->is_timed)
        return NULL;
    struct delay_lister lister = {job, view, points};
    TRY(add_pauses(&lister, &view->ops->clock));
    return add_faults(&lister, &view->ops->clock);
}
