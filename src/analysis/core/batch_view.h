/*
 * A batch view is one batch of one stream as an analysis sees it: with the selection and the shard
 * that say which of its marks count, and with their times and threads.
 *
 * Where a stream is cut into batches, and a block into runs, differs from one pass to the next. So
 * only sums over instructions and branches may reach a result.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_BATCH_VIEW_H
#define PTSCOPE_ANALYSIS_CORE_BATCH_VIEW_H

#include <stdint.h>

#include "base/map.h"
#include "samples/selection.h"

/* A thread that results are about. Each stream's idle or unknown task is a thread of its own. */
struct traced_thread {
    int32_t pid;
    int32_t tid;
    const char *name; /* The last name that it had. It is safe to print. */
    uint32_t index;   /* Threads are numbered from 0, in order of first appearance. */
    uint64_t key;     /* See mark_thread_key(). */
};

/* Copies a thread and its name. Returns NULL if memory ran out. */
struct traced_thread *traced_thread_copy(const struct traced_thread *thread, struct arena *arena);

/* Finds or adds the entry for a thread's key, in a map of structs of `size` bytes that start with a
 * traced_thread. A new one gets the next index, and zeros. Returns NULL if memory ran out. */
void *traced_thread_enrol(struct map *threads, const struct traced_thread *like,
                          struct arena *arena, size_t size);

/* Orders by pid, tid and name. Totals treat threads that are equal in those as one. */
int traced_thread_compare(const struct traced_thread *a, const struct traced_thread *b);

/* Instructions that ran one after another. See code_range.h. */
struct code_range {
    const struct space *space;
    uint64_t first; /* The address of the first, or 0 if the range is empty. */
    uint64_t last;
    uint64_t next; /* The address after them. */
};

/* A lead-in says what was under way in a stream where a batch begins. */
struct lead_in {
    struct code_range range;
    uint64_t owed; /* Busy time that has passed since its last instruction. */
};

/* In the batch, a step owns an instruction exactly if it has STEP_INSTRUCTION. */
struct batch_view {
    const struct decode_setup *setup;
    const struct batch *batch;
    const struct stream *stream;
    const struct selection *selection;
    uint64_t shard_start; /* The shard has the marks whose merge times lie in [start, end). */
    uint64_t shard_end;
    /* These two are set only in a pass that follows calls, and the second only if the trace goes on
     * while its thread is switched out, as that of the software source does. */
    const struct op_list *ops;
    const struct switches *switches;
    struct lead_in lead_in; /* It is set only if the visitor takes batches and needs it. */
    uint8_t highest_ratio;  /* If not 0, this selects only known clock ratios up to it. */
};

static inline bool mark_is_in_shard(const struct batch_view *view, const struct mark *mark)
{
    return mark->merge_time >= view->shard_start && mark->merge_time < view->shard_end;
}

/* Whether the options select a mark's span. A visitor must skip those that they do not. */
bool mark_is_selected(const struct batch_view *view, const struct mark *mark);

/* Whether the mark lies in the shard and in the selected times, whatever its thread. */
bool mark_time_is_selected(const struct batch_view *view, const struct mark *mark);

/* Returns how many of the selected ranges of time lie before the mark. */
size_t mark_window(const struct batch_view *view, const struct mark *mark);

/* Returns the mark of the span that holds an entry of the flow, searching from `mark` on. */
static ALWAYS_INLINE const struct mark *mark_holding(const struct batch *batch,
                                                     const struct mark *mark, const uint32_t *entry)
{
    while (batch->flow.items + mark[1].position <= entry)
        mark++;
    return mark;
}

/* Returns how many of the batch's instructions have run at the end of a mark's span. */
static inline uint32_t mark_end(const struct mark *mark)
{
    return mark[1].instructions - (mark[1].step && mark[1].step->kinds & STEP_INSTRUCTION);
}

/* Returns nanoseconds that never go back within a stream, or 0 if the trace has no time. */
static inline uint64_t mark_time(const struct batch_view *view, const struct mark *mark)
{
    return view->setup->is_timed ? ticks_to_ordered_time(&view->setup->conversion, mark->merge_time)
                                 : 0;
}

/* Returns the time of a span's last instruction, which may be a stamp's and not the mark's. */
uint64_t mark_last_time(const struct batch_view *view, const struct mark *mark);

/* These return the core's frequency, or 0 if it is unknown, as the software source's is. */
static inline uint32_t ratio_megahertz(const struct decode_setup *setup, uint8_t ratio)
{
    return setup->is_from_software ? 0 : (uint32_t)((ratio * setup->khz_per_ratio + 500) / 1000);
}

static inline uint32_t mark_megahertz(const struct batch_view *view, const struct mark *mark)
{
    return ratio_megahertz(view->setup, mark->ratio);
}

/* Returns a key that tells threads apart, and is the same in every pass over a recording. */
static inline uint64_t mark_thread_key(const struct batch_view *view, const struct mark *mark)
{
    const struct thread_view *thread = &mark->context->thread;
    uint64_t stream = (uint64_t)(view->stream - view->setup->recording->streams);
    return thread->tid > 0 ? thread_key(thread) : stream << 32 | (uint32_t)thread->tid;
}

/* Returns the mark's thread, without an index. `name` is storage for the thread's name. */
struct traced_thread mark_thread(const struct batch_view *view, const struct mark *mark,
                                 struct thread_name *name);

static inline const struct space *mark_space(const struct mark *mark, uint64_t address)
{
    return is_kernel_address(address) ? mark->context->kernel : mark->context->thread.space;
}

/* If the PEBS record has no address, the sample has the step's. If it has no time, that is 0. */
typedef struct error *pebs_visitor(void *context, const struct perf_sample *sample);

/* Visits one sample for each event of a PEBS record. The mark's step must have STEP_PEBS. */
MUST_USE struct error *mark_visit_pebs(const struct batch_view *view, const struct mark *mark,
                                       pebs_visitor *visit, void *context);

static inline size_t batch_stream_index(const struct batch_view *view)
{
    return (size_t)(view->stream - view->setup->recording->streams);
}

#endif
