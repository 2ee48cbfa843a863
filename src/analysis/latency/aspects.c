/* Charges a path with the ways in which its time went, so that a slow call's cause has a kind. */
#include "analysis/latency/watcher.h"

const struct part *watcher_aspect(struct watcher *watcher, const struct part *path,
                                  enum aspect aspect)
{
    if (!path)
        return NULL;
    uint64_t key = (uint64_t)path->index * ASPECT_COUNT + aspect;
    const struct part *part = map_get(&watcher->aspects, key);
    if (likely(part))
        return part;
    part = part_table_add(watcher->context.parts,
                          &(struct part){.caller = path, .aspect = aspect, .kind = PART_ASPECT});
    return part && map_put(&watcher->aspects, key, (void *)part) ? part : NULL;
}

static void charge(struct watcher *watcher, const struct part *path, enum aspect aspect,
                   uint64_t count, uint64_t time)
{
    if (!count && !time)
        return;
    const struct part *part = watcher_aspect(watcher, path, aspect);
    watcher->costs.failed |= !part;
    if (part)
        tally_add(call_costs_tally(&watcher->costs, part->index),
                  &(struct tally){count, .time = time});
}

/* Returns the time of those of a delay's instructions that come before an instruction. */
static uint64_t time_before(const struct delay *delay, uint32_t instruction)
{
    uint32_t count = MIN(instruction - MIN(instruction, delay->first), delay->count);
    return (uint64_t)((unsigned __int128)delay->time * count / delay->count);
}

void watcher_charge_delays(struct watcher *watcher, const struct batch_view *view, uint32_t end,
                           const struct part *path)
{
    static const enum aspect aspects[] = {[DELAY_FAULT] = ASPECT_FAULTS,
                                          [DELAY_REPEAT] = ASPECT_REPEATS,
                                          [DELAY_STALL] = ASPECT_STALLS,
                                          [DELAY_STOLEN] = ASPECT_STOLEN};
    const struct batch_clock *clock = &view->ops->clock;
    uint32_t from = watcher->instructions;
    uint32_t to = watcher->instructions = MAX(from, end);
    for (; watcher->next_delay < clock->delays.count; watcher->next_delay++) {
        const struct delay *delay = &clock->delays.items[watcher->next_delay];
        if (delay->first >= to)
            return;
        if (path) {
            charge(watcher, path, aspects[delay->kind], delay->first >= from ? delay->events : 0,
                   time_before(delay, to) - time_before(delay, from));
        }
        if (delay->first + delay->count > to)
            return;
    }
}

static void charge_preemption(struct watcher *watcher, const struct call_event *event,
                              const struct part *path)
{
    const struct switches *switches = watcher->context.switches;
    int32_t tid = event->thread->tid;
    uint64_t end = cost_clock(event->at);
    struct time_span period = {end - cost_clock(event->spent), end};
    if (likely(tid == watcher->present_tid && period.start >= watcher->presence.start &&
               period.end <= watcher->presence.end))
        return;
    charge(watcher, path, ASPECT_PREEMPTED, 0, switches_during(switches, tid, period).preempted);
    watcher->present_tid = tid;
    watcher->presence = switches_presence(switches, tid, end);
}

void watcher_charge_aspects(struct watcher *watcher, const struct call_event *event,
                            const struct part *path)
{
    if (event->op && watcher->sees_inlined)
        watcher_charge_inlined(watcher, event->op, path);
    if (event->op && watcher->next_delay < event->view->ops->clock.delays.count)
        watcher_charge_delays(watcher, event->view, op_instructions(event->view->ops, event->op),
                              path);
    if (!path)
        return;

    charge_preemption(watcher, event, path);
    if (unlikely(watcher->walk.system_calls))
        charge(watcher, path, ASPECT_SYSTEM_CALLS, watcher->walk.system_calls, 0);
    watcher->walk.system_calls = 0;
    /* Parking subtracts the clock and unparking adds it, as for the path's own time. */
    if (unlikely(event->kind == CALL_PARK || event->kind == CALL_UNPARK))
        charge(watcher, path, ASPECT_PARKED, 0,
               event->kind == CALL_PARK ? -event->at.time : event->at.time);
}
