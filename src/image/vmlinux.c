/* As in perf, the kernel's dso is .text, and each other section with a symbol is a dso too. */
#include "image/elf_symbols.h"
#include "image/kernel_sources.h"

struct vmlinux {
    const struct kernel_load *load;
    const struct binary *binary;
    uint64_t relocation;
    struct map section_dsos; /* by index */
};

static struct error *add_section(struct vmlinux *vmlinux, const struct elf_symbol *first_symbol)
{
    const struct kernel_load *load = vmlinux->load;
    const struct section *section = &first_symbol->section;
    struct dso *dso = load->image->dso;
    if (strcmp(section->name, ".text") != 0 || dso->segments.count) {
        struct path name;
        const char *prefix = strstr(dso->path, "vmlinux") ? "[kernel.vmlinux]" : KERNEL_NAME;
        dso = kernel_dso_create(load->catalog, path_format(&name, "%s%s", prefix, section->name));
    }
    TRY_ALLOC(dso && map_put(&vmlinux->section_dsos, first_symbol->section_index, dso));

    uint64_t start = section->header.sh_addr + vmlinux->relocation;
    dso->is_32_bit = gelf_getclass(vmlinux->binary->elf) == ELFCLASS32;
    TRY(dso_add_code(dso, start, binary_section_bytes(vmlinux->binary, section)));
    return kernel_image_add(load->image,
                            (struct kernel_region){start, start + section->header.sh_size, dso});
}

static struct error *add_symbols(struct vmlinux *vmlinux)
{
    struct elf_symbol_reader reader =
        elf_symbol_reader_over(vmlinux->binary, vmlinux->binary, SHT_SYMTAB);
    for (const struct elf_symbol *symbol; (symbol = elf_symbol_next(&reader));) {
        if (!map_get(&vmlinux->section_dsos, symbol->section_index))
            TRY(add_section(vmlinux, symbol));
        struct dso *dso = map_get(&vmlinux->section_dsos, symbol->section_index);
        uint64_t start = symbol->address + vmlinux->relocation;
        TRY_ALLOC(symbol_table_add(&dso->symbols,
                                   (struct symbol){start, start + symbol->size, symbol->name},
                                   symbol->binding));
    }
    return NULL;
}

struct error *vmlinux_load(const struct kernel_load *load, const char *path)
{
    const struct kernel_facts *facts = load->facts;
    struct dso *dso = load->image->dso;
    TRY(bundled_open(dso->bundle, BUNDLE_VMLINUX, path, &facts->id, &dso->code_file));

    struct vmlinux vmlinux = {.load = load, .binary = &dso->code_file};
    uint64_t linked = facts->reference ? elf_symbol_address(vmlinux.binary, facts->reference) : 0;
    if (linked)
        vmlinux.relocation = facts->reference_address - linked;
    struct error *error = add_symbols(&vmlinux);
    map_deinit(&vmlinux.section_dsos);
    if (error)
        return error;
    if (!load->image->regions.count)
        return error_create("%s is not an ELF file with a symbol table", path);

    dso->link_distance = -vmlinux.relocation;
    TRY(dso_set_long_name(load->catalog, dso, path));
    /* perf leaves the other sections' symbols as they are. */
    symbol_table_settle(&dso->symbols);
    if (!dso->segments.count)
        dso->missing = error_create("%s has symbols only", path);
    return NULL;
}
