/* What a trace decoder must know of an x86 instruction: its size, and how it changes the flow. */
#ifndef PTSCOPE_IMAGE_INSN_H
#define PTSCOPE_IMAGE_INSN_H

#include <stdatomic.h>

#include "base/text.h"
#include "image/dso.h"
#include "packet/packet.h"

enum {
    INSN_MAX_SIZE = 15
};

enum insn_kind {
    INSN_OTHER,
    INSN_WRITE_CR3, /* no branch, but tracing can end at it */

    /* The target is in the instruction. */
    INSN_CONDITIONAL,
    INSN_JUMP,
    INSN_CALL,
    INSN_CALL_NEXT, /* a call to the next instruction, which is never returned from */

    /* The target is in the trace. */
    INSN_RETURN,
    INSN_INDIRECT_JUMP,
    INSN_INDIRECT_CALL,
    INSN_FAR_JUMP,
    INSN_FAR_CALL,
    INSN_FAR_RETURN,
    INSN_INTERRUPT,
    INSN_INTERRUPT_RETURN,
    INSN_SYSCALL,
    INSN_SYSRET,
    INSN_VM_ENTRY,
};

static inline bool insn_is_branch(enum insn_kind kind)
{
    return kind >= INSN_CONDITIONAL;
}

static inline bool insn_is_indirect(enum insn_kind kind)
{
    return kind >= INSN_RETURN;
}

struct insn {
    enum insn_kind kind;
    uint8_t size;
    int32_t displacement; /* of a direct branch's target from the instruction's end */
    uint8_t form_size;    /* the bytes after so many are only numbers; 0 if that is not known */
};

/* Returns false if the bytes are cut short or are no instruction. */
bool insn_decode(struct code_bytes code, enum exec_mode mode, struct insn *insn);

/* Whether these bytes, which are one whole instruction, are a string instruction with REP. */
static inline bool insn_repeats(const uint8_t *code, size_t size)
{
    uint8_t opcode = code[size - 1];
    if (size < 2 || opcode < 0xa4 || opcode > 0xaf || (opcode | 1) == 0xa9)
        return false;
    bool repeats = false;
    for (size_t i = 0; i + 1 < size; i++) {
        bool is_rep = (code[i] | 1) == 0xf3;
        bool is_size_prefix = (code[i] | 1) == 0x67 || (repeats && (code[i] & 0xf0) == 0x40);
        if (!is_rep && !is_size_prefix)
            return false;
        repeats |= is_rep;
    }
    return repeats;
}

/* Returns the constant address that a LEA or a MOV of 64-bit code at `address` loads, or 0. */
uint64_t insn_loaded_address(struct code_bytes code, uint64_t address);

/* Appends one whole instruction in AT&T syntax, or its bytes if it is newer than Zydis. */
void insn_disassemble(struct code_bytes code, enum exec_mode mode, uint64_t address,
                      struct text *out);

/*
 * Remembers what insn_decode() has said of 64-bit code. A program has few distinct prefixes,
 * opcodes and addressing forms, and those alone settle an instruction's size and kind, so most of
 * its instructions need no disassembler. Any number of threads may share one.
 */

enum {
    INSN_MEMO_BITS = 13
};

/* All zeros is an empty cache. */
struct insn_memo {
    _Atomic uint64_t forms[1 << INSN_MEMO_BITS];
};

/* Gives what insn_decode() would. */
bool insn_memo_decode(struct insn_memo *memo, struct code_bytes code, enum exec_mode mode,
                      struct insn *insn);

#endif
