/*
 * A batch is the decoder's output for a part of one stream.
 *
 * The flow is an array of 32-bit words that name the blocks that ran. All else is in a sparse
 * array of marks. A mark opens a span, which holds its step, if it has one, and then the flow up
 * to the next mark. A mark restates the address, time and thread, so spans can be read in any
 * order and on any thread. An instruction that belongs to a step is not in the flow.
 *
 * An entry of the flow is a block's id above a two-bit tag. ENTRY_PART is followed by a word that
 * says which instructions ran. A taken indirect branch is followed by two words of target.
 *
 * Under `only_calls` the flow may leave out blocks that neither call nor return. A taken block
 * after such a gap has the tag ENTRY_AFTER_GAP, and is followed first by two words of its address.
 *
 * Under `only_addresses` the flow has no entries, but a `struct branch_ends` for each taken branch.
 *
 * Under `undated_flow` the flow may have run later than its mark says.
 *
 * Under `wants_stamps` a timed batch also has stamps, which say exactly between which instructions
 * the clock moved. It then begins and ends at one, so its times need nothing from another batch.
 * Under `times_in_stamps` a new time may have a stamp and no mark, so a span has several times.
 * They lie between the same two records, and in the same window.
 */
#ifndef PTSCOPE_DECODE_BATCH_H
#define PTSCOPE_DECODE_BATCH_H

#include <string.h>

#include "base/arena.h"
#include "base/vec.h"
#include "decode/step.h"
#include "image/block.h"
#include "machine/machine.h"
#include "machine/stream.h"

enum {
    ENTRY_NOT_TAKEN = EDGE_NEXT,
    ENTRY_TAKEN = EDGE_TAKEN,
    ENTRY_PART = 2,
    ENTRY_AFTER_GAP = ENTRY_PART | ENTRY_TAKEN,
    ENTRY_TAG_BITS = 2,
    ENTRY_PART_WORDS = 2,
    ENTRY_ADDRESS_WORDS = 2,
    ENTRY_INDIRECT_WORDS = 1 + ENTRY_ADDRESS_WORDS, /* a whole block and its target */
    ENTRY_MAX_WORDS = 5,
};

struct entry_part {
    uint32_t first : 8; /* the index in the block of the first instruction that ran */
    uint32_t count : 8; /* how many ran */
    uint32_t size : 15; /* their bytes */
    uint32_t taken : 1; /* the last is a branch that was taken */
};

struct branch_ends {
    uint64_t from;
    uint64_t to;
};

enum {
    BRANCH_ENDS_WORDS = sizeof(struct branch_ends) / sizeof(uint32_t)
};

/* Who was running, and with which code mapped. */
struct trace_context {
    struct thread_view thread;  /* its ids are -1 if it is unknown */
    const struct space *kernel; /* the kernel's code, or NULL */
    uint64_t segment;           /* numbers the place where the trace last started afresh, or is 0 */
    uint32_t epoch;             /* how many of the recording's records have passed */
    uint32_t flags;             /* the flow flags that every instruction of the flow has */
};

struct mark {
    uint32_t position;                   /* the index of its first word of flow */
    uint32_t instructions;               /* how many the batch has before its flow */
    uint64_t ip;                         /* where its flow starts */
    uint64_t time;                       /* in ticks */
    uint64_t merge_time;                 /* the latest time so far; orders it among other streams */
    const struct trace_context *context; /* that of its step and its flow */
    struct step *step;                   /* NULL if it has none */
    uint32_t awaited_epoch;              /* the merge holds it until this epoch; or 0 */
    uint8_t ratio;                       /* of the core's clock to the bus clock; 0 if unknown */
    bool continues;                      /* its flow is known to go on from the span before */
};

/* Says how many of the batch's instructions had run by a time. Neither number ever decreases. */
struct stamp {
    uint64_t time; /* in ticks */
    uint32_t instructions;
    uint8_t ratio;   /* as in a mark, up to the next stamp */
    bool has_flow;   /* the flow is being followed from here on */
    bool lacks_mark; /* its time is the merge time from its last instruction on, but no mark says so
                      */
};

/* What the software source says of the time between a stamp and the one before. */
struct delay_report {
    uint64_t pause;        /* the ticks that were the tracer's own */
    uint64_t slow_address; /* the last instruction that took a page fault or long, or 0 */
    uint64_t slow_since;   /* the time at which the first of those began */
    uint32_t faults;
    uint32_t stamp; /* the index of the later stamp */
};

/*
 * The time between two stamps is divided among the instructions between them, so those must be in
 * one batch. If there are more than this, it is not divided, and a batch may end among them.
 */
enum {
    MAX_SHARING_INSTRUCTIONS = 1 << 23
};

struct batch {
    VEC(uint32_t) flow;
    VEC(struct mark) marks; /* the last one only closes the span before it */
    struct arena arena;     /* holds what the marks point to */
    size_t arena_size;      /* the bytes that were put into it */

    bool lacks_code;  /* a step has an address, but not the instruction there */
    bool has_dropped; /* it may count a branch that is not written, as it found no packet to fit */
    VEC(struct dso *) missing; /* the binaries whose code was needed and not found */

    VEC(struct stamp) stamps;
    VEC(struct delay_report) delays; /* only for the stamps that have any, in their order */
    bool starts_far_from_stamp;      /* it starts inside more than MAX_SHARING_INSTRUCTIONS */
};

static inline bool span_is_empty(const struct mark *mark)
{
    return !mark->step && mark->position == mark[1].position;
}

static inline size_t batch_size(const struct batch *batch)
{
    return batch->flow.count * sizeof(uint32_t) + batch->marks.count * sizeof(struct mark) +
           batch->stamps.count * sizeof(struct stamp) + batch->arena_size;
}

static inline void batch_clear(struct batch *batch)
{
    batch->flow.count = batch->marks.count = batch->arena_size = 0;
    batch->stamps.count = batch->delays.count = batch->missing.count = 0;
    batch->lacks_code = batch->has_dropped = false;
    arena_clear(&batch->arena);
}

static inline void batch_trim(struct batch *batch)
{
    vec_trim(&batch->flow);
    vec_trim(&batch->marks);
    vec_trim(&batch->stamps);
    vec_trim(&batch->delays);
}

static inline void batch_deinit(struct batch *batch)
{
    vec_deinit(&batch->flow);
    vec_deinit(&batch->marks);
    vec_deinit(&batch->stamps);
    vec_deinit(&batch->delays);
    vec_deinit(&batch->missing);
    arena_deinit(&batch->arena);
}

static inline uint32_t *entry_put(uint32_t *out, const struct block *block, unsigned tag)
{
    *out = block->id << ENTRY_TAG_BITS | tag;
    return out + 1;
}

static inline uint32_t *entry_put_part(uint32_t *out, const struct block *block, unsigned first,
                                       unsigned count, uint64_t size, bool taken)
{
    struct entry_part part = {(uint8_t)first, (uint8_t)count, size & 0x7fff, taken};
    memcpy(entry_put(out, block, ENTRY_PART), &part, sizeof(part));
    return out + ENTRY_PART_WORDS;
}

static inline struct entry_part entry_part_at(const uint32_t *entry)
{
    struct entry_part part;
    memcpy(&part, entry + 1, sizeof(part));
    return part;
}

/* Returns the entry of the whole block that this part is the end of. */
static inline uint32_t entry_of_whole(const uint32_t *last_part)
{
    return (*last_part ^ ENTRY_PART) | entry_part_at(last_part).taken;
}

static inline uint32_t *entry_put_address(uint32_t *out, uint64_t address)
{
    memcpy(out, &address, sizeof(address));
    return out + ENTRY_ADDRESS_WORDS;
}

static inline uint32_t *flow_put_ends(uint32_t *out, uint64_t from, uint64_t to)
{
    return entry_put_address(entry_put_address(out, from), to);
}

/* Consecutive instructions of one block. */
struct flow_run {
    const struct block *block;
    uint64_t ip;    /* the address of the first */
    uint64_t end;   /* the address after the last */
    uint64_t next;  /* where execution went */
    unsigned first; /* the index of the first in the block */
    unsigned count;
    bool taken; /* they end in a branch that was taken */
};

/* Writes a run as a part of its block. */
static inline uint32_t *entry_put_run(uint32_t *out, const struct flow_run *run)
{
    out = entry_put_part(out, run->block, run->first, run->count, run->end - run->ip, run->taken);
    return run->taken && insn_is_indirect(run->block->kind) ? entry_put_address(out, run->next)
                                                            : out;
}

/* Reads the flow of one span: flow_next() gives each run in turn, and then returns false. */
struct flow_cursor {
    const struct block_store *blocks;
    const uint32_t *next;
    const uint32_t *end;
    uint64_t ip;
};

static inline struct flow_cursor flow_of_span(const struct block_store *blocks,
                                              const struct batch *batch, const struct mark *mark)
{
    static const uint32_t none[1]; /* C allows no arithmetic on NULL, not even + 0 */
    const uint32_t *flow = batch->flow.items ?: none;
    return (struct flow_cursor){blocks, flow + mark[0].position, flow + mark[1].position, mark->ip};
}

/* Does what block_by_id() would with the entry's id, in fewer instructions. */
static ALWAYS_INLINE const struct block *entry_block(const struct block_store *store,
                                                     uint32_t entry)
{
    const struct block_page *page = store->pages[entry >> (ENTRY_TAG_BITS + BLOCK_PAGE_BITS)];
    size_t shifted_index = entry & (BLOCKS_PER_PAGE - 1) << ENTRY_TAG_BITS;
    return (const struct block *)((const char *)page->blocks +
                                  shifted_index * (sizeof(struct block) >> ENTRY_TAG_BITS));
}

static ALWAYS_INLINE uint64_t flow_take_address(struct flow_cursor *cursor)
{
    uint64_t address;
    memcpy(&address, cursor->next, sizeof(address));
    cursor->next += ENTRY_ADDRESS_WORDS;
    return address;
}

/* Gives the next run. There must be one. */
static ALWAYS_INLINE struct flow_run flow_take(struct flow_cursor *cursor)
{
    uint32_t entry = *cursor->next++;
    const struct block *block = entry_block(cursor->blocks, entry);
    struct flow_run run = {.block = block, .ip = cursor->ip, .count = block->count};
    uint64_t size = block->size;
    uint64_t taken = entry & ENTRY_TAKEN;
    bool has_target = insn_is_indirect(block->kind);
    if (unlikely(entry & ENTRY_PART) && taken) {
        run.ip = flow_take_address(cursor);
    } else if (unlikely(entry & ENTRY_PART)) {
        struct entry_part part = entry_part_at(cursor->next++ - 1);
        run.first = part.first;
        run.count = part.count;
        size = part.size;
        taken = part.taken;
        has_target &= part.taken;
    }
    run.taken = taken;
    run.end = run.ip + size;
    cursor->ip = run.next =
        has_target ? flow_take_address(cursor) : run.end + ((uint64_t)block->displacement & -taken);
    return run;
}

static ALWAYS_INLINE bool flow_next(struct flow_cursor *cursor, struct flow_run *run)
{
    if (cursor->next == cursor->end)
        return false;
    *run = flow_take(cursor);
    return true;
}

#endif
