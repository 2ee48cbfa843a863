/*
 * A watcher is one worker's view of the calls of the watched functions.
 *
 * It follows a stack only above its lowest such call. A call that it sees whole goes straight into
 * its sums. Of any other it leaves a fragment, and the worker that leaves the last one adds it.
 *
 * In a shard, any segment may turn out to lie in a call. So its bottom frame counts as a call that
 * never ends, and the paths from there are left open, for a merge to attach to the real ones.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_WATCHER_H
#define PTSCOPE_ANALYSIS_LATENCY_WATCHER_H

#include "analysis/latency/branch_walk.h"
#include "analysis/latency/fragments.h"
#include "analysis/latency/inner_calls.h"
#include "analysis/latency/scope_costs.h"
#include "analysis/latency/sums.h"
#include "analysis/stacks/visitor.h"

/* A cache of parts, each by a key that is not 0. A key may push out another. */
struct part_cache {
    struct cached_part {
        uint64_t key;
        const struct part *part;
    } slots[1 << 12];
};

static ALWAYS_INLINE uint64_t part_function_key(const struct part *part,
                                                const struct function *function)
{
    return (part->index + 1ULL) << 32 | function->index;
}

static ALWAYS_INLINE struct cached_part *part_cache_slot(struct part_cache *cache, uint64_t key)
{
    return &cache->slots[(key * 0x9e3779b97f4a7c15 >> 32) * ARRAY_SIZE(cache->slots) >> 32];
}

/* What the workers share. */
struct watch_context {
    const struct latency_options *options;
    const struct switches *switches;
    struct part_table *parts;
    struct function_table *functions;
    struct fragment_store *fragments;
    bool sees_segments;
};

struct open_watch {
    struct fragment seen;
    uint32_t outer_base;
};

struct watcher {
    struct watch_context context;
    struct latency_sums sums;

    /* The last stack that it saw is kept, in case the next showing is of the same one. */
    uint32_t stack;
    uint32_t showing;
    VEC(struct open_watch) open;
    VEC(const struct part *) paths; /* One for each frame from the lowest open call up. */
    struct call_costs costs;
    struct branch_walk walk;
    struct inlined_walk inlined;
    struct scope_costs scopes;
    bool sees_inlined; /* It follows the inlined code of the present batch. */
    const struct stack_op
        *passed; /* The inlined code up to this op is done with. It may be NULL. */

    /* The aspects have been charged up to this instruction of the batch, and this delay. */
    uint32_t instructions;
    size_t next_delay;
    int32_t present_tid; /* This thread is on a CPU for all of that period. */
    struct time_span presence;
    uint32_t slept_stack; /* Its top frame has been charged with a last sleep until that time. */
    uint64_t slept_until;

    struct map steps;               /* Caches paths by their caller and function. */
    struct part_cache recent_steps; /* Likewise. */
    struct part_cache scope_paths;  /* Caches them by their host and scope. */
    struct map aspects;             /* Caches aspects by their path. */
    VEC(const struct part *) parts; /* Caches the table, which only a lock lets it read. */
    VEC(const struct frame *) scratch;
    struct inner_calls inner;
};

void watcher_init(const struct watch_context *context, struct watcher *watcher);
void watcher_deinit(struct watcher *watcher);

void watcher_begin_batch(struct watcher *watcher, const struct batch_view *view);

MUST_USE struct error *watcher_take(struct watcher *watcher, const struct call_event *event);

/* Takes whole calls in which no watched function is entered. */
MUST_USE struct error *watcher_take_calls(struct watcher *watcher, struct paired_ops *ops);

/* Call this after the last event. It hands in what is still open, and adds its calls to `sums`. */
MUST_USE struct error *watcher_finish(struct watcher *watcher, struct latency_sums *sums);

/* Follows a frame that is in a call or opens one, and counts nothing. */
MUST_USE struct error *watcher_push(struct watcher *watcher, const struct frame *frame);

/* Charges a path, unless it is NULL, with all that an event in a call has spent. */
void watcher_charge(struct watcher *watcher, const struct call_event *event,
                    const struct part *path);

/* Returns an aspect of a path, or NULL if `path` is NULL or memory ran out. */
const struct part *watcher_aspect(struct watcher *watcher, const struct part *path,
                                  enum aspect aspect);

/* Charges the aspects of what an event spent to a path or, if that is NULL, only passes them. */
void watcher_charge_aspects(struct watcher *watcher, const struct call_event *event,
                            const struct part *path);

/* Adds a call whose start and end have been seen, as far as the trace has them, to the sums. */
MUST_USE struct error *watcher_add_call(struct watcher *watcher, const struct fragment *seen,
                                        struct cost_items items);

/* Adds a call whose start was not seen, at the event that leaves it. */
MUST_USE struct error *watcher_add_found(struct watcher *watcher, const struct call_event *event);

/* Does what watcher_step_down() does, for a step that is not in its cache. */
const struct part *watcher_find_step(struct watcher *watcher, const struct part *caller,
                                     const struct function *function);

/* Returns the path of a callee, or NULL if `caller` is NULL or memory ran out. */
static ALWAYS_INLINE const struct part *watcher_step_down(struct watcher *watcher,
                                                          const struct part *caller,
                                                          const struct function *function)
{
    if (unlikely(!caller))
        return NULL;
    uint64_t key = part_function_key(caller, function);
    const struct cached_part *recent = part_cache_slot(&watcher->recent_steps, key);
    return likely(recent->key == key) ? recent->part : watcher_find_step(watcher, caller, function);
}

/* Charges a path, unless it is NULL, with the delays up to the batch's `end`th instruction. */
void watcher_charge_delays(struct watcher *watcher, const struct batch_view *view, uint32_t end,
                           const struct part *path);

/* Returns the path of a scope, which may be NULL, below that of its frame. NULL without memory. */
const struct part *watcher_scope_path(struct watcher *watcher, const struct part *host,
                                      const struct function *scope);

/*
 * Returns the path of a frame whose function is not watched, given that of the frame below it. A
 * function that made a tail call stays on the path, as it is in the source.
 */
static ALWAYS_INLINE const struct part *
watcher_path_of(struct watcher *watcher, const struct part *below, const struct frame *frame)
{
    const struct part *path = unlikely(frame->lineage.watch) ? watcher->context.parts->root : below;
    if (!frame->lineage.watch && frame->call_scope && watcher->context.options->splits_paths)
        path = watcher_scope_path(watcher, path, frame->call_scope);
    if (frame->lineage.first)
        path = watcher_step_down(watcher, path, frame->lineage.first);
    return watcher_step_down(watcher, path, frame->function);
}

/* Whether a frame that is entered counts as a call of its path. */
static ALWAYS_INLINE bool frame_calls_path(const struct frame *frame, const struct part *path)
{
    return !(frame->flags & FRAME_FOUND) &&
           (path->function == frame->function || frame->function->is_watched);
}

/* Returns the first instruction of the next delay to be charged, or UINT32_MAX. */
static inline uint32_t watcher_first_delayed(const struct watcher *watcher,
                                             const struct batch_clock *clock)
{
    return watcher->next_delay < clock->delays.count
               ? clock->delays.items[watcher->next_delay].first
               : UINT32_MAX;
}

/* Does what watcher_note_path() does, for a path that has no fresh tally. */
void watcher_add_path(struct watcher *watcher, const struct stack_op *op, uint32_t path);

/* Gives a fresh tally to a path that has room in the costs, as of an op. */
static ALWAYS_INLINE void watcher_note_path(struct watcher *watcher, const struct stack_op *op,
                                            uint32_t path)
{
    if (unlikely(!call_costs_has(&watcher->costs, path)))
        watcher_add_path(watcher, op, path);
}

/* Moves what inlined code spent up to an op off its frame's path. NULL only passes over it. */
void watcher_charge_inlined(struct watcher *watcher, const struct stack_op *op,
                            const struct part *host);

/* Does the same for the code since the op before, which has no delay. `time` is the op's. */
void watcher_charge_inlined_between(struct watcher *watcher, const struct stack_op *op,
                                    const struct op_time *time, const struct part *host);

#endif
