/* A time table and a block's sums must give each instruction just the time that the timer does. */
#include "analysis/counts/block_times.h"

#include "support.h"

enum {
    INTERVALS = 400
};

/* Some intervals have no instructions, and some take longer than a table can hold. */
static uint32_t make_clock(uint64_t *seed, struct batch_clock *clock)
{
    uint32_t first = 0;
    for (size_t i = 0; i < INTERVALS; i++) {
        uint64_t busy = random_bits(seed, random_below(seed, 8) ? 14 : 34);
        assert_true(vec_push(&clock->intervals, (struct interval){.busy = busy, .first = first}));
        first += random_below(seed, 5) ? (uint32_t)random_bits(seed, 12) : 0;
    }
    assert_true(vec_push(&clock->intervals, (struct interval){.first = first}));
    assert_true(vec_push(&clock->intervals, (struct interval){.first = UINT32_MAX}));
    return first;
}

/* Returns how many instructions the tables have covered. */
static size_t check_tables(uint64_t seed)
{
    struct batch_clock clock = {0};
    uint32_t total = make_clock(&seed, &clock);
    uint64_t lead_in = random_bits(&seed, 22);
    struct instruction_timer timer = {.clock = &clock};
    struct time_table table;
    size_t covered = 0;
    for (uint32_t at = 0; at < total; at = MAX(table.end, at + 1)) {
        uint32_t wanted = 1 + (uint32_t)random_below(&seed, total - at);
        instruction_timer_seek(&timer, at, lead_in);
        time_table_fill(&table, &timer, wanted);
        assert_int_equal(table.first, at);
        uint32_t count = table.end - at;
        assert_true(count <= wanted && !(table.borders[count] >> TABLE_TIME_BITS));
        for (uint32_t i = 0; i < count; i++) {
            uint64_t time = 0;
            instruction_timer_take(&timer, &time, 1);
            assert_int_equal(table.borders[i + 1] - table.borders[i], time);
        }
        covered += count;
    }
    batch_clock_deinit(&clock);
    return covered;
}

static void a_table_has_the_times_of_the_timer(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++)
        assert_true(check_tables(seed) > INTERVALS);
}

/* In each run, one instruction takes all the time that a table can hold. */
static void the_longest_runs_do_not_overflow_a_block_s_sums(void **state)
{
    (void)state;
    const uint64_t longest = (1U << TABLE_TIME_BITS) - 1, runs = 2UL * RUNS_TO_SETTLE;
    for (unsigned count = 1; count < 4 * TIME_LANES; count++) {
        uint32_t borders[5 * TIME_LANES] = {0};
        borders[count] = (uint32_t)longest;
        time_lanes sums[4] = {0};
        for (uint64_t run = 0; run < runs; run++)
            block_times_add(sums, borders, count);
        uint64_t times[4 * TIME_LANES] = {0}, expected[4 * TIME_LANES] = {0};
        expected[count - 1] = runs * longest;
        block_times_settle(sums, times, count);
        block_times_settle(sums, times, count);
        assert_memory_equal(times, expected, sizeof(times));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_has_the_times_of_the_timer),
        cmocka_unit_test(the_longest_runs_do_not_overflow_a_block_s_sums),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
