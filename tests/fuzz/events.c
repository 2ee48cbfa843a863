/* The input is the value of -e. SYSFS_PATH and TRACEFS_PATH name a made-up machine. */
#include <stdlib.h>

#include "event/syntax.h"
#include "fuzz.h"
#include "record/options.h"

static bool resolves(const struct syntax *syntax)
{
    /* The PMUs are read only once, since that takes far longer than all the rest. */
    static struct pmu_catalog catalog;
    if (!catalog.pmus.count)
        REQUIRE(succeeds(pmu_catalog_load(&catalog)));

    struct event_list list = {0};
    bool is_known =
        succeeds(events_resolve(syntax->events.items, syntax->events.count, &catalog, &list));
    for (size_t i = 0; is_known && i < list.events.count; i++)
        REQUIRE(list.events.items[i].name && list.events.items[i].leader <= i);
    event_list_deinit(&list);
    return is_known;
}

static void plan(const char *text, enum record_source source)
{
    struct record_options options = {.source = source, .dry_run = true};
    struct record_plan result;
    REQUIRE(vec_push(&options.events, (struct event_option){text, false}));
    error_destroy(record_plan_init(&options, NULL, &result));
    record_plan_deinit(&result);
    vec_deinit(&options.events);
}

void fuzz_events(struct cursor input)
{
    char *text = strndup((const char *)input.data, input.size);
    struct syntax syntax = {0};
    if (succeeds(syntax_parse(text, &syntax)) && resolves(&syntax))
        plan(text, input.size % 2 ? RECORD_SOURCE_SOFTWARE : RECORD_SOURCE_KERNEL);
    syntax_deinit(&syntax);
    free(text);
}
