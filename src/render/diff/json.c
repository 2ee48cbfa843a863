#include <math.h>
#include <stdio.h>

#include "render/diff/common.h"
#include "render/latency/findings.h"

enum {
    SCHEMA_VERSION = 1,
    MOST_PATH_NAMES = 64, /* A runaway recursion must not be spelled out for each path. */
};

static const char *const side_keys[] = {[BEFORE] = "before", [AFTER] = "after"};

static void add_cost(struct json *json, const struct diff *diff, struct cost cost)
{
    json_unsigned(json, "instructions", cost.instructions);
    document_add_if(json, "time_ns", diff->has_time, cost.time);
    document_add_if(json, "traced_ns", diff->has_time, cost.busy);
}

static void add_signed_time(struct json *json, const char *key, const struct diff *diff,
                            int64_t time)
{
    if (diff->has_time)
        json_signed(json, key, time);
    else
        json_null(json, key);
}

static void add_change(struct json *json, const struct diff *diff, struct change change)
{
    json_begin_object(json, "change");
    json_signed(json, "instructions", change.instructions);
    add_signed_time(json, "time_ns", diff, change.running + change.waiting);
    add_signed_time(json, "traced_ns", diff, change.running);
    json_end_object(json);
}

static void add_whole(struct json *json, const struct diff *diff)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct diff_recording *recording = &diff->recordings[side];
        json_begin_object(json, side_keys[side]);
        json_unsigned(json, "calls", recording->calls);
        struct cost cost = recording->cost;
        cost.time = cost.busy + recording->lost;
        add_cost(json, diff, cost);
        json_unsigned(json, "gaps", recording->totals.gaps);
        json_end_object(json);
    }
    add_change(json, diff, diff->change);
    json_begin_object(json, "growth");
    json_decimal(json, "instructions", diff_growth(diff, METRIC_INSTRUCTIONS), 6);
    json_decimal(json, "time", diff->has_time ? diff_growth(diff, METRIC_TIME) : NAN, 6);
    json_end_object(json);
    json_begin_array(json, "over_limit");
    if (diff_exceeds_limit(diff, METRIC_INSTRUCTIONS))
        json_string(json, NULL, "instructions");
    if (diff_exceeds_limit(diff, METRIC_TIME))
        json_string(json, NULL, "time");
    json_end_array(json);
}

static void add_function(struct json *json, const struct diff *diff,
                         const struct diff_function *function)
{
    json_begin_object(json, NULL);
    json_string(json, "name", function->name);
    json_string(json, "dso", function->module->name);
    json_bool(json, "has_changed", function->weight > 0);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct diff_sum *sum = &function->sums[side];
        json_begin_object(json, side_keys[side]);
        json_unsigned(json, "calls", sum->calls);
        add_cost(json, diff, sum->self);
        json_unsigned(json, "total_instructions", sum->total.instructions);
        document_add_if(json, "total_time_ns", diff->has_time, sum->total.time);
        json_end_object(json);
    }
    add_change(json, diff, function->change);
    json_end_object(json);
}

static void add_paths(struct json *json, const char *key, const struct diff *diff,
                      enum diff_side side)
{
    struct name_path names = {0};
    json_begin_array(json, key);
    vec_for_each (path, &diff->paths) {
        if (path->side != side)
            continue;
        json->text->failed |= !diff_stack_names(path->stack, &names);
        json_begin_object(json, NULL);
        json_begin_array(json, "path");
        for (size_t i = names.names.count - MIN(names.names.count, (size_t)MOST_PATH_NAMES);
             i < names.names.count; i++)
            json_string(json, NULL, names.names.items[i]);
        json_end_array(json);
        json_unsigned(json, "calls", path->calls);
        add_cost(json, diff, path->total);
        json_end_object(json);
    }
    json_end_array(json);
    vec_deinit(&names.names);
}

static void add_latency(struct json *json, const struct diff *diff)
{
    if (!diff->options.function) {
        json_null(json, "latency");
        return;
    }
    json_begin_object(json, "latency");
    bool has_both = diff_has_lengths(diff);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct diff_recording *recording = &diff->recordings[side];
        const struct call_group *all = &recording->summary.all;
        bool has_time = all->calls && totals_have_time(&recording->totals);
        has_both &= all->calls > 0;
        json_begin_object(json, side_keys[side]);
        json_unsigned(json, "calls", all->calls);
        document_add_if(json, "mean_instructions", all->calls,
                        mean_of(all->spent.cost.instructions, all->calls));
        document_add_if(json, "mean_ns", has_time, mean_of(all->spent.cost.time, all->calls));
        for (size_t i = 0; i < ARRAY_SIZE(latency_quantiles); i++) {
            char key[16];
            snprintf(key, sizeof(key), "%s_ns", latency_quantiles[i].key);
            document_add_if(
                json, key, has_time,
                summary_quantile(&recording->summary, latency_quantiles[i].thousandths));
        }
        json_end_object(json);
    }
    json_bool(json, "median_has_changed", has_both && diff_median_has_changed(diff));
    json_end_object(json);
}

struct error *diff_write_json(const void *state, const struct answer_context *context,
                              struct text *out)
{
    const struct diff *diff = state;
    TRY(diff_expect_function(diff, context->functions));
    struct json json = document_begin(out, "diff", SCHEMA_VERSION, context->totals);
    add_whole(&json, diff);
    json_begin_array(&json, "functions");
    vec_for_each (function, &diff->functions)
        add_function(&json, diff, *function);
    json_end_array(&json);
    add_paths(&json, "new_paths", diff, AFTER);
    add_paths(&json, "vanished_paths", diff, BEFORE);
    add_latency(&json, diff);
    document_end(&json);
    return NULL;
}
