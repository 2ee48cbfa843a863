#include "paths.h"

#include "cache.h"
#include "log.h"
#include "trigger.h"

enum {
    SAMPLE_PERIOD = TRACER_CHUNK_SIZE / 2, /* in bytes of log */
    /* A block is judged on so many samples, and on twice as many each time it has been remade. */
    FIRST_SAMPLES = 48,
    FEWEST_SAMPLES = 8,
    /* This bounds the cache of a program whose habits keep changing. */
    MOST_REMAKES = 8,
    MOST_JOINED = TRACER_MAX_CONDITIONALS,

    /* Chances are out of CERTAIN. */
    CERTAIN = 256,
    LEAST_CHANCE = CERTAIN / 3,
};

/* A way from the start of a block. */
struct way {
    uint32_t instructions;
    uint32_t conditionals;
    uint32_t calls;
    uint32_t taken; /* a bit for each conditional branch, from the lowest */
    uint32_t chance;
    const struct edge *edge; /* by which it ends */
};

/* A block that has too few samples keeps the way that it has. */
static struct way find_usual_way(const struct block *block)
{
    const struct edge *edge = cache_edge(block->described.first_edge);
    uint32_t total = block->samples, left = total;
    bool is_known = total >= FEWEST_SAMPLES;
    struct way way = {0};
    while (way.instructions < block->described.count) {
        const struct tracer_instruction *instruction = &block->instructions[way.instructions++];
        way.calls += tracer_is_call(instruction);
        if (!tracer_is_conditional(instruction))
            continue;
        uint32_t leaving = MIN(edge->samples, left);
        bool leaves = is_known && leaving > 2 * (left - leaving);
        way.taken |= (uint32_t)((instruction->kind == TRACER_TAKEN) != leaves)
                     << way.conditionals++;
        left = leaves ? leaving : left - leaving;
        if (leaves)
            break;
        edge++;
    }
    way.edge = edge;
    way.chance = is_known ? left * CERTAIN / total : block->remakes ? CERTAIN / 2 : 0;
    return way;
}

/* The block that a way leads to, if the two may be joined. */
static const struct block *find_next(const struct way *way)
{
    const struct edge *edge = way->edge;
    bool is_direct = edge->kind == EDGE_DIRECT || (edge->kind == EDGE_LOGGED && !edge->is_timed);
    if (!is_direct || way->chance < LEAST_CHANCE || trigger_is_at(edge->target))
        return NULL;
    const struct block *next = cache_find(edge->target, false);
    return next && !next->described.generated_size ? next : NULL;
}

static bool join(struct way *way, struct way more)
{
    if (way->instructions + more.instructions > TRACER_MAX_INSTRUCTIONS ||
        way->conditionals + more.conditionals > TRACER_MAX_CONDITIONALS ||
        way->calls + more.calls > TRACER_MAX_CALLS)
        return false;
    way->taken |= more.taken << way->conditionals;
    way->instructions += more.instructions;
    way->conditionals += more.conditionals;
    way->calls += more.calls;
    way->chance = way->chance * more.chance / CERTAIN;
    way->edge = more.edge;
    return true;
}

/* A loop is unrolled only in its own block. Returns how many ways were joined to the first. */
static size_t follow_usual_ways(const struct block *first, struct way *way)
{
    const struct block *joined[MOST_JOINED], *next;
    size_t count = 0;
    *way = find_usual_way(first);
    while (count < MOST_JOINED && (next = find_next(way))) {
        for (size_t i = count; next != first && i > 0 && joined[i - 1] != first; i--) {
            if (joined[i - 1] == next)
                return count;
        }
        if (!join(way, find_usual_way(next)))
            break;
        joined[count++] = next;
    }
    return count;
}

static void forget_half(struct block *block)
{
    block->samples = 0;
    for (uint32_t i = 0; i < block->edge_count; i++)
        block->samples += cache_edge(block->described.first_edge + i)->samples /= 2;
}

static void judge(struct thread *thread, struct block *block)
{
    struct way way;
    if (block->is_discarded || block->described.generated_size || block->remakes == MOST_REMAKES ||
        !follow_usual_ways(block, &way)) {
        forget_half(block);
        return;
    }
    log_begin_pause(thread);
    lock_acquire(&process.lock);
    cache_replan(block, (struct block_plan){.address = block->described.address,
                                            .count = way.instructions,
                                            .taken = way.taken,
                                            .remakes = block->remakes + 1U});
    lock_release(&process.lock);
}

/* Threads count without the lock. A count that is lost only makes the sample smaller. */
void paths_sample(struct thread *thread)
{
    uint64_t position = log_position(thread);
    if (position - thread->sampled_position < SAMPLE_PERIOD || process.settings.counter_count)
        return;
    thread->sampled_position = position;

    uint32_t edges[LOG_WINDOW_EDGES];
    size_t count = log_list_edges(thread, position - TRACER_WINDOW_SIZE, edges);
    for (size_t i = 0; i < count; i++) {
        struct edge *edge = cache_edge(edges[i]);
        edge->samples++;
        if (++edge->block->samples >= (uint32_t)FIRST_SAMPLES << edge->block->remakes)
            judge(thread, edge->block);
    }
}
