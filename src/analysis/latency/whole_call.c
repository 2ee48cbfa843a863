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

/* Returns false if memory ran out. */
static ALWAYS_INLINE bool note_tally(struct watcher *watcher, const struct timed_call *call,
                                     uint32_t index, const struct tally *tally,
                                     struct call_shape *shape)
{
    if (!(tally->time | tally->instructions))
        return true;
    const struct part *part = part_at(watcher, index);
    if (!part)
        return false;
    if (part_is_path(part) && (call->start ? tally->time : tally->instructions) > call->length / 2)
        shape->main_path = part;
    if (part->kind != PART_ASPECT)
        return true;
    tally_add(&shape->aspects[part->aspect], tally);
    if (part->aspect == ASPECT_STALLS && (tally->time > shape->stalled_time ||
                                          (tally->time && tally->time == shape->stalled_time &&
                                           part_compare(part->caller, shape->stalled_path) < 0))) {
        shape->stalled_path = part->caller;
        shape->stalled_time = tally->time;
    }
    return true;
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
    for (size_t i = 0; i < items.count; i++) {
        if (!note_tally(watcher, call, items.items[i].part, &items.items[i].tally, &shape))
            return false;
    }
    for (size_t i = 0; items.fresh && i < items.fresh->tallied.count; i++) {
        uint32_t part = items.fresh->tallied.items[i].part;
        if (!note_tally(watcher, call, part, &items.fresh->tallies.items[part], &shape))
            return false;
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

/* Adds one call's parts to a group. Its calls mostly come to them in the order that the first did.
 */
struct part_adder {
    struct watcher *watcher;
    struct call_group *group;
    struct part_entry *next; /* The entry that is tried first, and the end of all. */
    const struct part_entry *end;
    uint64_t branches; /* How many of the tallies so far were those of branches. */
};

/* Returns the group's entry for a part, or NULL if memory ran out. */
static ALWAYS_INLINE struct part_entry *take_entry(struct part_adder *adder, uint32_t part)
{
    if (unlikely(adder->next == adder->end || adder->next->part != part)) {
        const struct part_sums *sums = &adder->group->parts;
        adder->next = part_sums_find(sums, part) ?: add_entry(adder->watcher, adder->group, part);
        if (!adder->next)
            return NULL;
        adder->end = sums->entries.items + sums->entries.count;
    }
    return adder->next++;
}

/* These three return false if memory ran out. */
static ALWAYS_INLINE bool add_tally(struct part_adder *adder, struct tallied_part part,
                                    struct tally tally)
{
    if (unlikely(!(tally.count | tally.instructions | tally.time)))
        return true;
    struct part_entry *entry = take_entry(adder, part.part);
    if (unlikely(!entry))
        return false;
    part_sum_add(&entry->sum, &(struct part_sum){1, tally, adder->branches + part.branches_before});
    adder->branches += entry->is_branch;
    return true;
}

static ALWAYS_INLINE bool add_fresh(struct part_adder *adder, const struct fresh_costs fresh)
{
    for (size_t rank = 0; rank < fresh.branches.count; rank++) {
        uint32_t branch = fresh.branches.items[rank];
        struct part_entry *entry = take_entry(adder, branch);
        if (unlikely(!entry))
            return false;
        entry->sum.calls++;
        entry->sum.ranks += rank;
        entry->sum.tally.count += fresh.runs.items[branch];
    }
    vec_for_each (tallied, &fresh.tallied) {
        if (!add_tally(adder, *tallied, fresh.tallies.items[tallied->part]))
            return false;
    }
    return true;
}

static bool add_items(struct watcher *watcher, struct call_group *group, struct cost_items items)
{
    struct part_entry *first = group->parts.entries.items;
    struct part_adder adder = {watcher, group, first,
                               first ? first + group->parts.entries.count : NULL, 0};
    for (size_t i = 0; i < items.count; i++) {
        if (!add_tally(&adder, (struct tallied_part){items.items[i].part, 0}, items.items[i].tally))
            return false;
    }
    return !items.fresh || add_fresh(&adder, *items.fresh);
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
    bool has_parts =
        items.count || (items.fresh && (items.fresh->tallied.count || items.fresh->branches.count));
    if (options->compares && has_parts && !find_traits(watcher, call, items, &alone.traits))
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
