#include "pipeline/counter.h"

#include <assert.h>

/*
 * When chunks alternate, a worker counts while it has nothing to decode. If that is the calling
 * thread, no chunk starts until it has finished, so a chunk is then counted in several short parts.
 */
enum {
    ALTERNATING_PARTS = 4
};

struct count {
    struct task task;
    const struct counting *counting;
    uint64_t start; /* These are offsets of PSBs. */
    uint64_t end;
    struct seam chunk_end;   /* Its last part ends at that seam's warm-up. */
    struct decoder *decoder; /* NULL if this chunk is not counted. */
    bool is_submitted;
    struct decoder_totals first; /* What the decoder assumes at the start, and finds at the end. */
    struct decoder_totals last;
    struct error *error;
    struct count *next;
};

static void count_part(struct task *task, unsigned worker)
{
    struct count *count = (struct count *)task;
    struct block_cache *cache = cache_of_worker(count->counting->caches, worker);
    count->error =
        cache ? decoder_count(count->decoder, cache, count->end, &count->last) : error_no_memory();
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

/* Adds the counts of the chunk at a seam to the end of the list. */
static struct error *add_chunk(const struct counter *counter, const struct decoder *verified,
                               struct seam seam, bool is_wanted, struct count **link)
{
    const struct counting *counting = counter->counting;
    struct seam end = seam_after(counter->stream, seam.offset, counter->chunk_size);
    is_wanted &= end.offset != NO_OFFSET;
    uint64_t part_size = counter->chunk_size / ALTERNATING_PARTS + PACKET_PSB_SIZE;
    for (uint64_t start = seam.warm_up; start < end.warm_up; link = &(*link)->next) {
        struct count *count = *link = malloc(sizeof(*count));
        TRY_ALLOC(count);
        *count =
            (struct count){{.run = count_part}, counting, start, end.warm_up, .chunk_end = end};
        if (is_wanted && counting->alternates) {
            uint64_t psb = stream_find_psb(counter->stream, start + part_size);
            count->end = MIN(psb, end.warm_up);
        }
        if (is_wanted)
            TRY_ALLOC(count->decoder = decoder_guess(verified, &counting->setup, start));
        /* Cycles that are estimated from time round differently from another start, so they wait.
         */
        if (is_wanted && !counting->setup.options.count_cycles)
            submit(count, (struct decoder_totals){0});
        start = count->end;
    }
    return NULL;
}

struct error *counter_advance(struct counter *counter, const struct decoder *verified,
                              unsigned depth)
{
    struct seam next = {.offset = NO_OFFSET};
    if (decoder_totals_before_seam(verified, &next.warm_up, &counter->verified)) {
        next.offset = decoder_last_psb(verified);
        while (counter->counts && counter->counts->start != next.warm_up)
            drop_first(counter);
    }

    bool is_wanted = true;
    struct count **link = &counter->counts;
    for (; depth > 0 && (*link || next.offset != NO_OFFSET); link = &(*link)->next) {
        if (!*link)
            TRY(add_chunk(counter, verified, next, is_wanted, link));
        assert(*link);
        next = (*link)->chunk_end;
        is_wanted = !counter->counting->alternates || !(*link)->decoder;
        depth -= (*link)->end == next.warm_up;
    }
    return NULL;
}

bool counter_reaches(const struct counter *counter, uint64_t warm_up)
{
    const struct count *count = counter->counts;
    while (count && count->start != warm_up) {
        if (!count->decoder)
            return false;
        if (count->end == warm_up)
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
    for (struct count *count = counter->counts; count && count->start != warm_up;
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
