#include "samples/order_check.h"

#include "samples/thread_stack.h"

struct use {
    bool is_known;
    uint32_t stream;
    uint64_t when; /* Uses on two streams are in their true order unless this is equal. */
};

static void compare(struct order_check *check, const struct use *earlier, struct use later)
{
    check->has_mattered |=
        earlier->is_known && earlier->stream != later.stream && earlier->when >= later.when;
}

static struct error *check_context(struct order_check *check, const struct recording *recording,
                                   uint32_t stream, const struct trace_context *context)
{
    /* An unknown thread has no stack. */
    if (context->thread.tid == -1)
        return NULL;
    struct origin origin = origin_of_context(recording, stream, context, 0);
    struct use *last =
        map_get_or_add(&check->threads, thread_stack_key(&origin), &check->arena, sizeof(*last));
    TRY_ALLOC(last);
    struct use use = {true, stream, context->epoch};
    compare(check, last, use);
    *last = use;
    return NULL;
}

struct error *order_check_stacks(struct order_check *check, const struct recording *recording,
                                 const struct slice_list *list)
{
    vec_for_each (slice, &list->slices) {
        const struct trace_context *context = NULL;
        for (uint32_t i = slice->first; slice->batch && i < slice->end; i++) {
            const struct mark *mark = &slice->batch->batch.marks.items[i];
            if (mark->context == context || span_is_empty(mark))
                continue;
            context = mark->context;
            TRY(check_context(check, recording, slice->stream, context));
        }
    }
    return NULL;
}

/* Only whether an error or a sample comes first decides how many errors are shown. */
struct error *order_check_missing(struct order_check *check, const struct dso *dso, uint32_t stream,
                                  const struct mark *mark)
{
    struct use *firsts =
        map_get_or_add(&check->dsos, (uintptr_t)dso, &check->arena, 2 * sizeof(*firsts));
    TRY_ALLOC(firsts);
    bool is_error = mark->step->missing;
    struct use use = {true, stream, mark->merge_time};
    compare(check, &firsts[!is_error], use);
    if (!firsts[is_error].is_known)
        firsts[is_error] = use;
    return NULL;
}

void order_check_deinit(struct order_check *check)
{
    map_deinit(&check->threads);
    map_deinit(&check->dsos);
    arena_deinit(&check->arena);
}
