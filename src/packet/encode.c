/* Each put_ function writes at `out`, and returns the end of what it wrote. */
#include "packet/opcodes.h"
#include "packet/packet.h"

static uint8_t *put(uint8_t *out, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++)
        *out++ = (uint8_t)(value >> (8 * i));
    return out;
}

static uint8_t *put_short(uint8_t *out, unsigned opcode, uint64_t payload, unsigned size)
{
    return put(put(out, opcode, 1), payload, size);
}

static uint8_t *put_extended(uint8_t *out, unsigned opcode, uint64_t payload, unsigned size)
{
    return put(put_short(out, OPCODE_EXTENDED, opcode, 1), payload, size);
}

static uint8_t *put_tnt(uint8_t *out, const struct packet *packet)
{
    uint64_t stop_bit = 1ULL << packet->tnt.count;
    uint64_t payload = stop_bit | (packet->tnt.bits & (stop_bit - 1));
    if (packet->tnt.is_long || packet->tnt.count == 0 || packet->tnt.count > PACKET_SHORT_TNT_BITS)
        return put_extended(out, EXTENDED_LONG_TNT, payload, 6);
    return put(out, payload << 1, 1);
}

static uint8_t *put_ip(uint8_t *out, unsigned opcode, struct packet_ip ip)
{
    return put_short(out, opcode | ip.form << OPCODE_IP_FORM_SHIFT, ip.payload,
                     ip_form_size(ip.form));
}

static uint8_t *put_cyc(uint8_t *out, uint64_t cycles)
{
    uint64_t rest = cycles >> 5;
    out = put(out, cycles << 3 | (rest ? OPCODE_CYC_MORE : 0) | OPCODE_CYC, 1);
    for (; rest; rest >>= 7)
        out = put(out, rest << 1 | (rest >> 7 != 0), 1);
    return out;
}

static uint8_t *put_mode(uint8_t *out, const struct packet *packet)
{
    unsigned payload;
    if (packet->type == PACKET_MODE_EXEC) {
        payload = MODE_LEAF_EXEC << MODE_LEAF_SHIFT | packet->exec.mode |
                  (packet->exec.interrupts_enabled ? MODE_EXEC_IF : 0U);
    } else {
        payload = MODE_LEAF_TSX << MODE_LEAF_SHIFT |
                  (packet->tsx.in_transaction ? MODE_TSX_IN : 0U) |
                  (packet->tsx.aborted ? MODE_TSX_ABORT : 0U);
    }
    return put_short(out, OPCODE_MODE, payload, 1);
}

static uint8_t *put_trig(uint8_t *out, const struct packet *packet, unsigned fup_bit)
{
    unsigned flags = fup_bit | (packet->trig.has_instructions ? TRIG_HAS_INSTRUCTIONS : 0U) |
                     (packet->trig.multiple ? TRIG_MULTIPLE : 0U);
    out = put(put_short(out, OPCODE_TRIG, flags, 1), packet->trig.triggers, 1);
    return put(out, packet->trig.instructions, packet->trig.has_instructions ? 2 : 0);
}

static uint8_t *put_packet(uint8_t *out, const struct packet *packet)
{
    unsigned fup_bit = packet->has_fup ? HAS_FUP_BIT : 0;
    switch (packet->type) {
    case PACKET_PAD:
        return put(out, OPCODE_PAD, 1);
    case PACKET_PSB:
        return put(put(out, PSB_HALF, 8), PSB_HALF, 8);
    case PACKET_PSBEND:
        return put_extended(out, EXTENDED_PSBEND, 0, 0);
    case PACKET_OVF:
        return put_extended(out, EXTENDED_OVF, 0, 0);
    case PACKET_TRACESTOP:
        return put_extended(out, EXTENDED_TRACESTOP, 0, 0);
    case PACKET_TNT:
        return put_tnt(out, packet);
    case PACKET_TIP:
        return put_ip(out, OPCODE_TIP, packet->ip);
    case PACKET_TIP_PGE:
        return put_ip(out, OPCODE_TIP_PGE, packet->ip);
    case PACKET_TIP_PGD:
        return put_ip(out, OPCODE_TIP_PGD, packet->ip);
    case PACKET_FUP:
        return put_ip(out, OPCODE_FUP, packet->ip);
    case PACKET_MODE_EXEC:
    case PACKET_MODE_TSX:
        return put_mode(out, packet);
    case PACKET_PIP:
        return put_extended(out, EXTENDED_PIP, packet->pip.cr3 >> 5 << 1 | packet->pip.non_root, 6);
    case PACKET_VMCS:
        return put_extended(out, EXTENDED_VMCS, packet->value, 5);
    case PACKET_TSC:
        return put_short(out, OPCODE_TSC, packet->value, 7);
    case PACKET_TMA:
        out = put_extended(out, EXTENDED_TMA, packet->tma.ctc, 3);
        return put(out, packet->tma.fast_counter & 0x1ffU, 2);
    case PACKET_MTC:
        return put_short(out, OPCODE_MTC, packet->value, 1);
    case PACKET_CYC:
        return put_cyc(out, packet->value);
    case PACKET_CBR:
        return put_extended(out, EXTENDED_CBR, packet->value, 2);
    case PACKET_MNT:
        return put(put_extended(out, EXTENDED_MNT, MNT_THIRD_BYTE, 1), packet->value, 8);
    case PACKET_PTWRITE:
        if (packet->ptwrite.size == 4)
            return put_extended(out, EXTENDED_PTWRITE_4 | fup_bit, packet->ptwrite.payload, 4);
        return put_extended(out, EXTENDED_PTWRITE_8 | fup_bit, packet->ptwrite.payload, 8);
    case PACKET_MWAIT:
        return put_extended(out, EXTENDED_MWAIT, packet->value, 8);
    case PACKET_PWRE:
        return put_extended(out, EXTENDED_PWRE, packet->value, 2);
    case PACKET_EXSTOP:
        return put_extended(out, EXTENDED_EXSTOP | fup_bit, 0, 0);
    case PACKET_PWRX:
        return put_extended(out, EXTENDED_PWRX, packet->value, 5);
    case PACKET_BBP:
        out = put_extended(out, EXTENDED_BBP, 0, 0);
        return put(out,
                   (packet->bbp.type & 0x1fU) | (packet->bbp.item_size == 4 ? BBP_SMALL_ITEMS : 0U),
                   1);
    case PACKET_BIP:
        return put_short(out, (unsigned)packet->bip.id << 3 | OPCODE_BIP, packet->bip.value,
                         packet->bip.size == 4 ? 4 : 8);
    case PACKET_BEP:
        return put_extended(out, EXTENDED_BEP | fup_bit, 0, 0);
    case PACKET_CFE:
        out = put_extended(out, EXTENDED_CFE, (packet->cfe.type & 0x1fU) | fup_bit, 1);
        return put(out, packet->cfe.vector, 1);
    case PACKET_EVD:
        out = put_extended(out, EXTENDED_EVD, packet->evd.type & 0x3fU, 1);
        return put(out, packet->evd.payload, 8);
    case PACKET_TRIG:
        return put_trig(out, packet, fup_bit);
    }
    return out;
}

size_t packet_encode(const struct packet *packet, uint8_t *out)
{
    return (size_t)(put_packet(out, packet) - out);
}

struct packet_ip packet_ip_compress(uint64_t ip, uint64_t last_ip)
{
    static const enum ip_form shortest_first[] = {IP_UPDATE_16, IP_UPDATE_32, IP_SIGN_EXTEND_48,
                                                  IP_UPDATE_48};
    for (size_t i = 0; i < sizeof(shortest_first) / sizeof(shortest_first[0]); i++) {
        enum ip_form form = shortest_first[i];
        struct packet_ip candidate = {form, ip & ((1ULL << (8 * ip_form_size(form))) - 1)};
        if (packet_ip_expand(candidate, last_ip) == ip)
            return candidate;
    }
    return (struct packet_ip){IP_FULL, ip};
}
