#include "analysis/profile/edge_table.h"

void root_chains_add(struct root_chains *chains, const struct call_tally *tally)
{
    vec_for_each (link, &tally->links) {
        chains->failed |= !map_put(&chains->by_outer, link->outer, link) ||
                          !map_put(&chains->by_inner, link->inner, link);
    }
}

/* `known` keeps the first link of each distinct chain, and after it the callers, as its key. */
static bool unite_chain(struct root_chains *chains, struct interner *known, struct root_link *first)
{
    VEC(const void *) words = {0};
    bool has_room = vec_push(&words, first);
    for (const struct root_link *link = first; link; link = root_chains_next(chains, link))
        has_room = has_room && vec_push(&words, link->caller);
    size_t word = sizeof(*words.items);
    struct root_link **kept =
        has_room ? intern(known, words.items, word, words.count * word) : NULL;
    vec_deinit(&words);
    if (!kept || !map_put(&chains->equal_roots, first->outer, &(*kept)->outer))
        return false;

    for (struct root_link *link = first, *equal = *kept; link;
         link = root_chains_next(chains, link), equal = root_chains_next(chains, equal)) {
        if (!map_put(&chains->equal_roots, link->inner, &equal->inner))
            return false;
    }
    return true;
}

struct error *root_chains_settle(struct root_chains *chains)
{
    struct interner known = {0};
    for (size_t i = 0; i < chains->by_outer.capacity && !chains->failed; i++) {
        struct root_link *link = chains->by_outer.slots[i].value;
        if (link && !map_get(&chains->by_inner, link->outer))
            chains->failed = !vec_push(&chains->firsts, link) || !unite_chain(chains, &known, link);
    }
    interner_deinit(&known);
    return chains->failed ? error_no_memory() : NULL;
}

uint32_t root_chains_unite(const struct root_chains *chains, uint32_t root)
{
    const uint32_t *equal = map_get(&chains->equal_roots, root);
    return equal ? *equal : 0;
}

void root_chains_deinit(struct root_chains *chains)
{
    map_deinit(&chains->by_outer);
    map_deinit(&chains->by_inner);
    map_deinit(&chains->equal_roots);
    vec_deinit(&chains->firsts);
}
