/*
 * A round is the packets between two MTCs of a trace with CYC packets. The rate of its cycles is
 * known only at its end. So its loops only note a reading at each CYC, and date_cycles.c then
 * applies the rules of time/timing.h to those.
 */
#ifndef PTSCOPE_DECODE_FAST_ROUND_H
#define PTSCOPE_DECODE_FAST_ROUND_H

#include "decode/fast/moves.h"

/*
 * A loop's progress is one number, so that one subtraction keeps it. The upper half is the budget
 * less 1. The lower half starts at its maximum, and loses 1 for a packet's lead and 1 if any later
 * branch of the packet is taken. So it says whether there has been a step between two points.
 */
enum {
    PROGRESS_STEP_BITS = 16,
    NO_STEPS = (1 << PROGRESS_STEP_BITS) - 1,
};
static_assert(LONGEST_RUN <= NO_STEPS / 2, "each half of a progress fits");

static ALWAYS_INLINE int32_t progress_make(int64_t budget, int32_t steps)
{
    return (int32_t)(budget - 1) * (1 << PROGRESS_STEP_BITS) + steps;
}

static ALWAYS_INLINE int64_t progress_budget(int32_t progress)
{
    return (progress >> PROGRESS_STEP_BITS) + 1;
}

static ALWAYS_INLINE int32_t progress_steps(int32_t progress)
{
    return progress & NO_STEPS;
}

/* Where a CYC was read, or where the round's first packet was if that has none. */
struct reading {
    uint32_t cycles; /* since the round began */
    int32_t progress;
    struct packet_lead lead; /* that of the packet after it */
    uint32_t position;       /* the flow's size after that lead, if marks are written */
    uint64_t ip;             /* the address after it, likewise */
};

/* Returns a reading's `position`, given the start and the end of the batch's flow. */
static ALWAYS_INLINE uint32_t reading_position(const uint32_t *flow, const uint32_t *out,
                                               enum fast_output output)
{
    return has_flow(output) ? (uint32_t)(out - flow) : 0;
}

/* A periodic sample that the fast path has passed. */
struct fast_sample {
    const uint8_t *code; /* the sampled instruction */
    uint8_t size;
    uint8_t kind;                      /* as enum insn_kind */
    bool is_taken;                     /* it is a branch that was taken */
    uint32_t position;                 /* the flow's size before it */
    int64_t budget;                    /* what it has left */
    uint64_t from;                     /* its address */
    uint64_t next_ip;                  /* that of the next instruction */
    const uint8_t *next;               /* the next packet */
    const struct reading *applied_end; /* in a round, the end of the readings that have applied */
};

enum {
    MOST_ROUND_SAMPLES = 32,
    MOST_READINGS = 512,
    /* A reading takes a CYC and another packet, so this many bytes cannot hold too many. */
    ROUND_BYTES = 2 * (MOST_READINGS - 3),
};

struct round {
    struct reading *end;     /* the end of `readings` */
    uint32_t cycles;         /* the sum of its CYC packets so far */
    uint32_t most_cycles;    /* it stops before that sum would reach this */
    int32_t steps;           /* as in a progress */
    bool last_is_unused;     /* no branch has used the packet after the last reading */
    const uint8_t *limit;    /* a packet must start below this */
    const uint32_t *flow;    /* the start of the batch's flow */
    uint32_t first_position; /* as in a reading, where the round began */
    uint64_t first_ip;       /* likewise */
    unsigned sample_count;
    struct fast_sample samples[MOST_ROUND_SAMPLES]; /* they wait for their times */
    struct reading readings[MOST_READINGS];
};

/* Returns the size of the CYC at `packet` and adds it to `cycles`, or 0 if a round must stop. */
static ALWAYS_INLINE unsigned round_read_cyc(const uint8_t *packet, uint32_t most_cycles,
                                             uint32_t *cycles)
{
    uint64_t count = 0;
    unsigned size = peek_cyc_before_flow(packet, &count);
    /* A CYC of 0 is left to the main loop, since it would look like no CYC at all. */
    if (unlikely(!size || count - 1 >= most_cycles - *cycles - 1))
        return 0;
    *cycles += (uint32_t)count;
    return size;
}

/* Whether no block has been taken since the last reading. */
static ALWAYS_INLINE bool round_is_at_reading(const struct round *round, int64_t budget)
{
    return round->end > round->readings && progress_budget(round->end[-1].progress) == budget;
}

/*
 * Takes what is left of the TNT or TIP at which a loop has stopped, with any samples that are due.
 * Outside a round the decoder must be settled. Returns false if it too stops inside the packet.
 */
bool fast_finish_packet(struct fast_state *fast, struct round *round, enum fast_output output);

/* Writes a sample's step. The time that is to show with it must have applied. */
void fast_emit_sample(const struct fast_state *fast, const struct fast_sample *sample,
                      enum fast_output output);

/*
 * Once the rate is known, adds the round's stamps, marks and samples to the batch, and brings the
 * decoder's timing up to date.
 */
void round_date(const struct fast_state *fast, const struct round *round, enum fast_output output);

#endif
