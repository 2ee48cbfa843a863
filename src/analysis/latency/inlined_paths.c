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
    struct tally moved;
    double pace;
    uint32_t first_delayed; /* The first instruction of the next delay, or UINT32_MAX. */
};

static uint32_t first_delayed(const struct watcher *watcher)
{
    const struct batch_clock *clock = &watcher->inlined.view->ops->clock;
    return watcher->next_delay < clock->delays.count
               ? clock->delays.items[watcher->next_delay].first
               : UINT32_MAX;
}

/* Moves a run that starts at the batch's `start`th instruction, in the walk's interval. */
static ALWAYS_INLINE void move_run(struct move *move, struct scope_run run, uint32_t start)
{
    struct watcher *watcher = move->watcher;
    uint64_t key = part_function_key(move->host, run.scope);
    const struct cached_part *known = part_cache_slot(&watcher->scope_paths, key);
    const struct part *path = likely(known->key == key)
                                  ? known->part
                                  : watcher_scope_path(watcher, move->host, run.scope);
    if (unlikely(!path || path == move->host)) {
        watcher->costs.failed |= !path;
        return;
    }
    uint32_t before = start - watcher->inlined.interval->first;
    uint64_t time = time_at_pace(move->pace, before + run.count) - time_at_pace(move->pace, before);
    struct tally *tally = call_costs_tally(&watcher->costs, path->index);
    tally->instructions += run.count;
    tally->busy += time;
    tally->time += time;
    move->moved.instructions += run.count;
    move->moved.busy += time;
    if (unlikely(start + run.count > move->first_delayed)) {
        watcher_charge_delays(watcher, watcher->inlined.view, start, move->host);
        watcher_charge_delays(watcher, watcher->inlined.view, start + run.count, path);
        move->first_delayed = first_delayed(watcher);
    }
}

/* Does what move_piece() would, for as long as the entries are whole blocks that are known. */
static ALWAYS_INLINE void move_whole_blocks(struct move *move, uint32_t end)
{
    struct inlined_walk *walk = &move->watcher->inlined;
    uint32_t limit = inlined_walk_limit(walk, end), done = walk->instructions;
    const uint32_t *next = walk->next;
    move->pace = interval_pace(walk->interval);
    while (done < limit) {
        const struct walked_block *block = &walk->blocks.items[*next >> ENTRY_TAG_BITS];
        if (unlikely(*next & ENTRY_PART || block->count - 1U >= limit - done))
            break;
        for (size_t i = 0; block->scopes && i < block->scopes->count; i++)
            move_run(move, block->scopes->runs[i], done + block->scopes->runs[i].first);
        done += block->count;
        next += block->is_indirect && *next & ENTRY_TAKEN ? 1 + ENTRY_ADDRESS_WORDS : 1;
    }
    walk->next = next;
    walk->instructions = done;
}

static void move_piece(struct move *move, struct inlined_piece piece)
{
    move->pace = interval_pace(piece.interval);
    for (size_t i = 0; piece.scopes && i < piece.scopes->count; i++) {
        struct scope_run run = scope_run_within(piece.scopes->runs[i], piece.first, piece.count);
        if (run.count)
            move_run(move, run, piece.instructions + (uint32_t)(run.first - piece.first));
    }
}

static void move_inlined(struct watcher *watcher, const struct part *host, uint32_t end)
{
    struct inlined_walk *walk = &watcher->inlined;
    struct move move = {watcher, host, .first_delayed = first_delayed(watcher)};
    while (walk->instructions < end && !walk->failed) {
        move_whole_blocks(&move, end);
        if (walk->instructions < end)
            move_piece(&move, inlined_walk_take(walk, end));
    }
    if (move.moved.instructions)
        tally_add(call_costs_tally(&watcher->costs, host->index),
                  &(struct tally){0, -move.moved.instructions, -move.moved.busy, -move.moved.busy});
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
