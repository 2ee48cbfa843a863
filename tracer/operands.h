/* Rewrites the operands of the program's instructions, for code that runs at another address. */
#ifndef PTSCOPE_TRACER_OPERANDS_H
#define PTSCOPE_TRACER_OPERANDS_H

#include "decode.h"

/* One instruction of a block. */
struct source {
    struct tracer_instruction *instruction;
    const struct encoding *encoding;
    uint64_t ip;
};

static inline uint64_t address_after(struct source source)
{
    return source.ip + source.instruction->size;
}

static inline uint64_t ip_relative_address(struct source source)
{
    int32_t displacement;
    __builtin_memcpy(&displacement, source.encoding->bytes + source.encoding->modrm_offset + 1,
                     sizeof(displacement));
    uint64_t address = address_after(source) + (uint64_t)(int64_t)displacement;
    return source.encoding->has_short_address ? (uint32_t)address : address;
}

/* Copies an instruction that has an operand relative to RIP. It sets `borrowed`. */
void put_ip_relative(uint8_t **at, struct source source);

/* Loads RAX or RCX with the target of an indirect branch. */
void put_target_load(uint8_t **at, struct source source, unsigned reg);

#endif
