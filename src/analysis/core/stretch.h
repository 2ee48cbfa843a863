/*
 * A stretch: instructions that ran one after another, up to a taken branch or a break in the flow.
 *
 * It takes no notice of spans or pieces. So that those may be followed on any worker, each piece
 * comes with a lead-in, which says what was under way where it begins.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_STRETCH_H
#define PTSCOPE_ANALYSIS_CORE_STRETCH_H

#include "analysis/core/piece.h"

/* `target` is where its last instruction branched to, or 0. */
typedef void stretch_visitor(void *context, const struct stretch *stretch, uint64_t target);

static ALWAYS_INLINE void stretch_end(struct stretch *stretch, uint64_t target,
                                      stretch_visitor *visit, void *context)
{
    if (stretch->first && visit)
        visit(context, stretch, target);
    stretch->first = 0;
}

static inline bool step_moves(const struct step *step)
{
    return step && step->kinds & (STEP_INSTRUCTION | STEP_BRANCH | STEP_ERROR);
}

/* Whether the flow moves in a span. The other marks only say that time has passed. */
static inline bool mark_moves(const struct mark *mark)
{
    return mark[0].position != mark[1].position || step_moves(mark->step);
}

static inline bool step_is_taken_branch(const struct step *step)
{
    bool falls_through = step->flags & FLOW_CONDITIONAL && step->to == step->from + step->code_size;
    return step->kinds & STEP_BRANCH && !falls_through;
}

/* Goes through a span, and visits each stretch that ends in it. `visit` may be NULL. */
static ALWAYS_INLINE void stretch_follow(struct stretch *stretch, const struct piece *piece,
                                         const struct mark *mark, stretch_visitor *visit,
                                         void *context)
{
    const struct step *step = mark->step;
    if (step && step->kinds & STEP_INSTRUCTION) {
        if (step->from != stretch->next)
            stretch_end(stretch, 0, visit, context);
        *stretch = (struct stretch){mark_space(mark, step->from), stretch->first ?: step->from,
                                    step->from, step->from + step->code_size};
        if (step_is_taken_branch(step))
            stretch_end(stretch, step->to, visit, context);
    } else if (step_moves(step)) {
        stretch_end(stretch, 0, visit, context);
    }

    const struct block_store *blocks = piece->setup->blocks;
    struct flow_cursor flow = flow_of_span(blocks, piece->batch, mark);
    if (flow.next != flow.end && flow.ip != stretch->next)
        stretch_end(stretch, 0, visit, context);
    for (struct flow_run run; flow_next(&flow, &run);) {
        unsigned after = run.first + run.count;
        unsigned last_size = likely(after == run.block->count)
                                 ? run.block->last_size
                                 : block_source(blocks, run.block)->sizes[after - 1];
        *stretch = (struct stretch){mark_space(mark, run.ip), stretch->first ?: run.ip,
                                    run.end - last_size, run.end};
        if (run.taken)
            stretch_end(stretch, run.next, visit, context);
    }
}

/* The lead-in of the stream's next piece. It reads only the end of this one. */
struct lead_in lead_in_after(const struct piece *piece);

#endif
