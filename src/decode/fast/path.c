/* Makes the path of a packet, by following the links that earlier packets have made. */
#include "decode/fast/path.h"

#include <inttypes.h>

enum {
    MOST_BLOCKS = PATH_ENTRIES
};

struct draft {
    struct path_summary summary;
    struct path_details details;
    int64_t distance;
    uint64_t tnt; /* the bits that are left, or 0 for a TIP */
    uint16_t instructions;
    bool has_later_step; /* a branch after the lead is taken */
};

/* Returns what the block's branch would add to the path's effects, or -1 if it cannot be added. */
static int effects_of(const struct draft *draft, const struct decode_setup *setup,
                      const struct block *block)
{
    bool has_called = draft->summary.effects & PATH_CALLS;
    switch (block->kind) {
    case INSN_JUMP:
        return 0;
    case INSN_CALL:
        return has_called ? -1 : PATH_CALLS;
    case INSN_CONDITIONAL:
        return draft->tnt ? 0 : -1;
    case INSN_RETURN:
        if (!draft->tnt)
            return PATH_TAKES_TIP | PATH_TIP_RETURNS;
        return setup->compresses_returns && draft->tnt >> 63 ? PATH_RETURNS : -1;
    case INSN_INDIRECT_JUMP:
        return draft->tnt ? -1 : PATH_TAKES_TIP;
    case INSN_INDIRECT_CALL:
        return draft->tnt ? -1 : PATH_TAKES_TIP | PATH_TIP_CALLS;
    default:
        return -1;
    }
}

/* Adds a block to the path's entries. Returns false if they are full. */
static bool add_entry(struct draft *draft, const struct decode_setup *setup,
                      const struct block *block, enum block_edge edge)
{
    struct path_summary *path = &draft->summary;
    if (!setup->options.only_addresses) {
        entry_put(&path->entries[path->words++], block, edge);
        return true;
    }
    if (edge == EDGE_NEXT)
        return true;
    if (path->words == PATH_MOST_WORDS)
        return false;
    uint32_t start = (uint32_t)draft->distance + PATH_OFFSET_BIAS;
    uint32_t *ends = &path->entries[path->words / ENTRY_ADDRESS_WORDS];
    ends[0] = start + block_branch_offset(block);
    ends[1] = start + (uint32_t)block_distance(block, edge);
    path->words += BRANCH_ENDS_WORDS;
    return true;
}

static void add_block(struct draft *draft, const struct decode_setup *setup,
                      const struct block *block, enum block_edge edge, int effects)
{
    struct path_summary *path = &draft->summary;
    struct path_details *details = &draft->details;
    bool is_lead = block_is_direct(block) && !path->lead.to_first_use;
    draft->instructions += block->count;
    draft->has_later_step |= !is_lead && edge == EDGE_TAKEN;
    path->effects |= (uint8_t)effects;
    details->last = block;
    if (effects & PATH_CALLS) {
        details->call = block;
        details->to_return = draft->distance + block->size;
    }
    if (!insn_is_indirect(block->kind))
        draft->distance += (int64_t)block_distance(block, edge);
    path->distance = (int32_t)draft->distance;

    if (is_lead) {
        unsigned call_words = details->call ? ENTRY_INDIRECT_WORDS : 0;
        path->lead.instructions = draft->instructions;
        path->lead_words = setup->options.only_calls ? (uint8_t)call_words : path->words;
        details->lead_distance = path->distance;
    } else if (!block_is_direct(block)) {
        path->lead.to_first_use = path->lead.to_first_use ?: draft->instructions;
        draft->tnt <<= 1;
    }
}

static void complete(struct draft *draft)
{
    struct path_summary *path = &draft->summary;
    if (draft->tnt << 1) {
        unsigned count = 63 - (unsigned)__builtin_ctzll(draft->tnt);
        path->rest = (uint8_t)((1U << count | draft->tnt >> (64 - count)) << 1);
        path->effects |= PATH_LEAVES_BITS;
    }
    path->cost = (draft->instructions << PROGRESS_STEP_BITS) + (path->lead.instructions > 0) +
                 draft->has_later_step;
}

/* Puts a path into the slot that is tried first, and displaces the one that was there. */
static void store(struct path_cache *cache, const struct path_summary *path,
                  const struct path_details *details)
{
    struct path_summary *slot = path_summary_at(cache, details->position);
    if (slot->first) {
        struct path_summary *displaced = path_summary_at(cache, path_displaced(details->position));
        *displaced = *slot;
        *path_details_of(displaced) = *path_details_of(slot);
    }
    *slot = *path;
    *path_details_of(slot) = *details;
}

void path_promote(struct path_cache *cache, const struct path_summary *path)
{
    struct path_summary summary = *path;
    struct path_details details = *path_details_of(path);
    store(cache, &summary, &details);
}

void path_learn(const struct fast_state *fast, uint8_t packet)
{
    const struct decode_setup *setup = fast->decoder->setup;
    const struct block *block = fast->block;
    /* The direct branches in a path lead out of it, so the loop guard need not be asked. */
    if (setup->max_loops < MOST_BLOCKS)
        return;
    struct draft draft = {.summary.first = block,
                          .details = {.code_key = fast->code_key,
                                      .ip = fast->ip,
                                      .position = path_position(block, packet)},
                          .tnt = peek_tnt(packet)};
    struct draft longest = {0};
    for (unsigned i = 0; i < MOST_BLOCKS && block && draft.tnt != NO_TNT; i++) {
        int effects = effects_of(&draft, setup, block);
        enum block_edge edge =
            block->kind == INSN_CONDITIONAL ? (enum block_edge)(draft.tnt >> 63) : EDGE_TAKEN;
        bool is_indirect = insn_is_indirect(block->kind);
        if (effects < 0)
            break;
        uint64_t to = fast->ip + (uint64_t)draft.distance + block_distance(block, edge);
        draft.summary.next = is_indirect ? NULL : fast_follow(fast, block, edge, to);
        if (!is_indirect && block->outer_edges >> edge & 1) {
            if (!draft.summary.next)
                break;
            effects |= PATH_CROSSES;
        }
        /* Any other edge gets its link once it has been followed. */
        if (!is_indirect && !draft.summary.next)
            return;
        if (!add_entry(&draft, setup, block, edge))
            break;
        add_block(&draft, setup, block, edge, effects);
        if (imaxabs(draft.distance) > INT32_MAX / 2)
            break;
        if (!block_is_direct(block))
            longest = draft;
        block = draft.summary.next;
    }
    if (longest.summary.first) {
        complete(&longest);
        /* The newer path comes first, since older ones are often out of use. */
        store(&fast->cache->paths, &longest.summary, &longest.details);
    }
}
