/* Writes single x86 instructions and their parts. `at` is where, and is moved past them. */
#ifndef PTSCOPE_TRACER_ASSEMBLER_H
#define PTSCOPE_TRACER_ASSEMBLER_H

#include "thread.h"

enum {
    OPCODE_STORE = 0x89,
    OPCODE_LOAD = 0x8b,
    OPCODE_LEA = 0x8d,
    OPCODE_JRCXZ = 0xe3,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    MODRM_SIB = 0x04,
    MODRM_IP_RELATIVE = 0x05,
    MODRM_REGISTER_MASK = 0x38,
    MODRM_SHORT_DISPLACED = 0x40,
    MODRM_DISPLACED = 0x80,
    SIB_ABSOLUTE = 0x25,
};

#define AT(member) ((uint32_t)offsetof(struct thread, member))
#define PUT(at, bytes)                                                                             \
    (__builtin_memcpy(*(at), bytes, sizeof(bytes) - 1), *(at) += sizeof(bytes) - 1)

static inline void put_8(uint8_t **at, unsigned value)
{
    *(*at)++ = (uint8_t)value;
}

static inline void put_32(uint8_t **at, uint32_t value)
{
    __builtin_memcpy(*at, &value, sizeof(value));
    *at += sizeof(value);
}

static inline void put_64(uint8_t **at, uint64_t value)
{
    __builtin_memcpy(*at, &value, sizeof(value));
    *at += sizeof(value);
}

static inline void put_bytes(uint8_t **at, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *(volatile uint8_t *)(*at)++ = bytes[i]; /* so few that a call of memcpy is slower */
}

/* A displacement that ends its instruction. */
static inline void put_distance(uint8_t **at, const void *target)
{
    put_32(at, (uint32_t)((const uint8_t *)target - (*at + sizeof(uint32_t))));
}

/* An instruction with a 64-bit operand in the thread's state. */
static inline void put_on_thread(uint8_t **at, uint8_t opcode, unsigned reg, uint32_t offset)
{
    PUT(at, "\x65");
    put_8(at, 0x48 | (reg >> 3) << 2);
    put_8(at, opcode);
    put_8(at, (reg & 7) << 3 | MODRM_SIB);
    put_8(at, SIB_ABSOLUTE);
    put_32(at, offset);
}

static inline void put_jump_through(uint8_t **at, uint32_t offset)
{
    PUT(at, "\x65\xff\x24\x25"); /* jmp *%gs:offset */
    put_32(at, offset);
}

static inline void put_move(uint8_t **at, unsigned reg, uint64_t value)
{
    put_8(at, 0x48 | reg >> 3);
    put_8(at, 0xb8 | (reg & 7));
    put_64(at, value);
}

static inline void put_branch(uint8_t **at, unsigned condition, const uint8_t *target)
{
    put_8(at, 0x0f);
    put_8(at, 0x80 | condition);
    put_distance(at, target);
}

/* Returns the displacement, for land(). */
static inline uint8_t *put_jrcxz(uint8_t **at)
{
    put_8(at, OPCODE_JRCXZ);
    return (*at)++;
}

static inline void land(uint8_t *displacement, const uint8_t *target)
{
    *displacement = (uint8_t)(target - (displacement + 1));
}

static inline void put_reason(uint8_t **at, uint32_t reason)
{
    PUT(at, "\x65\xc7\x04\x25"); /* movl $reason, %gs:reason */
    put_32(at, AT(reason));
    put_32(at, reason);
}

static inline void put_enter(uint8_t **at, uint32_t reason)
{
    put_reason(at, reason);
    put_jump_through(at, AT(enter_stub));
}

#endif
