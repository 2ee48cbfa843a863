#include "record/software/blocks.h"

#include <string.h>

enum {
    /* The tracer skips a few edge numbers now and then, and so does a message that is invalid. */
    LONGEST_SKIP = 1024,
    FAST_ADDRESS_BITS = 47,
};

static struct error *begin_epoch(struct blocks *blocks, uint64_t time)
{
    uint64_t latest = blocks->epoch_times.count ? *vec_last(&blocks->epoch_times) : 0;
    return vec_push(&blocks->epoch_times, MAX(time, latest)) ? NULL : error_no_memory();
}

struct error *blocks_note_map(struct blocks *blocks, uint64_t time)
{
    TRY(begin_epoch(blocks, time));
    blocks->map_epoch = (uint32_t)blocks->epoch_times.count;
    return NULL;
}

static bool is_valid(const struct blocks *blocks, const struct tracer_message *message)
{
    const struct tracer_block *block = &message->block;
    const struct tracer_instruction *instructions = (const void *)(message + 1);
    if (!block->count || block->count > TRACER_MAX_INSTRUCTIONS ||
        message->size !=
            sizeof(*message) + block->count * sizeof(*instructions) + block->generated_size ||
        block->first_edge < MAX(blocks->edges.count, TRACER_FIRST_EDGE) ||
        block->first_edge > MIN(blocks->edges.count + LONGEST_SKIP, TRACER_MAX_EDGES))
        return false;

    unsigned conditionals = 0, checks = 0;
    for (size_t i = 0; i < block->count; i++) {
        if (instructions[i].kind >= TRACER_KIND_COUNT ||
            (tracer_ends_block(&instructions[i]) && i + 1 != block->count))
            return false;
        conditionals += tracer_is_conditional(&instructions[i]);
        checks += tracer_is_checked(&instructions[i]) || instructions[i].kind == TRACER_STORE;
    }
    return conditionals <= TRACER_MAX_CONDITIONALS && checks <= TRACER_MAX_CHECKS;
}

static enum edge_ending ending_of(const struct tracer_instruction *last)
{
    switch (last->kind) {
    case TRACER_CHECKED_JUMP:
    case TRACER_CHECKED_CALL:
    case TRACER_INDIRECT_JUMP:
    case TRACER_INDIRECT_CALL:
        return ENDING_INDIRECT;
    case TRACER_CHECKED_RETURN:
    case TRACER_RETURN:
        return ENDING_RETURN;
    case TRACER_SYSTEM_CALL:
    case TRACER_FAR:
        return ENDING_KERNEL;
    default:
        return ENDING_DIRECT;
    }
}

/* There is room for it. */
static void add_edge(struct blocks *blocks, struct edge_summary edge, size_t block_number)
{
    blocks->edges.items[blocks->edges.count++] = edge;
    blocks->edge_blocks.items[blocks->edge_blocks.count++] = (uint32_t)block_number;
}

static void begin_leg(struct edge_summary *way, uint64_t ip)
{
    way->last_leg.start = ip;
    way->epoch = ip >> FAST_ADDRESS_BITS ? EPOCH_NEVER : way->epoch;
}

/* There is room for it. */
static void end_leg(struct blocks *blocks, struct edge_summary *way, uint64_t next_start)
{
    blocks->legs.items[blocks->legs.count++] = way->last_leg;
    way->last_leg = (struct leg){.legs_before = (uint8_t)(way->last_leg.legs_before + 1)};
    begin_leg(way, next_start);
}

static void add_call(struct blocks *blocks, struct edge_summary *way, uint64_t return_address)
{
    struct leg *leg = &way->last_leg;
    int64_t offset = (int64_t)(return_address - leg->start);
    if (leg->call_count == MOST_LEG_CALLS || offset != (int32_t)offset)
        end_leg(blocks, way, return_address);
    leg->return_offsets[leg->call_count++] = (int32_t)(return_address - leg->start);
}

static void add_edges(struct blocks *blocks, const struct known_block *block,
                      bool compresses_returns)
{
    const struct tracer_instruction *instruction = blocks_instructions(blocks, block);
    uint64_t ip = block->described.address;
    struct edge_summary way = {.first_leg = (uint32_t)blocks->legs.count, .epoch = block->epoch};
    struct leg *leg = &way.last_leg;
    begin_leg(&way, ip);
    for (size_t i = 0; i < block->described.count; i++, instruction++) {
        if (tracer_is_conditional(instruction)) {
            leg->outcomes = leg->outcomes << 1 | (instruction->kind == TRACER_TAKEN);
            leg->outcome_count++;
        }
        if (tracer_has_edge(instruction)) {
            struct edge_summary edge = way;
            edge.last_leg.outcomes ^= tracer_is_conditional(instruction);
            add_edge(blocks, edge, blocks->blocks.count);
        }
        /* A direct call of the next instruction is never returned from. */
        if (compresses_returns && tracer_is_call(instruction) &&
            (instruction->kind != TRACER_CALL || instruction->displacement))
            add_call(blocks, &way, ip + instruction->size);
        ip = tracer_next(instruction, ip);
        leg->ending = (uint8_t)ending_of(instruction);
        if (tracer_is_checked(instruction))
            end_leg(blocks, &way, ip);
    }
    way.epoch = leg->ending == ENDING_KERNEL ? EPOCH_NEVER : way.epoch;
    add_edge(blocks, way, blocks->blocks.count);
}

struct error *blocks_add(struct blocks *blocks, const struct tracer_message *message,
                         bool compresses_returns, const uint8_t **generated)
{
    const struct tracer_block *described = &message->block;
    const struct tracer_instruction *instructions = (const void *)(message + 1);
    *generated = NULL;
    if (!is_valid(blocks, message))
        return NULL;
    size_t room = described->first_edge - blocks->edges.count + TRACER_MAX_CONDITIONALS +
                  TRACER_MAX_CHECKS + 1;
    if (!vec_reserve(&blocks->edges, room) || !vec_reserve(&blocks->edge_blocks, room) ||
        !vec_reserve(&blocks->legs, 2 * (size_t)described->count) ||
        !vec_reserve(&blocks->instructions, described->count))
        return error_no_memory();

    struct known_block block = {*described, blocks->instructions.count, MAX(blocks->map_epoch, 1)};
    if (described->generated_size) {
        TRY(begin_epoch(blocks, message->time));
        block.epoch = (uint32_t)blocks->epoch_times.count;
        *generated = (const uint8_t *)(instructions + described->count);
    }
    if (!vec_push(&blocks->blocks, block))
        return error_no_memory();
    memcpy(blocks->instructions.items + block.first_instruction, instructions,
           described->count * sizeof(*instructions));
    blocks->instructions.count += described->count;

    while (blocks->edges.count < described->first_edge)
        add_edge(blocks, (struct edge_summary){.epoch = EPOCH_NEVER}, 0);
    add_edges(blocks, &block, compresses_returns);
    return NULL;
}

const struct known_block *blocks_find(const struct blocks *blocks, uint64_t edge)
{
    uint32_t number = edge < blocks->edge_blocks.count ? blocks->edge_blocks.items[edge] : 0;
    return number ? &blocks->blocks.items[number - 1] : NULL;
}

#define COPY_VEC(to, from)                                                                         \
    (!(from)->count ||                                                                             \
     (vec_reserve(to, (from)->count) &&                                                            \
      (memcpy((to)->items, (from)->items, (from)->count * sizeof(*(from)->items)),                 \
       (to)->count = (from)->count)))

struct error *blocks_copy(const struct blocks *from, struct blocks *to)
{
    *to = (struct blocks){.map_epoch = from->map_epoch};
    bool is_copied =
        COPY_VEC(&to->edges, &from->edges) && COPY_VEC(&to->edge_blocks, &from->edge_blocks) &&
        COPY_VEC(&to->blocks, &from->blocks) && COPY_VEC(&to->instructions, &from->instructions) &&
        COPY_VEC(&to->legs, &from->legs) && COPY_VEC(&to->epoch_times, &from->epoch_times);
    return is_copied ? NULL : error_no_memory();
}

void blocks_deinit(struct blocks *blocks)
{
    vec_deinit(&blocks->edges);
    vec_deinit(&blocks->legs);
    vec_deinit(&blocks->edge_blocks);
    vec_deinit(&blocks->blocks);
    vec_deinit(&blocks->instructions);
    vec_deinit(&blocks->epoch_times);
}
