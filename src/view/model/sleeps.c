/*
 * The points of the C-state track. Only the wake tells that there was a sleep, and how deep, and
 * that may lie beyond any window. So one pass lists all the sleeps, by the rules of `power`.
 */
#include "analysis/power/power.h"
#include "view/model/sketcher.h"

struct lister {
    const struct sketch_job *job;
    point_list *points;
};

static struct error *add_change(point_list *points, struct timeline_lane *lane, uint64_t time,
                                unsigned c_state)
{
    struct point point = {.lane = lane, TRACK_SLEEP, c_state, .at.time = time, .count = 1};
    point.order = points->count;
    return vec_push(points, point) ? NULL : error_no_memory();
}

static struct error *add_sleep(void *context, const struct batch_view *view,
                               const struct mark *wake, uint64_t start)
{
    const struct lister *lister = context;
    const struct sketch_job *job = lister->job;

    struct timeline_lane *lane;
    struct thread_name name;
    struct traced_thread thread = mark_thread(view, wake, &name);
    TRY(view->stream->cpu >= 0 ? lanes_of_cpu(job->lanes, view->stream->cpu, &lane)
                               : lanes_of_thread(job->lanes, &thread, &lane));

    const struct selection *selection = job->options.selection;
    for (size_t i = 0; i < MAX(selection->times.count, 1U); i++) {
        struct time_range range =
            selection->times.count ? selection->times.items[i] : (struct time_range){0};
        uint64_t from = MAX(start, range.start);
        uint64_t to = MIN(mark_time(view, wake), range.end ? range.end : UINT64_MAX);
        if (from <= to) {
            TRY(add_change(lister->points, lane, from, sleep_of_pwrx(wake->step->pwrx).c_state));
            TRY(add_change(lister->points, lane, to, 0));
        }
    }
    return NULL;
}

struct error *sleeps_list(const struct sketch_job *job, point_list *points)
{
    const struct recording *recording = job->recording;
    if (!recording->pt_event || !(recording->pt_event->attr.config & PT_CONFIG_POWER_EVENTS) ||
        !recording_is_timed(recording))
        return NULL;
    /* The overview's own pass makes the same notes, and reports the progress. */
    struct pass_options options = job->options;
    options.notes = NULL;
    options.progress = (struct progress){0};
    return power_visit_sleeps(recording, &options,
                              (struct sleep_visitor){&(struct lister){job, points}, add_sleep});
}
