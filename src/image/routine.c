#include "image/dso.h"

#include <inttypes.h>

#include "image/dso_source.h"
#include "image/routine_table.h"
#include "image/symbol_table.h"

static void spell_symbol(const struct dso *dso, const char *raw, struct text *out)
{
    struct text spelled = {0};
    if (dso->symbols.demangle)
        demangle(raw, &spelled);
    else
        text_add_string(&spelled, raw);
    text_add_escaped(out, text_string(&spelled));
    out->failed |= spelled.failed;
    text_deinit(&spelled);
}

static void spell_function(const struct dso *dso, const struct claim *claim, struct text *out)
{
    if (claim->name)
        spell_symbol(dso, claim->name, out);
    else
        text_printf(out, "%s+%#" PRIx64, dso_short_name(dso), claim->address);
}

/* A slot that an IFUNC fills goes by the name of its resolver. */
static void spell_stub(const struct dso *dso, const struct claim *stub, struct text *out)
{
    uint64_t until;
    const struct part *resolver =
        stub->related ? routine_table_find(dso->routines, stub->related, &until) : NULL;
    if (stub->name)
        spell_symbol(dso, stub->name, out);
    else if (resolver && resolver->claims->kind != CLAIM_STUB)
        spell_function(dso, resolver->claims, out);
    text_add_string(out, "@plt");
}

static void prepare(struct dso *dso, struct part *part)
{
    struct routine_table *table = dso->routines;
    const struct part *owner = cold_part_owner(dso, table, part) ?: part;
    struct text name = {0};
    if (owner->claims->kind == CLAIM_STUB)
        spell_stub(dso, owner->claims, &name);
    else
        spell_function(dso, owner->claims, &name);
    part->name = arena_strndup(&table->arena, text_string(&name), name.size);
    if (!part->name || name.failed)
        part->name = "[out of memory]";
    part->entry = owner->start;
    text_deinit(&name);
}

static const struct part *find_part(struct dso *dso, uint64_t offset, uint64_t *until)
{
    struct routine_table *table = dso_routines(dso);
    *until = UINT64_MAX;
    struct part *part = table ? routine_table_find(table, offset, until) : NULL;
    if (part && unlikely(!atomic_load_explicit(&part->is_ready, memory_order_acquire))) {
        pthread_mutex_lock(&table->lock);
        if (!part->is_ready)
            prepare(dso, part);
        part->is_ready = true;
        pthread_mutex_unlock(&table->lock);
    }
    return part;
}

struct routine dso_find_routine(struct dso *dso, uint64_t offset)
{
    uint64_t until;
    const struct part *part = find_part(dso, offset, &until);
    if (!part)
        return (struct routine){.until = until};
    return (struct routine){part->name, part->entry, until, part->claims->kind == CLAIM_STUB};
}

bool dso_routine_is_called(struct dso *dso, uint64_t entry, const char *name)
{
    uint64_t until;
    const struct part *part = find_part(dso, entry, &until);
    if (!part)
        return false;
    bool matches = strcmp(part->name, name) == 0;
    struct text spelled = {0};
    for (size_t i = 0; !matches && i < part->claim_count; i++) {
        const struct claim *claim = &part->claims[i];
        if (claim->kind == CLAIM_STUB)
            continue;
        spelled.size = 0;
        spell_function(dso, claim, &spelled);
        matches = strcmp(text_string(&spelled), name) == 0 ||
                  (claim->name && strcmp(claim->name, name) == 0);
    }
    text_deinit(&spelled);
    return matches;
}

struct call_sites dso_find_call_sites(struct dso *dso, uint64_t landing_pad)
{
    uint64_t until;
    const struct part *part = find_part(dso, landing_pad, &until);
    for (size_t i = 0; part && i < part->claim_count; i++) {
        if (part->claims[i].landing_table)
            return claim_call_sites(dso, &part->claims[i], landing_pad);
    }
    return (struct call_sites){0};
}
