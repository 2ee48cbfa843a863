/* Adds a call that a watcher has seen all of to its sums, in the group of the calls that are alike.
 */
#include "analysis/latency/watcher.h"

static struct timed_call time_call(const struct watcher *watcher, const struct fragment *seen)
{
    struct cost cost = cost_minus(seen->end.moment, seen->start.moment);
    uint64_t start = cost_clock(seen->start.moment);
    struct timed_call call = {.start = start,
                              .stamp = seen->start.moment.stamped,
                              .pid = seen->pid,
                              .tid = seen->tid,
                              .spent = {cost, .parked = seen->parked}};
    call.length = start ? cost.time : cost.instructions;

    if (cost.time > cost.busy + seen->parked) {
        /* The trace's clock and the records' need not agree to the nanosecond. */
        struct absence absence =
            switches_during(watcher->context.switches, call.tid, period_of_call(&call));
        absence.time = MIN(absence.time, cost.time - cost.busy - seen->parked);
        absence.preempted = MIN(absence.preempted, absence.time);
        call.spent.switched_out = absence;
    }
    return call;
}

/* Returns NULL if memory ran out. */
static ALWAYS_INLINE const struct part *part_at(struct watcher *watcher, uint32_t index)
{
    while (unlikely(watcher->parts.count <= index)) {
        uint32_t next = (uint32_t)watcher->parts.count;
        if (!vec_push(&watcher->parts, part_table_get(watcher->context.parts, next)))
            return NULL;
    }
    return watcher->parts.items[index];
}

/* The time of one call by aspect, and where most of it went. */
struct call_shape {
    struct tally aspects[ASPECT_COUNT];
    const struct part *main_path; /* It has more than half of the length, if any has. */
    const struct part *stalled_path;
    uint64_t stalled_time;
};

static void note_item(struct call_shape *shape, const struct timed_call *call,
                      const struct part *part, const struct tally *tally)
{
    if (part_is_path(part) && (call->start ? tally->time : tally->instructions) > call->length / 2)
        shape->main_path = part;
    if (part->kind != PART_ASPECT)
        return;
    tally_add(&shape->aspects[part->aspect], tally);
    if (part->aspect == ASPECT_STALLS && (tally->time > shape->stalled_time ||
                                          (tally->time && tally->time == shape->stalled_time &&
                                           part_compare(part->caller, shape->stalled_path) < 0))) {
        shape->stalled_path = part->caller;
        shape->stalled_time = tally->time;
    }
}

static struct traits traits_of(const struct call_shape *shape, const struct timed_call *call)
{
    const struct tally *aspects = shape->aspects;
    const struct cost *cost = &call->spent.cost;
    uint64_t half = cost->time / 2;
    if (aspects[ASPECT_PREEMPTED].time + aspects[ASPECT_STOLEN].time > half)
        return (struct traits){.nature = NATURE_DISPLACED};
    if (aspects[ASPECT_STALLS].time > half && aspects[ASPECT_STALLS].count <= 1)
        return (struct traits){NATURE_STALLED, .place = shape->stalled_path};
    enum nature nature = aspects[ASPECT_FAULTS].time > half ? NATURE_FAULTS
                         : cost->time - cost->busy > half   ? NATURE_WAITING
                                                            : NATURE_RUNNING;
    return (struct traits){nature, .place = shape->main_path};
}

static bool find_traits(struct watcher *watcher, const struct timed_call *call,
                        struct cost_items items, struct traits *traits)
{
    struct call_shape shape = {0};
    for (const struct cost_item *item = items.items; item < items.items + items.count; item++) {
        if (likely(!(item->tally.time | item->tally.instructions)))
            continue;
        const struct part *part = part_at(watcher, item->part);
        if (!part)
            return false;
        note_item(&shape, call, part, &item->tally);
    }
    *traits = traits_of(&shape, call);
    return true;
}

/* Returns NULL if memory ran out. */
static struct part_entry *add_entry(struct watcher *watcher, struct call_group *group,
                                    uint32_t index)
{
    const struct part *part = part_at(watcher, index);
    return part ? part_sums_get(&group->parts, part) : NULL;
}

static bool add_items(struct watcher *watcher, struct call_group *group, struct cost_items items)
{
    struct part_sums *sums = &group->parts;
    uint64_t rank = 0;
    /* The calls of a group mostly come to their parts in the order in which the first did. */
    struct part_entry *next = sums->entries.items;
    const struct part_entry *end = next ? next + sums->entries.count : NULL;
    for (const struct cost_item *item = items.items; item < items.items + items.count; item++) {
        const struct tally tally = item->tally;
        if (unlikely(!(tally.count | tally.instructions | tally.time)))
            continue;
        if (unlikely(next == end || next->part != item->part)) {
            next = part_sums_find(sums, item->part) ?: add_entry(watcher, group, item->part);
            if (!next)
                return false;
            end = sums->entries.items + sums->entries.count;
        }
        part_sum_add(&next->sum, &(struct part_sum){1, tally, rank});
        rank += next++->is_branch;
    }
    return true;
}

static bool add_to_group(struct watcher *watcher, const struct timed_call *call,
                         struct cost_items items, bool is_unfinished)
{
    const struct latency_options *options = watcher->context.options;
    struct call_group alone = {
        .calls = 1,
        .spent = call->spent,
        .least = {call->length, call->spent.cost.instructions},
        .most = {call->length, call->spent.cost.instructions},
        .longest = *call,
    };
    if (options->compares && items.count && !find_traits(watcher, call, items, &alone.traits))
        return false;
    alone.traits.is_unfinished = is_unfinished;
    struct call_group *group = sums_add_group(&watcher->sums, options, &alone);
    return group && add_items(watcher, group, items);
}

struct error *watcher_add_call(struct watcher *watcher, const struct fragment *seen,
                               struct cost_items items)
{
    struct latency_sums *sums = &watcher->sums;
    struct subject *subject = sums_subject(sums, seen->function);
    TRY_ALLOC(subject);
    if (unlikely(seen->flags & FRAME_SPANS_GAP)) {
        sums->remarks[REMARK_SPANS_GAP]++;
        return NULL;
    }

    struct timed_call call = time_call(watcher, seen);
    sums_note_start(sums, call.start);
    if (unlikely(seen->flags & FRAME_UNFINISHED)) {
        sums->remarks[REMARK_END_UNSEEN]++;
        TRY_ALLOC(sums_offer_left_out(sums, &(struct left_out_call){call, REMARK_END_UNSEEN}) &&
                  add_to_group(watcher, &call, items, true));
        return NULL;
    }
    subject->calls++;
    sums->remarks[REMARK_UNWOUND] += !!(seen->flags & FRAME_UNWOUND);
    TRY_ALLOC(add_to_group(watcher, &call, items, false) && sums_add_length(sums, call.length, 1) &&
              sums_offer_slowest(sums, watcher->context.options, &call));
    return NULL;
}

struct error *watcher_add_found(struct watcher *watcher, const struct call_event *event)
{
    const struct frame *frame = event->frame;
    if (frame->flags & FRAME_SPANS_GAP)
        return NULL;
    struct fragment seen = {.start.moment = frame->begin,
                            .end.moment = event->at,
                            .pid = event->thread->pid,
                            .tid = event->thread->tid};
    struct left_out_call call = {time_call(watcher, &seen), REMARK_START_UNSEEN};
    TRY_ALLOC(sums_offer_left_out(&watcher->sums, &call));
    return NULL;
}
