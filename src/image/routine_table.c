#include "image/routine_table.h"

#include "base/cursor.h"
#include "base/order.h"
#include "image/dso_source.h"
#include "image/elf_symbols.h"

enum {
    VERSION_HIDDEN = 0x8000 /* in an entry of .gnu.version */
};

static bool claim_elf_symbols(const struct binary *binary, const struct binary *runtime,
                              unsigned type, claim_list *claims)
{
    struct load_segments segments;
    load_segments_read(runtime, &segments);
    struct section section = binary_section(binary, ".gnu.version");
    struct code_bytes versions =
        type == SHT_DYNSYM ? binary_section_bytes(binary, &section) : (struct code_bytes){0};

    struct elf_symbol_reader reader = elf_symbol_reader_over(binary, runtime, type);
    for (const struct elf_symbol *symbol; (symbol = elf_symbol_next(&reader));) {
        const GElf_Shdr *home = &symbol->section.header;
        uint64_t into_home = symbol->address - home->sh_addr;
        if (into_home >= home->sh_size)
            continue;
        uint64_t start = elf_symbol_offset(&segments, symbol);
        struct code_bytes version = code_bytes_skip(versions, 2 * (size_t)(reader.next - 1));
        struct claim claim = {
            .start = start,
            .end = start + (symbol->size ? symbol->size : home->sh_size - into_home),
            .name = symbol->name,
            .kind = symbol->size ? CLAIM_SYMBOL : CLAIM_LABEL,
            .binding = symbol->binding,
            .is_exported = type == SHT_DYNSYM,
            .is_ifunc = symbol->is_ifunc,
            .is_obsolete =
                version.data && version.size >= 2 && (load_le(version.data, 2) & VERSION_HIDDEN),
        };
        if (!vec_push(claims, claim))
            return false;
    }
    return true;
}

/* The entries still include the aliases and labels that perf's tree has dropped. */
static bool claim_table_symbols(struct symbol_table *symbols, claim_list *claims)
{
    if (!vec_reserve(claims, symbols->entries.count))
        return false;
    pthread_mutex_lock(&symbols->names_lock);
    vec_for_each (entry, &symbols->entries) {
        const struct symbol *symbol = &entry->symbol;
        claims->items[claims->count++] = (struct claim){
            .start = symbol->start,
            .end =
                entry->is_label ? MAX(symbol->end, symbol_guess_end(symbol->start)) : symbol->end,
            .name = symbol->name,
            .kind = entry->is_label ? CLAIM_LABEL : CLAIM_SYMBOL,
            .binding = entry->binding,
        };
    }
    pthread_mutex_unlock(&symbols->names_lock);
    return true;
}

static const struct binary *open_mini_debuginfo(const struct dso *dso, const struct binary *runtime,
                                                struct binary *symbols)
{
    struct error *error = search_mini_debuginfo(runtime, symbols);
    if (error)
        notes_add(dso->catalog->notes, "cannot read the MiniDebugInfo of %s: %s", dso->name,
                  error_message(error));
    error_destroy(error);
    return symbols;
}

static bool gather_claims(struct dso *dso, struct routine_table *table)
{
    claim_list *claims = &table->claims;
    const struct binary *full = &dso->symbol_files.full;
    const struct binary *dynamic = &dso->symbol_files.dynamic;
    const struct binary *runtime = dso->code_file.elf ? &dso->code_file
                                   : dynamic->elf     ? dynamic
                                                      : full;
    if (dso_is_kernel(dso) || !runtime->elf)
        return claim_table_symbols(&dso->symbols, claims);
    if (!full->elf)
        full = open_mini_debuginfo(dso, runtime, &table->mini_debuginfo);
    return claim_elf_symbols(full, runtime, SHT_SYMTAB, claims) &&
           claim_elf_symbols(runtime, runtime, SHT_DYNSYM, claims) &&
           claim_stubs(runtime, claims) && claim_unwind_entries(runtime, claims);
}

/* Exported names come first, so that installing a debug file changes none. */
static int compare_aliases(const struct claim *a, const struct claim *b)
{
    int order = COMPARE(a->is_ifunc, b->is_ifunc) ?: COMPARE(b->is_exported, a->is_exported);
    order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ?: COMPARE(a->is_obsolete, b->is_obsolete);
    order = order ?: COMPARE(b->binding == BINDING_GLOBAL, a->binding == BINDING_GLOBAL);
    order = order ?: COMPARE(strlen(a->name), strlen(b->name));
    return order ?: strcmp(a->name, b->name);
}

static int compare_claims(const void *first, const void *second)
{
    const struct claim *a = first, *b = second;
    int order = COMPARE(a->start, b->start);
    order = order ?: COMPARE(a->kind, b->kind);
    order = order ?: COMPARE(!a->name, !b->name);
    order = order ?: a->name ? compare_aliases(a, b) : 0;
    return order ?: COMPARE(a->related, b->related);
}

/* Makes one part of the claims at an offset. The best kind that has a size decides its end. */
static struct part gather_part(const struct claim *first, const struct claim *limit)
{
    struct part part = {.claims = first, .start = first->start};
    const struct claim *decider = first;
    for (const struct claim *claim = first; claim < limit && claim->start == part.start; claim++) {
        bool is_better = decider->kind == CLAIM_LABEL && claim->kind == CLAIM_UNWIND;
        if (is_better || (claim->kind == decider->kind && claim->end > decider->end))
            decider = claim;
        part.claim_count++;
    }
    part.end = decider->end;
    return part;
}

static bool is_sized_by_symbol(const struct part *part)
{
    return part->claims->kind <= CLAIM_SYMBOL;
}

/* A sweep goes through the parts by start, and keeps those that hold its position on a stack. */
struct sweep {
    struct routine_table *table;
    VEC(struct part *) open;
};

static bool begin_span(struct routine_table *table, uint64_t start, struct part *part)
{
    if (table->spans.count && vec_last(&table->spans)->start == start)
        table->spans.count--;
    return vec_push(&table->spans, (struct part_span){start, part});
}

static struct part *innermost(const struct sweep *sweep)
{
    return sweep->open.count ? *vec_last(&sweep->open) : NULL;
}

static bool close_parts(struct sweep *sweep, uint64_t position)
{
    while (innermost(sweep) && innermost(sweep)->end <= position) {
        uint64_t end = innermost(sweep)->end;
        while (innermost(sweep) && innermost(sweep)->end <= end)
            sweep->open.count--;
        if (!begin_span(sweep->table, end, innermost(sweep)))
            return false;
    }
    return true;
}

/* Only a symbol with a size can interrupt another. A part without a size ends at the next part. */
static bool open_part(struct sweep *sweep, struct part *part)
{
    struct part *outer = innermost(sweep);
    if (outer && is_sized_by_symbol(outer) && !is_sized_by_symbol(part))
        return true;
    if (outer && !is_sized_by_symbol(outer)) {
        outer->end = part->start;
        sweep->open.count--;
    }
    return vec_push(&sweep->open, part) && begin_span(sweep->table, part->start, part);
}

static bool make_spans(struct routine_table *table)
{
    vec_sort(&table->claims, compare_claims);
    for (size_t i = 0; i < table->claims.count;) {
        const struct claim *claims = table->claims.items;
        struct part part = gather_part(claims + i, claims + table->claims.count);
        i += part.claim_count;
        if (part.end > part.start && !vec_push(&table->parts, part))
            return false;
    }

    struct sweep sweep = {.table = table};
    bool ok = true;
    vec_for_each (part, &table->parts)
        ok = ok && close_parts(&sweep, part->start) && open_part(&sweep, part);
    ok = ok && close_parts(&sweep, UINT64_MAX);
    vec_deinit(&sweep.open);
    return ok;
}

struct routine_table *routine_table_create(struct dso *dso)
{
    struct routine_table *table = calloc(1, sizeof(*table));
    if (!table)
        return NULL;
    pthread_mutex_init(&table->lock, NULL);
    if (gather_claims(dso, table) && make_spans(table) && link_ifuncs(dso, table))
        return table;
    routine_table_destroy(table);
    return NULL;
}

void routine_table_destroy(struct routine_table *table)
{
    if (!table)
        return;
    binary_close(&table->mini_debuginfo);
    vec_deinit(&table->claims);
    vec_deinit(&table->parts);
    vec_deinit(&table->spans);
    map_deinit(&table->namesakes);
    arena_deinit(&table->arena);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

struct part *routine_table_find(const struct routine_table *table, uint64_t offset, uint64_t *until)
{
    const struct part_span *spans = table->spans.items;
    size_t after = PARTITION_POINT(i, table->spans.count, spans[i].start <= offset);
    *until = after < table->spans.count ? spans[after].start : UINT64_MAX;
    return after ? spans[after - 1].part : NULL;
}
