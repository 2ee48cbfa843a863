/* The hot loop of a scan. Most blocks only lead on within their function, and take one hop each. */
#include "analysis/stacks/scanner.h"

/* An instruction at a time, for a block that holds the end of one function and more. */
static void scan_instructions(struct scanner *scanner, uint32_t mark, const struct flow_run *run)
{
    const uint8_t *sizes = block_source(scanner->piece->setup->blocks, run->block)->sizes;
    struct place place;
    for (unsigned i = 0; i < run->count && find_place(scanner, mark, scanner->ip, &place); i++) {
        arrive(scanner, place);
        scanner->mark = mark;
        scanner->position++;
        scanner->ip += sizes[run->first + i];
    }
}

/* Any one entry. The loop below must give the same moves. */
static void scan_run(struct scanner *scanner, uint32_t mark, const struct flow_run *run)
{
    uint64_t start = run->ip;
    const uint8_t *sizes = block_source(scanner->piece->setup->blocks, run->block)->sizes;
    for (unsigned i = 0; i < run->first; i++)
        start -= sizes[i];
    const struct site *site =
        site_table_get(scanner->sites, scanner->piece->setup->blocks, run->block,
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
    scanner->ip = run->next;
}

static NEVER_INLINE const uint32_t *scan_any_entry(struct scanner *scanner, uint32_t mark,
                                                   const uint32_t *next, const uint32_t *end)
{
    struct flow_cursor flow = {scanner->piece->setup->blocks, next, end, scanner->ip};
    struct flow_run run;
    if (flow_next(&flow, &run))
        scan_run(scanner, mark, &run);
    return scanner->pairing.failed ? end : flow.next;
}

/* NULL unless the entry's block is of one function, and has been seen before. */
static ALWAYS_INLINE const struct site *plain_site(const struct site_table *table, uint32_t entry)
{
    const struct site *site = &table->sites.items[entry >> ENTRY_TAG_BITS];
    return likely(site->function && !site->straddles) ? site : NULL;
}

static ALWAYS_INLINE struct entry_part part_at(const uint32_t *entry)
{
    struct entry_part part;
    memcpy(&part, entry + 1, sizeof(part));
    return part;
}

static ALWAYS_INLINE const uint32_t *take_hops(struct scanner *scanner, const uint32_t *next,
                                               const uint32_t *end)
{
    const struct hop *hops = scanner->sites->hops.items;
    uint64_t ip = scanner->ip;
    uint32_t position = scanner->position;
    for (; next < end && hops[*next].count; next++) {
        ip += (uint64_t)hops[*next].distance;
        position += hops[*next].count;
    }
    scanner->ip = ip;
    scanner->position = position;
    return next;
}

/* An entry that has no hop, in the function that the flow is in. Returns the next. */
static ALWAYS_INLINE const uint32_t *take_entry(struct scanner *scanner, const struct site *site,
                                                const uint32_t *entry, const uint32_t *end)
{
    const uint32_t *next = entry + 1;
    struct entry_part part = {0, site->count, site->size & 0x7fffU, *entry & ENTRY_TAKEN};
    if (*entry & ENTRY_PART) {
        part = part_at(entry);
        next++;
    } else if (site->transfer == TRANSFER_DIRECT && next < end &&
               scanner->sites->sites.items[*next >> ENTRY_TAG_BITS].function == site->function) {
        site_table_add_hop(scanner->sites, scanner->piece->setup->blocks, *entry);
    }

    scanner->position += part.count;
    scanner->return_address = scanner->ip + part.size;
    scanner->ip = scanner->return_address + ((uint64_t)site->displacement & -(uint64_t)part.taken);
    scanner->transfer = part.taken ? site->transfer : TRANSFER_DIRECT;
    if (scanner->transfer > TRANSFER_CALL) {
        memcpy(&scanner->ip, next, sizeof(scanner->ip));
        next += 2;
    }
    return next;
}

void scan_flow(struct scanner *scanner, uint32_t mark)
{
    const uint32_t *flow = scanner->piece->batch->flow.items;
    const uint32_t *next = flow + mark_at(scanner, mark)->position;
    const uint32_t *end = flow + mark_at(scanner, mark + 1)->position;
    while (next < end) {
        const struct site *site = plain_site(scanner->sites, *next);
        if (unlikely(!site)) {
            next = scan_any_entry(scanner, mark, next, end);
            continue;
        }
        if (scanner->transfer != TRANSFER_DIRECT || site->function != scanner->function) {
            unsigned first = *next & ENTRY_PART ? part_at(next).first : 0U;
            arrive(scanner, (struct place){site->function, site->is_entry && first == 0});
        }
        scanner->mark = mark;

        next = take_hops(scanner, next, end);
        if (next < end && (site = plain_site(scanner->sites, *next)))
            next = take_entry(scanner, site, next, end);
    }
}
