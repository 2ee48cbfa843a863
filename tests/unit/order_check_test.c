/* Which steps in a missing binary make the order among streams matter. */
#include "samples/order_check.h"

#include "support.h"

struct meeting {
    uint32_t stream;
    uint64_t time;
    bool is_error;
};

static bool matters(struct meeting first, struct meeting second)
{
    /* Only the address of a dso is used. */
    const struct dso *dso = (const struct dso *)&first;
    struct order_check check = {0};
    const struct meeting meetings[] = {first, second};
    for (size_t i = 0; i < ARRAY_SIZE(meetings); i++) {
        struct step step = {.missing = meetings[i].is_error ? dso : NULL};
        struct mark mark = {.merge_time = meetings[i].time, .step = &step};
        assert_ok(order_check_missing(&check, dso, meetings[i].stream, &mark));
    }
    order_check_deinit(&check);
    return check.has_mattered;
}

static void only_an_error_and_a_sample_that_tie_on_two_streams_matter(void **state)
{
    (void)state;
    const struct meeting error = {0, 1000, true};
    assert_true(matters(error, (struct meeting){1, 1000, false}));
    assert_true(matters((struct meeting){1, 1000, false}, error));
    assert_false(matters(error, (struct meeting){1, 1000, true}));
    assert_false(matters(error, (struct meeting){1, 1001, false}));
    assert_false(matters(error, (struct meeting){0, 1000, false}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_error_and_a_sample_that_tie_on_two_streams_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
