#include "image/kernel_image.h"

#include <ctype.h>

#include "base/file.h"
#include "base/order.h"
#include "image/kernel_sources.h"

struct kallsyms {
    const struct kernel_load *load;
    const char *path;
    struct symbol_table all; /* a module's names still end in "\t[MODULE]" */
    uint64_t reference_address;
};

bool kallsyms_parse_line(const char *text, struct kallsyms_line *line)
{
    char *next;
    uint64_t address = strtoull(text, &next, 16);
    if (next[0] != ' ' || !next[1] || next[2] != ' ')
        return false;
    *line = (struct kallsyms_line){address, next[1], next + 3};
    return true;
}

static enum symbol_binding binding_of(char type)
{
    if (type == 'W')
        return BINDING_WEAK;
    return isupper((unsigned char)type) ? BINDING_GLOBAL : BINDING_LOCAL;
}

static struct error *parse(struct kallsyms *kallsyms, struct text *contents)
{
    const char *reference = kallsyms->load->facts->reference;
    size_t position = 0;
    for (const char *text; (text = lines_next(contents, &position));) {
        struct kallsyms_line line;
        if (!kallsyms_parse_line(text, &line))
            continue;
        if (reference && !kallsyms->reference_address && strchr("TtWwA", line.type) &&
            strcmp(line.name, reference) == 0)
            kallsyms->reference_address = line.address;

        struct symbol symbol = {line.address, line.address, line.name};
        if (strchr("TtWwDdBb", line.type) && line.name[0] != '$' &&
            !symbol_table_add(&kallsyms->all, symbol, binding_of(line.type)))
            return error_no_memory();
    }
    return NULL;
}

static bool is_in_module(const struct symbol_entry *entry)
{
    return strchr(entry->symbol.name, '[') != NULL;
}

/* The kernel's last symbol must not extend over the gap before the modules. */
static void settle(struct symbol_table *table)
{
    for (struct symbol_entry *entry = symbol_table_next(table, NULL), *next; entry; entry = next) {
        next = symbol_table_next(table, entry);
        if (next && is_in_module(entry) != is_in_module(next))
            entry->symbol.end = symbol_guess_end(entry->symbol.start);
    }
    symbol_table_settle(table);
}

/* Cuts the module off the name and returns it, or NULL. The name lies in our own buffer. */
static const char *split_module(struct symbol_entry *entry)
{
    char *tab = strchr(entry->symbol.name, '\t');
    if (tab)
        *tab++ = '\0';
    return tab;
}

/* With kcore, the modules are part of the kernel's dso, and no symbol leaves its region. */
static struct error *share_out_by_region(struct kallsyms *kallsyms)
{
    const struct kernel_image *image = kallsyms->load->image;
    const struct kernel_region *regions = image->regions.items;
    for (struct symbol_entry *entry = NULL; (entry = symbol_table_next(&kallsyms->all, entry));) {
        split_module(entry);
        struct symbol symbol = entry->symbol;
        size_t after = PARTITION_POINT(i, image->regions.count, regions[i].start <= symbol.start);
        if (!after || symbol.start >= regions[after - 1].end)
            continue;
        symbol.end = MIN(symbol.end, regions[after - 1].end);
        TRY_ALLOC(symbol_table_add(&image->dso->symbols, symbol, entry->binding));
    }
    return NULL;
}

static bool share_out_by_module(struct kallsyms *kallsyms, const struct map *modules)
{
    const struct kernel_facts *facts = kallsyms->load->facts;
    for (struct symbol_entry *entry = NULL; (entry = symbol_table_next(&kallsyms->all, entry));) {
        const char *module_name = split_module(entry);
        const struct kernel_region *module =
            module_name ? modules_find(modules, module_name) : NULL;
        if (module_name ? !module : strcmp(entry->symbol.name, ENTRY_TRAMPOLINE_NAME) == 0)
            continue;

        /* The file may be from another boot, which put the kernel elsewhere. */
        uint64_t base =
            module ? module->start : kallsyms->reference_address - facts->reference_address;
        struct dso *dso = module ? module->dso : kallsyms->load->image->dso;
        struct symbol symbol = {entry->symbol.start - base, entry->symbol.end - base,
                                entry->symbol.name};
        if (!symbol_table_add(&dso->symbols, symbol, entry->binding))
            return false;
    }
    return true;
}

/* Without kcore, the kernel reaches from its first symbol to its last. */
static struct error *use_without_kcore(struct kallsyms *kallsyms)
{
    struct map modules = {0};
    bool ok =
        modules_index(kallsyms->load->facts, &modules) && share_out_by_module(kallsyms, &modules);
    map_deinit(&modules);
    TRY_ALLOC(ok);

    struct dso *dso = kallsyms->load->image->dso;
    if (!dso->symbols.entries.count)
        return NULL;
    return kernel_image_add(kallsyms->load->image,
                            (struct kernel_region){dso->symbols.entries.items[0].symbol.start,
                                                   vec_last(&dso->symbols.entries)->symbol.end,
                                                   dso});
}

static struct error *load_kcore_beside(struct kallsyms *kallsyms)
{
    const char *slash = strrchr(kallsyms->path, '/');
    if (strcmp(slash ? slash + 1 : kallsyms->path, "kallsyms") != 0)
        return error_create("%s has names only", kallsyms->path);
    if (kallsyms->reference_address != kallsyms->load->facts->reference_address)
        return error_create("%s is from another boot", kallsyms->path);

    struct path folder;
    path_format(&folder, "%.*s", slash ? (int)(slash - kallsyms->path) : 1,
                slash ? kallsyms->path : ".");
    return kcore_load(kallsyms->load, folder.text, &kallsyms->all);
}

static struct error *load_all(struct kallsyms *kallsyms, bool needs_kcore)
{
    struct kernel_image *image = kallsyms->load->image;
    const char *reference = kallsyms->load->facts->reference;
    TRY(dso_read_symbol_text(image->dso, BUNDLE_KALLSYMS, kallsyms->path));
    TRY(parse(kallsyms, &image->dso->symbol_text));
    /* The kernel shows zeros to a user who may not see its addresses. */
    if (!kallsyms->all.entries.count || !vec_last(&kallsyms->all.entries)->symbol.start)
        return error_create("%s has no symbols with addresses", kallsyms->path);
    if (reference && !kallsyms->reference_address)
        return error_create("%s lacks the symbol %s", kallsyms->path, reference);
    settle(&kallsyms->all);

    struct error *no_kcore = load_kcore_beside(kallsyms);
    if (!no_kcore)
        return share_out_by_region(kallsyms);
    if (needs_kcore)
        return no_kcore;
    image->regions.count = 0;
    image->dso->missing = no_kcore;
    return use_without_kcore(kallsyms);
}

struct error *kallsyms_load(const struct kernel_load *load, const char *path, bool needs_kcore)
{
    struct kallsyms kallsyms = {.load = load, .path = path};
    symbol_table_init(&kallsyms.all, false);
    struct error *error = load_all(&kallsyms, needs_kcore);
    symbol_table_clear(&kallsyms.all);
    return error;
}
