/*
 * Reads the program's instructions, with Zydis, and chooses those that make up a block. The caller
 * holds the process's lock.
 */
#ifndef PTSCOPE_TRACER_DECODE_H
#define PTSCOPE_TRACER_DECODE_H

#include "thread.h"

/* What it takes to run an instruction from another address. Offsets are into its bytes. */
struct encoding {
    const uint8_t *bytes;
    uint8_t opcode;
    uint8_t modrm_offset;
    uint8_t vector_register; /* the operand that a VEX, EVEX or XOP prefix names */
    bool is_ip_relative;     /* the ModRM byte is followed by such a displacement */
    bool extends_base;       /* REX.B, or its like */
    bool extends_index;
    bool has_short_address;
    bool has_fs;
    bool is_nop;
    uint16_t popped; /* by a return, beyond its address */
};

/* Where a block starts, and the path to follow from there. Any path makes a correct block. */
struct block_plan {
    uint64_t address;
    uint32_t count; /* of instructions; 0 to guess the path */
    uint32_t taken; /* a bit for each conditional branch, from the lowest */
    uint32_t remakes;
};

struct draft {
    struct block_plan plan;
    uint32_t count;
    bool is_alone;         /* it is a counted step: one instruction, after which the tracer runs */
    bool is_timed;         /* the time is read at its end */
    bool always_steps;     /* it is a string instruction whose iterations a counter counts */
    bool checks_alignment; /* the thread does, so the guard must compare single bytes */
    uint32_t generated_size; /* 0 for stable code */
    uint8_t generated[TRACER_MAX_GENERATED_SIZE];
    struct tracer_instruction instructions[TRACER_MAX_INSTRUCTIONS];
    struct encoding encodings[TRACER_MAX_INSTRUCTIONS];
};

enum decode_result {
    DECODE_DONE,
    DECODE_UNKNOWN, /* the first instruction is unreadable or invalid, or cannot be translated */
    DECODE_USES_GS,
};

void decode_init(void);

/* `code` is from ranges_code_at(). */
enum decode_result decode_block(struct block_plan plan, bool is_alone, struct tracer_range code,
                                struct draft *draft);

/* What the instruction at the context's address is about to do. */
struct accesses {
    uint64_t load; /* the address of the first of each kind, or 0 */
    uint64_t store;
    uint64_t first_operand; /* the value of a PTWRITE's register, or the address of its memory */
    uint8_t size;           /* of an operand */
    bool is_in_memory;
    bool is_repeated;
    bool repeats_while_equal;
    bool repeats_while_unequal;
};

struct accesses decode_accesses(const struct tracer_context *context, size_t size);

#endif
