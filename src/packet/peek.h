/*
 * Reads the commonest packets straight from their bytes, for loops that cannot afford
 * packet_decode(). These functions must not be used inside a PEBS block, and each may load up to
 * PEEK_MARGIN bytes from the packet's start.
 */
#ifndef PTSCOPE_PACKET_PEEK_H
#define PTSCOPE_PACKET_PEEK_H

#include "base/cursor.h"
#include "base/macros.h"
#include "packet/opcodes.h"
#include "packet/packet.h"

enum {
    /* This covers a short CYC and then a TIP, whose payload is always loaded as eight bytes. */
    PEEK_MARGIN = 2 + 1 + sizeof(uint64_t),
    MTC_SIZE = 2,
    MNT_SIZE = 3 + sizeof(uint64_t),
};

/* These expand to entry(n), entry(n + 1) and so on, to fill a table at compile time. */
#define TIMES_4(entry, n) entry(n), entry((n) + 1), entry((n) + 2), entry((n) + 3)
#define TIMES_16(f, n) TIMES_4(f, n), TIMES_4(f, (n) + 4), TIMES_4(f, (n) + 8), TIMES_4(f, (n) + 12)
#define TIMES_64(f, n)                                                                             \
    TIMES_16(f, n), TIMES_16(f, (n) + 16), TIMES_16(f, (n) + 32), TIMES_16(f, (n) + 48)
#define EACH_BYTE(f) TIMES_64(f, 0U), TIMES_64(f, 64U), TIMES_64(f, 128U), TIMES_64(f, 192U)

#define IS_SHORT_TNT(byte) (!((byte)&1) && (byte) > OPCODE_EXTENDED)
#define TIP_PAYLOAD_SIZE(byte)                                                                     \
    (((byte)&OPCODE_IP_MASK) == OPCODE_TIP ? IP_FORM_SIZE((byte) >> OPCODE_IP_FORM_SHIFT) : 0)
#define FLOW_PACKET_SIZE(byte)                                                                     \
    (TIP_PAYLOAD_SIZE(byte) + (TIP_PAYLOAD_SIZE(byte) || IS_SHORT_TNT(byte)))
#define TNT_BITS(byte)                                                                             \
    (IS_SHORT_TNT(byte) ? (uint64_t)((byte) | 1) << 1 << __builtin_clzll((byte) | 1) : 0)

/* Returns the size of a short TNT or of a TIP that has an address, and 0 for any other packet. */
static ALWAYS_INLINE unsigned peek_flow_size(uint8_t byte)
{
    static const uint8_t sizes[] = {EACH_BYTE(FLOW_PACKET_SIZE)};
    return sizes[byte];
}

/* Returns a short TNT's bits, the oldest at the top and a 1 after the last, or 0 if it is none. */
static ALWAYS_INLINE uint64_t peek_tnt(uint8_t byte)
{
    static const uint64_t bits[] = {EACH_BYTE(TNT_BITS)};
    return bits[byte];
}

/* Returns the address of a TIP that has one. */
static ALWAYS_INLINE uint64_t peek_tip(const uint8_t *packet, uint64_t last_ip)
{
    static const uint64_t masks[8] = {
        [IP_UPDATE_16] = UINT16_MAX,
        [IP_UPDATE_32] = UINT32_MAX,
        [IP_UPDATE_48] = UINT64_MAX >> 16,
        [IP_FULL] = UINT64_MAX,
    };
    unsigned form = *packet >> OPCODE_IP_FORM_SHIFT;
    uint64_t payload = load_le(packet + 1, sizeof(payload));
    if (unlikely(form == IP_SIGN_EXTEND_48))
        return packet_ip_expand((struct packet_ip){form, payload}, last_ip);
    return last_ip ^ ((last_ip ^ payload) & masks[form]);
}

static ALWAYS_INLINE bool peek_is_mnt(const uint8_t *packet)
{
    return load_le(packet, 3) == (MNT_THIRD_BYTE << 16 | EXTENDED_MNT << 8 | OPCODE_EXTENDED);
}

static ALWAYS_INLINE bool peek_is_cyc(uint8_t byte)
{
    return (byte & OPCODE_CYC) == OPCODE_CYC;
}

/*
 * Reads a CYC and returns its size, or 0 if that is more than two bytes. The caller must check that
 * a TNT, a TIP or an MTC follows, which rules out erratum SKD007.
 */
static ALWAYS_INLINE unsigned peek_cyc_before_flow(const uint8_t *packet, uint64_t *cycles)
{
    uint64_t is_long = packet[0] >> 2 & 1;
    uint64_t second = packet[1] & -is_long;
    if (unlikely(second & 1))
        return 0;
    *cycles = (packet[0] >> 3) + (second << 4);
    return 1 + (unsigned)is_long;
}

/* Reads a CYC of one or two bytes and returns its size. Returns 0 for anything else. */
static ALWAYS_INLINE unsigned peek_cyc(const uint8_t *packet, uint64_t *cycles)
{
    /* Under erratum SKD007, an OVF has overwritten the second byte. */
    bool is_overwritten = load_le(packet + 1, 2) == (EXTENDED_OVF << 8 | OPCODE_EXTENDED) &&
                          *packet & OPCODE_CYC_MORE;
    return peek_is_cyc(*packet) && !is_overwritten ? peek_cyc_before_flow(packet, cycles) : 0;
}

#endif
