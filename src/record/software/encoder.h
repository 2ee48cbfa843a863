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
    uint32_t bits;
    uint32_t count; /* at most one packet's */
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
    ENCODER_SPARE_BYTES = 16
};

static ALWAYS_INLINE uint8_t short_tnt(uint32_t bits, uint32_t count)
{
    return (uint8_t)((1U << count | (bits & ((1U << count) - 1))) << 1);
}

/* Adds at most one packet's outcomes. A packet is written only once there are more than fill it. */
static ALWAYS_INLINE uint8_t *put_outcomes(uint8_t *out, struct outcomes *outcomes, uint32_t bits,
                                           uint32_t count)
{
    outcomes->bits = outcomes->bits << count | bits;
    outcomes->count += count;
    uint32_t excess = outcomes->count - PACKET_SHORT_TNT_BITS;
    bool is_full = (int32_t)excess > 0;
    *out = short_tnt(outcomes->bits >> (excess & 31), PACKET_SHORT_TNT_BITS);
    outcomes->count = is_full ? excess : outcomes->count;
    return out + is_full;
}

static ALWAYS_INLINE uint8_t *put_last_outcomes(uint8_t *out, struct outcomes *outcomes)
{
    *out = short_tnt(outcomes->bits, outcomes->count);
    out += outcomes->count != 0;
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
