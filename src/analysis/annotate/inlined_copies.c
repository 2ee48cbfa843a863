/* Lists an inlined function, once for each function that has its code. */
#include "analysis/annotate/annotation.h"

#include "analysis/core/function.h"

const struct source_function *find_inlined_named(struct dso *dso, uint64_t offset, const char *name)
{
    uint64_t until;
    const struct inlined_call *call = dso ? dso_find_inlined(dso, offset, &until) : NULL;
    while (call && name_fit(call->function->name, call->function->signature, name) == FIT_NONE)
        call = call->outer;
    return call ? call->function : NULL;
}

/* Adds a listing for the host if the instruction is of the function and the host has none yet. */
static struct error *offer_host(struct annotation *annotation, struct function_table *functions,
                                const struct function *host, uint64_t offset)
{
    if (host->entry == NO_ENTRY)
        return NULL;
    vec_for_each (listing, &annotation->listings) {
        if (listing->function == host)
            return NULL;
    }
    const struct source_function *source =
        find_inlined_named(host->module->dso, offset, annotation->name);
    if (!source)
        return NULL;
    struct listing listing = {
        .function = host, .inlined = function_table_add_inlined(functions, host->module, source)};
    TRY_ALLOC(listing.inlined && vec_push(&annotation->listings, listing));
    return NULL;
}

struct error *annotation_find_hosts(struct annotation *annotation, struct function_table *functions,
                                    const struct counts *counts)
{
    vec_for_each (row, &counts->instructions)
        TRY(offer_host(annotation, functions, row->function, row->offset));
    vec_for_each (sample, &annotation->samples)
        TRY(offer_host(annotation, functions, sample->function, sample->offset));
    return NULL;
}

void listing_keep_inlined(struct listing *listing, const char *name)
{
    size_t kept = 0;
    vec_for_each (instruction, &listing->instructions) {
        if (find_inlined_named(listing->function->module->dso, instruction->offset, name))
            listing->instructions.items[kept++] = *instruction;
        else
            listing->executed -= instruction->count;
    }
    listing->instructions.count = kept;
}
