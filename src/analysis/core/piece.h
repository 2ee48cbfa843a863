/*
 * A piece: one batch of one stream, as an analysis sees it.
 *
 * Where a stream is cut into pieces, and into runs, differs from one survey to the next. Only sums
 * over instructions and branches may reach a result.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_PIECE_H
#define PTSCOPE_ANALYSIS_CORE_PIECE_H

#include "analysis/core/thread.h"
#include "samples/selection.h"

/* Instructions that ran one after another; see stretch.h. */
struct stretch {
    const struct space *space;
    uint64_t first; /* 0 if there are none */
    uint64_t last;
    uint64_t next; /* the address after them */
};

/* What was under way in a stream where a piece begins. */
struct lead_in {
    struct stretch stretch;
    uint64_t horizon; /* where the flow last moved */
};

/* In the batch, a step owns an instruction exactly if it has STEP_INSTRUCTION. */
struct piece {
    const struct decode_setup *setup;
    const struct batch *batch;
    const struct stream *stream;
    const struct selection *selection;
    uint64_t first_horizon; /* the shard has the marks from here, and before the end */
    uint64_t end_horizon;
    struct lead_in lead_in; /* only for a visitor's `piece` */
    uint8_t highest_ratio;  /* if not 0, only what ran at a known ratio up to this is selected */
};

static inline bool piece_shard_holds(const struct piece *piece, const struct mark *mark)
{
    return mark->horizon >= piece->first_horizon && mark->horizon < piece->end_horizon;
}

/* Whether the options select a mark's span. Those that they do not must be skipped. */
bool piece_selects(const struct piece *piece, const struct mark *mark);

/* The same for any thread. */
bool piece_selects_time(const struct piece *piece, const struct mark *mark);

/* How many of the selected ranges of time lie before the mark. */
size_t piece_window(const struct piece *piece, const struct mark *mark);

/* In nanoseconds, and never going back within a stream. 0 if the trace has no time. */
static inline uint64_t piece_time(const struct piece *piece, const struct mark *mark)
{
    return piece->setup->is_timed ? ticks_to_time(&piece->setup->conversion, mark->horizon) : 0;
}

/* The core's frequency, or 0 if unknown. */
static inline uint32_t piece_megahertz(const struct piece *piece, const struct mark *mark)
{
    return (uint32_t)((mark->ratio * piece->setup->khz_per_ratio + 500) / 1000);
}

/* Of the nanoseconds that lead up to the mark, at the frequency of the mark before. */
static inline uint64_t piece_millicycles(const struct piece *piece, const struct mark *mark,
                                         uint64_t nanoseconds, uint32_t megahertz)
{
    return piece_shard_holds(piece, mark) ? nanoseconds * megahertz : 0;
}

/* Tells threads apart, and is the same in every survey of a recording. */
static inline uint64_t piece_thread_key(const struct piece *piece, const struct mark *mark)
{
    const struct thread_view *thread = &mark->context->thread;
    uint64_t stream = (uint64_t)(piece->stream - piece->setup->recording->streams);
    return thread->tid > 0 ? thread_key(thread) : stream << 32 | (uint32_t)thread->tid;
}

/* Without an index. Its name may lie in `name`. */
struct traced_thread piece_thread(const struct piece *piece, const struct mark *mark,
                                  struct thread_name *name);

static inline const struct space *mark_space(const struct mark *mark, uint64_t address)
{
    return is_kernel_address(address) ? mark->context->kernel : mark->context->thread.space;
}

#endif
