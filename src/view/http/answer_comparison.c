/* The verdict of `latency --compare`, in its own words, with a call of each cause to draw. */
#include <inttypes.h>

#include "render/latency/findings.h"
#include "view/http/answers.h"
#include "view/model/drawing.h"

enum {
    MOST_DRAWN_CAUSES = 8 /* Each takes a pass over its part of the trace. */
};

struct comparison_writer {
    struct json *json;
    const struct overview *overview;
    const struct function *function;
    const char *name;
    struct interruption interruption;
};

/* A tid may have been used again, so the lane must also have lived at that time. */
static const struct timeline_lane *lane_of(const struct overview *overview,
                                           const struct timed_call *call)
{
    vec_for_each (each, &overview->lanes.all) {
        const struct timeline_lane *lane = *each;
        if (lane->cpu < 0 && lane->tid == call->tid && lane->pid == call->pid &&
            lane->begin <= call->stamp && call->stamp <= lane->end)
            return lane;
    }
    return NULL;
}

/*
 * Without timestamps `latency` cannot say where a call lies. The longest call of its bar in the
 * histogram then stands in, if that is no longer than the longest of its kind.
 */
static struct example locate(const struct comparison_writer *writer, const struct timed_call *call,
                             uint64_t longest)
{
    const struct overview *overview = writer->overview;
    struct cost cost = call->spent.cost;
    if (overview->is_timed) {
        return (struct example){{[BY_TIME] = cost.time, [BY_INSTRUCTIONS] = cost.instructions},
                                call->stamp,
                                {.time = call->stamp + cost.stamped},
                                lane_of(overview, call)};
    }
    const struct length_bucket *bucket = lengths_bucket(
        &overview->lengths, writer->function, BY_INSTRUCTIONS, lengths_index(call->length));
    uint64_t length = bucket ? bucket->longest.lengths[BY_INSTRUCTIONS] : 0;
    return bucket && length >= call->length && length <= longest ? bucket->longest
                                                                 : (struct example){0};
}

static void write_drawing(const struct comparison_writer *writer, const struct drawing *drawing)
{
    struct json *json = writer->json;
    json_begin_array(json, "frames");
    vec_for_each (frame, &drawing->frames) {
        json_begin_array(json, NULL);
        json_signed(json, NULL, frame->level);
        json_unsigned(json, NULL, overview_rank(writer->overview, frame->function));
        json_unsigned(json, NULL, flags_for_page(frame->flags));
        json_unsigned(json, NULL, frame->end.instructions - frame->begin.instructions);
        json_unsigned(json, NULL, frame->begin.time);
        json_unsigned(json, NULL, frame->end.time - frame->begin.time);
        json_end_array(json);
    }
    json_end_array(json);
    json_begin_array(json, "faults");
    vec_for_each (fault, &drawing->faults) {
        json_begin_array(json, NULL);
        json_unsigned(json, NULL, fault->at.time);
        json_unsigned(json, NULL, fault->value);
        json_unsigned(json, NULL, fault->count);
        json_end_array(json);
    }
    json_end_array(json);
}

/* Writes null if the call is NULL, or cannot be found. */
static struct error *write_call(const struct comparison_writer *writer, const char *key,
                                const struct timed_call *call, uint64_t longest)
{
    const struct overview *overview = writer->overview;
    struct example example = call ? locate(writer, call, longest) : (struct example){0};
    if (!call || !example.lane) {
        json_null(writer->json, key);
        return NULL;
    }
    struct drawing_request request = {
        .lane = example.lane,
        .name = writer->name,
        .stamp = example.begin,
        .start = overview->is_timed ? call->start : example.begin,
        .end = overview->is_timed ? period_of_call(call).end : example.end.time,
        .interruption = writer->interruption,
    };
    struct drawing drawing;
    struct error *error = drawing_init(overview, &request, &drawing);
    json_begin_object(writer->json, key);
    json_begin_array(writer->json, "call");
    answer_example(writer->json, overview, &example);
    json_end_array(writer->json);
    write_drawing(writer, &drawing);
    json_end_object(writer->json);
    drawing_deinit(&drawing);
    return error;
}

/* Writes the branch that decides or repeats, or else the function with most of the extra time. */
static void write_place(const struct comparison_writer *writer, const struct cause *cause)
{
    const struct branch_findings *branches = cause->kind == CAUSE_LOOP && cause->repeated.list.count
                                                 ? &cause->repeated
                                                 : &cause->deciding;
    const struct part *branch = branches->list.count ? branches->list.items[0].branch : NULL;
    const struct part *part = branch ?: cause->paths.count ? cause->paths.items[0].path : NULL;
    if (!part)
        return;
    const struct function *function = part->function ?: writer->function;
    json_unsigned(writer->json, "fn",
                  overview_rank(writer->overview, function->source ?: function));
    if (branch)
        json_address(writer->json, "address", branch->source.address);
}

static void write_part(struct json *json, const char *key, const struct text *text, size_t start,
                       size_t end)
{
    struct text part = {0};
    if (start < end)
        text_add(&part, text->data + start, end - start);
    json_string(json, key, text_string(&part));
    json->text->failed |= part.failed;
    text_deinit(&part);
}

static struct error *write_verdict(const struct comparison_writer *writer, const struct text *text,
                                   const cause_places *places)
{
    struct json *json = writer->json;
    TRY_ALLOC(!text->failed);
    write_part(json, "preface", text, 0, places->count ? places->items[0].sentence : text->size);
    json_begin_array(json, "causes");
    vec_for_each (place, places) {
        const struct cause *cause = place->cause;
        bool is_drawn = place - places->items < MOST_DRAWN_CAUSES && cause->example.length;
        json_begin_object(json, NULL);
        write_part(json, "sentence", text, place->sentence, place->evidence);
        write_part(json, "evidence", text, place->evidence, place->end);
        write_place(writer, cause);
        TRY(write_call(writer, "example", is_drawn ? &cause->example : NULL,
                       cause->calls.most[AXIS_LENGTH]));
        json_end_object(json);
    }
    json_end_array(json);
    return NULL;
}

static struct error *write_findings(void *context, const struct findings *findings)
{
    const struct comparison_writer *writer = context;
    const struct comparison *comparison = findings->comparison;
    const struct latency_sums *sums = &findings->latency->sums;
    json_unsigned(writer->json, "calls", findings->summary->all.calls);
    group_list typical = comparison->division.sides[SIDE_TYPICAL];
    const struct call_group *median = typical.count ? median_group(&typical) : NULL;
    TRY(write_call(writer, "typical",
                   median && !median->traits.is_unfinished ? &median->longest : NULL,
                   comparison->typical.most[AXIS_LENGTH]));
    TRY(write_call(writer, "slowest", sums->slowest.count ? sums->slowest.items : NULL,
                   UINT64_MAX));

    struct text text = {0};
    cause_places places = {0};
    page_write_verdict(&(struct page){.findings = findings,
                                      .summary = findings->summary,
                                      .terminal = &(struct terminal){0},
                                      .text = &text,
                                      .has_time = latency_has_time(findings->latency),
                                      .is_verbose = true,
                                      .places = &places});
    struct error *error = write_verdict(writer, &text, &places);
    vec_deinit(&places);
    text_deinit(&text);
    return error;
}

/* Whether a name means the function, and no other that can be called. */
static bool means_only(const struct overview *overview, const char *name,
                       const struct function *function)
{
    enum name_fit fit = function_fit(function, name);
    vec_for_each (row, &overview->range_totals.functions.list) {
        const struct function *other = row->function;
        enum name_fit other_fit = other == function ? FIT_NONE : function_fit(other, name);
        bool is_copy = (other->is_inlined || other->is_outlined || function->is_inlined) &&
                       other->module == function->module &&
                       strcmp(other->signature, function->signature) == 0;
        if (other_fit > fit || (other_fit == fit && !is_copy))
            return false;
    }
    return fit != FIT_NONE;
}

/* Spells the function as a user would for `latency`, which also times its inlined copies. */
static const char *spell_for_latency(const struct overview *overview,
                                     const struct function *function, struct text *name)
{
    if (means_only(overview, function->plain_name, function))
        text_add_string(name, function->plain_name);
    else if (means_only(overview, function->signature, function))
        text_add_string(name, function->signature);
    else if (function->is_inlined)
        text_printf(name, "%s:%s", function->module->name, function->signature);
    else
        text_printf(name, "%s:0x%" PRIx64, function->module->name, function->entry);
    return text_string(name);
}

static struct error *compare(struct comparison_writer *writer, struct latency *latency)
{
    const struct overview *overview = writer->overview;
    struct pass_options options = overview_options(overview, writer->interruption);
    struct pass_totals totals = {0};
    TRY(latency_question_ops.create(latency));
    TRY(latency_question_ops.visit(latency, overview->job.recording, &options, &totals));
    if (!latency->sums.subjects.count) {
        json_string(writer->json, "refusal", "The trace has no call of it to time.");
        return NULL;
    }
    struct answer_context context = {.functions = options.functions, .totals = &totals};
    return latency_visit_findings(latency, &context, write_findings, writer);
}

struct error *answer_comparison(struct json *json, const struct overview *overview,
                                const struct function *function, struct interruption interruption)
{
    bool follows_inlined = function_table_follows_inlined(overview->job.options.functions);
    struct text name = {0}, command = {0};
    struct comparison_writer writer = {json, overview, function,
                                       spell_for_latency(overview, function, &name), interruption};
    text_printf(&command, "ptscope latency --compare %s", follows_inlined ? "" : "--no-inline ");
    text_add_quoted(&command, writer.name);
    json_string(json, "command", text_string(&command));

    struct latency latency = {.options = {.name = writer.name,
                                          .compares = true,
                                          .splits_paths = follows_inlined,
                                          .times_inlined = follows_inlined,
                                          .slowest_count = 1}};
    struct error *error =
        name.failed || command.failed ? error_no_memory() : compare(&writer, &latency);
    latency_question_ops.destroy(&latency);
    text_deinit(&name);
    text_deinit(&command);
    return error;
}
