/* Finds the runs of inlined code. It looks only at the instructions around the grid's lines. */
#include "view/model/inlined_runs.h"

#include "base/order.h"

/* The instructions between two ops that lie in one interval of the clock. */
struct search {
    struct run_finder *finder;
    const struct paired_ops *ops;
    struct timeline_lane *lane;
    const struct stack_stay *stay;
    const struct interval *interval;
    uint32_t last; /* The number of the instruction after which the second op takes place. */
    uint32_t end;  /* That of the last one in the interval. */
    uint32_t unwanted_until; /* No further run that ends by this instruction is wanted. */
};

void run_finder_deinit(struct run_finder *finder)
{
    inlined_walk_deinit(&finder->walk);
    vec_deinit(&finder->runs);
}

struct error *run_finder_begin_batch(struct run_finder *finder, const struct batch_view *view)
{
    if (view->ops->has_inlined)
        inlined_walk_begin(&finder->walk, view, &view->ops->clock);
    return finder->walk.failed ? error_no_memory() : NULL;
}

/* Returns the stack's moment after so many of the batch's instructions. */
static struct cost moment_after(const struct search *search, uint32_t count)
{
    const struct interval *interval = search->interval;
    const struct op_flow *flow = &search->finder->flow;
    const struct op_list *list = search->ops->list;
    /* Where a batch merely ends, a run must reach the next stamp as it does in a longer batch. */
    struct cost moment =
        count == search->last && flow->to->kind != OP_END
            ? op_moment(list, flow->to)
            : moment_in(&list->clock, count == interval[1].first ? interval + 1 : interval, count);
    moment.instructions = count - flow->skipped;
    return cost_plus(moment, search->ops->base);
}

static ALWAYS_INLINE bool is_wanted(const struct search *search, struct cost from, struct cost to)
{
    const struct run_finder *finder = search->finder;
    struct instant begin = instant_of(finder->timebase, search->stay, from);
    struct instant end = instant_of(finder->timebase, search->stay, to);
    return instants_cross_line(begin, end, finder->shift) &&
           extent_holds(finder->extent, search->lane, begin.time, end.time);
}

/* This and the next two return false if memory ran out. `scope` may be NULL. */
static bool add_run(struct search *search, const struct function *scope, uint32_t first,
                    uint32_t end)
{
    if (!scope || end <= search->unwanted_until)
        return true;
    struct run_finder *finder = search->finder;
    struct cost from = moment_after(search, first);
    struct cost to = moment_after(search, end);
    if (!is_wanted(search, from, to)) {
        search->unwanted_until =
            end + (uint32_t)PARTITION_POINT(
                      i, search->end - end,
                      !is_wanted(search, from, moment_after(search, end + 1 + (uint32_t)i)));
        return true;
    }
    struct span run = {.begin = instant_of(finder->timebase, search->stay, from),
                       .end = instant_of(finder->timebase, search->stay, to),
                       .lane = search->lane,
                       .function = scope,
                       .start = {from.time, from.paused},
                       .level = INT32_MAX,
                       .flags = SPAN_INLINED,
                       .length = to.time - MIN(from.time, to.time),
                       .paused = to.paused - MIN(from.paused, to.paused)};
    return vec_push(&finder->runs, run);
}

static bool search_interval(struct search *search, uint32_t first, uint32_t end)
{
    search->end = end;
    search->unwanted_until = first;
    struct inlined_walk *walk = &search->finder->walk;
    const struct function *scope = NULL;
    uint32_t run_first = first, run_end = first;
    if (walk->instructions < first)
        inlined_walk_skip(walk, first);
    while (walk->instructions < end && search->unwanted_until < end) {
        struct inlined_piece piece = inlined_walk_take(walk, end);
        for (size_t i = 0; piece.scopes && i < piece.scopes->count; i++) {
            struct scope_run part =
                scope_run_within(piece.scopes->runs[i], piece.first, piece.count);
            uint32_t start = piece.instructions + (uint32_t)(part.first - piece.first);
            if (!part.count)
                continue;
            if (part.scope != scope || start != run_end) {
                if (!add_run(search, scope, run_first, run_end))
                    return false;
                scope = part.scope;
                run_first = start;
            }
            run_end = start + part.count;
        }
    }
    return add_run(search, scope, run_first, run_end) && !walk->failed;
}

static bool search_flow(struct search *search)
{
    const struct op_list *list = search->ops->list;
    const struct op_flow *flow = &search->finder->flow;
    search->interval = op_interval(list, flow->from);
    op_skip_inlined(list, flow->from, &search->finder->walk);
    search->last = op_instructions(list, flow->to);
    for (uint32_t first = op_instructions(list, flow->from), end; first < search->last;
         first = end) {
        while (search->interval[1].first <= first)
            search->interval++;
        end = MIN(search->last, search->interval[1].first);
        if (is_wanted(search, moment_after(search, first), moment_after(search, end)) &&
            !search_interval(search, first, end))
            return false;
    }
    return true;
}

struct error *run_finder_take(struct run_finder *finder, const struct paired_ops *ops,
                              struct timeline_lane *lane, const struct stack_stay *stay)
{
    const struct op_list *list = ops->list;
    struct search search = {.finder = finder, .ops = ops, .lane = lane, .stay = stay};
    for (uint32_t i = ops->first; list->has_inlined && i < ops->end; i++) {
        const struct stack_op *op = &list->ops.items[i];
        if (op_flow_after(&finder->flow, list, op) && lane && !op_precedes_no_inlined(op) &&
            unlikely(is_wanted(&search, cost_plus(op_moment(list, finder->flow.from), ops->base),
                               cost_plus(op_moment(list, finder->flow.to), ops->base))))
            TRY_ALLOC(search_flow(&search));
    }
    return NULL;
}
