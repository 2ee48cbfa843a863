/*
 * Replays a recording as samples in perf's order, on all workers, in bounded memory.
 *
 * This is a pass on the pipeline's driver. Each job holds some merged slices and a buffer. A worker
 * turns the slices into samples and then into output, and the calling thread writes the buffers in
 * order. Each job is sized by how much output the last ones gave.
 */
#ifndef PTSCOPE_SAMPLES_REPLAY_H
#define PTSCOPE_SAMPLES_REPLAY_H

#include "base/text.h"
#include "samples/sampler.h"

struct sample_buffer {
    struct sample_list list;
    struct text output;
    void *carried; /* `carried_size` bytes of the sink's own, which start as zeros and are never
                      cleared. */
};

struct sink {
    void *context;
    size_t carried_size;
    bool writes_only_output; /* `write` does not read the samples. */
    /* Runs in order, as worker 0. With it, the samples are made there too. It may be NULL. */
    struct error *(*prepare)(void *context, struct sample_buffer *buffer);
    /* Runs in any order, on any worker. It is NULL if `prepare` leaves nothing to do. */
    struct error *(*render)(void *context, unsigned worker, struct sample_buffer *buffer);
    /* Runs in order, on the calling thread. */
    struct error *(*write)(void *context, const struct sample_buffer *buffer);
};

MUST_USE struct error *replay(struct sampler *sampler, const struct pipeline_options *options,
                              const struct sink *sink, struct seam_counts *counts);

/* These do the same for a caller that pulls the buffers, and so needs no `write`. */
struct replay;

MUST_USE struct error *replay_create(struct sampler *sampler,
                                     const struct pipeline_options *options,
                                     const struct sink *sink, struct replay **replay);

/* Gives a buffer that lasts until the next call, or NULL at the end. An error ends the replay. */
MUST_USE struct error *replay_next(struct replay *replay, const struct sample_buffer **buffer);

void replay_destroy(struct replay *replay);

#endif
