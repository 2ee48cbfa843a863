/* Gives inlined functions their place on the paths of a comparison. */
#include "analysis/latency/watcher.h"

/* NOLINTNEXTLINE(misc-no-recursion): MAX_INLINED_DEPTH bounds it */
const struct part *watcher_scope_path(struct watcher *watcher, const struct part *host,
                                      const struct function *scope)
{
    /* A path starts anew in a watched function, so the scopes around that are left out. */
    if (!host || !scope || !scope->host || scope->source->is_watched)
        return host;
    uint64_t key = part_function_key(host, scope);
    struct cached_part *known = part_cache_slot(&watcher->scope_paths, key);
    if (known->key == key)
        return known->part;
    const struct part *path =
        watcher_step_down(watcher, watcher_scope_path(watcher, host, scope->outer), scope->source);
    if (path)
        *known = (struct cached_part){key, path};
    return path;
}

/* What is being taken off one path. */
struct move {
    struct watcher *watcher;
    const struct part *host;
    double pace;
    uint32_t interval_start; /* The first instruction of the walk's interval. */
    uint32_t first_delayed;  /* The first instruction of the next delay, or UINT32_MAX. */
};

/* Makes a scope's cost ready for its first run since the last event. NULL if memory ran out. */
static NEVER_INLINE struct scope_cost *enter_scope(struct watcher *watcher,
                                                   const struct function *scope)
{
    bool has_room = vec_push(&watcher->entered, scope);
    while (has_room && watcher->scope_costs.count <= scope->index)
        has_room = vec_push(&watcher->scope_costs, (struct scope_cost){0});
    watcher->costs.failed |= !has_room;
    return has_room ? &watcher->scope_costs.items[scope->index] : NULL;
}

/* Charges the delays before a run to the host, and those in it to its own path. */
static NEVER_INLINE uint32_t move_delays(struct watcher *watcher, const struct part *host,
                                         struct scope_run run, uint32_t start)
{
    const struct part *path = watcher_scope_path(watcher, host, run.scope);
    if (path && path != host) {
        watcher_charge_delays(watcher, watcher->inlined.view, start, host);
        watcher_charge_delays(watcher, watcher->inlined.view, start + run.count, path);
    }
    return watcher_first_delayed(watcher, &watcher->inlined.view->ops->clock);
}

/* Adds a run to its scope's cost. It starts at the batch's `start`th instruction. */
static ALWAYS_INLINE void move_run(struct move *move, struct scope_run run, uint32_t start)
{
    struct watcher *watcher = move->watcher;
    uint32_t index = run.scope->index;
    struct scope_cost *cost =
        likely(index < watcher->scope_costs.count) ? &watcher->scope_costs.items[index] : NULL;
    if (unlikely(!cost || !cost->instructions) && !(cost = enter_scope(watcher, run.scope)))
        return;
    uint32_t before = start - move->interval_start;
    cost->instructions += run.count;
    cost->time += time_at_pace(move->pace, before + run.count) - time_at_pace(move->pace, before);
    if (unlikely(start + run.count > move->first_delayed))
        move->first_delayed = move_delays(watcher, move->host, run, start);
}

static ALWAYS_INLINE void enter_interval(struct move *move, const struct interval *interval)
{
    move->pace = interval_pace(interval);
    move->interval_start = interval->first;
}

/* Does what move_piece() would, for as long as the entries are whole blocks that are known. */
static ALWAYS_INLINE void move_whole_blocks(struct move *move, uint32_t end)
{
    struct inlined_walk *walk = &move->watcher->inlined;
    uint32_t limit = inlined_walk_limit(walk, end), done = walk->instructions;
    const uint32_t *next = walk->next;
    enter_interval(move, walk->interval);
    while (done < limit) {
        const struct walked_block *block = &walk->blocks.items[*next >> ENTRY_TAG_BITS];
        if (unlikely(*next & ENTRY_PART || block->count - 1U >= limit - done))
            break;
        const struct block_scopes *scopes = block->scopes;
        for (size_t i = 0, count = scopes ? scopes->count : 0; i < count; i++)
            move_run(move, scopes->runs[i], done + scopes->runs[i].first);
        done += block->count;
        next += block->is_indirect && *next & ENTRY_TAKEN ? 1 + ENTRY_ADDRESS_WORDS : 1;
    }
    walk->next = next;
    walk->instructions = done;
}

static ALWAYS_INLINE void move_piece(struct move *move, struct inlined_piece piece)
{
    enter_interval(move, piece.interval);
    for (size_t i = 0; piece.scopes && i < piece.scopes->count; i++) {
        struct scope_run run = scope_run_within(piece.scopes->runs[i], piece.first, piece.count);
        if (run.count)
            move_run(move, run, piece.instructions + (uint32_t)(run.first - piece.first));
    }
}

/* Moves the costs of the scopes from the host's path to their own, and clears them. */
static void charge_scopes(struct watcher *watcher, const struct part *host)
{
    struct tally moved = {0};
    vec_for_each (scope, &watcher->entered) {
        struct scope_cost *cost = &watcher->scope_costs.items[(*scope)->index];
        const struct part *path = watcher_scope_path(watcher, host, *scope);
        watcher->costs.failed |= !path;
        if (path && path != host) {
            struct tally spent = {0, cost->instructions, cost->time, cost->time};
            tally_add(call_costs_tally(&watcher->costs, path->index), &spent);
            tally_add(&moved, &spent);
        }
        *cost = (struct scope_cost){0};
    }
    watcher->entered.count = 0;
    if (moved.instructions)
        tally_add(call_costs_tally(&watcher->costs, host->index),
                  &(struct tally){0, -moved.instructions, -moved.busy, -moved.time});
}

static void move_inlined(struct watcher *watcher, const struct part *host, uint32_t end)
{
    struct inlined_walk *walk = &watcher->inlined;
    struct move move = {watcher, host,
                        .first_delayed = watcher_first_delayed(watcher, &walk->view->ops->clock)};
    while (walk->instructions < end && !walk->failed) {
        move_whole_blocks(&move, end);
        if (walk->instructions < end)
            move_piece(&move, inlined_walk_take(walk, end));
    }
    if (!watcher->costs.failed)
        charge_scopes(watcher, host);
}

void watcher_charge_inlined(struct watcher *watcher, const struct call_event *event,
                            const struct part *host)
{
    if (!watcher->context.options->splits_paths || !event->op || !event->view->ops->has_inlined)
        return;
    const struct op_list *list = event->view->ops;
    const struct stack_op *passed = watcher->passed;
    struct inlined_walk *walk = &watcher->inlined;
    uint32_t end = op_instructions(list, event->op);
    if (passed && end <= op_instructions(list, passed))
        return;
    watcher->passed = event->op;
    bool is_plain = passed && passed + 1 == event->op && op_precedes_no_inlined(passed);
    if (!host || is_plain)
        return;
    if (passed && !walk->failed)
        op_skip_inlined(list, passed, walk);
    move_inlined(watcher, host, end);
    watcher->costs.failed |= walk->failed;
}
