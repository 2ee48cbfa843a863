#include "image/insn.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "base/macros.h"

enum {
    PREFIX_REX_W = 0x48,
    PREFIX_REX2 = 0xd5,
    PREFIX_VEX3 = 0xc4,
    PREFIX_VEX2 = 0xc5,
    PREFIX_EVEX = 0x62,
    REX2_MAP_1 = 0x80,
    REX2_W = 0x08,
    OPCODE_ESCAPE = 0x0f,
    OPCODE_MOV = 0x8b, /* ModRM operands and no immediate */
    OPCODE_JMPABS = 0xa1,
    JMPABS_SIZE = 11,
    MAP_WITH_IMM8 = 3,
    MAP_PROMOTED_LEGACY = 4,
    TEXT_MAX_SIZE = 256,
};

static enum insn_kind classify_call_or_jump(const ZydisDecodedInstruction *decoded, bool is_call)
{
    /* 9A and EA hold a far pointer; FF /3 and FF /5 load one. */
    bool through_operand = decoded->opcode == 0xff;
    if (through_operand ? decoded->raw.modrm.reg & 1 : !decoded->raw.imm[0].is_relative)
        return is_call ? INSN_FAR_CALL : INSN_FAR_JUMP;
    if (through_operand)
        return is_call ? INSN_INDIRECT_CALL : INSN_INDIRECT_JUMP;
    if (!is_call)
        return INSN_JUMP;
    return decoded->raw.imm[0].value.s ? INSN_CALL : INSN_CALL_NEXT;
}

static enum insn_kind classify(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return classify_call_or_jump(decoded, true);
    case ZYDIS_MNEMONIC_JMP:
        return classify_call_or_jump(decoded, false);
    case ZYDIS_MNEMONIC_RET:
        return decoded->opcode >= 0xca ? INSN_FAR_RETURN : INSN_RETURN;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_INTO:
        return INSN_INTERRUPT;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
        return INSN_INTERRUPT_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
        return INSN_SYSCALL;
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_SYSEXIT:
        return INSN_SYSRET;
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return INSN_VM_ENTRY;
    case ZYDIS_MNEMONIC_MOV:
        return decoded->opcode == 0x22 && decoded->raw.modrm.reg == 3 ? INSN_WRITE_CR3 : INSN_OTHER;
    case ZYDIS_MNEMONIC_XBEGIN: /* its target is reached only by an abort */
        return INSN_OTHER;
    default:
        return decoded->raw.imm[0].is_relative ? INSN_CONDITIONAL : INSN_OTHER;
    }
}

static void init_decoder(enum exec_mode mode, ZydisDecoder *decoder)
{
    static const struct {
        ZydisMachineMode machine;
        ZydisStackWidth stack;
    } modes[] = {
        [EXEC_MODE_16] = {ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16},
        [EXEC_MODE_32] = {ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32},
        [EXEC_MODE_64] = {ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64},
    };
    ZydisDecoderInit(decoder, modes[mode].machine, modes[mode].stack);
    ZydisDecoderEnableMode(decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
}

/* Returns how many bytes settle an instruction's size and kind. Only some encodings allow that. */
static uint8_t form_size(const ZydisDecodedInstruction *decoded)
{
    if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return 0;
    if (decoded->raw.disp.size)
        return decoded->raw.disp.offset;
    return decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
}

static bool decode_known(struct code_bytes code, enum exec_mode mode, struct insn *insn)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    init_decoder(mode, &decoder);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &decoded)))
        return false;

    *insn = (struct insn){
        .kind = classify(&decoded), .size = decoded.length, .form_size = form_size(&decoded)};
    if (insn_is_branch(insn->kind) && !insn_is_indirect(insn->kind))
        insn->displacement = (int32_t)decoded.raw.imm[0].value.s;
    return true;
}

/* Decodes the instruction with its first `replaced` bytes swapped for an older equivalent. */
static bool decode_as(struct code_bytes code, size_t replaced, const uint8_t *head,
                      size_t head_size, struct insn *insn)
{
    if (code.size < replaced)
        return false;
    uint8_t bytes[2 * INSN_MAX_SIZE];
    size_t tail_size = MIN(code.size - replaced, (size_t)INSN_MAX_SIZE);
    memcpy(bytes, head, head_size);
    memcpy(bytes + head_size, code.data + replaced, tail_size);
    if (!decode_known((struct code_bytes){bytes, head_size + tail_size}, EXEC_MODE_64, insn))
        return false;
    insn->size = (uint8_t)(insn->size + replaced - head_size);
    insn->form_size = 0;
    return true;
}

/* REX2 stands for a REX prefix and, with its top bit, the escape byte. */
static bool decode_rex2(struct code_bytes code, size_t prefixes, struct insn *insn)
{
    uint8_t payload = code.data[prefixes + 1];
    if (!(payload & (REX2_MAP_1 | REX2_W)) && code.data[prefixes + 2] == OPCODE_JMPABS) {
        *insn = (struct insn){INSN_INDIRECT_JUMP, .size = (uint8_t)(prefixes + JMPABS_SIZE)};
        return true;
    }

    uint8_t head[INSN_MAX_SIZE];
    size_t size = prefixes;
    memcpy(head, code.data, prefixes);
    if (payload & REX2_W)
        head[size++] = PREFIX_REX_W;
    if (payload & REX2_MAP_1)
        head[size++] = OPCODE_ESCAPE;
    return decode_as(code, prefixes + 2, head, size, insn);
}

/* Returns the size of the immediate of an integer instruction that APX encodes with EVEX. */
static unsigned promoted_immediate_size(const uint8_t *evex)
{
    bool is_16_bit = (evex[2] & 0x83) == 0x01;
    bool is_test = (evex[5] >> 3 & 7) < 2;
    switch (evex[4]) {
    case 0x24:
    case 0x2c:
    case 0x6b:
    case 0x80:
    case 0x83:
    case 0xc0:
    case 0xc1:
        return 1;
    case 0x69:
    case 0x81:
        return is_16_bit ? 2 : 4;
    case 0xf6:
        return is_test;
    case 0xf7:
        return !is_test ? 0 : is_16_bit ? 2 : 4;
    default:
        return 0;
    }
}

/* No VEX or EVEX instruction branches, and the opcode map settles its size. */
static bool decode_vector(struct code_bytes code, size_t prefixes, struct insn *insn)
{
    const uint8_t *prefix = code.data + prefixes;
    size_t opcode_end = prefixes + (prefix[0] == PREFIX_EVEX   ? 5
                                    : prefix[0] == PREFIX_VEX3 ? 4
                                                               : 3);
    unsigned map = prefix[0] == PREFIX_VEX2 ? 1 : prefix[1] & 7U;
    if (!decode_as(code, opcode_end, (const uint8_t[]){OPCODE_MOV}, 1, insn))
        return false;

    unsigned immediate = map == MAP_WITH_IMM8;
    if (map == MAP_PROMOTED_LEGACY && prefix[0] == PREFIX_EVEX)
        immediate = promoted_immediate_size(prefix);
    insn->size = (uint8_t)(insn->size + immediate);
    return true;
}

/* Decodes the 64-bit encodings that are newer than Zydis 4.0. */
static bool decode_newer(struct code_bytes code, struct insn *insn)
{
    static const char legacy_prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
    size_t limit = MIN(code.size, (size_t)INSN_MAX_SIZE);
    size_t prefixes = 0;
    while (prefixes < limit && code.data[prefixes] && strchr(legacy_prefixes, code.data[prefixes]))
        prefixes++;
    if (prefixes + 3 > limit)
        return false;

    uint8_t first = code.data[prefixes];
    bool is_vector = first == PREFIX_VEX2 || first == PREFIX_VEX3 || first == PREFIX_EVEX;
    bool decoded = first == PREFIX_REX2 ? decode_rex2(code, prefixes, insn)
                                        : is_vector && decode_vector(code, prefixes, insn);
    return decoded && insn->size <= limit;
}

/* ERETS and ERETU are CLAC with an F2 or F3 prefix. */
static bool is_fred_return(struct code_bytes code)
{
    return code.size >= 4 && (code.data[0] | 1) == 0xf3 &&
           memcmp(code.data + 1, "\x0f\x01\xca", 3) == 0;
}

bool insn_decode(struct code_bytes code, enum exec_mode mode, struct insn *insn)
{
    if (is_fred_return(code)) {
        *insn = (struct insn){INSN_INTERRUPT_RETURN, .size = 4};
        return true;
    }
    return code.size > 0 &&
           (decode_known(code, mode, insn) || (mode == EXEC_MODE_64 && decode_newer(code, insn)));
}

static bool format_known(struct code_bytes code, enum exec_mode mode, uint64_t address,
                         struct text *out)
{
    /* These follow objdump: lower case, no leading zeros, and %rip where the code has it. */
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } style[] = {
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    init_decoder(mode, &decoder);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded, operands)))
        return false;

    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    for (size_t i = 0; i < ARRAY_SIZE(style); i++)
        ZydisFormatterSetProperty(&formatter, style[i].property, style[i].value);
    char text[TEXT_MAX_SIZE];
    if (!ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &decoded, operands,
                                                      decoded.operand_count_visible, text,
                                                      sizeof(text), address, NULL)))
        return false;

    /* Zydis 4.0 leaves out the star that tells an indirect branch from a direct one. */
    const char *space = strrchr(text, ' ');
    bool is_jump =
        decoded.mnemonic == ZYDIS_MNEMONIC_CALL || decoded.mnemonic == ZYDIS_MNEMONIC_JMP;
    if (is_jump && decoded.opcode == 0xff && space && space[1] != '*')
        text_printf(out, "%.*s *%s", (int)(space - text), text, space + 1);
    else
        text_add_string(out, text);
    return true;
}

void insn_disassemble(struct code_bytes code, enum exec_mode mode, uint64_t address,
                      struct text *out)
{
    if (!is_fred_return(code) && format_known(code, mode, address, out))
        return;
    for (size_t i = 0; i < code.size; i++)
        text_printf(out, "%s0x%02x", i ? ", " : ".byte ", code.data[i]);
}

uint64_t insn_loaded_address(struct code_bytes code, uint64_t address)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &insn, operands)))
        return 0;
    const ZydisDecodedOperand *source = &operands[1];
    if (insn.mnemonic == ZYDIS_MNEMONIC_MOV && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return source->imm.value.u;
    ZyanU64 loaded;
    bool is_constant = insn.mnemonic == ZYDIS_MNEMONIC_LEA &&
                       ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&insn, source, address, &loaded));
    return is_constant ? loaded : 0;
}
