#include "pipeline/counter.h"

#include <assert.h>

struct count {
    struct task task;
    const struct counting *counting;
    struct seam start;
    struct seam end;
    struct decoder *decoder; /* NULL if this chunk is not counted. */
    bool is_submitted;
    struct decoder_totals first; /* What the decoder assumes at the start, and finds at the end. */
    struct decoder_totals last;
    struct error *error;
    struct count *next;
};

static void count_chunk(struct task *task, unsigned worker)
{
    struct count *count = (struct count *)task;
    struct block_cache *cache = cache_of_worker(count->counting->caches, worker);
    count->error = cache ? decoder_count(count->decoder, cache, count->end.warm_up, &count->last)
                         : error_no_memory();
}

static void submit(struct count *count, struct decoder_totals first)
{
    count->first = first;
    count->is_submitted = true;
    decoder_assume(count->decoder, &first);
    pool_submit(count->counting->pool, &count->task);
}

static void drop_first(struct counter *counter)
{
    struct count *count = counter->counts;
    pool_cancel(counter->counting->pool, &count->task);
    counter->counts = count->next;
    decoder_destroy(count->decoder);
    error_destroy(count->error);
    free(count);
}

void counter_stop(struct counter *counter)
{
    while (counter->counts)
        drop_first(counter);
}

/* Returns NULL if memory ran out. */
static struct count *create_count(const struct counter *counter, const struct decoder *verified,
                                  struct seam start, bool is_wanted)
{
    const struct counting *counting = counter->counting;
    struct count *count = malloc(sizeof(*count));
    if (!count)
        return NULL;
    *count = (struct count){{.run = count_chunk},
                            counting,
                            start,
                            .end = seam_after(counter->stream, start.offset, counter->chunk_size)};
    if (!is_wanted || count->end.offset == NO_OFFSET)
        return count;
    count->decoder = decoder_guess(verified, &counting->setup, start.warm_up);
    if (!count->decoder) {
        free(count);
        return NULL;
    }
    /* Cycles that are estimated from time round differently from another start, so they wait. */
    if (!counting->setup.options.count_cycles)
        submit(count, (struct decoder_totals){0});
    return count;
}

struct error *counter_advance(struct counter *counter, const struct decoder *verified,
                              unsigned depth)
{
    struct seam next = {.offset = NO_OFFSET};
    if (decoder_totals_before_seam(verified, &next.warm_up, &counter->verified)) {
        next.offset = decoder_last_psb(verified);
        while (counter->counts && counter->counts->start.warm_up != next.warm_up)
            drop_first(counter);
    }

    bool is_wanted = true;
    struct count **link = &counter->counts;
    for (; depth > 0 && (*link || next.offset != NO_OFFSET); depth--, link = &(*link)->next) {
        if (!*link)
            TRY_ALLOC(*link = create_count(counter, verified, next, is_wanted));
        next = (*link)->end;
        is_wanted = !counter->counting->alternates || !(*link)->decoder;
    }
    return NULL;
}

bool counter_reaches(const struct counter *counter, uint64_t warm_up)
{
    const struct count *count = counter->counts;
    while (count && count->start.warm_up != warm_up) {
        if (!count->decoder)
            return false;
        if (count->end.warm_up == warm_up)
            return true;
        count = count->next;
    }
    return count != NULL;
}

struct error *counter_totals_at(struct counter *counter, uint64_t warm_up,
                                struct decoder_totals *totals)
{
    assert(counter_reaches(counter, warm_up));
    *totals = counter->verified;
    for (struct count *count = counter->counts; count && count->start.warm_up != warm_up;
         count = count->next) {
        if (!count->is_submitted)
            submit(count, *totals);
        pool_wait(counter->counting->pool, &count->task);
        struct error *error = count->error;
        count->error = NULL;
        TRY(error);
        totals->in_period += count->last.in_period - count->first.in_period;
        totals->instructions += count->last.instructions - count->first.instructions;
        totals->cycles = count->last.cycles;
    }
    return NULL;
}
