/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "instruction.h"

enum {
    MAX_SIZE = 15,
    ESCAPE = 0x0f00, /* added to the second byte of a two-byte opcode */
};

static bool is_prefix(uint8_t byte)
{
    switch (byte) {
    case 0x26: /* segments and branch hints */
    case 0x2e:
    case 0x36:
    case 0x3e:
    case 0x40 ... 0x4f: /* REX */
    case 0x64 ... 0x67: /* FS, GS, operand size, address size */
    case 0xf0:          /* LOCK */
    case 0xf2 ... 0xf3: /* REP, BND */
        return true;
    default:
        return false;
    }
}

/* `operand` is the byte after the opcode. */
static enum branch_kind branch_kind(unsigned opcode, uint8_t operand)
{
    static const enum branch_kind group_5[8] = {[2] = BRANCH_INDIRECT_CALL,
                                                [3] = BRANCH_INDIRECT_CALL,
                                                [4] = BRANCH_INDIRECT_JUMP,
                                                [5] = BRANCH_INDIRECT_JUMP};
    switch (opcode) {
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3: /* LOOP, JRCXZ */
    case (ESCAPE | 0x80)...(ESCAPE | 0x8f):
        return BRANCH_CONDITIONAL;
    case 0xe9:
    case 0xeb:
        return BRANCH_JUMP;
    case 0xe8:
        return BRANCH_CALL;
    case 0xc2 ... 0xc3:
        return BRANCH_RETURN;
    case 0xca ... 0xcb:
    case 0xcf: /* IRET */
        return BRANCH_INDIRECT_JUMP;
    case 0xcc ... 0xcd: /* INT3, INT */
    case ESCAPE | 0x05: /* SYSCALL */
        return BRANCH_TO_KERNEL;
    case 0xff:
        return group_5[operand >> 3 & 7];
    default:
        return BRANCH_NONE;
    }
}

/* A direct branch ends with one or four bytes of it. */
static int64_t displacement(const uint8_t *bytes, size_t size)
{
    if (size == 1)
        return (int8_t)*bytes;
    int32_t value;
    __builtin_memcpy(&value, bytes, sizeof(value));
    return value;
}

/* BT, BTS, BTR or BTC between two registers. */
static bool is_register_bit_test(unsigned opcode, uint8_t operand)
{
    return (opcode & ~0x18U) == (ESCAPE | 0xa3) && operand >= 0xc0;
}

struct instruction instruction_at(Addr address, size_t size)
{
    uint8_t bytes[MAX_SIZE + 4] = {0};
    size_t readable = size ? MIN(size, MAX_SIZE) : MAX_SIZE;
    if (!size && !VG_(am_is_valid_for_client)(address, readable, VKI_PROT_EXEC))
        readable = MIN(readable, VG_PGROUNDUP(address + 1) - address);
    VG_(memcpy)(bytes, program_memory(address), readable);

    size_t at = 0;
    while (is_prefix(bytes[at]))
        at++;
    unsigned opcode = bytes[at++];
    if (opcode == ESCAPE >> 8)
        opcode = ESCAPE | bytes[at++];

    struct instruction instruction = {
        .address = address,
        .next = address + size,
        .branch = size ? branch_kind(opcode, bytes[at]) : BRANCH_NONE,
        .is_negated = opcode & 1 && (opcode < 0xe0 || opcode > ESCAPE),
        .is_undefined =
            opcode == (ESCAPE | 0x0b) || opcode == (ESCAPE | 0xb9) || opcode == (ESCAPE | 0xff),
        .has_false_access = is_register_bit_test(opcode, bytes[at]),
    };
    if (instruction.branch == BRANCH_CONDITIONAL || instruction.branch == BRANCH_JUMP ||
        instruction.branch == BRANCH_CALL)
        instruction.target = instruction.next + (Addr)displacement(bytes + at, size - at);
    return instruction;
}
