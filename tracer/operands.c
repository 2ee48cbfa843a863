#include "operands.h"

#include "assembler.h"
#include "emit.h"

enum {
    LONGEST_INSTRUCTION = 15
};

/* A register that the instruction does not name, and that no instruction with ModRM implies. */
static unsigned choose_borrowed(const struct encoding *encoding)
{
    unsigned named = (encoding->bytes[encoding->modrm_offset] & MODRM_REGISTER_MASK) >> 3;
    unsigned borrowed = TRACER_RDI;
    while (borrowed == named || borrowed == (encoding->vector_register & 7U))
        borrowed--;
    return borrowed | (unsigned)encoding->extends_base << 3;
}

/* The two commonest uses of a far address can hold it in their own destination. */
static bool put_far_load(uint8_t **at, struct source source, uint64_t address)
{
    const uint8_t *bytes = source.encoding->bytes;
    size_t modrm_offset = source.encoding->modrm_offset;
    uint8_t rex = modrm_offset == 2 ? bytes[0] : 0x40, opcode = bytes[modrm_offset - 1];
    unsigned reg = (rex & 4U) << 1 | (bytes[modrm_offset] & MODRM_REGISTER_MASK) >> 3;
    bool is_lea = opcode == OPCODE_LEA && rex & 8;
    if (modrm_offset > 2 || (rex & 0xf0) != 0x40 || (reg & 7) == TRACER_RSP ||
        !(is_lea || opcode == OPCODE_LOAD))
        return false;

    if (!is_lea) {
        source.instruction->borrowed = reg & 0xf; /* in case the load faults */
        put_on_thread(at, OPCODE_STORE, reg, AT(saved_rax));
    }
    put_move(at, reg, address);
    if (!is_lea) {
        put_8(at, (rex & 0x4c) | reg >> 3); /* mov 0(reg), reg */
        put_8(at, OPCODE_LOAD);
        put_8(at, MODRM_SHORT_DISPLACED | (reg & 7) << 3 | (reg & 7));
        put_8(at, 0);
    }
    return true;
}

/* The operand becomes another displacement, an absolute address, or a borrowed register. */
void put_ip_relative(uint8_t **at, struct source source)
{
    const struct encoding *encoding = source.encoding;
    size_t size = source.instruction->size;
    size_t rest = encoding->modrm_offset + 1 + sizeof(int32_t);
    unsigned modrm = encoding->bytes[encoding->modrm_offset];
    uint64_t address = ip_relative_address(source);
    bool is_near = emit_can_reach(*at, address);
    bool is_low = address <= INT32_MAX && !encoding->extends_index && size < LONGEST_INSTRUCTION;
    if (!is_near && !is_low && put_far_load(at, source, address))
        return;
    unsigned borrowed = is_near || is_low ? TRACER_RSP : choose_borrowed(encoding);
    if (borrowed != TRACER_RSP) {
        source.instruction->borrowed = borrowed & 0xf;
        put_on_thread(at, OPCODE_STORE, borrowed, AT(saved_rax));
        put_move(at, borrowed, address);
    }

    uint64_t end = (uint64_t)*at + size;
    put_bytes(at, encoding->bytes, encoding->modrm_offset);
    if (is_near) {
        put_8(at, modrm);
        put_32(at, (uint32_t)(address - end));
    } else if (is_low) {
        put_8(at, (modrm & MODRM_REGISTER_MASK) | MODRM_SIB);
        put_8(at, SIB_ABSOLUTE);
        put_32(at, (uint32_t)address);
    } else {
        put_8(at, (modrm & MODRM_REGISTER_MASK) | MODRM_DISPLACED | (borrowed & 7));
        put_32(at, 0);
    }
    put_bytes(at, encoding->bytes + rest, size - rest);
    if (borrowed != TRACER_RSP)
        put_on_thread(at, OPCODE_LOAD, borrowed, AT(saved_rax));
}

void put_target_load(uint8_t **at, struct source source, unsigned reg)
{
    const struct encoding *encoding = source.encoding;
    if (tracer_is_return(source.instruction)) {
        PUT(at, "\x48\x8b"); /* mov (%rsp), reg */
        put_8(at, reg << 3 | MODRM_SIB);
        put_8(at, 0x24);
        return;
    }
    uint64_t address = encoding->is_ip_relative ? ip_relative_address(source) : 0;
    bool is_near = encoding->is_ip_relative && emit_can_reach(*at, address);
    if (encoding->is_ip_relative && !is_near)
        put_move(at, reg, address);
    if (encoding->has_fs)
        PUT(at, "\x64");
    if (is_near) {
        PUT(at, "\x48\x8b"); /* mov address(%rip), reg */
        put_8(at, reg << 3 | MODRM_IP_RELATIVE);
        put_distance(at, pointer_to(address));
        return;
    }
    if (encoding->is_ip_relative) {
        PUT(at, "\x48\x8b"); /* mov (reg), reg */
        put_8(at, reg << 3 | reg);
        return;
    }
    if (encoding->has_short_address)
        PUT(at, "\x67");
    put_8(at, 0x48 | (unsigned)encoding->extends_index << 1 | encoding->extends_base);
    put_8(at, OPCODE_LOAD);
    put_8(at,
          (encoding->bytes[encoding->modrm_offset] & ~(unsigned)MODRM_REGISTER_MASK) | reg << 3);
    put_bytes(at, encoding->bytes + encoding->modrm_offset + 1,
              source.instruction->size - encoding->modrm_offset - 1U);
}
