/*
 * Remembers what insn_decode() has said of 64-bit code. A program has few distinct prefixes,
 * opcodes and addressing forms, and those alone settle an instruction's size and kind, so most of
 * its instructions need no disassembler. Any number of threads may share one.
 */
#ifndef PTSCOPE_IMAGE_INSN_MEMO_H
#define PTSCOPE_IMAGE_INSN_MEMO_H

#include <stdatomic.h>

#include "image/insn.h"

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
