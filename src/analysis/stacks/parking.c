#include <assert.h>

#include "analysis/stacks/stack_set.h"

/* An entry in the queue of parked frames that return to one address. */
struct waiting_frame {
    TAILQ_ENTRY(waiting_frame) link;
    struct queue *queue; /* NULL if there is no such frame, or it has no return address. */
    struct parked_stack *parked;
};

TAILQ_HEAD(queue, waiting_frame);

struct parked_stack {
    TAILQ_ENTRY(parked_stack) link;
    struct stack *stack;
    struct waiting_frame frames[PARKED_FRAMES]; /* Listed from the top of the stack down. */
};

void parking_init(struct parking *parking)
{
    *parking = (struct parking){0};
    TAILQ_INIT(&parking->stacks);
}

void parking_deinit(struct parking *parking)
{
    while (parking_take_oldest(parking))
        continue;
    map_deinit(&parking->queues);
    arena_deinit(&parking->arena);
}

/* Returns the key of a queue. Top frames are found by address alone, so they pass no function. */
static uint64_t key_of(int32_t pid, const struct function *function, uint64_t return_address)
{
    return hash_u64(hash_u64((uintptr_t)function) + (uint32_t)pid) ^ return_address;
}

bool parking_add(struct parking *parking, int32_t pid, struct stack *stack)
{
    struct parked_stack *parked = calloc(1, sizeof(*parked));
    if (!parked)
        return false;
    parked->stack = stack;
    TAILQ_INSERT_TAIL(&parking->stacks, parked, link);
    parking->count++;

    for (size_t i = 0; i < MIN(stack->frames.count, (size_t)PARKED_FRAMES); i++) {
        const struct frame *frame = &(stack_top(stack) - i)->frame;
        if (!frame->return_address)
            continue;
        uint64_t key = key_of(pid, i ? frame->function : NULL, frame->return_address);
        struct queue *queue =
            map_get_or_add(&parking->queues, key, &parking->arena, sizeof(*queue));
        if (!queue)
            return false;
        if (TAILQ_EMPTY(queue))
            TAILQ_INIT(queue);
        parked->frames[i] = (struct waiting_frame){.queue = queue, .parked = parked};
        TAILQ_INSERT_TAIL(queue, &parked->frames[i], link);
    }
    return true;
}

static struct stack *take(struct parking *parking, struct parked_stack *parked)
{
    assert(parking->count > 0);
    for (struct waiting_frame *waiting = parked->frames; waiting < parked->frames + PARKED_FRAMES;
         waiting++) {
        if (waiting->queue)
            TAILQ_REMOVE(waiting->queue, waiting, link);
    }
    TAILQ_REMOVE(&parking->stacks, parked, link);
    parking->count--;
    struct stack *stack = parked->stack;
    free(parked);
    return stack;
}

struct stack *parking_take_oldest(struct parking *parking)
{
    return parking->count ? take(parking, TAILQ_FIRST(&parking->stacks)) : NULL;
}

static struct waiting_frame *first_waiting(const struct parking *parking, uint64_t key)
{
    const struct queue *queue = map_get(&parking->queues, key);
    return queue ? TAILQ_FIRST(queue) : NULL;
}

struct stack *parking_take_by_top(struct parking *parking, int32_t pid, uint64_t return_address)
{
    struct waiting_frame *waiting = first_waiting(parking, key_of(pid, NULL, return_address));
    return waiting ? take(parking, waiting->parked) : NULL;
}

struct stack *parking_take_by_inner(struct parking *parking, int32_t pid,
                                    const struct function *function, uint64_t return_address,
                                    size_t *depth)
{
    struct waiting_frame *waiting = first_waiting(parking, key_of(pid, function, return_address));
    if (!waiting)
        return NULL;
    *depth = waiting->parked->stack->frames.count - (size_t)(waiting - waiting->parked->frames);
    return take(parking, waiting->parked);
}

static struct parked_stack *last_of(const struct parking *parking,
                                    const struct traced_thread *thread)
{
    /* Other threads can have parked only so many stacks since. */
    enum {
        MOST_STACKS_TRIED = 1024
    };
    struct parked_stack *parked = TAILQ_LAST(&parking->stacks, parked_stacks);
    for (size_t tried = 0; parked && parked->stack->thread != thread; tried++)
        parked = tried < MOST_STACKS_TRIED ? TAILQ_PREV(parked, parked_stacks, link) : NULL;
    return parked;
}

struct stack *parking_take_own_by_top(struct parking *parking, const struct traced_thread *thread,
                                      uint64_t return_address)
{
    struct parked_stack *parked = last_of(parking, thread);
    bool fits = parked && parked->stack->frames.count &&
                stack_top(parked->stack)->frame.return_address == return_address;
    return fits ? take(parking, parked) : NULL;
}

struct stack *parking_take_last_of(struct parking *parking, const struct traced_thread *thread,
                                   const char *caller)
{
    struct parked_stack *parked = last_of(parking, thread);
    bool fits = parked && parked->stack->frames.count > 1 &&
                strcmp(stack_top(parked->stack)[-1].frame.function->plain_name, caller) == 0;
    return fits ? take(parking, parked) : NULL;
}
