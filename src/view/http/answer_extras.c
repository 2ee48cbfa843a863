/* What a saved page holds only if it is asked for: source and disassembly, and verdicts. */
#include <stdio.h>

#include "view/http/answers.h"

enum {
    MOST_LISTINGS = 500
};

static void begin_member(struct json *json, const struct overview *overview,
                         const struct function *function)
{
    char key[sizeof("4294967295")];
    snprintf(key, sizeof(key), "%u", overview_rank(overview, function));
    json_begin_object(json, key);
}

/* Writes a verdict for each function that a name means. */
static struct error *write_comparisons(struct json *json, const struct overview *overview,
                                       const char *name)
{
    vec_for_each (row, &overview->range_totals.functions.list)
        function_mark_run(row->function);
    enum name_fit best;
    TRY(function_best_fit(overview->job.options.functions, name, &best));
    vec_for_each (row, &overview->range_totals.functions.list) {
        if (function_fit(row->function, name) != best)
            continue;
        begin_member(json, overview, row->function);
        TRY(answer_comparison(json, overview, row->function, (struct interruption){0}));
        json_end_object(json);
    }
    return NULL;
}

/* Writes the costliest functions, and passes over any that would make the text too long. */
static struct error *write_listings(struct json *json, const struct overview *overview,
                                    const struct code_counts *counts, size_t size, size_t *unlisted)
{
    const struct profile_functions *functions = &overview->range_totals.functions;
    struct source_files sources = {0};
    struct error *error = NULL;
    *unlisted = functions->list.count;
    for (size_t i = 0; i < MIN(functions->list.count, (size_t)MOST_LISTINGS) && !error; i++) {
        const struct function *function = functions->list.items[i].function;
        struct json before = *json;
        size_t start = json->text->size;
        begin_member(json, overview, function);
        error = answer_listing(json, overview, counts, function, &sources);
        json_end_object(json);
        if (json->text->size <= size) {
            --*unlisted;
        } else {
            *json = before;
            json->text->size = start;
        }
    }
    source_files_deinit(&sources);
    return error;
}

struct error *answer_extras(struct json *json, const struct overview *overview,
                            const struct page_extras *extras, size_t size, size_t *unlisted)
{
    *unlisted = 0;
    json_begin_object(json, "comparisons");
    vec_for_each (name, &extras->compared)
        TRY(write_comparisons(json, overview, *name));
    json_end_object(json);
    if (json->text->size > size)
        return error_create("the verdicts do not fit in a page; give --compare fewer functions");
    if (!extras->has_source)
        return NULL;

    struct code_counts counts;
    json_begin_object(json, "listings");
    struct error *error = code_counts_init(overview, NULL, (struct interruption){0}, &counts)
                              ?: write_listings(json, overview, &counts, size, unlisted);
    json_end_object(json);
    code_counts_deinit(&counts);
    return error;
}
