#include "image/dso.h"

#include <inttypes.h>

#include "image/dso_source.h"
#include "image/routine_table.h"
#include "image/symbol_table.h"

typedef void speller(const char *symbol, struct text *out);

static void spell_symbol(const struct dso *dso, const char *raw, speller *spell, struct text *out)
{
    if (dso->symbols.demangle)
        spell(raw, out);
    else
        text_add_escaped(out, raw);
}

static void spell_claim(const struct dso *dso, const struct claim *claim, speller *spell,
                        struct text *out)
{
    if (claim->name)
        spell_symbol(dso, claim->name, spell, out);
    else
        text_printf(out, "%s+%#" PRIx64, dso_short_name(dso), claim->address);
}

/* A slot that an IFUNC fills goes by the name of that. */
static void spell_stub(const struct dso *dso, const struct claim *stub, speller *spell,
                       struct text *out)
{
    uint64_t until;
    const struct part *resolver =
        stub->related ? routine_table_find(dso->routines, stub->related, &until) : NULL;
    if (stub->name)
        spell_symbol(dso, stub->name, spell, out);
    else if (resolver && resolver->claims->kind != CLAIM_STUB)
        spell_claim(dso, part_ifunc(resolver) ?: resolver->claims, spell, out);
    text_add_string(out, "@plt");
}

static const char *spell_part(struct dso *dso, const struct part *part, speller *spell)
{
    const struct claim *claim = part->claims;
    struct text name = {0};
    if (claim->kind == CLAIM_STUB) {
        spell_stub(dso, claim, spell, &name);
    } else if (claim->is_ifunc || (claim->name && strstr(claim->name, ".resolver"))) {
        /* Under the name of its IFUNC, a resolver would be taken for the function. */
        spell_claim(dso, part_ifunc(part) ?: claim, spell_name, &name);
        if (!strstr(text_string(&name), ".resolver"))
            text_add_string(&name, ".resolver");
    } else {
        spell_claim(dso, claim, spell, &name);
    }
    const char *copy = arena_strndup(&dso->routines->arena, text_string(&name), name.size);
    bool failed = !copy || name.failed;
    text_deinit(&name);
    return failed ? "[out of memory]" : copy;
}

static void prepare(struct dso *dso, struct part *part)
{
    const struct part *owner = cold_part_owner(dso, dso->routines, part) ?: part;
    part->name = spell_part(dso, owner, spell_name);
    part->signature = spell_part(dso, owner, spell_signature);
    part->entry = owner->start;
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
    const struct claim *claim = part->claims;
    return (struct routine){
        .name = part->name,
        .signature = part->signature,
        .entry = part->entry,
        .until = until,
        .is_stub = claim->kind == CLAIM_STUB,
        .is_outlined = claim->name && symbol_is_outlined_part(claim->name),
    };
}

/* Returns the best fit among the names of the code itself, or else of the IFUNCs that it resolves.
 */
static enum name_fit fit_claims(const struct dso *dso, const struct part *part, bool of_ifuncs,
                                const char *typed)
{
    enum name_fit best = FIT_NONE;
    struct text name = {0}, signature = {0};
    for (const struct claim *claim = part->claims; claim < part->claims + part->claim_count;
         claim++) {
        if (claim->kind == CLAIM_STUB || claim->is_ifunc != of_ifuncs)
            continue;
        name.size = signature.size = 0;
        spell_claim(dso, claim, spell_name, &name);
        spell_claim(dso, claim, spell_signature, &signature);
        enum name_fit fit = name_fit(text_string(&name), text_string(&signature), typed);
        if (claim->name && strcmp(claim->name, typed) == 0)
            best = FIT_EXACT;
        else if (!claim->name || !strstr(claim->name, ".resolver"))
            best = MAX(best, fit);
    }
    text_deinit(&name);
    text_deinit(&signature);
    return best;
}

enum name_fit dso_routine_fit(struct dso *dso, uint64_t entry, const char *typed)
{
    uint64_t until;
    const struct part *part = find_part(dso, entry, &until);
    if (!part)
        return FIT_NONE;
    enum name_fit best = name_fit(part->name, part->signature, typed);
    enum name_fit fit = fit_claims(dso, part, false, typed);
    for (const struct ifunc_link *link = part->ifuncs; link; link = link->next) {
        best = MAX(best, fit);
        fit = fit_claims(dso, link->resolver, true, typed);
    }
    return MAX(best, fit);
}

bool dso_visit_routines(struct dso *dso, routine_visitor *visit, void *context)
{
    const struct routine_table *table = dso_routines(dso);
    for (size_t i = 0; table && i < table->parts.count; i++) {
        const struct part *part = &table->parts.items[i];
        struct routine routine = dso_find_routine(dso, part->start);
        if (routine.name && routine.entry == part->start && !routine.is_stub &&
            !visit(context, &routine, part->end - part->start))
            return false;
    }
    return true;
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
        spell_claim(dso, claim, spell_name, &spelled);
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
