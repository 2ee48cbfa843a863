/* The event parser on seeded nonsense, and the list operations that it relies on. */
#include "support.h"

#include "event/event.h"
#include "event/sampling.h"
#include "event/syntax.h"

static const char *const pieces[] = {"intel_pt//u",
                                     "intel_pt/cyc/",
                                     "cs",
                                     "cycles:upp",
                                     "mem-loads/aux-output/p",
                                     "mem:8/8:w",
                                     "r1",
                                     ",",
                                     ",",
                                     ",",
                                     ",",
                                     "{",
                                     "}",
                                     "/",
                                     ":",
                                     "=",
                                     "'",
                                     " ",
                                     "u",
                                     "S",
                                     "9",
                                     "cpu/event=",
                                     "name"};

static void assert_groups_are_whole(const struct event_list *list)
{
    for (size_t i = 0; i < list->events.count; i++) {
        size_t leader = list->events.items[i].leader;
        assert_true(leader == i || (i > 0 && leader == list->events.items[i - 1].leader));
    }
}

static struct error *plan(const char *text, const struct pmu_catalog *catalog,
                          struct syntax *syntax, struct event_list *list)
{
    TRY(syntax_parse(text, syntax));
    TRY(events_resolve(syntax->events.items, syntax->events.count, catalog, list));
    assert_groups_are_whole(list);
    TRY(aux_events_arrange(list, 0));
    assert_groups_are_whole(list);
    const struct event *pt = event_list_pt(list);
    assert_true(!pt || pt->leader == 0);

    for (size_t i = 0; i < list->events.count; i++)
        event_configure(list, i, &(struct sampling){0});
    event_list_share_samples(list);
    return NULL;
}

static void any_text_gives_whole_groups_or_an_error(void **state)
{
    (void)state;
    struct pmu_catalog catalog = {0};
    assert_ok(pmu_catalog_emulate(&catalog));
    uint64_t seed = 1;
    unsigned accepted = 0;
    for (int round = 0; round < 800; round++) {
        struct text text = {0};
        struct syntax syntax = {0};
        struct event_list list = {0};
        for (uint64_t left = random_below(&seed, 8); left > 0; left--)
            text_add_string(&text, pieces[random_below(&seed, ARRAY_SIZE(pieces))]);
        struct error *error = plan(text_string(&text), &catalog, &syntax, &list);
        accepted += !error;
        error_destroy(error);
        event_list_deinit(&list);
        syntax_deinit(&syntax);
        text_deinit(&text);
    }
    assert_in_range(accepted, 20, 780);
    pmu_catalog_deinit(&catalog);
}

/* How many words come before the id in a sample, and after it in any other record. */
static void assert_ids_are_in_one_place(const struct event_list *list)
{
    uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    uint64_t first = list->events.items[0].attr.sample_type;
    vec_for_each (event, &list->events) {
        uint64_t type = event->attr.sample_type;
        assert_int_equal(type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER), PERF_SAMPLE_ID);
        assert_int_equal(__builtin_popcountll(type & before), __builtin_popcountll(first & before));
        assert_int_equal(__builtin_popcountll(type & after), __builtin_popcountll(first & after));
    }
}

static void any_sample_types_can_be_told_apart(void **state)
{
    (void)state;
    uint64_t seed = 2;
    uint64_t ids = PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER;
    for (int round = 0; round < 1000; round++) {
        struct event_list list = {0};
        uint64_t types[3];
        for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
            types[i] = random_below(&seed, PERF_SAMPLE_MAX) & ~ids;
            assert_true(vec_push(&list.events, (struct event){.attr.sample_type = types[i]}));
        }
        bool has_identifier = round % 2;
        event_list_identify(&list, false, has_identifier);
        if (!has_identifier)
            assert_ids_are_in_one_place(&list);
        for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
            uint64_t type = list.events.items[i].attr.sample_type;
            assert_int_equal(has_identifier ? type ^ PERF_SAMPLE_IDENTIFIER : type & types[i],
                             types[i]);
        }
        event_list_deinit(&list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_text_gives_whole_groups_or_an_error),
        cmocka_unit_test(any_sample_types_can_be_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
