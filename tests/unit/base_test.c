#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/vec.h"
#include "support.h"

static void arena_gives_zeroed_aligned_memory_that_stays_put(void **state)
{
    (void)state;
    struct arena arena = {0};
    uint8_t *blocks[200];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
            blocks[i] = arena_alloc(&arena, i * i + 1);
            assert_int_equal((uintptr_t)blocks[i] % 8, 0);
            assert_int_equal(blocks[i][0] | blocks[i][i * i], 0);
            memset(blocks[i], (int)i, i * i + 1);
        }
        for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
            assert_int_equal(blocks[i][0], i);
            assert_int_equal(blocks[i][i * i], i);
        }
        arena_clear(&arena);
    }
    assert_string_equal(arena_strndup(&arena, "abcdef", 3), "abc");
    assert_string_equal(arena_strndup(&arena, "ab", SIZE_MAX), "ab");
    assert_null(arena_alloc(&arena, SIZE_MAX));
    arena_deinit(&arena);
}

static void cursor_stops_for_good_at_the_first_overrun(void **state)
{
    (void)state;
    static const uint8_t bytes[] = {1, 2, 3, 'h', 'i', 0, 'x', 'y'};
    struct cursor cursor = cursor_over(bytes, sizeof(bytes));
    assert_int_equal(cursor_u8(&cursor), 1);
    assert_int_equal(cursor_u16(&cursor), 0x302);
    assert_string_equal(cursor_string(&cursor), "hi");
    assert_false(cursor.overrun);
    assert_null(cursor_string(&cursor));
    assert_true(cursor.overrun);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_int_equal(cursor.position, 6);

    cursor = cursor_over(bytes, sizeof(bytes));
    assert_null(cursor_array(&cursor, 1ULL << 61, 8)); /* the product wraps to 0 */
}

static void errors_chain_their_causes(void **state)
{
    (void)state;
    struct error *error = error_wrap(error_from_errno(ENOENT, "open %s", "x"), "step %d", 2);
    assert_string_equal(error_message(error), "step 2: open x: No such file or directory");
    assert_int_equal(error_errno(error), ENOENT);
    error_destroy(error);

    error = error_wrap(error_no_memory(), "loading");
    assert_string_equal(error_message(error), "loading: out of memory");
    error_destroy(error);
}

static void map_agrees_with_an_array(void **state)
{
    (void)state;
    uint64_t seed = 1;
    static char values[2];
    char *expected[1000] = {0};
    size_t count = 0;
    struct map map = {0};
    for (int step = 0; step < 5000; step++) {
        size_t index = random_below(&seed, ARRAY_SIZE(expected));
        uint64_t key = (uint64_t)index << 54; /* includes 0, and differs only at the top */
        assert_ptr_equal(map_get(&map, key), expected[index]);
        count += !expected[index];
        expected[index] = &values[step % 2];
        assert_true(map_put(&map, key, expected[index]));
        assert_int_equal(map.count, count);
    }
    map_deinit(&map);
}

static void text_formats_numbers_as_printf_does(void **state)
{
    (void)state;
    uint64_t seed = 2;
    struct text text = {0};
    for (int step = 0; step < 5000; step++) {
        uint64_t value = step == 0 ? 1ULL << 63 : random_bits(&seed, 64);
        int width = (int)random_below(&seed, 49) - 24;
        int64_t number = (int64_t)(step % 2 ? -value : value);
        char expected[256];
        snprintf(expected, sizeof(expected), "%*" PRIu64 "%*" PRId64 "%*" PRIx64 "%0*" PRIu64 "%*s",
                 width, value, width, number, width, value, abs(width), value, width, "word");
        text.size = 0;
        text_add_unsigned(&text, value, width);
        text_add_signed(&text, number, width);
        text_add_hex(&text, value, width);
        text_add_zero_padded(&text, value, abs(width));
        text_add_padded(&text, "word", width);
        assert_string_equal(text_string(&text), expected);
    }
    text_deinit(&text);
}

static void text_escapes_control_characters_and_grows(void **state)
{
    (void)state;
    struct text text = {0};
    text_add_escaped(&text, "a\033[2J\n\177é");
    assert_string_equal(text_string(&text), "a\\x1b[2J\\x0a\\x7fé");
    /* CSI alone and in UTF-8; then its byte inside a whole character, and inside a cut one. */
    text.size = 0;
    text_add_escaped(&text, "\x9b \xc2\x9b \xc3\x9b \xe6\x9b");
    assert_string_equal(text_string(&text), "\\x9b \\xc2\\x9b \xc3\x9b \xe6\x9b");
    text.size = 0;
    text_printf(&text, "%100000s", "end");
    assert_int_equal(text.size, 100000);
    assert_string_equal(text_string(&text) + 99997, "end");
    text_deinit(&text);
}

static void vec_keeps_its_items_as_it_grows(void **state)
{
    (void)state;
    VEC(int) numbers = {0};
    for (int i = 0; i < 1000; i++)
        assert_true(vec_push(&numbers, i));
    assert_false(vec_reserve(&numbers, SIZE_MAX));
    int expected = 0;
    vec_for_each (number, &numbers)
        assert_int_equal(*number, expected++);
    assert_int_equal(expected, 1000);
    vec_deinit(&numbers);
}

static void files_are_written_and_mapped_whole(void **state)
{
    (void)state;
    char path[] = P_tmpdir "/ptscope-XXXXXX";
    int fd = mkstemp(path);
    struct mapped_file file;
    assert_ok(mapped_file_init(path, &file));
    assert_null(file.data);
    assert_ok(write_all(fd, "bytes", 5, path));
    assert_ok(mapped_file_init(path, &file));
    assert_int_equal(file.size, 5);
    assert_memory_equal(file.data, "bytes", 5);
    mapped_file_deinit(&file);
    close(fd);
    unlink(path);

    struct error *error = mapped_file_init(P_tmpdir, &file);
    assert_contains(error_message(error), "not a regular file");
    error_destroy(error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_gives_zeroed_aligned_memory_that_stays_put),
        cmocka_unit_test(cursor_stops_for_good_at_the_first_overrun),
        cmocka_unit_test(errors_chain_their_causes),
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(text_formats_numbers_as_printf_does),
        cmocka_unit_test(text_escapes_control_characters_and_grows),
        cmocka_unit_test(vec_keeps_its_items_as_it_grows),
        cmocka_unit_test(files_are_written_and_mapped_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
