/* Which of the releases during a wait is taken to have ended it. */
#include "analysis/latency/releases.h"

#include "support.h"

enum {
    MICROSECOND = 1000,
    MILLISECOND = 1000 * MICROSECOND,
    START = 5 * MILLISECOND,
    END = 25 * MILLISECOND,
};

static const struct time_span wait = {START, END};

static struct release before_end(uint32_t count, uint64_t microseconds)
{
    return (struct release){.count = count, .time = END - microseconds * MICROSECOND};
}

static void releases_in_any_order_are_summed_up_for_each_thread(void **state)
{
    (void)state;
    const struct release noted[] = {
        {7, 1, 900000}, {3, 1, 500000}, {7, 1, 100000}, {3, 1, 505000}, {7, 1, 900000}};
    release_list releases = {0};
    for (size_t i = 0; i < ARRAY_SIZE(noted); i++)
        assert_true(vec_push(&releases, noted[i]));
    releases_sum_up(&releases);

    assert_int_equal(releases.count, 2);
    assert_int_equal(releases_find(&releases, 3)->count, 1);
    assert_int_equal(releases_find(&releases, 3)->time, 505000);
    assert_int_equal(releases_find(&releases, 7)->count, 2);
    assert_int_equal(releases_find(&releases, 7)->time, 900000);
    assert_null(releases_find(&releases, 5));
    assert_null(releases_find(&releases, 8));
    vec_deinit(&releases);
}

static void a_thread_that_releases_often_must_be_much_nearer_to_the_end(void **state)
{
    (void)state;
    struct release once = before_end(1, 60), long_ago = before_end(1, 10000);
    struct release often = before_end(30, 1);
    assert_true(release_fits_better(&once, &often, wait));
    assert_true(release_fits_better(&once, &long_ago, wait));
    assert_true(release_fits_better(&often, &long_ago, wait));
}

static void a_release_tells_nothing_where_chance_would_do_as_well(void **state)
{
    (void)state;
    struct release once = before_end(1, 60), long_ago = before_end(1, 10000);
    struct release sometimes = before_end(8, 60), often = before_end(60, 60);
    assert_true(release_is_telling(&once, wait, true));
    assert_true(release_is_telling(&sometimes, wait, true));
    assert_false(release_is_telling(&often, wait, false));
    assert_true(release_is_telling(&long_ago, wait, false));
    assert_false(release_is_telling(&long_ago, wait, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(releases_in_any_order_are_summed_up_for_each_thread),
        cmocka_unit_test(a_thread_that_releases_often_must_be_much_nearer_to_the_end),
        cmocka_unit_test(a_release_tells_nothing_where_chance_would_do_as_well),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
