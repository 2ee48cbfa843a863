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
    MOST_JOINED = TRACER_MAX_CONDITIONALS + TRACER_MAX_CHECKS,
    MOST_NESTED_CALLS = 8,

    /* Chances are out of CERTAIN. */
    CERTAIN = 255,
    LEAST_CHANCE = CERTAIN / 3,
};

/* A plan that is being made, by following blocks from one to the next. */
struct path {
    struct block_plan plan;
    uint32_t conditionals;
    uint32_t depth; /* the calls on it that have not returned */
    uint64_t return_addresses[MOST_NESTED_CALLS];
    uint64_t next; /* where it can go on, or 0 */
};

static void weigh(struct path *path, uint32_t part, uint32_t whole)
{
    path->plan.chance = (uint8_t)(path->plan.chance * MIN(part, whole) / whole);
}

/* Where a branch must go, because it returns from a call on the path; or 0. */
static uint64_t known_target(const struct path *path, const struct tracer_instruction *branch)
{
    return tracer_is_return(branch) && path->depth ? path->return_addresses[path->depth - 1] : 0;
}

/* `target` is for an indirect branch that the path is to go on after. False if there is no room. */
static bool add(struct path *path, const struct tracer_instruction *instruction, uint64_t ip,
                bool is_taken, uint64_t target)
{
    struct block_plan *plan = &path->plan;
    if (plan->count == TRACER_MAX_INSTRUCTIONS ||
        (tracer_is_conditional(instruction) && path->conditionals == TRACER_MAX_CONDITIONALS) ||
        (tracer_is_call(instruction) && path->depth == MOST_NESTED_CALLS) ||
        (target && plan->target_count == TRACER_MAX_CHECKS))
        return false;
    plan->count++;
    if (tracer_is_conditional(instruction))
        plan->taken |= (uint32_t)is_taken << path->conditionals++;
    if (tracer_is_call(instruction))
        path->return_addresses[path->depth++] = ip + instruction->size;
    path->depth -= tracer_is_return(instruction) && path->depth;
    if (target)
        plan->targets[plan->target_count++] = target;
    return true;
}

/* The path has come to the indirect branch that ends a block. */
static bool follow_indirect(struct path *path, const struct tracer_instruction *branch, uint64_t ip,
                            const struct edge *edge)
{
    uint64_t target = known_target(path, branch);
    if (!target && edge->samples >= FEWEST_SAMPLES && edge->lead > edge->samples / 2) {
        target = edge->target;
        weigh(path, edge->samples + edge->lead, 2 * edge->samples);
    }
    path->next = path->plan.count && !edge->is_timed ? target : 0;
    return add(path, branch, ip, true, path->next);
}

/*
 * Adds the usual way through a block, which for one with too few samples is to its end. False if
 * there is no room for that.
 */
static bool follow(struct path *path, const struct block *block)
{
    const struct edge *edge = cache_edge(block->described.first_edge);
    uint32_t left = block->samples;
    bool is_known = left >= FEWEST_SAMPLES;
    if (!is_known)
        weigh(path, block->chance, CERTAIN);

    uint64_t ip = block->described.address;
    for (uint32_t i = 0; i < block->described.count; i++) {
        const struct tracer_instruction *instruction = &block->instructions[i];
        uint64_t target = known_target(path, instruction), next = tracer_next(instruction, ip);
        if (tracer_is_indirect(instruction))
            return follow_indirect(path, instruction, ip, edge);
        if (target && target != next) {
            path->next = target;
            return add(path, instruction, ip, true, target);
        }

        bool leaves = false;
        if (tracer_has_edge(instruction) && is_known && left) {
            uint32_t leaving = MIN(edge->samples, left);
            leaves = !target && leaving > 2 * (left - leaving);
            if (!target)
                weigh(path, leaves ? leaving : left - leaving, left);
            left -= leaving;
        }
        bool is_checked = tracer_is_checked(instruction);
        if (!(leaves && is_checked) &&
            !add(path, instruction, ip, (instruction->kind == TRACER_TAKEN) != leaves,
                 is_checked ? next : 0))
            return false;
        if (leaves)
            break;
        edge += tracer_has_edge(instruction);
        ip = next;
    }
    path->next = edge->kind == EDGE_EMULATED || edge->is_timed ? 0 : edge->target;
    return true;
}

static const struct block *find_next(const struct path *path)
{
    if (!path->next || path->plan.chance < LEAST_CHANCE || trigger_is_at(path->next))
        return NULL;
    const struct block *next = cache_find(path->next, false);
    return next && !next->described.generated_size ? next : NULL;
}

/* Whether the block has been passed in the same call, since the path was last at its start. */
static bool is_inner_loop(const struct block *first, const struct block *const *joined,
                          const uint64_t *callers, size_t count)
{
    for (size_t i = count; joined[count] != first && i > 0 && joined[i - 1] != first; i--) {
        if (joined[i - 1] == joined[count] && callers[i - 1] == callers[count])
            return true;
    }
    return false;
}

/* A loop is unrolled only in its own block. Returns how many blocks were joined to the first. */
static size_t follow_all(const struct block *first, struct path *path)
{
    const struct block *joined[MOST_JOINED];
    uint64_t callers[MOST_JOINED];
    size_t count = 0;
    if (!follow(path, first))
        return 0;
    for (; count < MOST_JOINED && (joined[count] = find_next(path)); count++) {
        struct path longer = *path;
        callers[count] = path->depth ? path->return_addresses[path->depth - 1] : 0;
        if (is_inner_loop(first, joined, callers, count) || !follow(&longer, joined[count]))
            break;
        *path = longer;
    }
    return count;
}

static void forget_half(struct block *block)
{
    block->samples = 0;
    for (uint32_t i = 0; i < block->edge_count; i++) {
        struct edge *edge = cache_edge(block->described.first_edge + i);
        block->samples += edge->samples /= 2;
        edge->lead /= 2;
    }
}

static void judge(struct thread *thread, struct block *block)
{
    struct path path = {.plan = {.address = block->described.address,
                                 .remakes = block->remakes + 1,
                                 .chance = CERTAIN}};
    if (block->is_discarded || block->described.generated_size || block->remakes == MOST_REMAKES ||
        !follow_all(block, &path)) {
        forget_half(block);
        return;
    }
    log_begin_pause(thread);
    lock_acquire(&process.lock);
    cache_replan(block, &path.plan);
    lock_release(&process.lock);
}

/* A majority vote, which needs no more than the leader and its lead. */
static void vote(struct edge *edge, uint64_t target)
{
    if (!edge->lead)
        edge->target = target;
    if (edge->target == target)
        edge->lead++;
    else if (edge->lead)
        edge->lead--;
}

/* Threads count without the lock. A count that is lost only makes the sample worse. */
void paths_sample(struct thread *thread)
{
    uint64_t position = log_position(thread);
    if (position - thread->sampled_position < SAMPLE_PERIOD || process.settings.counter_count)
        return;
    thread->sampled_position = position;

    uint32_t edges[LOG_WINDOW_EDGES];
    size_t count = log_list_edges(thread, position - TRACER_WINDOW_SIZE, edges);
    for (size_t i = 0; i + 1 < count; i++) {
        struct edge *edge = cache_edge(edges[i]);
        if (edge->kind == EDGE_INDIRECT)
            vote(edge, cache_edge(edges[i + 1])->block->described.address);
        edge->samples++;
        if (++edge->block->samples >= (uint32_t)FIRST_SAMPLES << edge->block->remakes)
            judge(thread, edge->block);
    }
}
