#include "decode.h"

#include <Zydis/Zydis.h>
#include <asm/prctl.h>
#include <cpuid.h>

enum {
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    PREFIX_ADDRESS_SIZE = 0x67,
    PREFIX_REPNE = 0xf2,
    PREFIX_REP = 0xf3,
    GS_CODE = 5,
    OLD_SYSTEM_CALL_VECTOR = 0x80,

    VECTOR_STATE = 0xe6, /* SSE, AVX and AVX-512, as XSAVE numbers them */
};

static ZydisDecoder quick_decoder;
static ZydisDecoder full_decoder;
static bool has_xsave;
static _Alignas(64) uint8_t vector_state[4096];

/* Zydis is built to use vector registers, which hold the program's values. */
void decode_begin(void)
{
    if (has_xsave)
        __asm__ volatile("xsave64 %0" : "+m"(vector_state) : "a"(VECTOR_STATE), "d"(0) : "memory");
    else
        __asm__ volatile("fxsave64 %0" : "=m"(vector_state) : : "memory");
}

void decode_end(void)
{
    if (has_xsave)
        __asm__ volatile("xrstor64 %0" : : "m"(vector_state), "a"(VECTOR_STATE), "d"(0) : "memory");
    else
        __asm__ volatile("fxrstor64 %0" : : "m"(vector_state) : "memory");
}

void decode_init(void)
{
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    has_xsave = ecx & bit_OSXSAVE;

    decode_begin();
    ZydisDecoderInit(&full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    quick_decoder = full_decoder;
    ZydisDecoderEnableMode(&quick_decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    decode_end();
}

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint8_t operand_count; /* 0 unless they were asked for */
};

static bool decode(const uint8_t *bytes, size_t size, bool with_operands, struct decoded *decoded)
{
    ZydisDecodedInstruction *instruction = &decoded->instruction;
    ZydisDecoderContext context;
    const ZydisDecoder *decoder = with_operands ? &full_decoder : &quick_decoder;
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(decoder, &context, bytes, size, instruction)))
        return false;
    decoded->operand_count = with_operands ? instruction->operand_count : 0;
    return !decoded->operand_count ||
           ZYAN_SUCCESS(ZydisDecoderDecodeOperands(decoder, &context, instruction,
                                                   decoded->operands, decoded->operand_count));
}

static bool has_prefix(const ZydisDecodedInstruction *instruction, uint8_t prefix)
{
    for (int i = 0; i < instruction->raw.prefix_count; i++) {
        if (instruction->raw.prefixes[i].value == prefix)
            return true;
    }
    return false;
}

static bool has_opcode(const ZydisDecodedInstruction *instruction, uint8_t first, uint8_t last)
{
    return instruction->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && instruction->opcode >= first &&
           instruction->opcode <= last;
}

static bool is_repeated(const ZydisDecodedInstruction *instruction)
{
    bool is_string = has_opcode(instruction, 0xa4, 0xa7) || has_opcode(instruction, 0xaa, 0xaf);
    return is_string &&
           (has_prefix(instruction, PREFIX_REP) || has_prefix(instruction, PREFIX_REPNE));
}

static bool uses_gs(const ZydisDecodedInstruction *instruction)
{
    ZydisMnemonic mnemonic = instruction->mnemonic;
    bool pops_gs = instruction->opcode == 0xa9 && mnemonic == ZYDIS_MNEMONIC_POP;
    bool loads_gs = has_opcode(instruction, 0x8e, 0x8e) && instruction->raw.modrm.reg == GS_CODE;
    return has_prefix(instruction, PREFIX_GS) || pops_gs || loads_gs ||
           mnemonic == ZYDIS_MNEMONIC_LGS || mnemonic == ZYDIS_MNEMONIC_RDGSBASE ||
           mnemonic == ZYDIS_MNEMONIC_WRGSBASE;
}

/* TRACER_KIND_COUNT for one that must run where it is. */
static enum tracer_kind classify(const ZydisDecodedInstruction *instruction)
{
    bool is_direct = instruction->raw.imm[0].is_relative;
    bool is_far = instruction->opcode == 0xff && instruction->raw.modrm.reg % 2;
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? TRACER_JUMP : is_far ? TRACER_FAR : TRACER_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct ? TRACER_CALL : is_far ? TRACER_FAR : TRACER_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return has_opcode(instruction, 0xc2, 0xc3) ? TRACER_RETURN : TRACER_FAR;
    case ZYDIS_MNEMONIC_SYSCALL:
        return TRACER_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_INT:
        return instruction->raw.imm[0].value.u == OLD_SYSTEM_CALL_VECTOR ? TRACER_SYSTEM_CALL
                                                                         : TRACER_FAR;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_SYSENTER:
        return TRACER_FAR;
    case ZYDIS_MNEMONIC_PTWRITE:
        return TRACER_PTWRITE;
    case ZYDIS_MNEMONIC_XBEGIN: /* the trap of a single step aborts the transaction */
        return TRACER_KIND_COUNT;
    default:
        return is_direct ? TRACER_UNTAKEN : TRACER_PLAIN;
    }
}

static struct encoding describe(const ZydisDecodedInstruction *instruction, const uint8_t *bytes)
{
    const ZydisDecodedInstructionRaw *raw = &instruction->raw;
    struct encoding encoding = {
        .bytes = bytes,
        .opcode = instruction->opcode,
        .modrm_offset = raw->modrm.offset,
        .is_ip_relative =
            raw->modrm.offset && raw->modrm.mod == 0 && raw->modrm.rm == 5 && raw->disp.size == 32,
        .has_short_address = has_prefix(instruction, PREFIX_ADDRESS_SIZE),
        .has_fs = has_prefix(instruction, PREFIX_FS),
        /* Zydis takes other hints for NOPs too, such as prefetches that are newer than it is. */
        .is_nop = instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
                  (instruction->mnemonic == ZYDIS_MNEMONIC_NOP &&
                   (instruction->opcode == 0x90 || instruction->opcode == 0x1f)),
        .popped = has_opcode(instruction, 0xc2, 0xc2) ? (uint16_t)raw->imm[0].value.u : 0,
    };
    /* The vector prefixes hold these fields inverted. */
#define DESCRIBE_PREFIX(prefix)                                                                    \
    encoding.extends_base = !(prefix).B, encoding.extends_index = !(prefix).X,                     \
    encoding.vector_register = (prefix).vvvv ^ 0xf
    if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX)
        DESCRIBE_PREFIX(raw->vex);
    else if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
        DESCRIBE_PREFIX(raw->evex);
    else if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP)
        DESCRIBE_PREFIX(raw->xop);
    else if (instruction->attributes & ZYDIS_ATTRIB_HAS_REX)
        encoding.extends_base = raw->rex.B, encoding.extends_index = raw->rex.X;
    return encoding;
}

/* The first operand through which the instruction reads or writes memory, or NULL. */
static const ZydisDecodedOperand *find_access(const struct decoded *decoded, unsigned actions)
{
    ZydisInstructionCategory category = decoded->instruction.meta.category;
    if (category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_NOP ||
        category == ZYDIS_CATEGORY_PREFETCH)
        return NULL;
    for (int i = 0; i < decoded->operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN && (operand->actions & actions))
            return operand;
    }
    return NULL;
}

static unsigned counted_events(const struct decoded *decoded, enum tracer_kind kind)
{
    bool is_branch = kind != TRACER_PLAIN && kind != TRACER_PTWRITE;
    bool loads = find_access(decoded, ZYDIS_OPERAND_ACTION_MASK_READ);
    bool stores = find_access(decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    return 1U << TRACER_COUNT_INSTRUCTIONS | (unsigned)is_branch << TRACER_COUNT_BRANCHES |
           (unsigned)loads << TRACER_COUNT_LOADS | (unsigned)stores << TRACER_COUNT_STORES;
}

/* A store that might change the instructions after it, which the guard has already checked. */
static bool may_write_code(const struct decoded *decoded)
{
    const ZydisDecodedOperand *store = find_access(decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    return store && store->mem.base != ZYDIS_REGISTER_RSP;
}

static int8_t register_code(ZydisRegister name)
{
    bool is_general = name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15;
    return (int8_t)(is_general ? (int)(name - ZYDIS_REGISTER_RAX) : -1);
}

/* It is unknown if the store may reach beyond its operand, or changes a register. */
static struct store_address describe_store(const struct decoded *decoded)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const ZydisDecodedOperand *store = find_access(decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    bool is_known = store->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT &&
                    store->mem.type == ZYDIS_MEMOP_TYPE_MEM && store->size &&
                    store->size <= LONGEST_KNOWN_STORE * 8 && instruction->address_width == 64 &&
                    store->mem.segment != ZYDIS_REGISTER_FS &&
                    instruction->meta.category != ZYDIS_CATEGORY_BITBYTE;
    for (int i = 0; i < decoded->operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        is_known &= operand == store || !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) ||
                    (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     operand->reg.value == ZYDIS_REGISTER_RFLAGS);
    }
    return (struct store_address){is_known, register_code(store->mem.base),
                                  register_code(store->mem.index), store->mem.scale,
                                  (int32_t)store->mem.disp.value};
}

bool decode_instruction(const uint8_t *bytes, size_t size, bool with_operands,
                        struct instruction *instruction)
{
    struct decoded decoded;
    const ZydisDecodedInstruction *source = &decoded.instruction;
    enum tracer_kind kind =
        decode(bytes, size, with_operands, &decoded) ? classify(source) : TRACER_KIND_COUNT;
    if (kind == TRACER_KIND_COUNT)
        return false;
    *instruction = (struct instruction){
        .described =
            {
                .kind = (uint8_t)kind,
                .size = source->length,
                .counted =
                    process.settings.counter_count ? counted_events(&decoded, kind) & 0xf : 0,
                .borrowed = TRACER_RSP,
                .displacement = source->raw.imm[0].is_relative ? source->raw.imm[0].value.s : 0,
            },
        .encoding = describe(source, bytes),
        .uses_gs = uses_gs(source),
        .is_repeated = is_repeated(source),
        .has_inverse = !has_opcode(source, 0xe0, 0xe3),
        .always_faults =
            source->mnemonic == ZYDIS_MNEMONIC_UD2 || source->mnemonic == ZYDIS_MNEMONIC_HLT,
        .may_write_code = with_operands && may_write_code(&decoded),
    };
    if (instruction->may_write_code)
        instruction->encoding.store = describe_store(&decoded);
    return true;
}

size_t decode_ptwrite_size(const uint8_t *bytes)
{
    const uint8_t *at = bytes;
    bool has_rep = false;
    for (; *at == PREFIX_REP || *at == PREFIX_FS || *at == PREFIX_ADDRESS_SIZE; at++)
        has_rep |= *at == PREFIX_REP;
    at += (*at & 0xf0) == 0x40; /* REX */
    if (!has_rep || at[0] != 0x0f || at[1] != 0xae || (at[2] >> 3 & 7) != 4)
        return 0;
    unsigned mod = at[2] >> 6, base = at[2] & 7;
    at += 3;
    if (mod != 3 && base == TRACER_RSP)
        base = *at++ & 7; /* the SIB byte */
    at += mod == 1 ? 1 : mod == 2 || (mod == 0 && base == TRACER_RBP) ? 4 : 0;
    return (size_t)(at - bytes);
}

static uint64_t register_value(const struct tracer_context *context, ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    bool is_general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
    return is_general ? context->registers[whole - ZYDIS_REGISTER_RAX] : 0;
}

/* 0 for none, and for a gather or a scatter, whose addresses are in a vector register. */
static uint64_t address_of(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                           const struct tracer_context *context)
{
    if (!operand || operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
        return 0;
    const ZydisDecodedOperandMem *memory = &operand->mem;
    bool is_ip_relative = memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP;
    uint64_t address = is_ip_relative ? context->ip + decoded->instruction.length
                                      : register_value(context, memory->base);
    address += register_value(context, memory->index) * memory->scale;
    address += (uint64_t)memory->disp.value;
    if (decoded->instruction.address_width == 32)
        address = (uint32_t)address;

    bool is_push = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                   memory->base == ZYDIS_REGISTER_RSP &&
                   (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    uint64_t segment_base = 0;
    if (memory->segment == ZYDIS_REGISTER_FS)
        system_call(SYS_arch_prctl, ARCH_GET_FS, &segment_base);
    return segment_base + address - (is_push ? operand->size / 8U : 0);
}

static struct accesses describe_accesses(const struct decoded *decoded,
                                         const struct tracer_context *context)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const ZydisDecodedOperand *first = &decoded->operands[0];
    struct accesses accesses = {
        .load = address_of(decoded, find_access(decoded, ZYDIS_OPERAND_ACTION_MASK_READ), context),
        .store =
            address_of(decoded, find_access(decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE), context),
        .size = (uint8_t)(first->size / 8),
        .is_in_memory = first->type == ZYDIS_OPERAND_TYPE_MEMORY,
        .is_repeated = is_repeated(instruction),
        .repeats_while_equal = instruction->attributes & ZYDIS_ATTRIB_HAS_REPE,
        .repeats_while_unequal = instruction->attributes & ZYDIS_ATTRIB_HAS_REPNE,
    };
    accesses.first_operand = first->type == ZYDIS_OPERAND_TYPE_REGISTER
                                 ? register_value(context, first->reg.value)
                                 : accesses.load;
    return accesses;
}

struct accesses decode_accesses(const struct tracer_context *context, size_t size)
{
    struct decoded decoded;
    struct accesses accesses = {0};
    decode_begin();
    if (decode(pointer_to(context->ip), size, true, &decoded) && decoded.operand_count)
        accesses = describe_accesses(&decoded, context);
    decode_end();
    return accesses;
}
