/*
 * A code range is a run of consecutive instructions, up to a taken branch or a break in the flow.
 *
 * A range may cross spans and batches. So that any worker can follow any batch, each batch comes
 * with a lead-in, which says what range was under way where it begins.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_CODE_RANGE_H
#define PTSCOPE_ANALYSIS_CORE_CODE_RANGE_H

#include "analysis/core/batch_view.h"

/* `target` is where the range's last instruction branched to, or 0. */
typedef void code_range_visitor(void *context, const struct code_range *range, uint64_t target);

static ALWAYS_INLINE void code_range_end(struct code_range *range, uint64_t target,
                                         code_range_visitor *visit, void *context)
{
    if (range->first && visit)
        visit(context, range, target);
    range->first = 0;
}

static inline bool step_has_flow(const struct step *step)
{
    return step && step->kinds & (STEP_INSTRUCTION | STEP_BRANCH | STEP_ERROR);
}

/* Whether any code ran in a span. The other marks only say that time has passed. */
static inline bool mark_has_flow(const struct mark *mark)
{
    return mark[0].position != mark[1].position || step_has_flow(mark->step);
}

static inline bool step_is_taken_branch(const struct step *step)
{
    bool falls_through = step->flags & FLOW_CONDITIONAL && step->to == step->from + step->code_size;
    return step->kinds & STEP_BRANCH && !falls_through;
}

/* Goes through a span, and visits each range that ends in it. `visit` may be NULL. */
static ALWAYS_INLINE void code_range_follow(struct code_range *range, const struct batch_view *view,
                                            const struct mark *mark, code_range_visitor *visit,
                                            void *context)
{
    const struct step *step = mark->step;
    if (step && step->kinds & STEP_INSTRUCTION) {
        if (step->from != range->next)
            code_range_end(range, 0, visit, context);
        *range = (struct code_range){mark_space(mark, step->from), range->first ?: step->from,
                                     step->from, step->from + step->code_size};
        if (step_is_taken_branch(step))
            code_range_end(range, step->to, visit, context);
    } else if (step_has_flow(step)) {
        code_range_end(range, 0, visit, context);
    }

    const struct block_store *blocks = view->setup->blocks;
    struct flow_cursor flow = flow_of_span(blocks, view->batch, mark);
    if (flow.next != flow.end && flow.ip != range->next)
        code_range_end(range, 0, visit, context);
    for (struct flow_run run; flow_next(&flow, &run);) {
        unsigned after = run.first + run.count;
        unsigned last_size = likely(after == run.block->count)
                                 ? run.block->last_size
                                 : block_source(blocks, run.block)->sizes[after - 1];
        *range = (struct code_range){mark_space(mark, run.ip), range->first ?: run.ip,
                                     run.end - last_size, run.end};
        if (run.taken)
            code_range_end(range, run.next, visit, context);
    }
}

/* Returns the range for the lead-in of the stream's next batch. It reads only this batch's end. */
struct code_range code_range_after(const struct batch_view *view);

#endif
