/* Each read_ function returns false for a reserved encoding. The cursor notes a short read. */
#include "base/cursor.h"
#include "packet/opcodes.h"
#include "packet/packet.h"

static bool read_value(struct cursor *in, enum packet_type type, size_t size, struct packet *packet)
{
    packet->type = type;
    packet->value = cursor_value(in, size);
    return true;
}

/* The highest set bit marks where the branches start. */
static bool read_tnt(uint64_t payload, bool is_long, struct packet *packet)
{
    packet->type = PACKET_TNT;
    packet->tnt.is_long = is_long;
    packet->tnt.count = payload ? (uint8_t)(63 - __builtin_clzll(payload)) : 0;
    packet->tnt.bits = payload & ((1ULL << packet->tnt.count) - 1);
    return true;
}

static bool read_ip(struct cursor *in, enum packet_type type, uint8_t opcode, struct packet *packet)
{
    unsigned form = opcode >> OPCODE_IP_FORM_SHIFT;
    packet->type = type;
    packet->ip = (struct packet_ip){form, cursor_value(in, ip_form_size(form))};
    return form == IP_SUPPRESSED || ip_form_size(form) != 0;
}

static bool read_cyc(struct cursor *in, uint8_t opcode, struct packet *packet)
{
    packet->type = PACKET_CYC;
    packet->value = opcode >> 3;
    bool more = opcode & OPCODE_CYC_MORE;
    for (unsigned shift = 5; more && shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(in);
        packet->value |= (uint64_t)(byte >> 1) << shift;
        more = byte & 1;
    }
    return !more;
}

static bool read_mode(struct cursor *in, struct packet *packet)
{
    uint8_t byte = cursor_u8(in);
    if ((byte & 3) == 3)
        return false;
    switch (byte >> MODE_LEAF_SHIFT) {
    case MODE_LEAF_EXEC:
        packet->type = PACKET_MODE_EXEC;
        packet->exec.mode = byte & 3;
        packet->exec.interrupts_enabled = byte & MODE_EXEC_IF;
        return true;
    case MODE_LEAF_TSX:
        packet->type = PACKET_MODE_TSX;
        packet->tsx.in_transaction = byte & MODE_TSX_IN;
        packet->tsx.aborted = byte & MODE_TSX_ABORT;
        return true;
    default:
        return false;
    }
}

static bool read_trig(struct cursor *in, struct packet *packet)
{
    uint8_t flags = cursor_u8(in);
    packet->type = PACKET_TRIG;
    packet->has_fup = flags & HAS_FUP_BIT;
    packet->trig.has_instructions = flags & TRIG_HAS_INSTRUCTIONS;
    packet->trig.multiple = flags & TRIG_MULTIPLE;
    packet->trig.triggers = cursor_u8(in);
    packet->trig.instructions = packet->trig.has_instructions ? cursor_u16(in) : 0;
    return true;
}

static bool read_psb(struct cursor *in, struct packet *packet)
{
    packet->type = PACKET_PSB;
    uint64_t first_half = cursor_value(in, 6) << 16 | (PSB_HALF & 0xffff);
    return cursor_u64(in) == PSB_HALF && first_half == PSB_HALF;
}

static bool read_pip(struct cursor *in, struct packet *packet)
{
    uint64_t payload = cursor_value(in, 6);
    packet->type = PACKET_PIP;
    packet->pip.non_root = payload & 1;
    packet->pip.cr3 = payload >> 1 << 5;
    return true;
}

static bool read_tma(struct cursor *in, struct packet *packet)
{
    packet->type = PACKET_TMA;
    packet->tma.ctc = cursor_u16(in);
    cursor_u8(in);
    packet->tma.fast_counter = cursor_u16(in) & 0x1ff;
    return true;
}

static bool read_ptwrite(struct cursor *in, uint8_t size, struct packet *packet)
{
    packet->type = PACKET_PTWRITE;
    packet->ptwrite.size = size;
    packet->ptwrite.payload = cursor_value(in, size);
    return true;
}

static bool read_bbp(struct cursor *in, struct packet *packet)
{
    uint8_t byte = cursor_u8(in);
    packet->type = PACKET_BBP;
    packet->bbp.type = byte & 0x1f;
    packet->bbp.item_size = byte & BBP_SMALL_ITEMS ? 4 : 8;
    return true;
}

static bool read_bip(struct cursor *in, uint8_t opcode, uint8_t item_size, struct packet *packet)
{
    packet->type = PACKET_BIP;
    packet->bip.id = opcode >> 3;
    packet->bip.size = item_size;
    packet->bip.value = cursor_value(in, item_size);
    return true;
}

static bool read_cfe(struct cursor *in, struct packet *packet)
{
    uint8_t byte = cursor_u8(in);
    packet->type = PACKET_CFE;
    packet->has_fup = byte & HAS_FUP_BIT;
    packet->cfe.type = byte & 0x1f;
    packet->cfe.vector = cursor_u8(in);
    return true;
}

static bool read_evd(struct cursor *in, struct packet *packet)
{
    packet->type = PACKET_EVD;
    packet->evd.type = cursor_u8(in) & 0x3f;
    packet->evd.payload = cursor_u64(in);
    return true;
}

/* Reads one of the packets whose second byte also says whether a FUP follows. */
static bool read_event(struct cursor *in, uint8_t opcode, struct packet *packet)
{
    packet->has_fup = opcode & HAS_FUP_BIT;
    switch (opcode & ~HAS_FUP_BIT) {
    case EXTENDED_PTWRITE_4:
        return read_ptwrite(in, 4, packet);
    case EXTENDED_PTWRITE_8:
        return read_ptwrite(in, 8, packet);
    case EXTENDED_EXSTOP:
        return read_value(in, PACKET_EXSTOP, 0, packet);
    case EXTENDED_BEP:
        return read_value(in, PACKET_BEP, 0, packet);
    default:
        return false;
    }
}

static bool read_extended(struct cursor *in, struct packet *packet)
{
    uint8_t opcode = cursor_u8(in);
    switch (opcode) {
    case EXTENDED_PSB:
        return read_psb(in, packet);
    case EXTENDED_PSBEND:
        return read_value(in, PACKET_PSBEND, 0, packet);
    case EXTENDED_OVF:
        return read_value(in, PACKET_OVF, 0, packet);
    case EXTENDED_TRACESTOP:
        return read_value(in, PACKET_TRACESTOP, 0, packet);
    case EXTENDED_LONG_TNT:
        return read_tnt(cursor_value(in, 6), true, packet);
    case EXTENDED_PIP:
        return read_pip(in, packet);
    case EXTENDED_VMCS:
        return read_value(in, PACKET_VMCS, 5, packet);
    case EXTENDED_TMA:
        return read_tma(in, packet);
    case EXTENDED_CBR:
        return read_value(in, PACKET_CBR, 2, packet);
    case EXTENDED_MNT:
        return cursor_u8(in) == MNT_THIRD_BYTE && read_value(in, PACKET_MNT, 8, packet);
    case EXTENDED_MWAIT:
        return read_value(in, PACKET_MWAIT, 8, packet);
    case EXTENDED_PWRE:
        return read_value(in, PACKET_PWRE, 2, packet);
    case EXTENDED_PWRX:
        return read_value(in, PACKET_PWRX, 5, packet);
    case EXTENDED_BBP:
        return read_bbp(in, packet);
    case EXTENDED_CFE:
        return read_cfe(in, packet);
    case EXTENDED_EVD:
        return read_evd(in, packet);
    default:
        return read_event(in, opcode, packet);
    }
}

static bool read_packet(struct cursor *in, uint8_t item_size, struct packet *packet)
{
    uint8_t opcode = cursor_u8(in);
    switch (opcode) {
    case OPCODE_PAD:
        return read_value(in, PACKET_PAD, 0, packet);
    case OPCODE_EXTENDED:
        return read_extended(in, packet);
    case OPCODE_TSC:
        return read_value(in, PACKET_TSC, 7, packet);
    case OPCODE_MTC:
        return read_value(in, PACKET_MTC, 1, packet);
    case OPCODE_MODE:
        return read_mode(in, packet);
    case OPCODE_TRIG:
        return read_trig(in, packet);
    default:
        break;
    }

    if (item_size && (opcode & OPCODE_BIP_MASK) == OPCODE_BIP)
        return read_bip(in, opcode, item_size, packet);
    if (!(opcode & 1))
        return read_tnt(opcode >> 1, false, packet);
    if ((opcode & OPCODE_CYC) == OPCODE_CYC)
        return read_cyc(in, opcode, packet);

    switch (opcode & OPCODE_IP_MASK) {
    case OPCODE_TIP:
        return read_ip(in, PACKET_TIP, opcode, packet);
    case OPCODE_TIP_PGE:
        return read_ip(in, PACKET_TIP_PGE, opcode, packet);
    case OPCODE_TIP_PGD:
        return read_ip(in, PACKET_TIP_PGD, opcode, packet);
    case OPCODE_FUP:
        return read_ip(in, PACKET_FUP, opcode, packet);
    default:
        return false;
    }
}

enum packet_status packet_decode(const uint8_t *data, size_t size, uint8_t item_size,
                                 struct packet *packet)
{
    struct cursor in = cursor_over(data, size);
    *packet = (struct packet){0};
    bool valid = read_packet(&in, item_size, packet);
    packet->size = (uint8_t)in.position;
    if (in.overrun)
        return PACKET_TRUNCATED;
    return valid ? PACKET_OK : PACKET_INVALID;
}

uint8_t packet_next_item_size(const struct packet *packet, uint8_t item_size)
{
    const uint32_t within_block = PACKETS_TIMING | PACKET_BIT(BIP) | PACKET_BIT(PAD) |
                                  PACKET_BIT(FUP) | PACKET_BIT(EXSTOP) | PACKET_BIT(PWRE) |
                                  PACKET_BIT(PWRX);
    if (packet->type == PACKET_BBP)
        return packet->bbp.item_size;
    return packet_is_in(packet, within_block) ? item_size : 0;
}
