/*
 * Finds the function that overwrote a return address. The one that returns need not be it: after a
 * tail call it returns by the address in the frame that it took over. A trace holds no stores, so
 * the functions that have had the frame are told apart by what their code does with the stack.
 */
#include <Zydis/Zydis.h>

#include "analysis/tail/collector.h"

enum {
    MOST_READ_BYTES = 1 << 16, /* This is for each function. */
    MOST_FRAME_OWNERS = 16,
};

/* These are bits of a function's likelihood, so a higher one outweighs all that are lower. */
enum evidence {
    USES_STACK = 1 << 0,
    HAS_BUFFER = 1 << 1, /* It takes an address on the stack, or indexes from one. */
    IS_OWN = 1 << 2,     /* It is no part of a run-time library. */
};

struct code_reader {
    bool has_frame_pointer;
    unsigned evidence;
};

static bool points_to_stack(const struct code_reader *reader, ZydisRegister name)
{
    return name == ZYDIS_REGISTER_RSP || (name == ZYDIS_REGISTER_RBP && reader->has_frame_pointer);
}

static void read_instruction(struct code_reader *reader, const ZydisDecodedInstruction *instruction,
                             const ZydisDecodedOperand *operands)
{
    for (const ZydisDecodedOperand *operand = operands;
         operand < operands + instruction->operand_count_visible; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
            !points_to_stack(reader, operand->mem.base))
            continue;
        bool is_buffer = instruction->mnemonic == ZYDIS_MNEMONIC_LEA ||
                         operand->mem.index != ZYDIS_REGISTER_NONE;
        reader->evidence |= is_buffer ? HAS_BUFFER : USES_STACK;
    }
    if (instruction->mnemonic == ZYDIS_MNEMONIC_MOV &&
        operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[1].reg.value == ZYDIS_REGISTER_RSP) {
        bool is_frame_pointer = operands[0].reg.value == ZYDIS_REGISTER_RBP;
        reader->has_frame_pointer |= is_frame_pointer;
        reader->evidence |= is_frame_pointer ? USES_STACK : HAS_BUFFER;
    }
}

static unsigned weigh_code(const struct function *function)
{
    struct dso *dso = function->module->dso;
    if (!dso || function->entry == NO_ENTRY || !dso_holds_code(dso))
        return 0;
    struct code_bytes code = dso_code(dso, function->entry);
    code.size = MIN(code.size, (size_t)MOST_READ_BYTES);

    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct code_reader reader = {0};
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    for (size_t at = 0;
         at < code.size && dso_find_routine(dso, function->entry + at).entry == function->entry &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data + at, code.size - at, &instruction,
                                             operands));
         at += instruction.length)
        read_instruction(&reader, &instruction, operands);
    return reader.evidence & HAS_BUFFER ? HAS_BUFFER : reader.evidence;
}

struct choice {
    struct location location;
    unsigned evidence;
};

/* Functions come from the latest to the first, which wins a tie. */
static void consider(struct choice *best, const struct function *function)
{
    if (!function || function == best->location.function)
        return;
    struct location location = location_of_entry(function);
    unsigned evidence = weigh_code(function) | (location_is_runtime(&location) ? 0 : IS_OWN);
    if (evidence >= best->evidence)
        *best = (struct choice){location, evidence};
}

struct location find_frame_owner(const struct collected_thread *thread, const struct frame *frame,
                                 const struct function *returner)
{
    if (!frame->lineage.first)
        return (struct location){0};
    struct choice best = {0};
    consider(&best, returner);
    size_t considered = 0;
    for (size_t i = thread->calls.count; i-- > 0 && considered < MOST_FRAME_OWNERS;) {
        const struct tail_call *call = &thread->calls.items[i].call;
        if (call->callee && call->level > frame->level)
            continue;
        if (!call->callee || call->level < frame->level || !(call->flags & FRAME_TAIL_CALLED))
            break;
        consider(&best, call->site.function);
        considered++;
    }
    consider(&best, frame->lineage.first);
    return best.location.function == returner ? (struct location){0} : best.location;
}
