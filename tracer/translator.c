/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "translator.h"

#include "channel.h"
#include "memory.h"

enum {
    /* With code added to every instruction, a longer block would overflow the translator. */
    SHORT_BLOCK = 12,
    SMALLEST_HUGE_MAPPING = 4 << 20,
    MADV_HUGEPAGE = 14, /* Valgrind's copy of the kernel's headers lacks it */
};

#define DISPATCHER_COUNT 1024
#define DISPATCHER_SIZE 64
#define QUOTE(text) #text
#define NUMBER(macro) QUOTE(macro)

/*
 * Every return and indirect branch goes through one jump in Valgrind's dispatcher, which the
 * processor predicts badly. These are many short cuts, each with a jump of its own. One looks in
 * the first way of Valgrind's cache of translations, whose 8,192 sets of 64 bytes begin with a
 * guest and a host address, and leaves a miss to the real dispatcher.
 */
extern const uint8_t dispatchers[DISPATCHER_COUNT][DISPATCHER_SIZE];
_Static_assert(offsetof(VexGuestAMD64State, guest_RIP) == 184, "the dispatchers read RIP there");

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign " NUMBER(DISPATCHER_SIZE) "\n"
        "dispatchers:\n"
        ".rept " NUMBER(DISPATCHER_COUNT) "\n"
        "    mov 184(%rbp), %rax\n"
        "    mov %eax, %r9d\n"
        "    shr $13, %r9d\n"
        "    xor %eax, %r9d\n"
        "    and $8191, %r9d\n"
        "    shl $6, %r9d\n"
        "    cmp vgPlain_tt_fast(%r9), %rax\n"
        "    jne vgPlain_disp_cp_xindir\n"
        "    jmp *vgPlain_tt_fast + 8(%r9)\n"
        "    .balign " NUMBER(DISPATCHER_SIZE) "\n"
        ".endr\n"
        ".popsection\n");
/* clang-format on */

/* Valgrind's own choices either miss a patched file mapping, or check every block. */
static UInt choose_self_checks(void *closure, VexRegisterUpdates *updates,
                               const VexGuestExtents *extents)
{
    (void)closure, (void)updates;
    UInt checked = 0;
    for (unsigned i = 0; i < extents->n_used; i++)
        checked |= (UInt)!memory_is_stable(extents->base[i], extents->len[i]) << i;
    return checked;
}

__typeof__(LibVEX_Translate) __real_LibVEX_Translate, __wrap_LibVEX_Translate;

VexTranslateResult __wrap_LibVEX_Translate(VexTranslateArgs *arguments)
{
    static size_t blocks;
    arguments->needs_self_check = choose_self_checks;
    if (arguments->disp_cp_xindir)
        arguments->disp_cp_xindir = dispatchers[blocks++ % DISPATCHER_COUNT];
    return __real_LibVEX_Translate(arguments);
}

__typeof__(sanityCheckIRSB) __real_sanityCheckIRSB, __wrap_sanityCheckIRSB;

/* Checking each block's types several times is a fifth of the cost of translating it. */
void __wrap_sanityCheckIRSB(const IRSB *block, const HChar *caller, Bool must_be_flat, IRType word)
{
#ifdef NDEBUG
    (void)block, (void)caller, (void)must_be_flat, (void)word;
#else
    __real_sanityCheckIRSB(block, caller, must_be_flat, word);
#endif
}

__typeof__(VG_(am_mmap_anon_float_valgrind)) __real_vgPlain_am_mmap_anon_float_valgrind,
    __wrap_vgPlain_am_mmap_anon_float_valgrind;

/* Translations and their tables are spread over more small pages than a TLB holds. */
SysRes __wrap_vgPlain_am_mmap_anon_float_valgrind(SizeT size)
{
    SysRes mapped = __real_vgPlain_am_mmap_anon_float_valgrind(size);
    if (!sr_isError(mapped) && size >= SMALLEST_HUGE_MAPPING)
        system_call(__NR_madvise, (long)sr_Res(mapped), (long)size, MADV_HUGEPAGE, 0);
    return mapped;
}

void translator_init(void)
{
    VexControl *translator = &VG_(clo_vex_control);
    /* A block must be one run of consecutive instructions, each of which appears once. */
    translator->guest_chase = False;
    translator->iropt_unroll_thresh = 0;
    /* See registers.h. */
    translator->iropt_register_updates_default = VexRegUpdAllregsAtEachInsn;
    if (settings->counter_count || settings->lists_instructions)
        translator->guest_max_insns = SHORT_BLOCK;
}
