/* Reads the program's instructions, with Zydis. The caller holds the process's lock. */
#ifndef PTSCOPE_TRACER_DECODE_H
#define PTSCOPE_TRACER_DECODE_H

#include "thread.h"

/* The address that an instruction has written to, as its registers give it afterwards. */
struct store_address {
    bool is_known;
    int8_t base; /* a register, or -1 */
    int8_t index;
    uint8_t scale;
    int32_t displacement; /* from the next instruction, if the operand is relative to RIP */
};

enum {
    LONGEST_KNOWN_STORE = 64
};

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
    struct store_address store;
    uint16_t popped; /* by a return, beyond its address */
};

struct instruction {
    struct tracer_instruction described; /* a conditional branch is TRACER_UNTAKEN */
    struct encoding encoding;
    bool uses_gs;
    bool is_repeated; /* a string instruction with a REP prefix */
    bool has_inverse; /* a conditional branch other than LOOP and JRCXZ */
    bool always_faults;
    bool may_write_code; /* known only with operands */
};

void decode_init(void);

/* Call these around any calls of decode_instruction(). They keep the program's vector registers. */
void decode_begin(void);
void decode_end(void);

/* False if the bytes are no instruction, or one that can only run at its own address. */
bool decode_instruction(const uint8_t *bytes, size_t size, bool with_operands,
                        struct instruction *instruction);

/* The size of a PTWRITE, or 0 for anything else. It needs neither Zydis nor the lock. */
size_t decode_ptwrite_size(const uint8_t *bytes);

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
