#include "image/insn.h"

#include "base/cursor.h"

enum {
    LONGEST_FORM = 4
};

/* No form is the start of another, so at most one fits any code. */
union form {
    struct {
        uint32_t bytes;
        uint8_t form_size; /* 0 in an empty slot */
        uint8_t size;
        uint8_t kind;
    };
    uint64_t word;
};

static uint32_t first_bytes(const uint8_t *code, unsigned size)
{
    return (uint32_t)load_le(code, LONGEST_FORM) & UINT32_MAX >> 8 * (LONGEST_FORM - size);
}

static _Atomic uint64_t *slot_of(struct insn_memo *memo, uint32_t bytes, unsigned size)
{
    return &memo->forms[(bytes + size * 0x01000100) * 0x9e3779b1 >> (32 - INSN_MEMO_BITS)];
}

/* A direct branch's target is all that follows its form. */
static struct insn complete(union form form, const uint8_t *code)
{
    struct insn insn = {form.kind, form.size, .form_size = form.form_size};
    if (!insn_is_branch(insn.kind) || insn_is_indirect(insn.kind))
        return insn;
    unsigned unused = 8 * (unsigned)(sizeof(int32_t) + form.form_size - form.size);
    insn.displacement =
        (int32_t)(load_le(code + form.form_size, sizeof(int32_t)) << unused) >> unused;
    if (insn.kind == INSN_CALL || insn.kind == INSN_CALL_NEXT)
        insn.kind = insn.displacement ? INSN_CALL : INSN_CALL_NEXT;
    return insn;
}

bool insn_memo_decode(struct insn_memo *memo, struct code_bytes code, enum exec_mode mode,
                      struct insn *insn)
{
    if (mode != EXEC_MODE_64 || code.size < INSN_MAX_SIZE)
        return insn_decode(code, mode, insn);

    for (unsigned size = 1; size <= LONGEST_FORM; size++) {
        uint32_t bytes = first_bytes(code.data, size);
        union form form = {
            .word = atomic_load_explicit(slot_of(memo, bytes, size), memory_order_relaxed)};
        if (form.bytes == bytes && form.form_size == size) {
            *insn = complete(form, code.data);
            return true;
        }
    }

    if (!insn_decode(code, mode, insn))
        return false;
    if (insn->form_size && insn->form_size <= LONGEST_FORM) {
        union form form = {.word = 0};
        form.bytes = first_bytes(code.data, insn->form_size);
        form.form_size = insn->form_size;
        form.size = insn->size;
        form.kind = (uint8_t)insn->kind;
        atomic_store_explicit(slot_of(memo, form.bytes, form.form_size), form.word,
                              memory_order_relaxed);
    }
    return true;
}
