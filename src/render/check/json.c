#include "perfdata/software.h"
#include "render/answers.h"
#include "render/check/words.h"

enum {
    SCHEMA_VERSION = 1
};

static void add_ratios(struct json *json, const struct audit *audit)
{
    json_begin_object(json, "ratios");
    json_string(json, "tsc_source", wording_of_ratio(audit->tsc_ratio).key);
    document_add_known(json, "tsc_numerator", audit->ratios.tsc_numerator);
    document_add_known(json, "tsc_denominator", audit->ratios.tsc_denominator);
    json_string(json, "nonturbo_source", wording_of_ratio(audit->nonturbo_ratio).key);
    document_add_known(json, "nonturbo",
                       audit->nonturbo_ratio == RATIO_UNUSED ? 0 : audit->ratios.max_nonturbo);
    json_end_object(json);
}

static void add_tracing(struct json *json, const struct audit *audit)
{
    const struct recording *recording = audit->recording;
    if (!recording->pt_event) {
        json_null(json, "tracing");
        return;
    }
    const struct perf_event_attr *attr = &recording->pt_event->attr;
    json_begin_object(json, "tracing");
    json_string(json, "source",
                recording_is_from_software(audit->recording->file) ? "software" : "hardware");
    json_string(json, "streams_by", recording->pt.per_cpu ? "cpu" : "thread");
    json_unsigned(json, "streams", recording->stream_count);
    json_unsigned(json, "stretches", audit->stretches);
    json_bool(json, "user", !attr->exclude_user);
    json_bool(json, "kernel", !attr->exclude_kernel);
    json_string(json, "filter", recording->pt.filter);
    json_bool(json, "branches", audit->has_branches);
    json_bool(json, "tsc", attr->config & PT_CONFIG_TSC);
    json_bool(json, "mtc", attr->config & PT_CONFIG_MTC);
    json_bool(json, "cyc", attr->config & PT_CONFIG_CYC);
    json_bool(json, "power_events", attr->config & PT_CONFIG_POWER_EVENTS);
    json_bool(json, "ptwrite", attr->config & PT_CONFIG_PTW);
    add_ratios(json, audit);
    json_end_object(json);
}

static void add_recording(struct json *json, const struct audit *audit)
{
    const struct perf_file *file = audit->recording->file;
    json_begin_object(json, "recording");
    json_string(json, "contents", wording_of_contents(audit->recording).key);
    struct text command = {0};
    write_recorded_command(file, &command);
    document_add_text(json, "command", &command);
    json_string(json, "processor", file->features.cpu_description);
    json_string(json, "kernel_release", file->features.os_release);
    json_begin_array(json, "events");
    for (size_t i = 0; i < file->event_count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", file->events[i].name);
        json_unsigned(json, "samples", audit->samples[i]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void add_place(struct json *json, const struct gap *gap)
{
    json_begin_object(json, NULL);
    document_add_known(json, "time_ns", gap->time);
    document_add_known(json, "duration_ns", gap->duration);
    document_add_id(json, "cpu", gap->cpu);
    document_add_id(json, "tid", gap->tid);
    if (gap->address)
        json_address(json, "address", gap->address);
    else
        json_null(json, "address");
    json_unsigned(json, "offset", gap->offset);
    json_unsigned(json, "bytes", gap->bytes);
    json_end_object(json);
}

static void add_group(struct json *json, const struct audit *audit, const struct gap_group *group)
{
    json_begin_object(json, NULL);
    json_string(json, "cause", wording_of_cause(group->cause).key);
    json_string(json, "binary", group->dso ? dso_name(group->dso) : NULL);
    json_unsigned(json, "count", group->count);
    json_unsigned(json, "bytes", group->bytes);
    document_add_known(json, "duration_ns", group->duration);
    struct text explanation = {0};
    explain_gaps(audit, group, &explanation);
    document_add_text(json, "explanation", &explanation);
    json_string(json, "remedy", remedy_for_gaps(audit, group));
    json_begin_array(json, "places");
    vec_for_each (gap, &group->earliest)
        add_place(json, gap);
    json_end_array(json);
    json_end_object(json);
}

struct error *check_write_json(const void *state, const struct answer_context *context,
                               struct text *out)
{
    const struct audit *audit = state;
    struct json json = document_begin(out, "check", SCHEMA_VERSION, context->totals);
    json_bool(&json, "whole", audit->gaps.count == 0);
    add_recording(&json, audit);
    add_tracing(&json, audit);

    uint64_t bytes = audit->decoded_bytes + audit->undecoded_bytes;
    json_begin_object(&json, "decoded");
    json_unsigned(&json, "bytes", audit->decoded_bytes);
    json_unsigned(&json, "total_bytes", bytes);
    /* The share is rounded down, so that it is 1 only if everything was decoded. */
    if (bytes && audit->recording->pt_event) {
        uint64_t millionths = (uint64_t)((__uint128_t)audit->decoded_bytes * 1000000 / bytes);
        json_decimal(&json, "share", (double)millionths / 1e6, 6);
    } else {
        json_null(&json, "share");
    }
    json_end_object(&json);

    json_begin_array(&json, "gaps");
    vec_for_each (group, &audit->gaps.groups)
        add_group(&json, audit, *group);
    json_end_array(&json);
    document_end(&json);
    return NULL;
}
