/*
 * One worker's view of the calls of the watched functions.
 *
 * It follows a stack only above its lowest such call. A call that it sees whole goes straight into
 * its sums. Of any other it leaves a fragment, and the worker that leaves the last one adds it.
 *
 * In a shard, any segment may turn out to lie in a call. So its bottom frame counts as a call that
 * never ends, and the paths from there are left open, for a merge to graft onto the real ones.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_WATCHER_H
#define PTSCOPE_ANALYSIS_LATENCY_WATCHER_H

#include "analysis/core/batch_view.h"
#include "analysis/latency/fragments.h"
#include "analysis/latency/parts.h"
#include "analysis/latency/sums.h"
#include "analysis/latency/tab.h"

/* Follows a batch's flow beside its events, and charges its branches to a tab. One worker's own. */

/* Start with the tables set, and the rest zero. */
struct branch_walk {
    struct part_table *parts;
    struct function_table *functions;
    VEC(uint32_t) conditions; /* parts by block and direction; 0 until known */
    struct map jumps;         /* parts by block and distance */

    const struct batch_view *view;
    size_t next_mark;
    struct flow_cursor flow;
    uint32_t position;
    bool failed;
};

void branch_walk_deinit(struct branch_walk *walk);

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view);

/* Goes on through the batch's first `position` instructions. With no tab, it only skips them. */
void branch_walk_advance(struct branch_walk *walk, uint32_t position, struct tab *tab);

/* What the workers share. */
struct watch_setting {
    const struct latency_options *options;
    const struct switches *switches;
    struct part_table *parts;
    struct function_table *functions;
    struct fragment_store *fragments;
    bool sees_segments;
};

struct open_watch {
    struct fragment seen;
    uint32_t first_showing; /* that this worker has seen of it */
    uint32_t outer_base;
};

struct watcher {
    struct watch_setting setting;
    struct latency_sums sums;

    /* The stack that it last saw stays as it is, in case the next showing is of that too. */
    uint32_t stack;
    uint32_t showing;
    VEC(struct open_watch) open;
    VEC(const struct part *) paths; /* of the frames from the lowest open call up */
    struct tab tab;
    struct branch_walk walk;

    struct map steps; /* paths by their caller and function */
    VEC(const struct frame *) scratch;
};

void watcher_init(const struct watch_setting *setting, struct watcher *watcher);
void watcher_deinit(struct watcher *watcher);

MUST_USE struct error *watcher_take(struct watcher *watcher, const struct call_event *event);

/* After the last event. Hands in what is still open, and adds its calls to `sums`. */
MUST_USE struct error *watcher_finish(struct watcher *watcher, struct latency_sums *sums);

/* Follows a frame that is in a call or opens one, and counts nothing. */
MUST_USE struct error *watcher_push(struct watcher *watcher, const struct frame *frame);

/* The path of a function that is called from another. NULL if memory ran out, or that is NULL. */
const struct part *watcher_step_down(struct watcher *watcher, const struct part *caller,
                                     const struct function *function);

#endif
