#include <stdio.h>

#include "render/answers.h"
#include "render/latency/findings.h"

enum {
    SCHEMA_VERSION = 1,
    DECIMALS = 3,
};

static const char *const side_names[] = {[SIDE_SLOW] = "slow", [SIDE_TYPICAL] = "typical"};

static const char *const kind_names[] = {
    [CAUSE_PATH] = "path",
    [CAUSE_LOOP] = "loop",
    [CAUSE_SLOWER] = "slower",
    [CAUSE_FAULTS] = "page_faults",
    [CAUSE_SYSTEM_CALL] = "system_call",
    [CAUSE_THREAD] = "thread",
    [CAUSE_UNTRACED] = "untraced",
    [CAUSE_PARKED] = "parked",
    [CAUSE_FREQUENCY] = "frequency",
    [CAUSE_PREEMPTED] = "preemption",
    [CAUSE_UNEXPLAINED] = "unexplained",
};

struct writer {
    struct json *json;
    const struct findings *findings;
    bool has_time;
};

static void add_time(const struct writer *writer, const char *key, uint64_t time)
{
    document_add_if(writer->json, key, writer->has_time, time);
}

/* Adds a length, under a key that says what it is measured in. */
static void add_length(const struct writer *writer, const char *name, bool is_known,
                       uint64_t length)
{
    char key[32];
    snprintf(key, sizeof(key), "%s_%s", name, writer->has_time ? "ns" : "instructions");
    document_add_if(writer->json, key, is_known, length);
}

static void add_spending(const struct writer *writer, const struct spending *spent)
{
    bool has_switches = writer->has_time && writer->findings->latency->basis.has_switches;
    json_unsigned(writer->json, "instructions", spent->cost.instructions);
    add_time(writer, "time_ns", spent->cost.time);
    add_time(writer, "traced_ns", spent->cost.busy);
    add_time(writer, "untraced_ns", untraced_time(spent));
    add_time(writer, "parked_ns", spent->parked);
    document_add_if(writer->json, "switched_out_ns", has_switches, spent->switched_out.time);
    document_add_if(writer->json, "switches", has_switches, spent->switched_out.switches);
}

static void add_tally(const struct writer *writer, const struct tally *tally)
{
    json_unsigned(writer->json, "instructions", tally->instructions);
    add_time(writer, "time_ns", tally->time);
    add_time(writer, "traced_ns", tally->busy);
}

static void add_call(const struct writer *writer, const struct timed_call *call)
{
    json_signed(writer->json, "pid", call->pid);
    json_signed(writer->json, "tid", call->tid);
    add_time(writer, "start_ns", call->start);
    add_time(writer, "end_ns", period_of_call(call).end);
    json_string(writer->json, "time_range", writer->has_time ? time_range_of(call).text : NULL);
    add_spending(writer, &call->spent);
}

static void add_long_left_out(const struct writer *writer)
{
    json_begin_array(writer->json, "at_least");
    for (size_t i = 0; i < writer->findings->summary->long_left_out; i++) {
        const struct left_out_call *left_out = &writer->findings->latency->sums.left_out.items[i];
        json_begin_object(writer->json, NULL);
        json_string(writer->json, "reason",
                    left_out->reason == REMARK_START_UNSEEN ? "start_unseen" : "end_unseen");
        add_call(writer, &left_out->call);
        json_end_object(writer->json);
    }
    json_end_array(writer->json);
}

static void add_calls(const struct writer *writer)
{
    struct json *json = writer->json;
    const struct latency *latency = writer->findings->latency;
    const struct latency_summary *summary = writer->findings->summary;
    json_begin_array(json, "functions");
    vec_for_each (subject, &summary->subjects) {
        json_begin_object(json, NULL);
        document_add_function(json, subject->function);
        json_address(json, "offset", subject->function->entry);
        json_unsigned(json, "calls", subject->calls);
        json_end_object(json);
    }
    json_end_array(json);

    json_unsigned(json, "calls", summary->all.calls);
    json_unsigned(json, "unwound", latency->sums.remarks[REMARK_UNWOUND]);
    json_begin_object(json, "left_out");
    json_unsigned(json, "start_unseen", latency->sums.remarks[REMARK_START_UNSEEN]);
    json_unsigned(json, "end_unseen", latency->sums.remarks[REMARK_END_UNSEEN]);
    json_unsigned(json, "spans_gap", latency->sums.remarks[REMARK_SPANS_GAP]);
    json_end_object(json);
    add_long_left_out(writer);
    document_add_known(writer->json, "resolution_ns", latency->basis.clock.resolution);
}

static void add_distribution(const struct writer *writer)
{
    struct json *json = writer->json;
    const struct latency_summary *summary = writer->findings->summary;
    struct cost cost = summary->all.spent.cost;
    json_begin_object(json, "latency");
    for (size_t i = 0; i < QUANTILE_COUNT; i++) {
        add_length(writer, latency_quantiles[i].key, summary->all.calls,
                   summary_quantile(summary, latency_quantiles[i].thousandths));
    }
    add_length(writer, "mean", summary->all.calls,
               mean_of(writer->has_time ? cost.time : cost.instructions, summary->all.calls));
    json_end_object(json);

    json_begin_array(json, "histogram");
    vec_for_each (row, &summary->histogram) {
        json_begin_object(json, NULL);
        add_length(writer, "from", true, row->from);
        add_length(writer, "below", true, row->below);
        json_unsigned(json, "calls", row->calls);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_split(const struct writer *writer)
{
    struct json *json = writer->json;
    const struct latency_summary *summary = writer->findings->summary;
    json_begin_object(json, "total");
    add_spending(writer, &summary->all.spent);
    json_end_object(json);
    json_begin_object(json, "self");
    add_tally(writer, &summary->self);
    json_end_object(json);

    json_begin_array(json, "callees");
    vec_for_each (callee, &summary->callees) {
        json_begin_object(json, NULL);
        document_add_function(json, callee->path->function);
        json_unsigned(json, "calls", callee->tally.count);
        add_tally(writer, &callee->tally);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_slowest(const struct writer *writer)
{
    struct json *json = writer->json;
    json_begin_array(json, "slowest");
    vec_for_each (call, &writer->findings->latency->sums.slowest) {
        json_begin_object(json, NULL);
        add_call(writer, call);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_side(const struct writer *writer, enum side side, const struct call_group *group,
                     uint64_t median)
{
    json_begin_object(writer->json, side_names[side]);
    json_unsigned(writer->json, "calls", group->calls);
    add_length(writer, "min", true, group->least[AXIS_LENGTH]);
    add_length(writer, "p50", true, median);
    add_length(writer, "max", true, group->most[AXIS_LENGTH]);
    add_spending(writer, &group->spent);
    document_add_known(writer->json, "megahertz", group_megahertz(group));
    json_end_object(writer->json);
}

static void add_steps(const struct writer *writer, const struct part *path)
{
    struct name_path names = {0};
    writer->json->text->failed |= !path_names(writer->findings, path, &names);
    json_begin_array(writer->json, "path");
    vec_for_each (name, &names.names)
        json_string(writer->json, NULL, *name);
    json_end_array(writer->json);
    vec_deinit(&names.names);
}

static void add_share(const struct writer *writer, const char *key, unsigned thousandths)
{
    json_decimal(writer->json, key, thousandths / 1000.0, DECIMALS);
}

static void add_path(const struct writer *writer, const struct path_finding *finding,
                     unsigned thousandths)
{
    struct json *json = writer->json;
    const struct findings *findings = writer->findings;
    const struct function *first_unusual = finding->first_unusual->function;
    json_begin_object(json, NULL);
    document_add_function(json, first_unusual ? first_unusual
                                              : findings->summary->subjects.items[0].function);
    add_steps(writer, finding->path);
    json_string(json, "kind", kind_names[finding->kind]);
    add_share(writer, "share", thousandths);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        json_begin_object(json, side_names[side]);
        json_unsigned(json, "instructions", finding->sums[side].instructions);
        add_time(writer, "time_ns", finding->sums[side].time);
        json_end_object(json);
    }
    json_end_object(json);
}

static void add_paths(const struct writer *writer, const struct cause *cause)
{
    size_t count = cause->paths.count;
    double extras[MOST_PATHS + 3];
    unsigned shares[ARRAY_SIZE(extras)];
    for (size_t i = 0; i < count; i++)
        extras[i] = cause->paths.items[i].extra;
    extras[count] = cause->displaced;
    extras[count + 1] = cause_extra_elsewhere(cause, count);
    share_out(extras, count + 2, 1000, shares);

    json_begin_array(writer->json, "paths");
    for (size_t i = 0; i < count; i++)
        add_path(writer, &cause->paths.items[i], shares[i]);
    json_end_array(writer->json);
    add_share(writer, "preempted_share", shares[count]);
    add_share(writer, "elsewhere_share", shares[count + 1]);
}

static void add_branches(const struct writer *writer, const char *key,
                         const struct branch_findings *findings)
{
    static const char *const ways[] = {
        [PART_TAKEN] = "taken", [PART_NOT_TAKEN] = "not_taken", [PART_JUMP] = "jump"};
    struct json *json = writer->json;
    json_begin_array(json, key);
    vec_for_each (finding, &findings->list) {
        const struct branch_source *source = &finding->branch->source;
        json_begin_object(json, NULL);
        document_add_function(json, finding->branch->function);
        json_address(json, "address", source->address);
        json_address(json, "target", branch_target(finding->branch));
        json_string(json, "way", ways[finding->branch->kind]);
        json_string(json, "file", source->file);
        document_add_known(writer->json, "line", source->line);
        document_add_known(writer->json, "target_line", source->target_line);
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            json_begin_object(json, side_names[side]);
            json_unsigned(json, "calls", finding->sums[side].calls);
            json_unsigned(json, "count", finding->sums[side].tally.count);
            json_end_object(json);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_waker(const struct writer *writer, const struct waker *waker)
{
    struct json *json = writer->json;
    if (!waker) {
        json_null(json, "waited_for");
        return;
    }
    json_begin_object(json, "waited_for");
    json_signed(json, "pid", waker->thread.pid);
    json_signed(json, "tid", waker->thread.tid);
    json_string(json, "name", waker->thread.name);
    json_unsigned(json, "wait_ns", waker->wait);
    json_begin_array(json, "path");
    for (size_t i = 0; i < waker->frame_count; i++)
        json_string(json, NULL, waker->frames[i]->name);
    json_end_array(json);
    json_unsigned(json, "time_ns", waker->time);
    json_end_object(json);
}

static void add_evidence(const struct writer *writer, const struct cause *cause)
{
    add_paths(writer, cause);
    add_branches(writer, "deciding_branches", &cause->deciding);
    add_branches(writer, "repeated_branches", &cause->repeated);
}

static void add_cause(const struct writer *writer, const struct cause *cause, unsigned thousandths)
{
    struct json *json = writer->json;
    json_begin_object(json, NULL);
    json_string(json, "kind", kind_names[cause->kind]);
    json_bool(json, "is_major", cause->is_major);
    json_bool(json, "is_first_call", cause->is_first_call);
    json_bool(json, "is_at_least", cause->calls.traits.is_unfinished);
    add_share(writer, "share", thousandths);
    add_side(writer, SIDE_SLOW, &cause->calls, cause->median);
    add_evidence(writer, cause);
    add_waker(writer, cause_waker(writer->findings->comparison, cause));
    if (cause->example.length) {
        json_begin_object(json, "example");
        add_call(writer, &cause->example);
        json_end_object(json);
    } else {
        json_null(json, "example");
    }
    json_end_object(json);
}

static void add_causes(const struct writer *writer, const struct comparison *comparison)
{
    size_t count = comparison->causes.count;
    double *parts = calloc(count + 1, sizeof(*parts));
    unsigned *shares = calloc(count + 1, sizeof(*shares));
    writer->json->text->failed |= !parts || !shares;
    json_begin_array(writer->json, "causes");
    if (parts && shares) {
        for (size_t i = 0; i < count; i++)
            parts[i] = comparison->causes.items[i].share;
        share_out(parts, count, 1000, shares);
        for (size_t i = 0; i < count; i++)
            add_cause(writer, &comparison->causes.items[i], shares[i]);
    }
    json_end_array(writer->json);
    free(parts);
    free(shares);
}

/* The strays are the slow calls of every cause but the first. */
static void add_strays(const struct writer *writer, const struct comparison *comparison)
{
    uint64_t calls = 0;
    const struct part *path = NULL;
    for (size_t i = 1; i < comparison->causes.count; i++) {
        const struct cause *cause = &comparison->causes.items[i];
        calls += cause->calls.calls;
        path = path || !cause->paths.count ? path : cause->paths.items[0].path;
    }
    json_begin_object(writer->json, "strays");
    json_unsigned(writer->json, "calls", calls);
    add_steps(writer, path);
    json_end_object(writer->json);
}

static void add_comparison(const struct writer *writer, const struct comparison *comparison)
{
    static const char *const rules[] = {
        [DIVIDED_AS_ASKED] = "asked", [DIVIDED_AT_CLIFF] = "cliff", [DIVIDED_AT_TAIL] = "tail"};
    struct json *json = writer->json;
    const struct cause *first = comparison_first(comparison);
    bool by_time = writer->has_time && comparison->division.axis == AXIS_LENGTH;
    json->line_depth++;
    json_begin_object(json, "comparison");
    json_string(json, "verdict", first->is_major ? kind_names[first->kind] : NULL);
    json_string(json, "rule", rules[comparison->division.rule]);
    json_string(json, "divided_by", by_time ? "time" : "instructions");
    json_string(json, "weighed_by", first->weighs_time ? "time" : "instructions");
    add_side(writer, SIDE_SLOW, &first->calls, first->median);
    add_side(writer, SIDE_TYPICAL, &comparison->typical, comparison->typical_median);
    add_time(writer, "frequency_cost_ns",
             comparison_time_lost_to_frequency(comparison, &first->calls));
    add_evidence(writer, first->is_major ? first : &(struct cause){.extra = 1});
    add_strays(writer, comparison);
    add_causes(writer, comparison);
    json_end_object(json);
    json->line_depth--;
}

void latency_write_json(const struct findings *findings, struct text *text)
{
    struct json json = document_begin(text, "latency", SCHEMA_VERSION, findings->totals);
    const struct writer writer = {&json, findings, latency_has_time(findings->latency)};
    add_calls(&writer);
    add_distribution(&writer);
    if (findings->comparison && findings->comparison->division.rule != DIVIDED_NOT)
        add_comparison(&writer, findings->comparison);
    else
        json_null(&json, "comparison");
    add_split(&writer);
    add_slowest(&writer);
    document_end(&json);
}
