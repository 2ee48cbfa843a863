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

static bool read_bip(struct cursor *in, uint8_t opcode, uint8_t item_size, struct packet *packet)
{
    packet->type = PACKET_BIP;
    packet->bip.id = opcode >> 3;
    packet->bip.size = item_size;
    packet->bip.value = cursor_value(in, item_size);
    return true;
}

/* Gives an extended packet's type by its second byte, and how many bytes to read after that. */
static const struct {
    uint8_t type; /* PACKET_PAD for a reserved byte */
    uint8_t size;
} extended[256] = {
    [EXTENDED_PSB] = {PACKET_PSB, 6},           [EXTENDED_PSBEND] = {PACKET_PSBEND, 0},
    [EXTENDED_OVF] = {PACKET_OVF, 0},           [EXTENDED_TRACESTOP] = {PACKET_TRACESTOP, 0},
    [EXTENDED_LONG_TNT] = {PACKET_TNT, 6},      [EXTENDED_PIP] = {PACKET_PIP, 6},
    [EXTENDED_VMCS] = {PACKET_VMCS, 5},         [EXTENDED_TMA] = {PACKET_TMA, 5},
    [EXTENDED_CBR] = {PACKET_CBR, 2},           [EXTENDED_MNT] = {PACKET_MNT, 1},
    [EXTENDED_MWAIT] = {PACKET_MWAIT, 8},       [EXTENDED_PWRE] = {PACKET_PWRE, 2},
    [EXTENDED_PWRX] = {PACKET_PWRX, 5},         [EXTENDED_EXSTOP] = {PACKET_EXSTOP, 0},
    [EXTENDED_BBP] = {PACKET_BBP, 1},           [EXTENDED_BEP] = {PACKET_BEP, 0},
    [EXTENDED_CFE] = {PACKET_CFE, 1},           [EXTENDED_EVD] = {PACKET_EVD, 1},
    [EXTENDED_PTWRITE_4] = {PACKET_PTWRITE, 4}, [EXTENDED_PTWRITE_8] = {PACKET_PTWRITE, 8},
};

static bool read_extended(struct cursor *in, struct packet *packet)
{
    /* For these types, the top bit of the second byte says that a FUP follows. */
    const uint32_t bindable = PACKET_BIT(PTWRITE) | PACKET_BIT(EXSTOP) | PACKET_BIT(BEP);
    unsigned opcode = cursor_u8(in);
    if (bindable >> extended[opcode & ~(unsigned)HAS_FUP_BIT].type & 1) {
        packet->has_fup = opcode & HAS_FUP_BIT;
        opcode &= ~(unsigned)HAS_FUP_BIT;
    }
    packet->type = extended[opcode].type;
    uint64_t payload = cursor_value(in, extended[opcode].size);

    switch (packet->type) {
    case PACKET_PSB:
        return cursor_u64(in) == PSB_HALF && payload == PSB_HALF >> 16;
    case PACKET_TNT:
        return read_tnt(payload, true, packet);
    case PACKET_MNT:
        return payload == MNT_THIRD_BYTE && read_value(in, PACKET_MNT, 8, packet);
    case PACKET_PIP:
        packet->pip.non_root = payload & 1;
        packet->pip.cr3 = payload >> 1 << 5;
        return true;
    case PACKET_TMA:
        packet->tma.ctc = (uint16_t)payload;
        packet->tma.fast_counter = payload >> 24 & 0x1ff;
        return true;
    case PACKET_PTWRITE:
        packet->ptwrite.size = extended[opcode].size;
        packet->ptwrite.payload = payload;
        return true;
    case PACKET_BBP:
        packet->bbp.type = payload & 0x1f;
        packet->bbp.item_size = payload & BBP_SMALL_ITEMS ? 4 : 8;
        return true;
    case PACKET_CFE:
        packet->has_fup = payload & HAS_FUP_BIT;
        packet->cfe.type = payload & 0x1f;
        packet->cfe.vector = cursor_u8(in);
        return true;
    case PACKET_EVD:
        packet->evd.type = payload & 0x3f;
        packet->evd.payload = cursor_u64(in);
        return true;
    default:
        packet->value = payload;
        return packet->type != PACKET_PAD;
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
