#include "analysis/stacks/scan.h"

#include "base/cursor.h"
#include "base/map.h"

void site_table_deinit(struct site_table *table)
{
    vec_deinit(&table->sites);
    vec_deinit(&table->hops);
}

/* `room` is how many bytes from `offset` on are in the same function. */
static struct place find_place(struct site_table *table, struct dso *dso, uint64_t offset,
                               uint64_t *room)
{
    struct function_table *functions = table->functions;
    uint64_t until;
    const struct function *function =
        function_cache_find(&table->known_functions, functions, dso, offset, &until);
    if (function && function_table_watches_inlined(functions))
        function = function_table_find_stay(functions, function, dso, offset, &until);
    *room = until - offset;
    return (struct place){function, function && function->entry == offset};
}

struct place site_table_find_place(struct site_table *table, const struct space *space,
                                   uint64_t address)
{
    struct cached_place *slot = &table->places[hash_u64(address) % PLACE_CACHE_SIZE];
    if (slot->address != address || slot->space != space || !slot->place.function) {
        const struct mapping *mapping = space_find(space, address);
        uint64_t room;
        struct place place = find_place(table, mapping ? mapping->dso : NULL,
                                        mapping ? mapping_offset(mapping, address) : 0, &room);
        *slot = (struct cached_place){space, address, place};
    }
    return slot->place;
}

/* The address may never have run, so it is worth no note if its code is missing. */
static struct code_bytes code_at(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    bool has_code = mapping && (mapping->patch.data || dso_holds_code(mapping->dso));
    return has_code ? mapping_code(mapping, address) : (struct code_bytes){0};
}

static bool starts_with(struct code_bytes code, const char *bytes, size_t size)
{
    return code.size >= size && memcmp(code.data, bytes, size) == 0;
}

/* A retpoline's call never returns: PAUSE and LFENCE follow it, to catch speculation. */
static bool is_trapped_call(struct code_bytes code)
{
    return code.size >= DIRECT_CALL_SIZE + 5 &&
           memcmp(code.data + DIRECT_CALL_SIZE, "\xf3\x90\x0f\xae\xe8", 5) == 0;
}

/* Matches `mov %REG, (%rsp)`, by which a retpoline replaces the return address by its target. */
static bool replaces_return_address(struct code_bytes code)
{
    return code.size >= 4 && (code.data[0] & ~4) == 0x48 && code.data[1] == 0x89 &&
           (code.data[2] & 0xc7) == 0x04 && code.data[3] == 0x24;
}

/*
 * GCC inlines the retpoline of a call as below. The last line only pushes the return address.
 *
 *         jmp 3f
 *     1:  call 2f; pause; lfence; jmp back to the pause
 *     2:  mov %REG, (%rsp); ret
 *     3:  call 1b
 */
static bool calls_inlined_retpoline(const struct space *space, uint64_t address,
                                    struct code_bytes code)
{
    return starts_with(code, "\xe8\xea\xff\xff\xff", DIRECT_CALL_SIZE) &&
           starts_with(code_at(space, address - 19), "\xeb\x11\xe8\x07\0\0\0\xf3\x90", 9);
}

static enum transfer transfer_of_return(const struct space *space, uint64_t address, unsigned size)
{
    if (!replaces_return_address(code_at(space, address - 4)))
        return TRANSFER_RETURN;
    return calls_inlined_retpoline(space, address + size, code_at(space, address + size))
               ? TRANSFER_INLINED_CALL
               : TRANSFER_INDIRECT_JUMP;
}

/* In the PLT of lld's -z retpolineplt, a slot calls code that only returns to the real target. */
static bool calls_retpoline_end(const struct space *space, uint64_t address, struct code_bytes code)
{
    if (code.size < DIRECT_CALL_SIZE || code.data[0] != 0xe8)
        return false;
    uint64_t distance = (uint64_t)(int32_t)load_le(code.data + 1, 4);
    struct code_bytes target = code_at(space, address + DIRECT_CALL_SIZE + distance);
    return replaces_return_address(target) && starts_with(code_bytes_skip(target, 4), "\xc3", 1);
}

static enum transfer transfer_of_call(const struct space *space, uint64_t address)
{
    struct code_bytes code = code_at(space, address);
    return is_trapped_call(code) || calls_retpoline_end(space, address, code) ||
                   calls_inlined_retpoline(space, address, code)
               ? TRANSFER_DIRECT
               : TRANSFER_CALL;
}

static bool is_entry_at(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    uint64_t offset = mapping ? mapping_offset(mapping, address) : 0;
    struct routine routine = mapping ? dso_find_routine(mapping->dso, offset) : (struct routine){0};
    return routine.name && routine.entry == offset;
}

enum transfer transfer_of(enum insn_kind kind, const struct space *space, uint64_t address,
                          unsigned size)
{
    switch (kind) {
    case INSN_CALL:
        return transfer_of_call(space, address);
    case INSN_CALL_NEXT:
        /* A call to the next instruction only reads the IP, unless a function starts there. */
        return is_entry_at(space, address + size) ? TRANSFER_CALL : TRANSFER_DIRECT;
    case INSN_INDIRECT_CALL:
    case INSN_FAR_CALL:
    case INSN_INTERRUPT:
    case INSN_SYSCALL:
        return TRANSFER_INDIRECT_CALL;
    case INSN_RETURN:
        return transfer_of_return(space, address, size);
    case INSN_FAR_RETURN:
    case INSN_INTERRUPT_RETURN:
    case INSN_SYSRET:
        return TRANSFER_RETURN;
    default:
        return insn_is_indirect(kind) ? TRANSFER_INDIRECT_JUMP : TRANSFER_DIRECT;
    }
}

bool site_table_cover(struct site_table *table, const struct block_store *blocks)
{
    size_t count = block_store_count(blocks);
    return vec_extend(&table->sites, count) && vec_extend(&table->hops, count << ENTRY_TAG_BITS);
}

void site_table_add_hop(struct site_table *table, const struct block_store *blocks, uint32_t entry,
                        uint32_t next_entry)
{
    const struct block *block = block_by_id(blocks, entry >> ENTRY_TAG_BITS);
    const struct block *next = block_by_id(blocks, next_entry >> ENTRY_TAG_BITS);
    /* Without a link between the blocks, another process may have other code there. */
    if (block_follow(block, entry & ENTRY_TAKEN) == next &&
        (block_source(blocks, block)->position | block_source(blocks, next)->position) <=
            UINT32_MAX)
        table->hops.items[entry] = block->count;
}

/* Returns how many of a block's bytes, up to its last instruction, are in its first place. */
static uint64_t size_in_place(struct site_table *table, struct dso *dso, uint64_t start,
                              unsigned last, const struct function *first)
{
    uint64_t size = 0, room = 1;
    while (size <= last && room && find_place(table, dso, start + size, &room).function == first)
        size += MIN(room, last + 1ULL);
    return size;
}

/* Adds the scopes of some code, so that visitors know which functions they need to look into. */
static bool add_scopes(struct site_table *table, struct dso *dso, uint64_t first, uint64_t last)
{
    for (uint64_t offset = first; offset <= last;) {
        const struct function *scope;
        if (!function_table_find_scope(table->functions, dso, offset, &scope, &offset))
            return false;
        table->has_inlined |= scope != NULL;
    }
    return true;
}

/* Gives the scope at an offset, or NULL. Returns false if memory ran out. */
static bool find_scope(struct site_table *table, struct dso *dso, uint64_t offset,
                       const struct function **scope)
{
    *scope = NULL;
    if (function_table_follows_inlined(table->functions) &&
        !scope_cache_find(&table->known_scopes, table->functions, dso, offset, scope))
        return false;
    table->has_inlined |= *scope != NULL;
    return true;
}

bool site_table_look_at_step(struct site_table *table, const struct space *space, uint64_t address,
                             uint64_t end, const struct function **call_scope)
{
    const struct mapping *mapping =
        function_table_follows_inlined(table->functions) ? space_find(space, address) : NULL;
    *call_scope = NULL;
    if (!mapping)
        return true;
    uint64_t offset = mapping_offset(mapping, address);
    const struct function *scope;
    return find_scope(table, mapping->dso, offset, &scope) &&
           find_scope(table, mapping->dso, offset + (end - address) - 1, call_scope);
}

const struct site *site_table_get(struct site_table *table, const struct block_store *blocks,
                                  const struct block *block, const struct space *space,
                                  uint64_t address)
{
    struct site *site = &table->sites.items[block->id];
    if (site->function)
        return site;

    /* Use the block's origin. The site serves every process, and this one may just have exec'd. */
    uint64_t offset;
    uint64_t room;
    struct dso *dso = block_origin(blocks, block, &offset);
    struct place place = find_place(table, dso, offset, &room);
    unsigned last = block_branch_offset(block);
    if (place.function && function_table_follows_inlined(table->functions)) {
        if (room <= last)
            room = size_in_place(table, dso, offset, last, place.function);
        bool is_known =
            table->has_inlined && room > last && function_has_run_inlined(place.function);
        if (!is_known && !add_scopes(table, dso, offset, offset + last))
            return NULL;
    }
    enum transfer transfer = transfer_of(block->kind, space, address + last, block->last_size);
    const struct function *call_scope = NULL;
    if (is_call(transfer) &&
        !find_scope(table, dso, transfer_return_address(transfer, offset + block->size) - 1,
                    &call_scope))
        return NULL;
    *site = (struct site){
        .function = place.function,
        .call_scope = call_scope,
        .position = (uint32_t)block_source(blocks, block)->position,
        .displacement = block->displacement,
        .size = block->size,
        .count = block->count,
        .transfer = (uint8_t)transfer,
        .is_entry = place.is_entry,
        .outer_edges = block->outer_edges,
        .straddles = room <= last,
        .is_plain = place.function && place.function->role == ROLE_PLAIN && !place.function->host &&
                    room > last && transfer != TRANSFER_INLINED_CALL,
        .is_short_stub = place.function && place.function->role == ROLE_STUB && room > last &&
                         transfer == TRANSFER_INDIRECT_JUMP,
    };
    return site->function ? site : NULL;
}
