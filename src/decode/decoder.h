/*
 * The decoder of one stream takes packets and code, and fills batches. It runs on one thread at a
 * time. This folder has what its users need, and the folders inside it have the parts:
 *
 *   read   the packets of a stream, and the errata that affect them
 *   time   the clock, the rules that date each step, and the periods of samples
 *   core   the state machine, which handles every case and so defines the output
 *   fast   loops for the common cases, which only do sooner what the core would do
 *   run    the functions below
 *
 * The right output is that of one decoder from the stream's start to its end. To work in parallel,
 * other decoders start further on from a guess at the state, and warm up: they decode up to the
 * next PSB with no output. That PSB is a seam. A guess is used only if its state there equals that
 * of `behind`, the decoder that has come from the stream's start.
 *
 * Some options make the state depend on totals that count from the stream's start. A guess is then
 * told them, by other guesses that have only counted the trace before it.
 */
#ifndef PTSCOPE_DECODE_DECODER_H
#define PTSCOPE_DECODE_DECODER_H

#include "decode/batch.h"
#include "decode/cache.h"
#include "decode/setup.h"
#include "decode/time/timing.h"

/* What a decoder has counted up to the end of a PSB+. What its setup has no use for is 0. */
struct decoder_totals {
    uint64_t in_period;        /* the instructions since a sample, which need not be the last */
    uint64_t instructions;     /* under `count_cycles` */
    struct cycle_count cycles; /* likewise */
};

enum guessing {
    GUESSES_NEVER,
    GUESSES_FREELY,
    GUESSES_WITH_TOTALS, /* a guess is wrong without decoder_assume() */
};

struct decoder;

/* Starts at the first PSB from `offset` on. This and the next return NULL if memory runs out. */
struct decoder *decoder_create(const struct decode_setup *setup, size_t stream_index,
                               uint64_t offset);

/* Starts at a PSB further on than `behind`, and copies what the trace does not restate. */
struct decoder *decoder_guess(const struct decoder *behind, const struct decode_setup *setup,
                              uint64_t psb_offset);

void decoder_destroy(struct decoder *decoder);

enum guessing decoder_guessing(const struct decode_setup *setup);

/* Gives a guess that has not run yet the totals at its first PSB. */
void decoder_assume(struct decoder *guess, const struct decoder_totals *totals);

/* Runs a guess, with no output, to the first PSB at or after `end`, and gives the totals there. */
MUST_USE struct error *decoder_count(struct decoder *guess, struct block_cache *cache, uint64_t end,
                                     struct decoder_totals *totals);

/* If the decoder has stopped at a seam, gives the PSB before that one, and the totals there. */
bool decoder_totals_before_seam(const struct decoder *decoder, uint64_t *psb_offset,
                                struct decoder_totals *totals);

/* Runs a guess, with no output, to the end of the first PSB+ at or after `seam`. */
MUST_USE struct error *decoder_warm_up(struct decoder *decoder, struct block_cache *cache,
                                       uint64_t seam);

/*
 * Fills an empty batch, until the end of the first PSB+ at or after `seam`, the end of the stream,
 * or a batch of about `size_limit` bytes. It may be called again to go on. With a limit of 0
 * it reads only as far as the stream's next time.
 */
MUST_USE struct error *decoder_run(struct decoder *decoder, struct block_cache *cache,
                                   uint64_t seam, size_t size_limit, struct batch *batch);

/*
 * A rest is a long time in which a stream traces nothing, as while its thread sleeps. From now on,
 * a batch of more than about `size` bytes ends before a rest. The next function says that one has.
 */
void decoder_allow_rests(struct decoder *decoder, size_t size);
bool decoder_is_resting(const struct decoder *decoder);

/*
 * Whether a guess had warmed up to the state that `behind` has stopped in. If so, adds to it and
 * its batch what could not be guessed, and it can take the place of `behind`.
 */
bool decoder_join(const struct decoder *behind, struct decoder *guess);

/* Returns the offset of the last PSB that was read. */
uint64_t decoder_last_psb(const struct decoder *decoder);

bool decoder_is_finished(const struct decoder *decoder);

#endif
