/* Keeps counts in order, and adds up the rows that are about the same code. */
#include "analysis/counts/counts.h"

#include "base/order.h"

static int compare_places(struct code_place a, struct code_place b)
{
    return module_compare(a.module, b.module) ?: COMPARE(a.address, b.address);
}

static int compare_transfers(const void *first, const void *second)
{
    const struct transfer_count *a = first, *b = second;
    return compare_places(a->from, b->from) ?: compare_places(a->to, b->to);
}

void transfer_counts_settle(struct transfer_counts *transfers)
{
    vec_sort(&transfers->list, compare_transfers);
    struct transfer_count *items = transfers->list.items;
    size_t kept = 0;
    for (size_t i = 0; i < transfers->list.count; i++) {
        if (kept && compare_transfers(&items[kept - 1], &items[i]) == 0)
            items[kept - 1].count += items[i].count;
        else
            items[kept++] = items[i];
    }
    transfers->list.count = kept;
}

static int compare_code(const struct instruction_count *a, const struct instruction_count *b)
{
    return module_compare(a->function->module, b->function->module)
               ?: COMPARE(a->offset, b->offset)
               ?: COMPARE(a->size, b->size)
               ?: COMPARE(a->kind, b->kind);
}

/* Recordings may know more or less of one binary. The row that knows most comes first. */
static int compare_instructions(const void *first, const void *second)
{
    const struct instruction_count *a = first, *b = second;
    int order = compare_code(a, b) ?: COMPARE(b->line, a->line) ?: COMPARE(b->address, a->address) ?: function_compare(a->function, b->function);
    return order || a->file == b->file ? order : strcmp(b->file ?: "", a->file ?: "");
}

static void settle_instructions(struct counts *counts)
{
    vec_sort(&counts->instructions, compare_instructions);
    struct instruction_count *items = counts->instructions.items;
    size_t kept = 0;
    for (size_t i = 0; i < counts->instructions.count; i++) {
        if (kept && compare_code(&items[kept - 1], &items[i]) == 0) {
            items[kept - 1].count += items[i].count;
            items[kept - 1].taken += items[i].taken;
            items[kept - 1].busy += items[i].busy;
        } else {
            items[kept++] = items[i];
        }
    }
    counts->instructions.count = kept;
}

static int compare_counted_modules(const void *first, const void *second)
{
    const struct counted_module *a = first, *b = second;
    return module_compare(a->module, b->module) ?: COMPARE(b->load_base, a->load_base);
}

static void settle_modules(struct counts *counts)
{
    vec_sort(&counts->modules, compare_counted_modules);
    struct counted_module *items = counts->modules.items;
    size_t kept = 0;
    for (size_t i = 0; i < counts->modules.count; i++) {
        if (kept && items[kept - 1].module == items[i].module)
            items[kept - 1].instructions += items[i].instructions;
        else
            items[kept++] = items[i];
    }
    counts->modules.count = kept;
}

void counts_settle(struct counts *counts)
{
    settle_modules(counts);
    settle_instructions(counts);
    transfer_counts_settle(&counts->branches);
    transfer_counts_settle(&counts->ranges);
}

const char *counts_keep_file(struct counts *counts, const char *name)
{
    return intern(&counts->files, name, 0, strlen(name) + 1);
}

static bool is_before(const struct instruction_count *row, const struct module *module,
                      uint64_t offset)
{
    return (module_compare(row->function->module, module) ?: COMPARE(row->offset, offset)) < 0;
}

size_t counts_find(const struct counts *counts, const struct module *module, uint64_t offset)
{
    return PARTITION_POINT(i, counts->instructions.count,
                           is_before(&counts->instructions.items[i], module, offset));
}

const struct instruction_count *counts_at(const struct counts *counts, struct code_place place)
{
    const struct instruction_count *rows = counts->instructions.items;
    size_t first = counts_find(counts, place.module, 0);
    if (first == counts->instructions.count)
        return NULL;
    uint64_t offset = place.address - rows[first].address + rows[first].offset;
    size_t found = counts_find(counts, place.module, offset);
    bool is_there = found < counts->instructions.count && rows[found].offset == offset &&
                    rows[found].function->module == place.module;
    return is_there ? &rows[found] : NULL;
}

void counts_deinit(struct counts *counts)
{
    vec_deinit(&counts->modules);
    vec_deinit(&counts->instructions);
    vec_deinit(&counts->branches.list);
    vec_deinit(&counts->ranges.list);
    interner_deinit(&counts->files);
}
