/*
 * A scan finds the stack ops of one batch, and needs nothing from any other batch.
 *
 * It keeps a site for each block, which caches the block's function and how control leaves it. Each
 * worker has a table of sites of its own, so the scan takes no lock once it knows the code.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_SCAN_H
#define PTSCOPE_ANALYSIS_STACKS_SCAN_H

#include "analysis/core/function.h"
#include "analysis/stacks/stack_op.h"
#include "decode/batch.h"

/* How control leaves a block, if its branch is taken. */
enum transfer {
    TRANSFER_DIRECT, /* A direct jump, or no branch at all. */
    TRANSFER_CALL,
    TRANSFER_INDIRECT_CALL,
    TRANSFER_INDIRECT_JUMP,
    TRANSFER_RETURN,
    TRANSFER_INLINED_CALL, /* The last instruction of an inlined retpoline for a call. */
};

enum {
    DIRECT_CALL_SIZE = 5
};

static ALWAYS_INLINE bool is_call(enum transfer transfer)
{
    return transfer == TRANSFER_CALL || transfer == TRANSFER_INDIRECT_CALL ||
           transfer == TRANSFER_INLINED_CALL;
}

/* Returns where a call returns to, given the address after its branch. */
static inline uint64_t transfer_return_address(enum transfer transfer, uint64_t after)
{
    return transfer == TRANSFER_INLINED_CALL ? after + DIRECT_CALL_SIZE : after;
}

struct place {
    const struct function *function;
    bool is_entry;
};

struct site {
    const struct function *function; /* That of the first instruction, or NULL until it is known. */
    const struct function *call_scope; /* If it ends in a call from inlined code, that scope. */
    uint32_t position; /* Its offset in its region. It is exact if a hop leads from or to it. */
    int32_t displacement;
    uint16_t size;
    uint8_t count;
    uint8_t transfer;
    bool is_entry;
    bool is_plain;       /* It lies in one function without a role, and ends in no inlined call. */
    uint8_t outer_edges; /* As in its block. */
    bool straddles : 1;  /* Its instructions belong to several functions. */
    bool is_short_stub : 1; /* It lies in a stub, and ends in an indirect jump. */
};

struct cached_place {
    const struct space *space;
    uint64_t address;
    struct place place;
};

enum {
    PLACE_CACHE_SIZE = 1024,
};

struct site_table {
    struct function_table *functions;
    VEC(struct site) sites; /* Indexed by block id. */
    /* A hop is an entry of the flow that runs a whole block and stays in its function. This is
     * indexed by entry, and holds a hop's number of instructions, or 0 for any other entry. */
    VEC(uint8_t) hops;
    struct function_cache known_functions;
    struct scope_cache known_scopes;
    struct cached_place places[PLACE_CACHE_SIZE];
    bool has_inlined;
};

void site_table_deinit(struct site_table *table);

/* Makes room for every block that there is so far. Returns false if memory ran out. */
MUST_USE bool site_table_cover(struct site_table *table, const struct block_store *blocks);

/* Notes a whole block's entry as a hop, having seen that `next_entry` is in the same function. */
void site_table_add_hop(struct site_table *table, const struct block_store *blocks, uint32_t entry,
                        uint32_t next_entry);

/* Returns the site of a block that starts at `address`, or NULL if memory ran out. */
const struct site *site_table_get(struct site_table *table, const struct block_store *blocks,
                                  const struct block *block, const struct space *space,
                                  uint64_t address);

/* Looks up an address. The place's function is NULL if memory ran out. */
struct place site_table_find_place(struct site_table *table, const struct space *space,
                                   uint64_t address);

/*
 * Looks for inlined code at a step's instruction, which is in no block. `end` is where it would
 * return to as a call, and `call_scope` gets the scope of that call. Returns false without memory.
 */
MUST_USE bool site_table_look_at_step(struct site_table *table, const struct space *space,
                                      uint64_t address, uint64_t end,
                                      const struct function **call_scope);

/* Classifies the branch at `address`. A whole retpoline counts as one transfer, at its end. */
enum transfer transfer_of(enum insn_kind kind, const struct space *space, uint64_t address,
                          unsigned size);

struct scan_options {
    uint32_t steps; /* Errors and these kinds of step become OP_STEPs. */
    /* Nothing outside the stream can tell or change what its thread's stack holds during a pause.
     */
    bool pairs_pauses;
};

/* Replaces what the list held with the batch's ops. */
MUST_USE struct error *scan_batch(const struct batch_view *view, struct scan_options options,
                                  struct site_table *sites, struct op_list *list);

void op_list_trim(struct op_list *list);
void op_list_deinit(struct op_list *list);

#endif
