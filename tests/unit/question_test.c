/* A question that the shard code has never heard of goes through partial results and back. */
#include <stdio.h>
#include <unistd.h>

#include "analysis/shard/partial.h"
#include "support.h"

enum {
    SHARDS = 3
};

/* Each shard reports a digit, and the merge spells them out in the order in which it gets them. */
struct digits {
    uint64_t first; /* The option: the digit of shard 0. */
    uint64_t spelt;
};

static struct error *save(void *state, const struct recording *recording,
                          const struct pass_options *options, struct pass_totals *totals,
                          struct text *part)
{
    (void)recording;
    wire_put(part, ((struct digits *)state)->first + options->shard.index);
    totals->instructions += 100;
    return NULL;
}

static struct error *merge(void *state, struct wire *shards, size_t count,
                           struct function_table *functions)
{
    (void)functions;
    struct digits *digits = state;
    for (size_t i = 0; i < count; i++)
        digits->spelt = 10 * digits->spelt + wire_get(&shards[i]);
    return NULL;
}

static void save_options(const void *state, struct text *out)
{
    wire_put(out, ((const struct digits *)state)->first);
}

static struct error *load(void *state, struct wire *options)
{
    ((struct digits *)state)->first = wire_get(options);
    return NULL;
}

static const struct question_ops digits_ops = {
    .size = sizeof(struct digits),
    .name = "digits",
    .has_json = true,
    .save = save,
    .merge = merge,
    .save_options = save_options,
    .load = load,
};

/* Writes one shard's partial result to a temporary file, and adds that to the set. */
static struct error *add_shard(struct partial_set *set, unsigned index, uint64_t first)
{
    struct partial_writer writer = {
        .ops = &digits_ops, .state = &(struct digits){.first = first}, .wants_json = true};
    struct pass_options options = {.selection = &(struct selection){.address_range = 0},
                                   .shard = {index, SHARDS}};
    struct pass_totals totals = {0};
    struct text bytes = {0};
    assert_ok(partial_add_recording(&writer, &(struct recording){0}, &options, &totals));
    partial_write(&writer, set->functions, &totals, &bytes);

    static const char pattern[] = P_tmpdir "/ptscope-XXXXXX";
    char *path = arena_copy(&set->arena, pattern, sizeof(pattern));
    int fd = mkstemp(path);
    assert_int_equal(write(fd, bytes.data, bytes.size), bytes.size);
    struct error *error = partial_set_add(set, path);
    close(fd);
    unlink(path);
    text_deinit(&bytes);
    text_deinit(&writer.parts);
    return error;
}

static void shards_merge_in_order_with_their_options(void **unused)
{
    (void)unused;
    struct partial_set set = {0};
    assert_ok(function_table_create(&set.functions));
    assert_ok(add_shard(&set, 2, 4));
    assert_ok(add_shard(&set, 0, 4));
    assert_ok(add_shard(&set, 1, 4));
    assert_ok(partial_set_complete(&set));
    assert_string_equal(set.name, "digits");

    struct digits digits = {0};
    bool wants_json = false;
    assert_ok(partial_set_merge(&set, &digits_ops, &digits, &wants_json));
    assert_int_equal(digits.first, 4);
    assert_int_equal(digits.spelt, 456);
    assert_int_equal(set.totals.instructions, 300);
    assert_true(wants_json);
    partial_set_deinit(&set);
    function_table_destroy(set.functions);
}

static void shards_with_other_options_are_refused(void **unused)
{
    (void)unused;
    struct partial_set set = {0};
    assert_ok(function_table_create(&set.functions));
    assert_ok(add_shard(&set, 0, 4));
    struct error *error = add_shard(&set, 1, 5);
    assert_non_null(error);
    assert_contains(error_message(error), "different options");
    error_destroy(error);
    partial_set_deinit(&set);
    function_table_destroy(set.functions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_merge_in_order_with_their_options),
        cmocka_unit_test(shards_with_other_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
