#include "packet/packet.h"
#include "perf/dump/dump.h"

enum {
    PAD_FOLDING_SIZE = 8, /* perf shows the PADs after a packet on its line, up to this size. */
    OFFSET_DIGITS = 8,
};

static const char hex_digits[] = "0123456789abcdef";

static const char *const packet_names[] = {
    [PACKET_PAD] = "PAD",
    [PACKET_PSB] = "PSB",
    [PACKET_PSBEND] = "PSBEND",
    [PACKET_OVF] = "OVF",
    [PACKET_TRACESTOP] = "TraceSTOP",
    [PACKET_TNT] = "TNT",
    [PACKET_TIP] = "TIP",
    [PACKET_TIP_PGE] = "TIP.PGE",
    [PACKET_TIP_PGD] = "TIP.PGD",
    [PACKET_FUP] = "FUP",
    [PACKET_MODE_EXEC] = "MODE.Exec",
    [PACKET_MODE_TSX] = "MODE.TSX",
    [PACKET_PIP] = "PIP",
    [PACKET_VMCS] = "VMCS",
    [PACKET_TSC] = "TSC",
    [PACKET_TMA] = "TMA",
    [PACKET_MTC] = "MTC",
    [PACKET_CYC] = "CYC",
    [PACKET_CBR] = "CBR",
    [PACKET_MNT] = "MNT",
    [PACKET_PTWRITE] = "PTWRITE",
    [PACKET_MWAIT] = "MWAIT",
    [PACKET_PWRE] = "PWRE",
    [PACKET_EXSTOP] = "EXSTOP",
    [PACKET_PWRX] = "PWRX",
    [PACKET_BBP] = "BBP",
    [PACKET_BIP] = "BIP",
    [PACKET_BEP] = "BEP",
    [PACKET_CFE] = "CFE",
    [PACKET_EVD] = "EVD",
    [PACKET_TRIG] = "TRIG",
};

void dump_bytes(struct text *out, const uint8_t *data, size_t size, size_t columns)
{
    size_t width = 3 * MAX(size, columns);
    char *next = text_reserve(out, width);
    if (!next)
        return;
    memset(next, ' ', width);
    for (size_t i = 0; i < size; i++) {
        next[3 * i + 1] = hex_digits[data[i] >> 4];
        next[3 * i + 2] = hex_digits[data[i] & 0xf];
    }
    out->size += width;
}

static ALWAYS_INLINE void add_digits(struct text *out, const char *label, uint64_t value,
                                     size_t least)
{
    size_t count = MAX(least, (size_t)(67 - __builtin_clzll(value | 1)) / 4);
    text_add_string(out, label);
    char *digits = text_reserve(out, count);
    if (!digits)
        return;
    out->size += count;
    for (; count > 0; value >>= 4)
        digits[--count] = hex_digits[value & 0xf];
}

static ALWAYS_INLINE void add_hex(struct text *out, const char *label, uint64_t value)
{
    add_digits(out, label, value, 1);
}

static ALWAYS_INLINE void add_decimal(struct text *out, const char *label, uint64_t value)
{
    text_add_string(out, label);
    text_add_unsigned(out, value, 0);
}

static void add_branches(struct text *out, const struct packet *packet)
{
    text_add_char(out, ' ');
    for (unsigned left = packet->tnt.count; left > 0; left--)
        text_add_char(out, "NT"[packet->tnt.bits >> (left - 1) & 1]);
    add_decimal(out, " (", packet->tnt.count);
    text_add_char(out, ')');
}

static void add_power_fields(struct text *out, enum packet_type type, uint64_t value)
{
    add_hex(out, " 0x", value);
    if (type == PACKET_MWAIT) {
        add_hex(out, " Hints 0x", value & 0xff);
        add_hex(out, " Extensions 0x", value >> 32 & 3);
    } else if (type == PACKET_PWRE) {
        add_decimal(out, " HW:", value >> 7 & 1);
        add_decimal(out, " CState:", value >> 12 & 0xf);
        add_decimal(out, " Sub-CState:", value >> 8 & 0xf);
    } else {
        add_decimal(out, " Last CState:", value >> 4 & 0xf);
        add_decimal(out, " Deepest CState:", value & 0xf);
        add_hex(out, " Wake Reason 0x", value >> 8 & 0xf);
    }
}

static void add_state_fields(struct text *out, const struct packet *packet)
{
    static const uint8_t bits[] = {[EXEC_MODE_16] = 16, [EXEC_MODE_32] = 32, [EXEC_MODE_64] = 64};
    if (packet->type == PACKET_MODE_EXEC) {
        add_decimal(out, " IF:", packet->exec.interrupts_enabled);
        add_decimal(out, " ", bits[packet->exec.mode]);
    } else if (packet->type == PACKET_MODE_TSX) {
        add_decimal(out, " TXAbort:", packet->tsx.aborted);
        add_decimal(out, " InTX:", packet->tsx.in_transaction);
    } else {
        add_hex(out, " 0x", packet->pip.cr3 >> 5); /* As the packet holds it. */
        text_add_string(out, packet->pip.non_root ? " (NR=1)" : " (NR=0)");
    }
}

/* Adds the fields of a packet that reports an event, or a block of data about one. */
static void add_event_fields(struct text *out, const struct packet *packet)
{
    switch (packet->type) {
    case PACKET_PTWRITE:
        add_hex(out, " 0x", packet->ptwrite.payload);
        add_decimal(out, " IP:", packet->has_fup);
        break;
    case PACKET_EXSTOP:
    case PACKET_BEP:
        add_decimal(out, " IP:", packet->has_fup);
        break;
    case PACKET_BBP:
        add_decimal(out, " SZ ", packet->bbp.item_size);
        add_hex(out, "-byte Type 0x", packet->bbp.type);
        break;
    case PACKET_BIP:
        add_digits(out, " ID 0x", packet->bip.id, 2);
        add_hex(out, " Value 0x", packet->bip.value);
        break;
    case PACKET_CFE:
        add_decimal(out, " IP:", packet->has_fup);
        add_digits(out, " Type 0x", packet->cfe.type, 2);
        add_hex(out, " Vector 0x", packet->cfe.vector);
        break;
    case PACKET_EVD:
        add_digits(out, " Type 0x", packet->evd.type, 2);
        add_hex(out, " Payload 0x", packet->evd.payload);
        break;
    case PACKET_TRIG:
        add_decimal(out, " IP:", packet->has_fup);
        add_decimal(out, " MULT:", packet->trig.multiple);
        add_digits(out, " TRBV 0x", packet->trig.triggers, 2);
        if (packet->trig.has_instructions)
            add_decimal(out, " ICNT ", packet->trig.instructions);
        break;
    default:
        break;
    }
}

static void add_fields(struct text *out, const struct packet *packet)
{
    switch (packet->type) {
    case PACKET_TNT:
        add_branches(out, packet);
        break;
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
    case PACKET_FUP:
        if (packet->ip.form == IP_SUPPRESSED)
            text_add_string(out, " no ip");
        else
            add_hex(out, " 0x", packet->ip.payload);
        break;
    case PACKET_VMCS:
    case PACKET_TSC:
    case PACKET_MTC:
    case PACKET_CYC:
    case PACKET_CBR:
    case PACKET_MNT:
        add_hex(out, " 0x", packet->value);
        break;
    case PACKET_TMA:
        add_hex(out, " CTC 0x", packet->tma.ctc);
        add_hex(out, " FC 0x", packet->tma.fast_counter);
        break;
    case PACKET_MODE_EXEC:
    case PACKET_MODE_TSX:
    case PACKET_PIP:
        add_state_fields(out, packet);
        break;
    case PACKET_MWAIT:
    case PACKET_PWRE:
    case PACKET_PWRX:
        add_power_fields(out, packet->type, packet->value);
        break;
    default:
        add_event_fields(out, packet);
    }
}

void dump_packet(struct text *out, struct cursor *trace, uint8_t *item_size)
{
    const uint8_t *data = trace->data + trace->position;
    struct packet packet;
    bool valid = packet_decode(data, cursor_left(trace), *item_size, &packet) == PACKET_OK;
    size_t size = valid ? packet.size : 1;
    while (valid && size < MIN(cursor_left(trace), PAD_FOLDING_SIZE) && data[size] == 0)
        size++;

    add_digits(out, ".  ", trace->position, OFFSET_DIGITS);
    text_add_string(out, ": ");
    dump_bytes(out, data, size, DUMP_BYTES_PER_LINE);
    text_add_char(out, ' ');
    text_add_string(out, valid ? packet_names[packet.type] : "Bad packet!");
    if (valid) {
        add_fields(out, &packet);
        *item_size = packet_next_item_size(&packet, *item_size);
    }
    text_add_char(out, '\n');
    trace->position += size;
}
