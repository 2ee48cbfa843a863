#include <math.h>

#include "base/json.h"
#include "render/grid.h"
#include "render/terminal.h"

#include "support.h"

static void assert_text(struct text *text, const char *expected)
{
    assert_false(text->failed);
    assert_string_equal(text_string(text), expected);
    text_deinit(text);
}

static void json_nests_and_breaks_lines_down_to_a_depth(void **state)
{
    (void)state;
    static const char *const expected[] = {
        "{\"a\":[1,-2,null],\"b\":{},\"c\":\"0xff\"}",
        "{\n  \"a\": [1, -2, null],\n  \"b\": {},\n  \"c\": \"0xff\"\n}",
    };
    for (unsigned depth = 0; depth < ARRAY_SIZE(expected); depth++) {
        struct text text = {0};
        struct json json = {.text = &text, .line_depth = depth};
        json_begin_object(&json, NULL);
        json_begin_array(&json, "a");
        json_unsigned(&json, NULL, 1);
        json_signed(&json, NULL, -2);
        json_decimal(&json, NULL, INFINITY, 1);
        json_end_array(&json);
        json_begin_object(&json, "b");
        json_end_object(&json);
        json_address(&json, "c", 255);
        json_end_object(&json);
        assert_text(&text, expected[depth]);
    }
}

static void json_strings_are_valid_whatever_the_bytes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a\"b\\", "\"a\\\"b\\\\\""},
        {"\n\x7f\xc2\x9b", "\"\\u000a\\u007f\\u009b\""},
        {"é😀", "\"é😀\""},
        {"\xff!", "\"\\ufffd!\""},
        {"\xe2\x82", "\"\\ufffd\\ufffd\""},                       /* cut short */
        {"\xc0\xaf", "\"\\ufffd\\ufffd\""},                       /* too long a form */
        {"\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\""},            /* a surrogate */
        {"\xf4\x90\x80\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\""}, /* beyond Unicode */
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct text text = {0};
        json_string(&(struct json){.text = &text}, NULL, cases[i][0]);
        assert_text(&text, cases[i][1]);
    }
}

static void numbers_round_as_a_reader_expects(void **state)
{
    (void)state;
    assert_string_equal(human_duration(999).text, "999 ns");
    assert_string_equal(human_duration(9996).text, "10.0 us");
    assert_string_equal(human_duration(999600).text, "1.00 ms");
    assert_string_equal(human_duration(UINT64_MAX).text, "18446744074 s");
    assert_string_equal(human_count(999).text, "999");
    assert_string_equal(human_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(human_timestamp(12000000345).text, "12.000000345");
    assert_string_equal(human_share(1, 1000000).text, "<0.1%");
    assert_string_equal(human_share(999999, 1000000).text, ">99.9%");
    assert_string_equal(human_share(0, 0).text, "-");
}

static void a_name_loses_what_tells_least(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        size_t width;
        const char *expected;
    } cases[] = {
        {"std::vector<std::pair<int, int> >::push_back", 44,
         "std::vector<std::pair<int, int> >::push_back"},
        {"std::vector<std::pair<int, int> >::push_back", 30, "std::vector<>::push_back"},
        {"std::vector<std::pair<int, int> >::push_back", 15, "..::push_back"},
        {"a_long_name_of_a_function", 12, "a_long..tion"},
        {"stream::operator<<", 14, "..::operator<<"},
        {"関数の名前です", 8, "関数..す"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct text text = {0};
        text_add_short_name(&text, cases[i].name, cases[i].width);
        assert_text(&text, cases[i].expected);
    }
}

static struct text print_sample(size_t width)
{
    static const struct grid_column columns[] = {{"calls", GRID_NUMBER, 0},
                                                 {"empty", GRID_NUMBER, 0},
                                                 {"dso", GRID_TEXT, 1},
                                                 {"function", GRID_NAME, 0}};
    static const char *const cells[] = {
        "1,000,000", "", "libc.so.6", "main\033", "7", "", "a", "outer::inner::a_long_function"};
    struct grid grid = {.columns = columns, .column_count = ARRAY_SIZE(columns)};
    for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
        grid_add(&grid, cells[i]);
    struct text text = {0};
    grid_print(&grid, &(struct terminal){.width = width}, &text);
    return text;
}

static void a_grid_drops_columns_and_shortens_names_to_fit(void **state)
{
    (void)state;
    struct text text = print_sample(0);
    assert_text(&text, "    calls  dso        function\n"
                       "1,000,000  libc.so.6  main\\x1b\n"
                       "        7  a          outer::inner::a_long_function\n");
    text = print_sample(32);
    assert_text(&text, "    calls  function\n"
                       "1,000,000  main\\x1b\n"
                       "        7  ..::a_long_function\n");

    for (size_t width = 15; width < 60; width++) {
        text = print_sample(width);
        for (const char *line = text_string(&text); *line; line += strcspn(line, "\n") + 1)
            assert_in_range(strcspn(line, "\n"), 1, width);
        text_deinit(&text);
    }
}

static void prose_is_broken_at_spaces(void **state)
{
    (void)state;
    struct text text = {0};
    terminal_say(&(struct terminal){.width = 10}, STYLE_BAD, &text, "  one %s interminable", "two");
    assert_text(&text, "  one two\n  intermin\n  able\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_nests_and_breaks_lines_down_to_a_depth),
        cmocka_unit_test(json_strings_are_valid_whatever_the_bytes),
        cmocka_unit_test(numbers_round_as_a_reader_expects),
        cmocka_unit_test(a_name_loses_what_tells_least),
        cmocka_unit_test(a_grid_drops_columns_and_shortens_names_to_fit),
        cmocka_unit_test(prose_is_broken_at_spaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
