/*
 * Counts a stream's instructions and cycles ahead of its decoders. A guess cannot know those
 * totals, which decide what it samples. Counting writes nothing and stays on the fast path, so it
 * takes a fraction of the time of decoding.
 *
 * Each chunk is counted by tasks of its own, from the PSB at which its guess warms up to that of
 * the next. The totals are those of the verified decoder plus the counts since. They are part of
 * the state that a seam compares, so a wrong count costs time, never correctness.
 */
#ifndef PTSCOPE_PIPELINE_COUNTER_H
#define PTSCOPE_PIPELINE_COUNTER_H

#include "pipeline/pipeline.h"

struct seam {
    uint64_t warm_up; /* The PSB before the seam, from which a guess warms up. */
    uint64_t offset;
};

/* Returns the seam that ends a chunk which starts at `offset`. */
static inline struct seam seam_after(const struct stream *stream, uint64_t offset,
                                     uint64_t chunk_size)
{
    uint64_t warm_up = stream_find_psb(stream, offset + chunk_size - 1);
    if (warm_up == NO_OFFSET)
        return (struct seam){NO_OFFSET, NO_OFFSET};
    return (struct seam){warm_up, stream_find_psb(stream, warm_up + PACKET_PSB_SIZE)};
}

/* Returns a worker's cache, or NULL if memory ran out. Only a worker that decodes gets one. */
static inline struct block_cache *cache_of_worker(struct block_cache **caches, unsigned worker)
{
    return caches[worker] ?: (caches[worker] = huge_calloc(1, sizeof(struct block_cache)));
}

/* What the counters of all streams share. */
struct counting {
    struct decode_setup setup; /* From decode_setup_for_counting(). */
    struct pool *pool;
    struct block_cache **caches; /* Indexed by worker. */
    /*
     * Only every second chunk is counted. The chunk after one that is not must wait for the
     * verified decoder, which loses nothing if there are only two workers.
     */
    bool alternates;
};

/* The owner sets the first three fields, and the rest start as zeros. */
struct counter {
    const struct counting *counting;
    const struct stream *stream;
    uint64_t chunk_size;

    struct decoder_totals verified; /* Those at the start of the first count. */
    struct count *counts;           /* Those of some consecutive chunks, in order. */
};

/* Cancels the counts that are under way. The counter can be used again. */
void counter_stop(struct counter *counter);

/* Follows the verified decoder, which must not be running, and counts `depth` chunks from it on. */
MUST_USE struct error *counter_advance(struct counter *counter, const struct decoder *verified,
                                       unsigned depth);

/* Whether the counts under way will give the totals at a seam's warm-up. */
bool counter_reaches(const struct counter *counter, uint64_t warm_up);

/* Waits for the totals at a warm-up that the counter reaches. */
MUST_USE struct error *counter_totals_at(struct counter *counter, uint64_t warm_up,
                                         struct decoder_totals *totals);

#endif
