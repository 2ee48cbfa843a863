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

/* The code from one op to the next, whose inlined parts are being taken off its frame's path. */
struct move {
    struct watcher *watcher;
    const struct part *host;
    const struct stack_op *op; /* The one at its end. */
};

/* Returns the path of what a piece has of its `index`th run, or NULL if that is not to be moved. */
static const struct part *path_of_run(const struct move *move, const struct inlined_piece *piece,
                                      size_t index, struct scope_run *run)
{
    *run = scope_run_within(piece->scopes->runs[index], piece->first, piece->count);
    if (!run->count)
        return NULL;
    const struct part *path = watcher_scope_path(move->watcher, move->host, run->scope);
    move->watcher->costs.failed |= !path;
    return path == move->host ? NULL : path;
}

/* Moves the costs and the delays of a piece. This defines what is right for the counters below. */
static void move_piece(const struct move *move, const struct inlined_piece *piece)
{
    struct watcher *watcher = move->watcher;
    const struct batch_view *view = watcher->inlined.view;
    double pace = interval_pace(piece->interval);
    for (size_t i = 0; i < piece->scopes->count; i++) {
        struct scope_run run;
        const struct part *path = path_of_run(move, piece, i, &run);
        if (!path)
            continue;
        uint32_t start = piece->instructions + (uint32_t)(run.first - piece->first);
        uint32_t before = start - piece->interval->first;
        watcher_note_path(watcher, move->op, path->index);
        scope_costs_move(&watcher->costs, move->host->index, path->index, run.count,
                         time_at_pace(pace, before + run.count) - time_at_pace(pace, before));
        if (start + run.count > watcher_first_delayed(watcher, &view->ops->clock)) {
            watcher_charge_delays(watcher, view, start, move->host);
            watcher_charge_delays(watcher, view, start + run.count, path);
        }
    }
}

static bool assign_counter(const struct move *move, struct scope_counter *counter, uint64_t key,
                           const struct inlined_piece *piece, bool is_indirect)
{
    struct path_run runs[UINT8_MAX];
    size_t count = 0;
    for (size_t i = 0; piece->scopes && i < piece->scopes->count; i++) {
        struct scope_run run;
        const struct part *path = path_of_run(move, piece, i, &run);
        if (path)
            runs[count++] = (struct path_run){path->index, run.first - piece->first, run.count};
    }
    struct watcher *watcher = move->watcher;
    struct scope_counter code = {key, .first = piece->first, piece->count, is_indirect};
    watcher->costs.failed |=
        !scope_costs_assign(&watcher->scopes, counter, code, runs, count, &watcher->costs);
    return !watcher->costs.failed;
}

/* Prepares a counter that has no runs for the next. One without inlined code is never settled. */
static NEVER_INLINE void owe_counter(const struct move *move, struct scope_counter *counter)
{
    struct scope_costs *scopes = &move->watcher->scopes;
    for (size_t i = 0; i < counter->group_count; i++) {
        const struct border_group *group = &scopes->groups.items[counter->first_group + i];
        for (size_t lane = 0; lane < BORDER_LANES; lane++)
            watcher_note_path(move->watcher, move->op, group->paths[lane]);
    }
    move->watcher->costs.failed |= counter->group_count && !vec_push(&scopes->owed, counter);
}

enum {
    HALF = 1 << (SCOPE_COUNTER_BITS - 1)
};

/* The second half of the counters is for these, so that a whole block need only compare its key. */
static void count_piece(const struct move *move, const struct inlined_piece *piece)
{
    struct scope_costs *scopes = &move->watcher->scopes;
    uint64_t key = piece_key(move->host->index, piece);
    struct scope_counter *counter = &scopes->counters[HALF + piece_hash(key, piece) % HALF];
    bool fits =
        counter->key == key && counter->first == piece->first && counter->count == piece->count;
    if (unlikely(!fits) && !assign_counter(move, counter, key, piece, false))
        return;
    if (!counter->runs)
        owe_counter(move, counter);
    scope_counter_add(counter, scopes->groups.items, scopes->pace,
                      piece->instructions - piece->interval->first);
}

static NEVER_INLINE bool assign_whole_counter(const struct move *move,
                                              struct scope_counter *counter, uint32_t entry)
{
    if (entry & ENTRY_PART)
        return false;
    struct walked_block block =
        inlined_walk_block(&move->watcher->inlined, entry >> ENTRY_TAG_BITS);
    return assign_counter(move, counter, whole_block_key(move->host->index, entry),
                          &(struct inlined_piece){block.scopes, .count = block.count},
                          block.is_indirect);
}

/*
 * Counts entries for as long as they are whole blocks that end by the `end`th instruction of the
 * present interval. The first starts after `done` of them. Returns how many are then done.
 */
static ALWAYS_INLINE uint32_t count_whole_blocks(const struct move *move, const uint32_t **entries,
                                                 uint32_t done, uint32_t end)
{
    struct scope_costs *scopes = &move->watcher->scopes;
    struct scope_counter *counters = scopes->counters;
    struct border_group *groups = scopes->groups.items;
    const double pace = scopes->pace;
    const uint32_t host = move->host->index;
    const uint32_t *next = *entries;
    while (done < end) {
        uint32_t entry = *next;
        struct scope_counter *counter = &counters[whole_block_hash(host, entry) % HALF];
        if (unlikely(counter->key != whole_block_key(host, entry))) {
            if (!assign_whole_counter(move, counter, entry))
                break;
            groups = scopes->groups.items;
        }
        if (unlikely(counter->count > end - done))
            break;
        if (unlikely(!counter->runs))
            owe_counter(move, counter);
        scope_counter_add(counter, groups, pace, done);
        done += counter->count;
        next = entry_after_whole(next, counter->is_indirect);
    }
    *entries = next;
    return done;
}

static bool can_count(const struct move *move, const struct interval *interval)
{
    struct watcher *watcher = move->watcher;
    return interval == watcher->scopes.interval ||
           (!watcher->inlined.view->setup->options.settings.no_fast_paths &&
            scope_costs_enter(&watcher->scopes, interval, &watcher->costs));
}

static void move_inlined(const struct move *move, uint32_t end)
{
    struct inlined_walk *walk = &move->watcher->inlined;
    while (walk->instructions < end && !walk->failed) {
        uint32_t first_delayed = watcher_first_delayed(move->watcher, &walk->view->ops->clock);
        uint32_t limit = inlined_walk_limit(walk, MIN(end, first_delayed));
        if (limit > walk->instructions && can_count(move, walk->interval)) {
            uint32_t first = walk->interval->first;
            walk->instructions =
                first +
                count_whole_blocks(move, &walk->next, walk->instructions - first, limit - first);
            if (walk->instructions == limit)
                continue;
        }
        struct inlined_piece piece = inlined_walk_take(walk, end);
        if (!piece.scopes)
            continue;
        if (walk->instructions <= first_delayed && can_count(move, piece.interval))
            count_piece(move, &piece);
        else
            move_piece(move, &piece);
    }
}

void watcher_charge_inlined_between(struct watcher *watcher, const struct stack_op *op,
                                    const struct op_time *time, const struct part *host)
{
    struct inlined_walk *walk = &watcher->inlined;
    const struct interval *interval = &walk->view->ops->clock.intervals.items[time->interval];
    const uint32_t *next = op[-1].entry;
    if (unlikely(!next || op[-1].mark != op->mark || time[-1].interval != time->interval ||
                 interval != watcher->scopes.interval)) {
        watcher->passed = op - 1;
        watcher_charge_inlined(watcher, op, host);
        return;
    }
    struct move move = {watcher, host, op};
    uint32_t first = interval->first;
    uint32_t done = first + count_whole_blocks(&move, &next, time[-1].instructions - first,
                                               time->instructions - first);
    if (likely(done == time->instructions))
        return;
    inlined_walk_jump(walk, done, next, &walk->view->batch->marks.items[op->mark], interval);
    move_inlined(&move, time->instructions);
    watcher->costs.failed |= walk->failed;
}

void watcher_charge_inlined(struct watcher *watcher, const struct stack_op *op,
                            const struct part *host)
{
    struct inlined_walk *walk = &watcher->inlined;
    const struct op_list *list = walk->view->ops;
    const struct stack_op *passed = watcher->passed;
    uint32_t end = op_instructions(list, op);
    if (passed && end <= op_instructions(list, passed))
        return;
    watcher->passed = op;
    bool is_plain = passed && passed + 1 == op && op_precedes_no_inlined(passed);
    if (!host || is_plain)
        return;
    if (passed && !walk->failed)
        op_skip_inlined(list, passed, walk);
    move_inlined(&(struct move){watcher, host, op}, end);
    watcher->costs.failed |= walk->failed;
}
