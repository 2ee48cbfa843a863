#include "output/view/seeds.h"

/* The other flags tell of how a frame will end. */
enum {
    FLAGS_FROM_ENTRY = FRAME_FOUND | FRAME_TAIL_CALLED | FRAME_INTERRUPTS | FRAME_SPANS_GAP
};

static struct error *copy_open(const span_list *all, uint64_t time, span_list *open)
{
    vec_for_each (span, all) {
        if (span->begin.time < time && time <= span->end.time && !vec_push(open, *span))
            return error_no_memory();
    }
    return NULL;
}

static int compare_waits(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    int order = COMPARE(a->begin.instructions, b->begin.instructions);
    return order ? order : COMPARE(a->level, b->level);
}

static bool share_stack(const struct span *a, const struct span *b, bool are_parked)
{
    return are_parked ? a->begin.instructions == b->begin.instructions : a->lane == b->lane;
}

/* There must be room for the frames. */
static struct error *add_stacks(struct seeds *seeds, const span_list *spans, bool are_parked)
{
    vec_for_each (span, spans) {
        const struct lane *lane = span->lane;
        struct frame *frame = &seeds->frames.items[seeds->frames.count++];
        *frame = (struct frame){span->function, .return_address = span->return_address,
                                .flags = span->flags & FLAGS_FROM_ENTRY};
        struct known_stack stack = {
            {lane->pid, lane->tid, lane->name, .key = lane->key}, are_parked, frame, 0};
        if ((span == spans->items || !share_stack(span - 1, span, are_parked)) &&
            !vec_push(&seeds->stacks, stack))
            return error_no_memory();
        vec_last(&seeds->stacks)->frame_count++;
    }
    return NULL;
}

static struct error *gather(const struct overview *overview, uint64_t time, span_list *running,
                            span_list *parked, struct seeds *seeds)
{
    TRY(copy_open(&overview->sketch.spans, time, running));
    TRY(copy_open(&overview->waits.spans, time, parked));
    spans_sort(running);
    vec_sort(parked, compare_waits);
    if (!vec_reserve(&seeds->frames, running->count + parked->count))
        return error_no_memory();
    TRY(add_stacks(seeds, running, false));
    return add_stacks(seeds, parked, true);
}

struct error *seeds_init(const struct overview *overview, uint64_t time, struct seeds *seeds)
{
    *seeds = (struct seeds){0};
    span_list running = {0};
    span_list parked = {0};
    struct error *error = gather(overview, time, &running, &parked, seeds);
    vec_deinit(&running);
    vec_deinit(&parked);
    return error;
}

void seeds_deinit(struct seeds *seeds)
{
    vec_deinit(&seeds->stacks);
    vec_deinit(&seeds->frames);
}
