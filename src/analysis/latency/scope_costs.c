#include "analysis/latency/scope_costs.h"

enum {
    COUNTERS = 1 << SCOPE_COUNTER_BITS,
    /* A counter that is given to other code leaves its groups behind, until there are so many. */
    MOST_GROUPS = 4 * COUNTERS,
};

void scope_costs_deinit(struct scope_costs *scopes)
{
    free(scopes->counters);
    vec_deinit(&scopes->groups);
    vec_deinit(&scopes->owed);
}

void scope_costs_move(struct call_costs *costs, uint32_t host, uint32_t path, uint64_t instructions,
                      uint64_t time)
{
    tally_add_busy(call_costs_tally(costs, path), instructions, time);
    tally_add_busy(call_costs_tally(costs, host), -instructions, -time);
}

static ALWAYS_INLINE void settle_counter(struct scope_costs *scopes, struct scope_counter *counter,
                                         struct call_costs *costs)
{
    if (!counter->runs || !counter->group_count || costs->failed)
        return;
    struct border_group *group = scopes->groups.items + counter->first_group;
    const uint32_t host = scope_counter_host(counter);
    struct tally moved = {0};
    uint32_t path = host, offset = 0, time = 0;
    for (const struct border_group *end = group + counter->group_count; group < end; group++) {
        for (size_t lane = 0; lane < BORDER_LANES; lane++) {
            if (path != host) {
                uint64_t count =
                    (uint64_t)((uint32_t)group->offsets[lane] - offset) * counter->runs;
                tally_add_busy(call_costs_find(costs, path), count, group->times[lane] - time);
                tally_add_busy(&moved, count, group->times[lane] - time);
            }
            path = group->paths[lane];
            offset = (uint32_t)group->offsets[lane];
            time = group->times[lane];
        }
        group->times = (border_sums){0};
    }
    tally_add_busy(call_costs_find(costs, host), -moved.instructions, -moved.time);
    counter->runs = 0;
}

void scope_costs_settle(struct scope_costs *scopes, struct call_costs *costs)
{
    vec_for_each (counter, &scopes->owed)
        settle_counter(scopes, *counter, costs);
    scopes->owed.count = scopes->owed_time = 0;
    scopes->interval = NULL;
}

bool scope_costs_enter(struct scope_costs *scopes, const struct interval *interval,
                       struct call_costs *costs)
{
    if (interval->busy >= INT32_MAX || interval_count(interval) >= INT32_MAX)
        return false;
    if (unlikely(!scopes->counters) &&
        !(scopes->counters = calloc(COUNTERS, sizeof(*scopes->counters))))
        return false;
    if (unlikely(scopes->groups.count > MOST_GROUPS)) {
        scope_costs_settle(scopes, costs);
        memset(scopes->counters, 0, COUNTERS * sizeof(*scopes->counters));
        scopes->groups.count = 0;
    }
    if (unlikely(scopes->owed_time + interval->busy > UINT32_MAX))
        scope_costs_settle(scopes, costs);
    scopes->owed_time += interval->busy;
    scopes->interval = interval;
    scopes->pace = interval_pace(interval);
    return true;
}

static void put_border(struct border_group *groups, size_t index, unsigned offset, uint32_t path)
{
    struct border_group *group = &groups[index / BORDER_LANES];
    group->offsets[index % BORDER_LANES] = (int32_t)offset;
    group->times[index % BORDER_LANES] = 0;
    group->paths[index % BORDER_LANES] = path;
}

bool scope_costs_assign(struct scope_costs *scopes, struct scope_counter *counter,
                        struct scope_counter code, const struct path_run *runs, size_t count,
                        struct call_costs *costs)
{
    settle_counter(scopes, counter, costs);
    if (!vec_reserve(&scopes->groups, 2 * count / BORDER_LANES + 1))
        return false;
    struct border_group *groups = scopes->groups.items + scopes->groups.count;
    uint32_t host = scope_counter_host(&code);
    size_t borders = 0;
    unsigned end = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && runs[i].offset > end)
            put_border(groups, borders++, end, host);
        if (!i || runs[i].offset > end || runs[i].path != runs[i - 1].path)
            put_border(groups, borders++, runs[i].offset, runs[i].path);
        end = runs[i].offset + runs[i].count;
    }
    for (bool is_open = count; is_open; is_open = borders % BORDER_LANES)
        put_border(groups, borders++, end, host);

    code.first_group = (uint32_t)scopes->groups.count;
    code.group_count = (uint8_t)(borders / BORDER_LANES);
    scopes->groups.count += code.group_count;
    *counter = code;
    return true;
}
