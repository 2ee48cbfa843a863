#include "analysis/latency/parts.h"

#include <string.h>

#include "base/order.h"

struct error *part_table_init(struct part_table *table)
{
    *table = (struct part_table){.lock = PTHREAD_MUTEX_INITIALIZER};
    table->root = part_table_add(table, &(struct part){.kind = PART_PATH});
    table->open_root = part_table_add(table, &(struct part){.kind = PART_OPEN_PATH});
    return table->root && table->open_root ? NULL : error_no_memory();
}

void part_table_deinit(struct part_table *table)
{
    interner_deinit(&table->parts);
    interner_deinit(&table->files);
}

static bool keep_source(struct part_table *table, struct branch_source source, struct part *part)
{
    part->source = source;
    if (source.file)
        part->source.file = intern(&table->files, source.file, 0, strlen(source.file) + 1);
    return !source.file || part->source.file;
}

const struct part *part_table_add(struct part_table *table, const struct part *like)
{
    pthread_mutex_lock(&table->lock);
    struct part fresh = *like;
    fresh.index = (uint32_t)part_table_count(table);
    fresh.source = (struct branch_source){0};
    struct part *part =
        intern(&table->parts, &fresh, offsetof(struct part, function), sizeof(fresh));
    if (part && like->source.is_known && !keep_source(table, like->source, part))
        part = NULL;
    pthread_mutex_unlock(&table->lock);
    return part;
}

const struct part *part_table_get(struct part_table *table, uint32_t index)
{
    pthread_mutex_lock(&table->lock);
    const struct part *part = part_table_at(table, index);
    pthread_mutex_unlock(&table->lock);
    return part;
}

static struct branch_source find_source(struct dso *dso, const struct part *part)
{
    struct branch_source source = {dso_linked_address(dso, part->from), .is_known = true};
    struct source_line from = dso_find_source_line(dso, part->from);
    struct source_line to = dso_find_source_line(dso, part->to);
    if (from.file && from.line) {
        source.file = from.file;
        source.line = from.line;
        source.target_line = to.file && strcmp(from.file, to.file) == 0 ? to.line : 0;
    }
    return source;
}

struct error *part_table_find_sources(struct part_table *table)
{
    vec_for_each (object, &table->parts.objects) {
        struct part *part = *object;
        struct dso *dso = part_is_branch(part) ? part->function->module->dso : NULL;
        if (dso && !part->source.is_known && !keep_source(table, find_source(dso, part), part))
            return error_no_memory();
    }
    return NULL;
}

int part_compare(const struct part *a, const struct part *b)
{
    while (a != b && a->function == b->function && a->caller && b->caller) {
        a = a->caller;
        b = b->caller;
    }
    if (!a->function || !b->function)
        return COMPARE(a->function != NULL, b->function != NULL);
    if (a->function != b->function)
        return function_compare(a->function, b->function);
    if (a->from != b->from)
        return COMPARE(a->from, b->from);
    return a->to != b->to ? COMPARE(a->to, b->to) : COMPARE(a->kind, b->kind);
}
