#include "analysis/latency/latency.h"
#include "render/answers.h"

#include <stdio.h>

#include "render/latency/findings.h"

const struct quantile latency_quantiles[] = {
    {"min", "min", 0},   {"median", "p50", 500}, {"p90", "p90", 900},
    {"p99", "p99", 990}, {"p99.9", "p999", 999}, {"max", "max", 1000},
};

bool path_names(const struct findings *findings, const struct part *path, struct name_path *names)
{
    size_t depth = 0;
    for (const struct part *step = path; step; step = step->caller)
        depth++;
    if (!vec_reserve(&names->names, depth))
        return false;
    names->names.count = depth;
    for (const struct part *step = path; step; step = step->caller)
        names->names.items[--depth] = path_name(findings, step);
    return true;
}

struct time_option time_range_of(const struct timed_call *call)
{
    struct time_option option;
    snprintf(option.text, sizeof(option.text), "%s,%s", human_timestamp(call->stamp).text,
             human_timestamp(call->stamp + call->spent.cost.stamped).text);
    return option;
}

static struct error *refuse_name(const struct answer_context *answer, const char *name)
{
    struct function_table *functions = answer->functions;
    /* A partial result does not say which of its functions ran. */
    for (size_t i = 0; answer->is_merged && i < function_table_count(functions); i++)
        function_mark_run(function_table_at(functions, i));
    enum name_fit fit;
    TRY(function_best_fit(functions, name, &fit));
    return error_create("'%s' was never entered as a function of its own", name);
}

struct error *latency_visit_findings(const struct latency *latency,
                                     const struct answer_context *answer, findings_visitor *visit,
                                     void *context)
{
    if (latency->sums.subjects.count == 0)
        return refuse_name(answer, latency->options.name);

    struct latency joined;
    struct latency_summary summary = {0};
    struct comparison comparison = {0};
    struct error *error = latency_join_builds(latency, answer->functions, &joined, &latency);
    if (!error)
        error = summary_init(latency, &summary);
    if (!error && latency->options.compares)
        error = comparison_init(latency, &summary, &comparison);
    if (!error) {
        struct findings findings = {latency,
                                    answer->totals,
                                    &summary,
                                    latency->options.compares ? &comparison : NULL,
                                    summary.subjects.items[0].function->name,
                                    answer->is_merged};
        error = visit(context, &findings);
    }
    comparison_deinit(&comparison);
    summary_deinit(&summary);
    latency_question_ops.destroy(&joined);
    return error;
}

struct destination {
    const struct answer_context *context;
    struct text *out;
};

static struct error *write_text(void *context, const struct findings *findings)
{
    const struct destination *destination = context;
    latency_write_text(findings, destination->context, destination->out);
    return NULL;
}

static struct error *write_json(void *out, const struct findings *findings)
{
    latency_write_json(findings, out);
    return NULL;
}

struct error *latency_answer_text(const void *state, const struct answer_context *context,
                                  struct text *out)
{
    return latency_visit_findings(state, context, write_text, &(struct destination){context, out});
}

struct error *latency_answer_json(const void *state, const struct answer_context *context,
                                  struct text *out)
{
    return latency_visit_findings(state, context, write_json, out);
}
