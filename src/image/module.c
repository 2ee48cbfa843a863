/*
 * A kernel module outside kcore. As in perf, its offsets count from its .text section if it has a
 * symbol table, and otherwise from the start of the file, which may be a raw image.
 */
#include "image/elf_symbols.h"
#include "image/kernel_sources.h"

static struct error *open_module(const struct dso *dso, struct binary *binary)
{
    if (dso->path[0] == '[')
        return error_create("its file was not recorded; record with --kcore");
    if (strstr(basename(dso->path), ".ko."))
        return error_create("its file is compressed; record with --kcore");
    return dso_open_code(dso, binary);
}

static struct error *load_code(struct dso *dso)
{
    TRY(open_module(dso, &dso->code_file));
    if (!elf_has_symbols(&dso->code_file, SHT_SYMTAB))
        return dso_use_code_file(dso);
    struct section text = binary_section(&dso->code_file, ".text");
    dso->is_32_bit = gelf_getclass(dso->code_file.elf) == ELFCLASS32;
    return dso_add_code(dso, 0, code_bytes_skip(dso->code_file.bytes, text.header.sh_offset));
}

/* The file's symbols replace any that kallsyms gave. */
static bool load_symbols(struct dso *dso)
{
    struct binary *binary = &dso->symbol_files.full;
    error_destroy(open_module(dso, binary));
    if (!elf_has_symbols(binary, SHT_SYMTAB))
        return true;
    symbol_table_clear(&dso->symbols);

    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, binary, SHT_SYMTAB);
    for (const struct elf_symbol *symbol; (symbol = elf_symbol_next(&reader));) {
        uint64_t start = symbol->address - symbol->section.header.sh_addr;
        if (strcmp(symbol->section.name, ".text") == 0 &&
            !symbol_table_add(&dso->symbols,
                              (struct symbol){start, start + symbol->size, symbol->name},
                              symbol->binding))
            return false;
    }
    symbol_table_settle(&dso->symbols);
    return true;
}

static const char *name_of(const char *path, struct path *buffer)
{
    const char *name = module_short_name(path, buffer);
    return name ? name : basename(path);
}

struct dso *catalog_module(struct catalog *catalog, const char *path, const struct build_id *id)
{
    static const struct dso_source source = {load_code, load_symbols, .is_kernel = true,
                                             .home = HOME_MAPPED_FILE};
    struct path buffer;
    const char *short_name = name_of(path, &buffer);

    /* perf prints the path of a module that is in the table of build ids, else its short name. */
    const struct perf_build_id *recorded = catalog_recorded_id(catalog, short_name);
    if (recorded)
        return dso_intern(catalog, &source, recorded->path, id->size ? id : &recorded->id);
    struct dso *dso = dso_intern(catalog, &source, path, id);
    return dso && (dso->name = catalog_escape(catalog, short_name)) ? dso : NULL;
}

/* Returns the name's key, or the free one that it would take. */
static uint64_t key_of(const struct map *index, const char *short_name)
{
    uint64_t key = hash_bytes(short_name, strlen(short_name));
    struct path buffer;
    for (const struct kernel_region *other;
         (other = map_get(index, key)) &&
         strcmp(name_of(other->dso->path, &buffer), short_name) != 0;)
        key++;
    return key;
}

bool modules_index(const struct kernel_facts *facts, struct map *index)
{
    for (size_t i = 0; i < facts->modules.count; i++) {
        struct kernel_region *module = &facts->modules.items[i];
        struct path buffer;
        if (!map_put(index, key_of(index, name_of(module->dso->path, &buffer)), module))
            return false;
    }
    return true;
}

const struct kernel_region *modules_find(const struct map *index, const char *short_name)
{
    return map_get(index, key_of(index, short_name));
}
