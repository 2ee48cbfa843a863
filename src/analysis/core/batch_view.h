/*
 * A batch: one batch of one stream, as an analysis sees it.
 *
 * Where a stream is cut into batches, and into runs, differs from one pass to the next. Only sums
 * over instructions and branches may reach a result.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_BATCH_VIEW_H
#define PTSCOPE_ANALYSIS_CORE_BATCH_VIEW_H

#include <stdint.h>

#include "base/map.h"
#include "samples/selection.h"

/* The threads that results are about. */

/* Lives as long as the pass. The idle task, and an unknown one, is a thread for each stream. */
struct traced_thread {
    int32_t pid;
    int32_t tid;
    const char *name; /* its last; safe to print */
    uint32_t index;   /* dense, and in order of first appearance */
    uint64_t key;     /* mark_thread_key() */
};

/* With its name. NULL if memory ran out. */
struct traced_thread *traced_thread_copy(const struct traced_thread *thread, struct arena *arena);

/*
 * The entry for a thread's key, in a map of structs of `size` bytes that start with a
 * traced_thread. A new one is a copy with the next index, and otherwise zeros. NULL if memory ran
 * out.
 */
void *traced_thread_enrol(struct map *threads, const struct traced_thread *like,
                          struct arena *arena, size_t size);

/* By pid, tid and name. Totals treat threads that are equal in those as one. */
int traced_thread_compare(const struct traced_thread *a, const struct traced_thread *b);

/* Instructions that ran one after another; see stretch.h. */
struct code_range {
    const struct space *space;
    uint64_t first; /* 0 if there are none */
    uint64_t last;
    uint64_t next; /* the address after them */
};

/* What was under way in a stream where a batch begins. */
struct lead_in {
    struct code_range range;
    uint64_t horizon; /* where the flow last moved */
};

/* In the batch, a step owns an instruction exactly if it has STEP_INSTRUCTION. */
struct batch_view {
    const struct decode_setup *setup;
    const struct batch *batch;
    const struct stream *stream;
    const struct selection *selection;
    uint64_t shard_start; /* the shard has the marks from here, and before the end */
    uint64_t shard_end;
    struct lead_in lead_in; /* only for a visitor's `view` */
    uint8_t highest_ratio;  /* if not 0, only what ran at a known ratio up to this is selected */
};

static inline bool mark_is_in_shard(const struct batch_view *view, const struct mark *mark)
{
    return mark->horizon >= view->shard_start && mark->horizon < view->shard_end;
}

/* Whether the options select a mark's span. Those that they do not must be skipped. */
bool mark_is_selected(const struct batch_view *view, const struct mark *mark);

/* The same for any thread. */
bool mark_time_is_selected(const struct batch_view *view, const struct mark *mark);

/* How many of the selected ranges of time lie before the mark. */
size_t mark_window(const struct batch_view *view, const struct mark *mark);

/* In nanoseconds, and never going back within a stream. 0 if the trace has no time. */
static inline uint64_t mark_time(const struct batch_view *view, const struct mark *mark)
{
    return view->setup->is_timed ? ticks_to_time(&view->setup->conversion, mark->horizon) : 0;
}

/* The core's frequency, or 0 if unknown. */
static inline uint32_t mark_megahertz(const struct batch_view *view, const struct mark *mark)
{
    return (uint32_t)((mark->ratio * view->setup->khz_per_ratio + 500) / 1000);
}

/* Of the nanoseconds that lead up to the mark, at the frequency of the mark before. */
static inline uint64_t mark_millicycles(const struct batch_view *view, const struct mark *mark,
                                        uint64_t nanoseconds, uint32_t megahertz)
{
    return mark_is_in_shard(view, mark) ? nanoseconds * megahertz : 0;
}

/* Tells threads apart, and is the same in every pass of a recording. */
static inline uint64_t mark_thread_key(const struct batch_view *view, const struct mark *mark)
{
    const struct thread_view *thread = &mark->context->thread;
    uint64_t stream = (uint64_t)(view->stream - view->setup->recording->streams);
    return thread->tid > 0 ? thread_key(thread) : stream << 32 | (uint32_t)thread->tid;
}

/* Without an index. Its name may lie in `name`. */
struct traced_thread mark_thread(const struct batch_view *view, const struct mark *mark,
                                 struct thread_name *name);

static inline const struct space *mark_space(const struct mark *mark, uint64_t address)
{
    return is_kernel_address(address) ? mark->context->kernel : mark->context->thread.space;
}

/* Where the record has no address, the sample has the step's. Where it has no time, that is 0. */
typedef struct error *pebs_visitor(void *context, const struct perf_sample *sample);

/* The mark's step must have STEP_PEBS. */
MUST_USE struct error *mark_visit_pebs(const struct batch_view *view, const struct mark *mark,
                                       pebs_visitor *visit, void *context);

static inline size_t batch_stream_index(const struct batch_view *view)
{
    return (size_t)(view->stream - view->setup->recording->streams);
}

#endif
