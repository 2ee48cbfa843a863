/* Finds the ops of a batch. It needs nothing from any other batch. */
#ifndef PTSCOPE_ANALYSIS_STACKS_SCAN_H
#define PTSCOPE_ANALYSIS_STACKS_SCAN_H

#include "analysis/core/function.h"
#include "analysis/stacks/stack_op.h"
#include "decode/batch.h"

/* What a scan must know of each block, worked out on first sight. One worker's own. */

/* How control leaves a block, if its branch is taken. */
enum transfer {
    TRANSFER_DIRECT, /* a direct jump, or no branch at all */
    TRANSFER_CALL,
    TRANSFER_INDIRECT_CALL,
    TRANSFER_INDIRECT_JUMP,
    TRANSFER_RETURN,
    TRANSFER_INLINED_CALL, /* the last instruction of an inlined retpoline that is called */
};

enum {
    DIRECT_CALL_SIZE = 5
};

/* Where a call returns to, given the address after its branch. */
static inline uint64_t transfer_return_address(enum transfer transfer, uint64_t after)
{
    return transfer == TRANSFER_INLINED_CALL ? after + DIRECT_CALL_SIZE : after;
}

struct place {
    const struct function *function;
    bool is_entry;
};

struct site {
    const struct function *function; /* of the first instruction; NULL until known */
    uint32_t position;               /* in its region; exact if a hop leads from or to it */
    int32_t displacement;
    uint16_t size;
    uint8_t count;
    uint8_t transfer;
    bool is_entry;
    bool straddles; /* its instructions are of several functions */
    bool is_plain;  /* they are of one, which has no role, and end in no inlined call */
};

struct cached_place {
    const struct space *space;
    uint64_t address;
    struct place place;
};

enum {
    PLACE_CACHE_SIZE = 1024
};

struct site_table {
    struct function_table *functions;
    VEC(struct site) sites; /* by block id */
    /* By entry of the flow: the instructions of a whole block whose edge stays in its function. */
    VEC(uint8_t) hops;
    struct cached_place places[PLACE_CACHE_SIZE];
};

void site_table_deinit(struct site_table *table);

/* Makes room for every block that there is so far. False if memory ran out. */
MUST_USE bool site_table_cover(struct site_table *table, const struct block_store *blocks);

/* For the entry of a whole block, which has just been seen to lead on within its function. */
void site_table_add_hop(struct site_table *table, const struct block_store *blocks, uint32_t entry,
                        uint32_t next_entry);

/* For a block that starts at `address`. NULL if memory ran out. */
const struct site *site_table_get(struct site_table *table, const struct block_store *blocks,
                                  const struct block *block, const struct space *space,
                                  uint64_t address);

/* The function is NULL if memory ran out. */
struct place site_table_find_place(struct site_table *table, const struct space *space,
                                   uint64_t address);

/* For the branch at `address`. A retpoline makes one transfer, by its last instruction. */
enum transfer transfer_of(enum insn_kind kind, const struct space *space, uint64_t address,
                          unsigned size);

/* Replaces what the list held. Steps of the given kinds, and errors, become ops too. */
MUST_USE struct error *scan_batch(const struct batch_view *view, uint32_t steps,
                                  struct site_table *sites, struct op_list *list);

void op_list_deinit(struct op_list *list);

#endif
