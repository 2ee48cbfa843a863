#include "view/model/overview.h"

#include <assert.h>

static int compare_ticks(const void *left, const void *right)
{
    return COMPARE(((const struct tick *)left)->time, ((const struct tick *)right)->time);
}

static void extend(struct tick *tick, struct tick other)
{
    tick->first = MIN(tick->first, other.first);
    tick->last = MAX(tick->last, other.last);
}

static struct tick tick_of(struct instant instant)
{
    return (struct tick){instant.time, instant.instructions, instant.instructions};
}

/* Adds a tick, for which room must have been reserved. */
static void add(struct placing *placing, struct tick tick)
{
    assert(vec_room(&placing->ticks) > 0);
    if (placing->ticks.count && vec_last(&placing->ticks)->time == tick.time)
        extend(vec_last(&placing->ticks), tick);
    else
        placing->ticks.items[placing->ticks.count++] = tick;
}

struct error *placing_learn(struct placing *placing, struct span_run spans, struct point_run points)
{
    placing->ticks.count = 0;
    TRY_ALLOC(vec_reserve(&placing->ticks, 2 * spans.count + points.count));
    for (size_t i = 0; i < spans.count; i++)
        add(placing, tick_of(spans.items[i].begin));
    for (size_t i = 0; i < spans.count; i++)
        add(placing, tick_of(spans.items[i].end));
    for (size_t i = 0; i < points.count; i++) {
        if (points.items[i].at.instructions)
            add(placing, tick_of(points.items[i].at));
    }

    vec_sort(&placing->ticks, compare_ticks);
    size_t count = placing->ticks.count;
    placing->ticks.count = 0;
    for (size_t i = 0; i < count; i++)
        add(placing, placing->ticks.items[i]);
    return NULL;
}

double placing_shift(const struct placing *placing, struct instant instant)
{
    if (!instant.instructions)
        return 0;
    const struct tick *ticks = placing->ticks.items;
    size_t index = PARTITION_POINT(i, placing->ticks.count, ticks[i].time < instant.time);
    const struct tick *tick = &ticks[index];
    double time_per_instruction = placing->time_per_instruction;
    if (index + 1 < placing->ticks.count)
        time_per_instruction =
            MIN(time_per_instruction,
                (double)(tick[1].time - tick->time) / (double)(tick->last - tick->first + 1));
    return time_per_instruction * (double)(instant.instructions - tick->first);
}

void placing_deinit(struct placing *placing)
{
    vec_deinit(&placing->ticks);
}

static void keep_latest(struct tick *latest, struct instant instant, uint64_t until)
{
    if (instant.time > until || instant.time < latest->time)
        return;
    if (instant.time > latest->time)
        *latest = tick_of(instant);
    extend(latest, tick_of(instant));
}

static void keep_latest_ends(struct tick *latest, const span_list *spans, uint64_t until)
{
    vec_for_each (span, spans) {
        keep_latest(&latest[span->lane->index], span->begin, until);
        keep_latest(&latest[span->lane->index], span->end, until);
    }
}

/* Returns, for each lane, the overview's last tick up to a time. NULL means that memory ran out. */
static struct tick *find_latest_ticks(const struct overview *overview, uint64_t until)
{
    struct tick *latest = calloc(overview->lanes.all.count + 1, sizeof(*latest));
    if (!latest)
        return NULL;
    keep_latest_ends(latest, &overview->sketch.spans, until);
    keep_latest_ends(latest, &overview->runs.spans, until);
    return latest;
}

/* Returns how far the instants of a tick can reach beyond those that the overview has. */
static uint64_t slack_of(const struct overview *overview)
{
    return (uint64_t)overview_grain(overview, overview_shift(overview));
}

static uint64_t reach_of(const struct overview *overview, struct tick tick)
{
    return tick.time +
           (uint64_t)(overview->time_per_instruction * (double)(tick.last - tick.first)) +
           2 * slack_of(overview) + 1;
}

struct error *placing_widen(const struct overview *overview, struct extent *extent)
{
    uint64_t from = extent->from;
    struct tick *latest = find_latest_ticks(overview, from);
    TRY_ALLOC(latest);
    extent->from -= MIN(slack_of(overview), from);
    for (size_t i = 0; i < overview->lanes.all.count; i++) {
        if ((!extent->lanes || extent->lanes[i]) && reach_of(overview, latest[i]) >= from)
            extent->from = MIN(extent->from, latest[i].time);
    }
    free(latest);
    return NULL;
}

static void include_time(struct timeline_lane *lane, uint64_t time, uint64_t slack)
{
    lane->begin = MIN(lane->begin, time - MIN(time, slack));
    lane->end = MAX(lane->end, time + 1);
}

struct error *placing_bound_lanes(struct overview *overview)
{
    const struct sketch *sketch = &overview->sketch;
    struct tick *latest = find_latest_ticks(overview, UINT64_MAX);
    TRY_ALLOC(latest);
    vec_for_each (lane, &overview->lanes.all) {
        (*lane)->begin = UINT64_MAX;
        (*lane)->end = reach_of(overview, latest[(*lane)->index]);
    }
    free(latest);

    uint64_t slack = slack_of(overview);
    vec_for_each (span, &sketch->spans)
        include_time(span->lane, span->begin.time, slack);
    vec_for_each (point, &sketch->points)
        include_time(point->lane, point->at.time, 1ULL << MAX(sketch->point_shift, 0));
    return NULL;
}
