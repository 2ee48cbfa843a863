#include "record/functions.h"

#include <errno.h>

#include "base/file.h"
#include "base/order.h"
#include "base/suggest.h"
#include "image/elf_symbols.h"
#include "image/kernel_image.h"
#include "image/search.h"
#include "image/symbol_table.h"

static struct error *add(struct function_list *list, struct function function)
{
    /* A full symbol table spells a versioned name as NAME@VERSION. */
    function.name = arena_strndup(&list->names, function.name, strcspn(function.name, "@\t\n"));
    return function.name && vec_push(&list->functions, function) ? NULL : error_no_memory();
}

static struct error *add_table(struct function_list *list, const struct binary *binary,
                               const struct binary *runtime, unsigned type)
{
    if (!binary->elf)
        return NULL;
    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, runtime, type);
    for (const struct elf_symbol *symbol; (symbol = elf_symbol_next(&reader));) {
        const GElf_Shdr *section = &symbol->section.header;
        if (section->sh_flags & SHF_EXECINSTR) {
            TRY(add(list, (struct function){
                              symbol->name, symbol->address - section->sh_addr + section->sh_offset,
                              symbol->size, symbol->binding == BINDING_GLOBAL, symbol->is_ifunc}));
        }
    }
    return NULL;
}

static struct error *load_file(struct function_list *list)
{
    struct binary runtime;
    struct build_id any = {0};
    TRY(binary_open(list->path, &any, &runtime));

    struct symbol_files files;
    search_symbols(&(struct search){.symfs = "", .cache = ""}, list->path, &any, NULL, &files);
    struct error *error =
        runtime.elf ? add_table(list, &files.full, &runtime, SHT_SYMTAB)
                    : error_create("%s is not an ELF file; name one with '@ FILE'", list->path);
    if (!error)
        error = add_table(list, &files.dynamic, &runtime, SHT_DYNSYM);
    binary_close(&files.full);
    binary_close(&files.dynamic);
    binary_close(&runtime);
    return error;
}

/* Every address is 0 for a user who may not know it. */
static struct error *load_kernel(struct function_list *list)
{
    struct text contents = {0};
    struct error *error = lines_read(list->path, &contents);
    size_t position = 0;
    for (const char *text; !error && (text = lines_next(&contents, &position));) {
        struct kallsyms_line line;
        if (kallsyms_parse_line(text, &line) && line.address && strchr("tTwW", line.type))
            error =
                add(list, (struct function){line.name, line.address, 0, line.type == 'T', false});
    }
    text_deinit(&contents);
    if (!error && !list->functions.count)
        return error_create("%s hides its addresses from this user; see kptr_restrict", list->path);
    return error;
}

static int compare_offsets(const void *a, const void *b)
{
    return COMPARE(((const struct function *)a)->offset, ((const struct function *)b)->offset);
}

struct error *function_list_load(const char *path, struct function_list *list)
{
    list->path = path ? path : "/proc/kallsyms";
    TRY(path ? load_file(list) : load_kernel(list));
    struct function *functions = list->functions.items;
    if (!functions)
        return NULL;
    qsort(functions, list->functions.count, sizeof(*functions), compare_offsets);

    /* One without a size runs up to the next. */
    uint64_t next = 0;
    for (size_t i = list->functions.count - 1; i-- > 0;) {
        if (functions[i + 1].offset > functions[i].offset)
            next = functions[i + 1].offset;
        if (!functions[i].size && next)
            functions[i].size = next - functions[i].offset;
    }
    return NULL;
}

static const char *readable_name(const struct function *function, struct text *scratch)
{
    scratch->size = 0;
    demangle(function->name, scratch);
    return text_string(scratch);
}

static struct error *not_found(const struct function_list *list, const char *name)
{
    struct text scratch = {0};
    struct suggestion nearest = {.typed = name};
    vec_for_each (function, &list->functions)
        suggestion_offer(&nearest, readable_name(function, &scratch));
    text_deinit(&scratch);
    return error_numbered(ENOENT, "%s has no function '%s'%s", list->path, name,
                          nearest.hint[0] ? nearest.hint : "; name another file with '@ FILE'");
}

struct error *function_list_find(const struct function_list *list, const char *name, int choice,
                                 struct function *function)
{
    struct text scratch = {0};
    const struct function *last = NULL;
    const struct function *chosen = NULL;
    const struct function *resolver = NULL;
    int count = 0;
    vec_for_each (each, &list->functions) {
        if (strcmp(each->name, name) != 0 && strcmp(readable_name(each, &scratch), name) != 0)
            continue;
        if (each->is_ifunc && choice == FUNCTION_ONLY)
            resolver = each;
        count += !last || last->offset != each->offset;
        last = each;
        if (count == choice || (choice == FUNCTION_GLOBAL && each->is_global))
            chosen = each;
    }
    text_deinit(&scratch);

    if (!last)
        return not_found(list, name);
    if (resolver)
        return error_numbered(ENOENT, "'%s' is an IFUNC; name one of its bodies", name);
    if (choice == FUNCTION_ONLY && count == 1)
        chosen = last;
    if (!chosen) {
        return error_create("%s has %d function%s named '%s'; choose one with '%s #N', from 1 in "
                            "the order of their addresses, or a global one with #g",
                            list->path, count, count == 1 ? "" : "s", name, name);
    }
    *function = *chosen;
    return NULL;
}

void function_list_deinit(struct function_list *list)
{
    vec_deinit(&list->functions);
    arena_deinit(&list->names);
}
