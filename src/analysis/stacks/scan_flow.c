/* The general loop over the blocks of spans. It leaves as many as it can to scan_fast(). */
#include <assert.h>

#include "analysis/stacks/scanner.h"

/* Scans one instruction at a time, for a block that runs from one function into the next. */
static void scan_instructions(struct scanner *scanner, uint32_t mark, const struct flow_run *run)
{
    const uint8_t *sizes = block_source(scanner->view->setup->blocks, run->block)->sizes;
    struct place place;
    for (unsigned i = 0; i < run->count && find_place(scanner, mark, scanner->ip, &place); i++) {
        arrive(scanner, place);
        scanner->mark = mark;
        scanner->position++;
        scanner->ip += sizes[run->first + i];
    }
}

/* Scans any one entry. This defines what is right, and the faster loops must give the same ops. */
static void scan_run(struct scanner *scanner, uint32_t mark, const struct flow_run *run)
{
    uint64_t start = run->ip;
    const uint8_t *sizes = block_source(scanner->view->setup->blocks, run->block)->sizes;
    for (unsigned i = 0; i < run->first; i++)
        start -= sizes[i];
    const struct site *site =
        site_table_get(scanner->sites, scanner->view->setup->blocks, run->block,
                       mark_space(mark_at(scanner, mark), start), start);
    if (!site) {
        scanner->pairing.failed = true;
        return;
    }

    if (site->straddles) {
        scan_instructions(scanner, mark, run);
    } else {
        arrive(scanner, (struct place){site->function, site->is_entry && run->first == 0});
        scanner->mark = mark;
        scanner->position += run->count;
    }
    scanner->transfer = run->taken ? site->transfer : TRANSFER_DIRECT;
    scanner->return_address = run->end;
    scanner->call_scope = site->call_scope;
    scanner->ip = run->next;
}

static NEVER_INLINE const uint32_t *scan_any_entry(struct scanner *scanner, uint32_t mark,
                                                   const uint32_t *next, const uint32_t *end)
{
    struct flow_cursor flow = {scanner->view->setup->blocks, next, end, scanner->ip};
    struct flow_run run;
    if (flow_next(&flow, &run))
        scan_run(scanner, mark, &run);
    return scanner->pairing.failed ? end : flow.next;
}

/* Returns the entry's site if its block has been seen before and is of one function, or NULL. */
static ALWAYS_INLINE const struct site *known_site(const struct site_table *table, uint32_t entry)
{
    const struct site *site = &table->sites.items[entry >> ENTRY_TAG_BITS];
    return likely(site->function && !site->straddles) ? site : NULL;
}

/* Takes an entry that is no hop but starts in the current function. Returns the next entry. */
static ALWAYS_INLINE const uint32_t *take_entry(struct scanner *scanner, const struct site *site,
                                                const uint32_t *entry, const uint32_t *end)
{
    const uint32_t *next = entry + 1;
    struct entry_part part = {0, site->count, site->size & 0x7fffU, *entry & ENTRY_TAKEN};
    uint32_t whole = *entry;
    if (*entry & ENTRY_PART) {
        part = entry_part_at(entry);
        whole = entry_of_whole(entry);
        next++;
    }
    if (site->transfer == TRANSFER_DIRECT && part.first + part.count == site->count && next < end &&
        !scanner->sites->hops.items[whole] &&
        scanner->sites->sites.items[*next >> ENTRY_TAG_BITS].function == site->function)
        site_table_add_hop(scanner->sites, scanner->view->setup->blocks, whole, *next);

    scanner->position += part.count;
    scanner->return_address = scanner->ip + part.size;
    scanner->call_scope = site->call_scope;
    scanner->ip = scanner->return_address + ((uint64_t)site->displacement & -(uint64_t)part.taken);
    scanner->transfer = part.taken ? site->transfer : TRANSFER_DIRECT;
    if (scanner->transfer > TRANSFER_CALL) {
        memcpy(&scanner->ip, next, sizeof(scanner->ip));
        next += 2;
    }
    return next;
}

void scan_flow(struct scanner *scanner, uint32_t mark, uint32_t end_mark)
{
    assert(scanner->function && mark < end_mark);
    const struct batch *batch = scanner->view->batch;
    const uint32_t *next = batch->flow.items + mark_at(scanner, mark)->position;
    const uint32_t *end = batch->flow.items + mark_at(scanner, end_mark)->position;
    while (next < end) {
        mark = mark_of_entry(batch, mark, next);
        const struct site *site = known_site(scanner->sites, *next);
        if (unlikely(!site)) {
            next = scan_any_entry(scanner, mark, next, end);
            continue;
        }
        if (scanner->transfer != TRANSFER_DIRECT || site->function != scanner->function) {
            unsigned first = *next & ENTRY_PART ? entry_part_at(next).first : 0U;
            scanner->entry = next;
            arrive(scanner, (struct place){site->function, site->is_entry && first == 0});
            scanner->entry = NULL;
        }
        scanner->mark = mark;

        if (likely(!scanner->view->setup->options.settings.no_fast_paths))
            next = scan_fast(scanner, next, end);
        mark = scanner->mark;
        if ((site = known_site(scanner->sites, *next)))
            next = take_entry(scanner, site, next, end);
    }
}
