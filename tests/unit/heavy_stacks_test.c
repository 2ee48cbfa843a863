#include "analysis/tree/call_tally.h"

#include "support.h"

enum {
    FUNCTIONS = 8,
    DEPTH = 5, /* of the random stacks, of which there are 8^5 */
    DEEPEST = 40,
    ROUNDS = 60,
    CALLS_IN_A_ROUND = 500,
    LATE_WEIGHT = 20,
};

static const struct module module = {.name = "program", .path = "/program"};
static const struct traced_thread thread = {.pid = 1, .tid = 1, .name = "one"};

/* One worker's view of a program, and the whole truth. */
struct run {
    struct call_tally tally;
    struct function functions[FUNCTIONS + 1]; /* the last is only called late */
    struct tree_fold *truth;                  /* NULL in a second pass */
    unsigned rounds_in_a_tally;
    uint64_t seed;
};

static void add_call(struct call_tally *tally, const struct function *const *path, size_t depth,
                     uint64_t instructions)
{
    uint32_t node = call_tally_origin(tally, &thread, 0);
    for (size_t i = 0; i < depth; i++)
        node = node_store_child(&tally->store, node, path[i]);
    node_store_charge(&tally->store, node, 1, (struct cost){.instructions = instructions});
}

static void call(struct run *run, const struct function *const *path, size_t depth,
                 uint64_t instructions)
{
    add_call(&run->tally, path, depth, instructions);
    if (run->truth)
        add_call(tree_fold_tally(run->truth, 0), path, depth, instructions);
}

static void call_at_random(struct run *run, size_t depth)
{
    const struct function *path[DEEPEST];
    for (size_t i = 0; i < depth; i++)
        path[i] = &run->functions[random_below(&run->seed, FUNCTIONS)];
    call(run, path, depth, 1);
}

/* In no one round does the late function weigh enough to be kept. */
static void play(struct run *run, struct heavy_stacks *stacks)
{
    const struct function *late[] = {&run->functions[0], &run->functions[FUNCTIONS]};
    run->seed = 0;
    call_at_random(run, DEEPEST);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < CALLS_IN_A_ROUND; i++)
            call_at_random(run, DEPTH);
        if (round >= ROUNDS / 2)
            call(run, late, ARRAY_SIZE(late), LATE_WEIGHT);
        if ((round + 1) % run->rounds_in_a_tally)
            continue;
        assert_true(heavy_stacks_add(stacks, &run->tally));
        call_tally_drop_stacks(&run->tally);
    }
}

/* Both are in preorder, and in the same order. Returns the greatest depth of the first. */
static uint32_t assert_within(const struct call_tree *kept, const struct call_tree *truth,
                              uint64_t shortfall)
{
    const struct call_node *nodes = kept->nodes.items;
    uint32_t *depths = calloc(kept->nodes.count + truth->nodes.count, sizeof(*depths));
    uint32_t *true_depths = depths + kept->nodes.count;
    uint32_t next = 1, deepest = 0;
    assert_int_equal(nodes[0].total.instructions, truth->nodes.items[0].total.instructions);
    for (uint32_t i = 1; i < truth->nodes.count; i++) {
        const struct call_node *real = &truth->nodes.items[i];
        true_depths[i] = true_depths[real->parent] + 1;
        uint64_t found = 0;
        if (next < kept->nodes.count && nodes[next].function == real->function &&
            depths[nodes[next].parent] + 1 == true_depths[i]) {
            depths[next] = true_depths[i];
            deepest = MAX(deepest, depths[next]);
            found = nodes[next++].total.instructions;
        } else {
            i = real->end - 1;
        }
        if (found)
            assert_int_equal(real->total.instructions, found);
        else
            assert_true(real->total.instructions < shortfall);
    }
    assert_int_equal(next, kept->nodes.count);
    free(depths);
    return deepest;
}

struct outcome {
    uint64_t shortfall;
    uint64_t hash; /* of the stacks that have a cost, and of those costs */
};

static uint64_t hash_of_costs(const struct call_tree *tree)
{
    uint64_t hash = 0;
    vec_for_each (node, &tree->nodes) {
        if (node->function && node->total.instructions)
            hash = hash_u64(hash_u64(hash + node->function->entry) + node->total.instructions);
    }
    return hash;
}

static struct outcome check_limit(size_t limit, unsigned rounds_in_a_tally)
{
    struct run run = {.rounds_in_a_tally = rounds_in_a_tally};
    for (uint32_t i = 0; i <= FUNCTIONS; i++)
        run.functions[i] = (struct function){.name = "f",
                                             .plain_name = "f",
                                             .signature = "f",
                                             .module = &module,
                                             .entry = i,
                                             .index = i};
    struct heavy_stacks *stacks;
    struct call_tree kept = {0}, truth = {0};
    assert_ok(tree_fold_create(1, &run.truth));
    assert_ok(heavy_stacks_create(limit, &stacks));
    play(&run, stacks);
    assert_ok(tree_fold_finish(run.truth, &truth));
    tree_fold_destroy(run.truth);
    run.truth = NULL;
    if (heavy_stacks_start_second_pass(stacks))
        play(&run, stacks);

    assert_ok(heavy_stacks_finish(stacks, &kept));
    struct outcome outcome = {heavy_stacks_shortfall(stacks), hash_of_costs(&kept)};
    assert_in_range(kept.nodes.count, 1, limit);
    assert_int_equal(assert_within(&kept, &truth, outcome.shortfall), DEEPEST);

    call_tree_deinit(&kept);
    call_tree_deinit(&truth);
    call_tally_deinit(&run.tally);
    heavy_stacks_destroy(stacks);
    return outcome;
}

static void below_the_limit_it_is_exact(void **state)
{
    (void)state;
    assert_int_equal(check_limit(100000, 1).shortfall, 0);
}

static void above_it_a_heavy_stack_that_begins_late_is_kept(void **state)
{
    (void)state;
    assert_in_range(check_limit(1000, 1).shortfall, 2 * LATE_WEIGHT, ROUNDS / 2 * LATE_WEIGHT - 1);
}

static void the_division_into_tallies_changes_nothing(void **state)
{
    (void)state;
    assert_int_equal(check_limit(1000, 1).hash, check_limit(1000, ROUNDS / 3).hash);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(below_the_limit_it_is_exact),
        cmocka_unit_test(above_it_a_heavy_stack_that_begins_late_is_kept),
        cmocka_unit_test(the_division_into_tallies_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
