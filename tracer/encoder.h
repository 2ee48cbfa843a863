/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writes the packets of the thread that is running, and sends them to the recorder. It knows when
 * timing packets and PSBs are due and how addresses are compressed; flow.h decides what to say.
 */
#ifndef PTSCOPE_TRACER_ENCODER_H
#define PTSCOPE_TRACER_ENCODER_H

#include "packet/opcodes.h"
#include "packet/packet.h"
#include "valgrind_core.h"

/* What a decoder of one thread's trace will know. Zeros and a tid are a trace not yet begun. */
struct stream {
    int32_t tid;
    uint64_t sent;     /* bytes */
    uint64_t next_psb; /* an offset */
    uint64_t last_ip;
    uint64_t last_cyc;
    uint64_t next_mtc;
    bool has_mode;
};

/*
 * Branch outcomes are shifted into `tnt` behind a marker bit, which reaches the sign when there
 * are enough for eight short TNT packets.
 */
#define TNT_CAPACITY (8 * PACKET_SHORT_TNT_BITS)
#define TNT_EMPTY (1ULL << (63 - TNT_CAPACITY))

extern struct encoder {
    uint64_t tnt;
    uint8_t *end;
    const uint8_t *limit; /* encoder_catch_up() must be called once `end` gets here */
    struct stream *stream;
} encoder;

/* Sends what is waiting, and turns to another stream. */
void encoder_select(struct stream *stream);

/* Sends the packets so far. Outcomes in `tnt` are not among them. */
void encoder_send(void);

/* Dates what follows a gap in the trace, with a PSB+ if one is due. Returns whether it was. */
bool encoder_restart(void);

/*
 * Makes room for one event's packets, after any MTC and PSB+ that are due, and sets the clock's
 * deadline. `ip` is the next instruction, or NULL where branches are not being traced. Returns
 * whether there was a PSB.
 */
bool encoder_catch_up(const Addr *ip);

/* These come after the outcomes that are waiting, and after a CYC where one belongs. */
void encoder_add(const struct packet *packet);
void encoder_add_ip(enum packet_type type, Addr ip);

/* One outcome, for a trace that may have CYC packets. */
void encoder_add_outcome(bool taken);

/* The rest is the fast path, for a trace without them. */

static ALWAYS_INLINE void encoder_flush_outcomes(void)
{
    uint64_t tnt = encoder.tnt;
    uint8_t *end = encoder.end;
    unsigned left = TNT_CAPACITY - (unsigned)__builtin_clzll(tnt);
    const unsigned stop_bit = 1U << PACKET_SHORT_TNT_BITS;
    while (left > PACKET_SHORT_TNT_BITS) {
        left -= PACKET_SHORT_TNT_BITS;
        *end++ = (uint8_t)((stop_bit | ((tnt >> left) & (stop_bit - 1))) << 1);
    }
    /* Stored even if it holds nothing, which saves a branch that is hard to predict. */
    *end = (uint8_t)((1U << left | (tnt & ((1U << left) - 1))) << 1);
    encoder.end = end + (left != 0);
    encoder.tnt = TNT_EMPTY;
}

static ALWAYS_INLINE void encoder_add_tip(Addr ip)
{
    uint64_t changed = ip ^ encoder.stream->last_ip;
    if (unlikely(changed >> 32)) {
        encoder_add_ip(PACKET_TIP, ip);
        return;
    }
    encoder_flush_outcomes();
    unsigned form = changed >> 16 ? IP_UPDATE_32 : IP_UPDATE_16;
    uint64_t bytes = ip << 8 | form << OPCODE_IP_FORM_SHIFT | OPCODE_TIP;
    __builtin_memcpy(encoder.end, &bytes, sizeof(bytes));
    encoder.end += 1 + ip_form_size(form);
    encoder.stream->last_ip = ip;
}

#endif
