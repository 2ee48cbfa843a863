#include "image/elf_symbols.h"

#include "base/order.h"

/* The last function at an address wins, so the largest, and of those the earliest, sorts last. */
static int compare_functions(const void *first, const void *second)
{
    const struct filed_function *a = first, *b = second;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->size != b->size ? COMPARE(a->size, b->size) : COMPARE(b->index, a->index);
}

static bool may_be_function(const GElf_Sym *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    bool is_marker = type == STT_NOTYPE && !symbol->st_size &&
                     GELF_ST_BIND(symbol->st_info) == STB_LOCAL &&
                     GELF_ST_VISIBILITY(symbol->st_other) == STV_HIDDEN;
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) && !is_marker &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE;
}

/* A file symbol heads the local symbols of its file. The global ones follow those of all files. */
static void load_functions(const struct binary *binary, struct file_symbols *index)
{
    unsigned type = elf_has_symbols(binary, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM;
    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, binary, type);
    const char *file = UNKNOWN_SOURCE_FILE;
    bool has_several_files = false;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(reader.symbols, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE) {
            file = string_table_at(reader.names, symbol.st_name);
            has_several_files |= i > 1;
        }
        if (!may_be_function(&symbol))
            continue;
        GElf_Shdr section = binary_section_at(binary, symbol.st_shndx).header;
        bool is_in_file = GELF_ST_BIND(symbol.st_info) == STB_LOCAL || !has_several_files;
        struct filed_function function = {symbol.st_value, symbol.st_size,
                                          section.sh_addr + section.sh_size, i,
                                          is_in_file ? file : UNKNOWN_SOURCE_FILE};
        if (function.start < function.section_end && !vec_push(&index->functions, function))
            break;
    }
    vec_sort(&index->functions, compare_functions);
    index->is_loaded = true;
}

const char *file_symbols_find(struct file_symbols *index, const struct binary *binary,
                              uint64_t address)
{
    if (!index->is_loaded)
        load_functions(binary, index);
    const struct filed_function *functions = index->functions.items;
    size_t after = PARTITION_POINT(i, index->functions.count, functions[i].start <= address);
    return after && address < functions[after - 1].section_end ? functions[after - 1].file : NULL;
}

void file_symbols_deinit(struct file_symbols *index)
{
    vec_deinit(&index->functions);
}
