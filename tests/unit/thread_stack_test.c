#include "samples/thread_stack.h"

#include "support.h"

enum {
    ADDRESSES = 3000,
    CALL_SIZE = 5,
    MOST_FRAMES = 4096,
};

/* This model follows the rule under test by a plain search, for comparison. */
struct model {
    uint64_t return_addresses[MOST_FRAMES];
    size_t depth;
};

static void take(struct thread_stack *stack, struct model *model, uint32_t flags, uint64_t address)
{
    struct taken_branch branch = {address - CALL_SIZE, flags & FLOW_CALL ? 1 : address,
                                  FLOW_BRANCH | flags, CALL_SIZE};
    assert_true(thread_stack_take_plain(stack, 0, &branch) || thread_stack_take(stack, 0, &branch));
    size_t depth = model->depth;
    while (depth && model->return_addresses[depth - 1] != address)
        depth--;
    if (flags & FLOW_CALL)
        model->return_addresses[model->depth++] = address;
    else if (depth)
        model->depth = depth - 1;
    assert_int_equal(thread_stack_depth(stack), model->depth);
}

static void a_deep_stack_is_searched_as_a_plain_search_would(void **state)
{
    (void)state;
    struct thread_stacks stacks = {.follows_calls = true};
    struct thread_stack *stack = thread_stacks_get(&stacks, &(struct origin){.thread.tid = 1});
    static struct model model;
    uint64_t seed = 0;
    for (unsigned round = 0; round < 3000; round++) {
        for (size_t calls = random_below(&seed, 200); calls-- && model.depth < MOST_FRAMES;)
            take(stack, &model, FLOW_CALL, 0x1000 + random_below(&seed, ADDRESSES));
        for (size_t returns = random_below(&seed, 100); returns-- && model.depth;)
            take(stack, &model, FLOW_RETURN, model.return_addresses[model.depth - 1]);
        take(stack, &model, FLOW_TRACE_BEGIN, 0x1000 + random_below(&seed, ADDRESSES));
    }
    assert_true(stack->depths.count > 0);
    thread_stacks_deinit(&stacks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deep_stack_is_searched_as_a_plain_search_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
