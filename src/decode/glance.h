/*
 * The commonest packets at a glance, for the loops that cannot afford packet_decode(). None of
 * this holds inside a PEBS block, and each needs GLANCE_MARGIN bytes from the packet's start.
 */
#ifndef PTSCOPE_DECODE_GLANCE_H
#define PTSCOPE_DECODE_GLANCE_H

#include "base/cursor.h"
#include "base/macros.h"
#include "packet/opcodes.h"
#include "packet/packet.h"

enum {
    /* A short CYC, and then a TIP, whose payload is loaded as eight bytes whatever its size. */
    GLANCE_MARGIN = 2 + 1 + sizeof(uint64_t),
    MNT_SIZE = 3 + sizeof(uint64_t),
};

/* The initialiser of a table that holds entry(0), entry(1) and so on. */
#define TABLE_4(entry, n) entry(n), entry((n) + 1), entry((n) + 2), entry((n) + 3)
#define TABLE_16(entry, n)                                                                         \
    TABLE_4(entry, n), TABLE_4(entry, (n) + 4), TABLE_4(entry, (n) + 8), TABLE_4(entry, (n) + 12)
#define TABLE_64(entry, n)                                                                         \
    TABLE_16(entry, n), TABLE_16(entry, (n) + 16), TABLE_16(entry, (n) + 32),                      \
        TABLE_16(entry, (n) + 48)
#define BYTE_TABLE(entry)                                                                          \
    {                                                                                              \
        TABLE_64(entry, 0U), TABLE_64(entry, 64U), TABLE_64(entry, 128U), TABLE_64(entry, 192U)    \
    }

#define IS_SHORT_TNT(byte) (!((byte)&1) && (byte) > OPCODE_EXTENDED)
#define TIP_PAYLOAD_SIZE(byte)                                                                     \
    (((byte)&OPCODE_IP_MASK) == OPCODE_TIP ? IP_FORM_SIZE((byte) >> OPCODE_IP_FORM_SHIFT) : 0)
#define FLOW_PACKET_SIZE(byte)                                                                     \
    (TIP_PAYLOAD_SIZE(byte) + (TIP_PAYLOAD_SIZE(byte) || IS_SHORT_TNT(byte)))
#define TNT_BITS(byte)                                                                             \
    (IS_SHORT_TNT(byte) ? (uint64_t)((byte) | 1) << 1 << __builtin_clzll((byte) | 1) : 0)

/* Of a short TNT or a TIP that has an address; else 0. */
static ALWAYS_INLINE unsigned glance_flow_size(uint8_t byte)
{
    static const uint8_t sizes[] = BYTE_TABLE(FLOW_PACKET_SIZE);
    return sizes[byte];
}

/* A short TNT's bits, the oldest at the top, with a 1 after the last; else 0. */
static ALWAYS_INLINE uint64_t glance_tnt(uint8_t byte)
{
    static const uint64_t bits[] = BYTE_TABLE(TNT_BITS);
    return bits[byte];
}

/* The address of a TIP that has one. */
static ALWAYS_INLINE uint64_t glance_tip(const uint8_t *packet, uint64_t last_ip)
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

static ALWAYS_INLINE bool glance_is_mnt(const uint8_t *packet)
{
    return load_le(packet, 3) == (MNT_THIRD_BYTE << 16 | EXTENDED_MNT << 8 | OPCODE_EXTENDED);
}

/* The size of a CYC of one or two bytes; else 0. */
static ALWAYS_INLINE unsigned glance_cyc(const uint8_t *packet, uint64_t *cycles)
{
    enum {
        OF_TWO_BYTES = OPCODE_CYC | OPCODE_CYC_MORE,
        OF_MORE_BYTES = 1 << 8 | OF_TWO_BYTES,
        /* Under erratum SKD007, an OVF has overwritten the second byte. */
        OVERWRITTEN = EXTENDED_OVF << 16 | OPCODE_EXTENDED << 8 | OF_TWO_BYTES,
    };
    uint32_t bytes = (uint32_t)load_le(packet, sizeof(bytes));
    if ((bytes & OPCODE_CYC) != OPCODE_CYC || unlikely((bytes & OF_MORE_BYTES) == OF_MORE_BYTES) ||
        unlikely((bytes & (0xffff00 | OF_TWO_BYTES)) == OVERWRITTEN))
        return 0;
    unsigned is_long = bytes >> 2 & 1;
    *cycles = (bytes >> 3 & 0x1f) | (bytes >> 4 & 0xfe0 & -is_long);
    return 1 + is_long;
}

#endif
