/* Gives inlined functions their place on the paths of a comparison. */
#include "analysis/latency/watcher.h"
#include "analysis/stacks/stack_op.h"

/* NOLINTNEXTLINE(misc-no-recursion): MAX_INLINED_DEPTH bounds it */
const struct part *watcher_scope_path(struct watcher *watcher, const struct part *host,
                                      const struct function *scope)
{
    /* A path starts anew in a watched function, so the scopes around that are left out. */
    if (!scope || !scope->host || scope->source->is_watched)
        return host;
    return watcher_step_down(watcher, watcher_scope_path(watcher, host, scope->outer),
                             scope->source);
}

static void move_run(struct watcher *watcher, const struct batch_view *view,
                     const struct part *host, const struct inlined_piece *piece,
                     struct scope_run run)
{
    const struct part *path = watcher_scope_path(watcher, host, run.scope);
    watcher->costs.failed |= !path;
    if (!path || path == host)
        return;
    uint32_t start = piece->instructions + (uint32_t)(run.first - piece->first);
    uint32_t before = start - piece->interval->first;
    double pace = interval_pace(piece->interval);
    uint64_t time = time_at_pace(pace, before + run.count) - time_at_pace(pace, before);
    tally_add(call_costs_tally(&watcher->costs, path->index),
              &(struct tally){0, run.count, time, time});
    tally_add(call_costs_tally(&watcher->costs, host->index),
              &(struct tally){0, -(uint64_t)run.count, -time, -time});
    if (watcher->next_delay < view->ops->clock.delays.count) {
        watcher_charge_delays(watcher, view, start, host);
        watcher_charge_delays(watcher, view, start + run.count, path);
    }
}

void watcher_charge_inlined(struct watcher *watcher, const struct call_event *event,
                            const struct part *host)
{
    if (!watcher->context.options->splits_paths || !event->op || !event->view->ops->has_inlined)
        return;
    struct inlined_walk *walk = &watcher->inlined;
    uint32_t end = op_instructions(event->view->ops, event->op);
    if (!host && !walk->failed)
        op_skip_inlined(event->view->ops, event->op, walk);
    while (walk->instructions < end && !walk->failed) {
        struct inlined_piece piece = inlined_walk_take(walk, end);
        for (size_t i = 0; piece.scopes && i < piece.scopes->count; i++) {
            struct scope_run run =
                scope_run_within(piece.scopes->runs[i], piece.first, piece.count);
            if (run.count)
                move_run(watcher, event->view, host, &piece, run);
        }
    }
    watcher->costs.failed |= walk->failed;
}
