/*
 * Names the slots of a PLT by what they do, since linkers lay them out in many ways. A slot jumps
 * through an entry of the GOT, or pushes the number of a relocation for the lazy resolver.
 */
#include "base/cursor.h"
#include "image/elf_symbols.h"
#include "image/insn.h"
#include "image/routine_table.h"

enum {
    SHORT_SLOT = 8,
    LONG_SLOT = 16,
    OPCODE_PUSH = 0x68,
    OPCODE_INDIRECT = 0xff,
    MODRM_JUMP_DIRECT = 0x25, /* jmp *disp32(%rip), or *address in 32-bit code */
    MODRM_JUMP_EBX = 0xa3,    /* jmp *disp32(%ebx), where %ebx holds the GOT's address */
};

struct target {
    const char *name;
    uint64_t resolver; /* an address, for an IFUNC */
};

struct plt_reader {
    const struct binary *binary;
    bool is_32_bit;
    uint64_t got;
    struct load_segments segments;
    struct map by_entry; /* targets by the address of their entry in the GOT */
    struct map by_push;  /* and by the operand that stands for their relocation */
    struct arena arena;
};

/* Returns false for a relocation that no slot can use. */
static bool find_target(const struct plt_reader *reader, const struct elf_symbol_reader *symbols,
                        const GElf_Rela *relocation, struct target *target)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info);
    if (type == (reader->is_32_bit ? R_386_IRELATIVE : R_X86_64_IRELATIVE)) {
        *target = (struct target){.resolver = (uint64_t)relocation->r_addend};
        return true;
    }
    /* These two have the same numbers on i386. */
    GElf_Sym symbol;
    if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
        !gelf_getsym(symbols->symbols, (int)GELF_R_SYM(relocation->r_info), &symbol))
        return false;
    *target = (struct target){.name = string_table_at(symbols->names, symbol.st_name)};
    return true;
}

static bool index_relocations(struct plt_reader *reader, const char *section_name, bool is_lazy)
{
    const struct binary *binary = reader->binary;
    struct elf_symbol_reader symbols = elf_symbol_reader_over(binary, binary, SHT_DYNSYM);
    Elf_Data *data = elf_getdata(binary_section(binary, section_name).handle, NULL);
    GElf_Rela relocation;
    for (int i = 0; data && elf_read_relocation(data, i, &relocation); i++) {
        struct target target;
        if (!find_target(reader, &symbols, &relocation, &target))
            continue;
        struct target *copy = arena_copy(&reader->arena, &target, sizeof(target));
        uint64_t operand = (uint64_t)i * (reader->is_32_bit ? sizeof(Elf32_Rel) : 1);
        if (!copy || !map_put(&reader->by_entry, relocation.r_offset, copy) ||
            (is_lazy && !map_put(&reader->by_push, operand, copy)))
            return false;
    }
    return true;
}

static const struct target *follow_jump(const struct plt_reader *reader, const uint8_t *end,
                                        uint64_t next_address)
{
    uint64_t operand = (uint64_t)(int32_t)load_le(end - 4, 4);
    if (end[-6] != OPCODE_INDIRECT)
        return NULL;
    if (!reader->is_32_bit)
        return end[-5] == MODRM_JUMP_DIRECT ? map_get(&reader->by_entry, next_address + operand)
                                            : NULL;
    return map_get(&reader->by_entry,
                   (uint32_t)(operand + (end[-5] == MODRM_JUMP_EBX ? reader->got : 0)));
}

static const struct target *read_slot(const struct plt_reader *reader, struct code_bytes code,
                                      uint64_t address)
{
    enum exec_mode mode = reader->is_32_bit ? EXEC_MODE_32 : EXEC_MODE_64;
    for (struct insn insn; code.size && insn_decode(code, mode, &insn);
         code = code_bytes_skip(code, insn.size)) {
        address += insn.size;
        if (insn.kind == INSN_INDIRECT_JUMP && insn.size >= 6)
            return follow_jump(reader, code.data + insn.size, address);
        if (code.data[0] == OPCODE_PUSH && insn.size == 5)
            return map_get(&reader->by_push, load_le(code.data + 1, 4));
    }
    return NULL;
}

/* sh_entsize is often 0 or wrong. A short slot is a jump and two bytes of padding. */
static size_t slot_size(struct code_bytes code)
{
    bool begins_with_jump = code.size >= SHORT_SLOT && code.data[0] == OPCODE_INDIRECT;
    return begins_with_jump && load_le(code.data + 6, 2) == 0x9066 ? SHORT_SLOT : LONG_SLOT;
}

static bool claim_section(const struct plt_reader *reader, const char *name, claim_list *claims)
{
    struct section section = binary_section(reader->binary, name);
    struct code_bytes code = binary_section_bytes(reader->binary, &section);
    size_t size = slot_size(code);
    for (size_t at = 0; at < code.size; at += size) {
        struct code_bytes slot = {code.data + at, MIN(size, code.size - at)};
        const struct target *target = read_slot(reader, slot, section.header.sh_addr + at);
        uint64_t start = section.header.sh_offset + at;
        struct claim claim = {.start = start, .end = start + slot.size, .kind = CLAIM_STUB};
        if (target && target->resolver)
            load_segments_find(&reader->segments, target->resolver, &claim.related);
        claim.name = target ? target->name : NULL;
        if (!vec_push(claims, claim))
            return false;
    }
    return true;
}

bool claim_stubs(const struct binary *binary, claim_list *claims)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.bnd", ".plt.got", ".iplt"};
    struct section got = binary_section(binary, ".got.plt");
    struct plt_reader reader = {
        .binary = binary,
        .is_32_bit = gelf_getclass(binary->elf) == ELFCLASS32,
        .got = (got.handle ? got : binary_section(binary, ".got")).header.sh_addr,
    };
    load_segments_read(binary, &reader.segments);
    bool ok = index_relocations(&reader, reader.is_32_bit ? ".rel.plt" : ".rela.plt", true) &&
              index_relocations(&reader, reader.is_32_bit ? ".rel.dyn" : ".rela.dyn", false) &&
              index_relocations(&reader, ".rela.iplt", false);
    for (size_t i = 0; ok && i < ARRAY_SIZE(sections); i++)
        ok = claim_section(&reader, sections[i], claims);
    map_deinit(&reader.by_entry);
    map_deinit(&reader.by_push);
    arena_deinit(&reader.arena);
    return ok;
}
