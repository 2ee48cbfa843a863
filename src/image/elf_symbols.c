#include "image/elf_symbols.h"

static struct section find_table(const struct binary *binary, unsigned type)
{
    struct section table = binary_section(binary, type == SHT_SYMTAB ? ".symtab" : ".dynsym");
    return table.header.sh_type == type ? table : (struct section){0};
}

bool elf_has_symbols(const struct binary *binary, unsigned type)
{
    return find_table(binary, type).handle != NULL;
}

struct elf_symbol_reader elf_symbol_reader_over(const struct binary *binary,
                                                const struct binary *runtime, unsigned type)
{
    struct section table = find_table(binary, type);
    return (struct elf_symbol_reader){
        .binary = binary,
        .runtime = runtime,
        .symbols = elf_getdata(table.handle, NULL),
        .names = binary_strings(binary, table.header.sh_link),
    };
}

static bool is_wanted_type(const GElf_Sym *symbol)
{
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
    case STT_OBJECT:
        return true;
    case STT_NOTYPE:
        return GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT ||
               GELF_ST_VISIBILITY(symbol->st_other) == STV_PROTECTED;
    default:
        return false;
    }
}

static enum symbol_binding binding_of(const GElf_Sym *symbol)
{
    if (GELF_ST_BIND(symbol->st_info) == STB_WEAK)
        return BINDING_WEAK;
    return GELF_ST_BIND(symbol->st_info) == STB_GLOBAL ? BINDING_GLOBAL : BINDING_LOCAL;
}

/* A section that is not loaded counts as none. */
static struct section loaded_section(const struct elf_symbol_reader *reader, size_t index)
{
    struct section section = binary_section_at(reader->binary, index);
    if (!(section.header.sh_flags & SHF_ALLOC))
        return (struct section){0};
    return section.header.sh_type == SHT_NOBITS ? binary_section_at(reader->runtime, index)
                                                : section;
}

const struct elf_symbol *elf_symbol_next(struct elf_symbol_reader *reader)
{
    struct elf_symbol *symbol = &reader->symbol;
    for (GElf_Sym raw; gelf_getsym(reader->symbols, reader->next++, &raw);) {
        symbol->name = string_table_at(reader->names, raw.st_name);
        if (!raw.st_name || !symbol->name || !is_wanted_type(&raw) || raw.st_shndx == SHN_UNDEF ||
            raw.st_shndx >= SHN_LORESERVE)
            continue;

        if (raw.st_shndx != symbol->section_index)
            symbol->section = loaded_section(reader, raw.st_shndx);
        symbol->section_index = raw.st_shndx;
        if (!symbol->section.handle)
            continue;
        bool is_label = GELF_ST_TYPE(raw.st_info) == STT_NOTYPE;
        if (is_label && !strstr(symbol->section.name, "text") &&
            !strstr(symbol->section.name, "data"))
            continue;

        symbol->address = raw.st_value;
        symbol->size = raw.st_size;
        symbol->binding = binding_of(&raw);
        symbol->is_ifunc = GELF_ST_TYPE(raw.st_info) == STT_GNU_IFUNC;
        return symbol;
    }
    return NULL;
}

uint64_t elf_symbol_address(const struct binary *binary, const char *name)
{
    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, binary, SHT_SYMTAB);
    for (GElf_Sym raw; gelf_getsym(reader.symbols, reader.next++, &raw);) {
        const char *candidate = string_table_at(reader.names, raw.st_name);
        if (candidate && strcmp(candidate, name) == 0)
            return raw.st_value;
    }
    return 0;
}

void load_segments_read(const struct binary *binary, struct load_segments *segments)
{
    segments->count = 0;
    for (int i = 0; segments->count < MAX_LOAD_SEGMENTS &&
                    gelf_getphdr(binary->elf, i, &segments->items[segments->count]);
         i++)
        segments->count += segments->items[segments->count].p_type == PT_LOAD;
}

bool load_segments_find(const struct load_segments *segments, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < segments->count; i++) {
        const GElf_Phdr *segment = &segments->items[i];
        if (address - segment->p_vaddr < MAX(segment->p_memsz, segment->p_filesz)) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return true;
        }
    }
    return false;
}

uint64_t load_segments_address(const struct load_segments *segments, uint64_t offset)
{
    /* Segments can share a page of the file. An offset outside all of them goes with the code. */
    const GElf_Phdr *best = NULL;
    for (const GElf_Phdr *segment = segments->items; segment < segments->items + segments->count;
         segment++) {
        bool holds_it = offset - segment->p_offset < segment->p_filesz;
        bool is_code = segment->p_flags & PF_X;
        if (holds_it || (!best && is_code))
            best = segment;
        if (holds_it && is_code)
            break;
    }
    return best ? offset - best->p_offset + best->p_vaddr : offset;
}

uint64_t elf_symbol_offset(const struct load_segments *segments, const struct elf_symbol *symbol)
{
    uint64_t offset;
    if (load_segments_find(segments, symbol->address, &offset))
        return offset;
    return symbol->address - symbol->section.header.sh_addr + symbol->section.header.sh_offset;
}

static bool add_table(const struct binary *binary, const struct binary *runtime, unsigned type,
                      struct symbol_table *table)
{
    struct load_segments segments;
    load_segments_read(runtime, &segments);

    size_t count_before = table->entries.count;
    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, runtime, type);
    for (const struct elf_symbol *symbol; (symbol = elf_symbol_next(&reader));) {
        uint64_t start = elf_symbol_offset(&segments, symbol);
        if (!symbol_table_add(table, (struct symbol){start, start + symbol->size, symbol->name},
                              symbol->binding))
            return false;
    }
    if (table->entries.count > count_before)
        symbol_table_settle(table);
    return true;
}

bool elf_read_relocation(Elf_Data *relocations, int index, GElf_Rela *relocation)
{
    if (relocations->d_type == ELF_T_RELA)
        return gelf_getrela(relocations, index, relocation) != NULL;
    GElf_Rel plain;
    if (!gelf_getrel(relocations, index, &plain))
        return false;
    *relocation = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
    return true;
}

/*
 * perf gives slot N + 1 of .plt the name of relocation N. That is "@plt" alone for an IFUNC, and
 * it leaves .plt.sec and .plt.got without names.
 */
static bool add_plt(const struct binary *runtime, struct symbol_table *table)
{
    struct section plt = binary_section(runtime, ".plt");
    struct section dynamic = find_table(runtime, SHT_DYNSYM);
    struct section section = binary_section(runtime, ".rela.plt");
    if (!section.handle)
        section = binary_section(runtime, ".rel.plt");
    Elf_Data *relocations = elf_getdata(section.handle, NULL);
    if (!plt.handle || !dynamic.handle || !relocations ||
        section.header.sh_link != elf_ndxscn(dynamic.handle))
        return true;

    struct elf_symbol_reader targets = elf_symbol_reader_over(runtime, runtime, SHT_DYNSYM);
    uint64_t slot_size = plt.header.sh_entsize;
    GElf_Rela relocation;
    for (int i = 0; elf_read_relocation(relocations, i, &relocation); i++) {
        GElf_Sym raw;
        const char *name = gelf_getsym(targets.symbols, (int)GELF_R_SYM(relocation.r_info), &raw)
                               ? string_table_at(targets.names, raw.st_name)
                               : NULL;
        uint64_t start = plt.header.sh_offset + ((uint64_t)i + 1) * slot_size;
        if (name && !symbol_table_add_plt(table, (struct symbol){start, start + slot_size, name}))
            return false;
    }
    return true;
}

bool elf_load_program_symbols(const struct binary *binary, const struct binary *runtime,
                              struct symbol_table *table)
{
    if (!add_table(binary, runtime, SHT_SYMTAB, table) ||
        !add_table(binary, runtime, SHT_DYNSYM, table))
        return false;
    /* perf names the PLT only of a binary that has some other symbol. */
    return !table->entries.count || add_plt(runtime, table);
}
