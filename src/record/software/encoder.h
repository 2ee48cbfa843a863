/*
 * Writes the packets of one thread. It knows how addresses are compressed, and which timing packets
 * and PSBs are due; flow.h decides what there is to say.
 *
 * Time is known only where the thread read the TSC. So MTC packets that would have come in between
 * are left out, as a processor too may drop them, and a TSC packet bridges a longer gap.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_ENCODER_H
#define PTSCOPE_RECORD_SOFTWARE_ENCODER_H

#include "packet/opcodes.h"
#include "packet/packet.h"
#include "perfdata/software.h"
#include "record/software/backlog.h"

/* The terms of the PT event, and the clock's ratios. */
struct encoder_terms {
    bool branch;
    bool tsc;
    bool mtc;
    bool cyc;
    bool noretcomp;
    bool ptw;
    bool fup_on_ptw;
    uint8_t mtc_period;
    uint8_t cyc_threshold;
    uint8_t psb_period;
    uint8_t bus_ratio;
    uint32_t ticks_per_crystal_tick;
};

/* Outcomes of branches that have yet to be written, of which the newest is the lowest bit. */
struct outcomes {
    uint64_t bits; /* those above the count are stale */
    uint32_t count;
};

/* The owner sets `terms`, and leaves the rest as zeros. */
struct encoder {
    const struct encoder_terms *terms;
    struct backlog backlog;
    struct outcomes outcomes;
    uint64_t last_ip;
    uint64_t next_psb; /* an offset */
    bool has_mode;

    uint64_t now;
    uint64_t shown;      /* the time that a decoder has reached */
    uint64_t last_cyc;   /* the time up to which CYC packets have counted */
    uint64_t next_mtc;   /* the start of the next MTC period */
    uint64_t owed_pause; /* the tracer's time that no mark has reported yet */
};

/*
 * Moves the time on, and writes what packets that takes. A decoder dates the next branch by them.
 * With `dates_last_branch` they go before the last outcome instead, which is nearer in time.
 */
void encoder_advance(struct encoder *encoder, uint64_t time, bool dates_last_branch);

/* Dates what follows a gap in the trace, with a PSB+ if one is due. Returns whether it was. */
bool encoder_restart(struct encoder *encoder);

static inline bool encoder_psb_is_due(const struct encoder *encoder)
{
    return backlog_end(&encoder->backlog) >= encoder->next_psb;
}

/* `ip` is the next instruction, or NULL where branches are not being traced. */
void encoder_add_psb(struct encoder *encoder, const uint64_t *ip);

/* These come after the outcomes that are waiting. */
void encoder_add(struct encoder *encoder, const struct packet *packet);
void encoder_add_ip(struct encoder *encoder, enum packet_type type, uint64_t ip);
void encoder_add_mark(struct encoder *encoder, enum software_mark_type type, uint64_t value);

void encoder_add_outcome(struct encoder *encoder, bool is_taken);
void encoder_flush_outcomes(struct encoder *encoder);

/* Drops all that has been written, so that the trace starts anew with a PSB. */
void encoder_break(struct encoder *encoder);

/*
 * The rest is for the fast path, which keeps the state in locals. Each function writes at `out`,
 * where there must be room for ENCODER_SPARE_BYTES, and returns the new end. They store more than
 * they keep, which saves branches that are hard to predict.
 */

enum {
    ENCODER_SPARE_BYTES = 16,
    MOST_WAITING_OUTCOMES = 6 * PACKET_SHORT_TNT_BITS,
};

/* How so many outcomes become short TNT packets, of which only the first may be partly filled. */
extern const struct tnt_layout {
    uint64_t mask;
    uint64_t stop_bits;
    uint32_t size;
    uint32_t unused_bits; /* of a word, beyond the size */
} tnt_layouts[MOST_WAITING_OUTCOMES + 1];

static ALWAYS_INLINE uint8_t *put_tnts(uint8_t *out, uint64_t bits, uint32_t count)
{
    const struct tnt_layout *layout = &tnt_layouts[count];
    /* Each step moves half of the groups of six bits apart, until each has a byte. */
    bits &= layout->mask;
    bits += (bits & 0xfff000000) * 0xff;
    bits += (bits & 0xfff000) * 0xf;
    bits += (bits & 0x0fc00fc00fc0) * 0x3;
    uint64_t bytes = __builtin_bswap64((bits << 1 | layout->stop_bits) << layout->unused_bits);
    memcpy(out, &bytes, sizeof(bytes));
    return out + layout->size;
}

/* Adds the outcomes of at most one block. The newest always waits. */
static ALWAYS_INLINE uint8_t *put_outcomes(uint8_t *out, struct outcomes *outcomes, uint32_t bits,
                                           uint32_t count)
{
    outcomes->bits = outcomes->bits << count | bits;
    outcomes->count += count;
    if (outcomes->count <= MOST_WAITING_OUTCOMES)
        return out;
    outcomes->count -= MOST_WAITING_OUTCOMES;
    return put_tnts(out, outcomes->bits >> outcomes->count, MOST_WAITING_OUTCOMES);
}

static ALWAYS_INLINE uint8_t *put_last_outcomes(uint8_t *out, struct outcomes *outcomes)
{
    out = put_tnts(out, outcomes->bits, outcomes->count);
    outcomes->count = 0;
    return out;
}

/* The address must be in the lowest 128 TiB. */
static ALWAYS_INLINE uint8_t *put_tip(uint8_t *out, uint64_t *last_ip, uint64_t ip)
{
    uint64_t changed = ip ^ *last_ip;
    uint64_t form = IP_UPDATE_16 + (uint64_t)(changed >> 16 != 0) + (uint64_t)(changed >> 32 != 0);
    uint64_t bytes = ip << 8 | form << OPCODE_IP_FORM_SHIFT | OPCODE_TIP;
    memcpy(out, &bytes, sizeof(bytes));
    *last_ip = ip;
    return out + 1 + 2 * form;
}

#endif
