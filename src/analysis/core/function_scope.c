/* Finds the scopes of inlined code. See function.h. */
#include "analysis/core/function.h"
#include "base/map.h"
#include "image/insn.h"

const struct function *function_table_add_inlined(struct function_table *table,
                                                  const struct module *module,
                                                  const struct source_function *source)
{
    return function_table_add(table, (struct function){.plain_name = source->name,
                                                       .signature = source->signature,
                                                       .module = module,
                                                       .entry = NO_ENTRY,
                                                       .is_inlined = true});
}

const struct function *function_table_add_scope(struct function_table *table,
                                                const struct function *outer,
                                                const struct function *source)
{
    if (!outer || !source)
        return NULL;
    if (!function_has_run_inlined(outer))
        ((struct function *)function_host(outer))->has_scopes = true;
    return function_table_add(table, (struct function){.plain_name = source->plain_name,
                                                       .signature = source->signature,
                                                       .module = outer->module,
                                                       .entry = outer->entry,
                                                       .is_inlined = true,
                                                       .has_scopes = true,
                                                       .source = source,
                                                       .outer = outer,
                                                       .host = function_host(outer),
                                                       .depth = outer->depth + 1});
}

/* Lists the calls at an offset, innermost first. Of too many, the outermost are kept. */
static size_t list_calls(struct dso *dso, uint64_t offset, uint64_t *until,
                         const struct inlined_call *calls[MAX_INLINED_DEPTH])
{
    const struct inlined_call *call = dso_find_inlined(dso, offset, until);
    size_t depth = 0, count = 0;
    for (const struct inlined_call *each = call; each; each = each->outer)
        depth++;
    for (; call; call = call->outer) {
        if (depth-- <= MAX_INLINED_DEPTH)
            calls[count++] = call;
    }
    return count;
}

bool function_table_find_scope(struct function_table *table, struct dso *dso, uint64_t offset,
                               const struct function **scope, uint64_t *until)
{
    const struct inlined_call *calls[MAX_INLINED_DEPTH];
    *scope = NULL;
    *until = UINT64_MAX;
    size_t count = dso ? list_calls(dso, offset, until, calls) : 0;
    if (!count)
        return true;
    uint64_t host_end;
    const struct function *found = function_table_find(table, dso, offset, &host_end);
    *until = MIN(*until, host_end);
    if (found && (found->role == ROLE_STUB || found->entry == NO_ENTRY))
        return true;
    while (found && count--)
        found = function_table_add_scope(
            table, found, function_table_add_inlined(table, found->module, calls[count]->function));
    *scope = found;
    return found != NULL;
}

bool scope_cache_find(struct scope_cache *cache, struct function_table *table, struct dso *dso,
                      uint64_t offset, const struct function **scope)
{
    struct cached_scope *slot = &cache->slots[hash_u64(offset) % ARRAY_SIZE(cache->slots)];
    if (slot->dso != dso || slot->offset != offset) {
        uint64_t until;
        if (!function_table_find_scope(table, dso, offset, scope, &until))
            return false;
        *slot = (struct cached_scope){dso, offset, *scope};
    }
    *scope = slot->scope;
    return true;
}

/* Returns the outermost inlined call of a watched function at an offset, or NULL. */
static const struct inlined_call *find_watched(struct function_table *table,
                                               const struct function *host, struct dso *dso,
                                               uint64_t offset, uint64_t *until)
{
    const struct inlined_call *calls[MAX_INLINED_DEPTH];
    for (size_t count = list_calls(dso, offset, until, calls); count--;) {
        const struct function *source =
            function_table_add_inlined(table, host->module, calls[count]->function);
        if (source && source->is_watched)
            return calls[count];
    }
    return NULL;
}

/*
 * A compiler mixes the instructions of an inlined function with those around it. So that this does
 * not cut up a stay, code without a branch between two pieces of one call counts as that call's.
 */
static const struct inlined_call *find_around(struct function_table *table,
                                              const struct function *host, struct dso *dso,
                                              uint64_t offset)
{
    enum {
        LONGEST_GAP = 64
    };
    uint64_t until, start = offset, end = offset;
    const struct inlined_call *before = NULL, *after = NULL;
    for (; !after && end - offset < LONGEST_GAP; end = after ? end : until)
        after = find_watched(table, host, dso, end, &until);
    while (after && !before && start && end - start < LONGEST_GAP)
        before = find_watched(table, host, dso, --start, &until);
    if (!after || before != after)
        return NULL;

    enum exec_mode mode = dso_is_32_bit(dso) ? EXEC_MODE_32 : EXEC_MODE_64;
    struct insn insn;
    for (start++; start < end; start += insn.size) {
        if (!insn_decode(dso_code(dso, start), mode, &insn) || insn_is_branch(insn.kind))
            return NULL;
    }
    return after;
}

const struct function *function_table_find_stay(struct function_table *table,
                                                const struct function *host, struct dso *dso,
                                                uint64_t offset, uint64_t *until)
{
    if (!dso || host->is_watched || host->role != ROLE_PLAIN || host->entry == NO_ENTRY)
        return host;
    uint64_t end;
    const struct inlined_call *call =
        find_watched(table, host, dso, offset, &end) ?: find_around(table, host, dso, offset);
    *until = MIN(*until, end);
    return call ? function_table_add_scope(
                      table, host, function_table_add_inlined(table, host->module, call->function))
                : host;
}
