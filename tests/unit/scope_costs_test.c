/* Counting inlined code by its borders must give what timing each run by itself gives. */
#include "analysis/latency/scope_costs.h"
#include "support.h"

enum {
    HOST = 1,
    PATHS = 6,
    BLOCKS = 8,
    COUNTERS = 3, /* Fewer than the blocks, so that they are handed on. */
};

struct block_runs {
    struct path_run runs[UINT8_MAX];
    size_t count;
    uint8_t instructions;
};

static struct block_runs random_block(uint64_t *seed)
{
    struct block_runs block = {.instructions = (uint8_t)random_bits(seed, 8) ?: 1};
    for (unsigned offset = 0, count; offset < block.instructions; offset += count) {
        count = 1 + (unsigned)random_bits(seed, 3);
        count = MIN(count, block.instructions - offset);
        uint32_t path = HOST + (uint32_t)random_below(seed, PATHS - HOST);
        if (path != HOST)
            block.runs[block.count++] = (struct path_run){path, (uint8_t)offset, (uint8_t)count};
    }
    return block;
}

static void count_run(struct scope_costs *scopes, struct call_costs *costs,
                      const struct block_runs *blocks, uint32_t id, uint32_t before)
{
    struct scope_counter *counter = &scopes->counters[id % COUNTERS];
    struct scope_counter code = {whole_block_key(HOST, id << ENTRY_TAG_BITS), .runs = 0};
    if (counter->key != code.key) {
        assert_true(
            scope_costs_assign(scopes, counter, code, blocks[id].runs, blocks[id].count, costs));
    }
    if (!counter->runs)
        assert_true(vec_push(&scopes->owed, counter));
    scope_counter_add(counter, scopes->groups.items, scopes->pace, before);
}

static void time_each_run(struct call_costs *costs, const struct block_runs *block, double pace,
                          uint32_t before)
{
    for (const struct path_run *run = block->runs; run < block->runs + block->count; run++) {
        uint32_t start = before + run->offset;
        scope_costs_move(costs, HOST, run->path, run->count,
                         time_at_pace(pace, start + run->count) - time_at_pace(pace, start));
    }
}

/* Some intervals take seconds, so that a sum of 32 bits would overflow. */
static void check_calls(uint64_t seed)
{
    struct scope_costs scopes = {0};
    struct call_costs counted = {0}, timed = {0};
    struct block_runs blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = random_block(&seed);
    for (uint32_t path = 0; path < PATHS; path++)
        call_costs_tally(&counted, path);

    for (int step = 0; step < 300; step++) {
        uint32_t ids[2] = {(uint32_t)random_below(&seed, BLOCKS), 0};
        ids[0] = step % 100 < 50 ? ids[0] : 0;
        struct interval intervals[2] = {
            {.busy = step % 2 ? random_bits(&seed, 34) : INT32_MAX - random_bits(&seed, 20)},
            {.first = (uint32_t)blocks[ids[0]].instructions + blocks[ids[1]].instructions}};
        if (!scope_costs_enter(&scopes, intervals, &counted)) {
            assert_true(intervals->busy >= INT32_MAX);
            continue;
        }
        for (uint32_t i = 0, before = 0; i < 2; before += blocks[ids[i++]].instructions) {
            count_run(&scopes, &counted, blocks, ids[i], before);
            time_each_run(&timed, &blocks[ids[i]], interval_pace(intervals), before);
        }
    }
    scope_costs_settle(&scopes, &counted);
    for (uint32_t path = 0; path < PATHS; path++) {
        assert_memory_equal(call_costs_tally(&counted, path), call_costs_tally(&timed, path),
                            sizeof(struct tally));
    }
    scope_costs_deinit(&scopes);
    call_costs_deinit(&counted);
    call_costs_deinit(&timed);
}

static void counters_give_the_time_of_each_run(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++)
        check_calls(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(counters_give_the_time_of_each_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
