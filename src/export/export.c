#include "base/suggest.h"
#include "export/formats.h"
#include "export/incidents.h"
#include "render/answers.h"

static const struct export_format *const formats[] = {
    &perfetto_format,  &chrome_format, &sqlite_format, &folded_format,  &pprof_format,
    &callgrind_format, &lcov_format,   &bolt_format,   &autofdo_format,
};

struct error *export_format_find(const char *name, const struct export_format **format)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        *format = formats[i];
        if (strcmp(name, formats[i]->name) == 0)
            return NULL;
        suggestion_offer(&suggestion, formats[i]->name);
    }
    return error_create("unknown format '%s'%s", name,
                        *suggestion.hint ? suggestion.hint : "; see 'ptscope export --help'");
}

const struct instruction_count **find_function_heads(const struct counted *counted)
{
    const struct instruction_count **heads =
        calloc(function_table_count(counted->functions) + 1, sizeof(void *));
    if (!heads)
        return NULL;
    vec_for_each (row, &counted->tally->counts.instructions) {
        const struct instruction_count **head = &heads[row->function->index];
        if (!*head || row->offset == row->function->entry)
            *head = row;
    }
    return heads;
}

struct error *export_find_roots(const struct streamed *source, struct roots *roots)
{
    TRY(roots_init(source->recording, source->pass, INCIDENT_STEPS, roots));
    if (source->options->min_duration && roots->totals.instructions &&
        !totals_have_time(&roots->totals))
        return error_create("--min-duration needs a trace with timestamps");
    return NULL;
}
