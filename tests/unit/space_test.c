/* Every version of the persistent tree, against an array that says what is at each address. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/map.h"
#include "machine/space_history.h"

enum {
    ADDRESSES = 512,
    VERSIONS = 2000,
};

struct cell {
    struct dso *dso;
    uint64_t offset;
    const uint8_t *byte; /* NULL where there is no patch */
};

struct version {
    const struct space *space;
    struct cell cells[ADDRESSES];
};

static uint64_t draw(uint64_t *seed, uint64_t limit)
{
    return hash_u64(++*seed) % limit;
}

/* The tree never looks inside a dso, so any distinct pointer serves as one. */
static struct dso *as_dso(void *pointer)
{
    return pointer;
}

static void check_version(const struct version *version)
{
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const struct cell *cell = &version->cells[address];
        const struct mapping *mapping = space_find(version->space, address);
        assert_ptr_equal(mapping ? mapping->dso : NULL, cell->dso);
        if (!mapping)
            continue;
        assert_int_equal(mapping_offset(mapping, address), cell->offset);
        assert_ptr_equal(mapping->patch.data ? mapping_code(mapping, address).data : NULL,
                         cell->byte);
    }
}

static void every_version_agrees_with_the_model(void **state)
{
    (void)state;
    static const uint8_t patch[ADDRESSES];
    struct version *versions = test_calloc(VERSIONS, sizeof(*versions));
    struct arena arena = {0};
    uint64_t seed = 0;

    for (size_t i = 1; i < VERSIONS; i++) {
        /* Now and then a version branches off an old one, as at a fork. */
        versions[i] = versions[draw(&seed, 50) ? i - 1 : draw(&seed, i)];
        uint64_t start = draw(&seed, ADDRESSES);
        uint64_t size = draw(&seed, draw(&seed, 100) ? 6 : ADDRESSES);
        struct mapping mapping = {
            start, MIN(start + size, ADDRESSES), draw(&seed, 1000), NULL, {0}};
        if (draw(&seed, 10))
            mapping.dso = as_dso(&versions[i]);
        if (draw(&seed, 2))
            mapping.patch = (struct code_bytes){patch, sizeof(patch)};

        assert_null(space_overlay(&arena, mapping, &versions[i].space));
        for (uint64_t at = 0; at < mapping.end - start; at++) {
            versions[i].cells[start + at] = (struct cell){mapping.dso, mapping.offset + at,
                                                          mapping.patch.data ? patch + at : NULL};
        }
    }
    for (size_t i = 0; i < VERSIONS; i++)
        check_version(&versions[i]);
    arena_deinit(&arena);
    test_free(versions);
}

/* An unbalanced tree would copy 20 billion nodes here. */
static void sorted_input_stays_balanced(void **state)
{
    enum {
        COUNT = 100000
    };
    struct arena arena = {0};
    const struct space *space = NULL;
    for (uint64_t i = 0; i < COUNT; i++) {
        struct mapping above = {COUNT + i, COUNT + i + 1, i, as_dso(state), {0}};
        struct mapping below = {COUNT - i - 1, COUNT - i, i, as_dso(state), {0}};
        assert_null(space_overlay(&arena, above, &space));
        assert_null(space_overlay(&arena, below, &space));
    }
    assert_int_equal(space_first(space)->offset, COUNT - 1);
    assert_int_equal(space_find(space, COUNT + 77)->offset, 77);
    arena_deinit(&arena);
}

static void a_change_is_in_force_from_its_epoch(void **state)
{
    struct arena arena = {0};
    struct space_history history = {0};
    struct mapping first = {10, 20, 0, as_dso(state), {0}};
    struct mapping second = {30, 40, 0, as_dso(state), {0}};
    assert_null(space_history_overlay(&history, 3, &arena, first));
    assert_null(space_history_overlay(&history, 7, &arena, second));

    assert_null(space_history_at(&history, 2));
    assert_ptr_equal(space_history_at(&history, 3), space_history_at(&history, 6));
    assert_null(space_find(space_history_at(&history, 6), 30));
    assert_non_null(space_find(space_history_at(&history, 7), 30));
    /* A mapping that a change leaves alone is the same object, which callers' caches rely on. */
    assert_ptr_equal(space_find(space_history_at(&history, 3), 10),
                     space_find(space_history_at(&history, UINT32_MAX), 10));
    space_history_deinit(&history);
    arena_deinit(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_version_agrees_with_the_model),
        cmocka_unit_test(sorted_input_stays_balanced),
        cmocka_unit_test(a_change_is_in_force_from_its_epoch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
