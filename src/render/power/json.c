#include "analysis/power/power.h"
#include "render/answers.h"

enum {
    SCHEMA_VERSION = 1
};

static void add_frequencies(struct json *json, const struct residency *residency,
                            const struct pass_totals *totals)
{
    json_begin_array(json, "frequencies");
    vec_for_each (frequency, &residency->frequencies) {
        json_begin_object(json, NULL);
        document_add_known(json, "mhz", frequency->megahertz);
        document_add_known(json, "ratio", frequency->ratio);
        json_unsigned(json, "entries", frequency->entries);
        document_add_time(json, "time_ns", totals, frequency->time);
        document_add_time(json, "awake_ns", totals, frequency->time - frequency->asleep);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_sleeps(struct json *json, const struct residency *residency,
                       const struct pass_totals *totals)
{
    static const char *const reasons[WAKE_REASONS] = {"interrupt", "timer", "store", "hardware",
                                                      "unstated"};
    json_begin_array(json, "c_states");
    for (unsigned state = 0; state < C_STATES; state++) {
        const struct sleep_residency *sleep = &residency->sleeps[state];
        if (!sleep->entries && !sleep->time)
            continue;
        json_begin_object(json, NULL);
        json_unsigned(json, "state", state);
        json_unsigned(json, "encoded", (state + C_STATES - 1) % C_STATES);
        json_unsigned(json, "sleeps", sleep->entries);
        document_add_time(json, "time_ns", totals, sleep->time);
        document_add_time(json, "longest_ns", totals, sleep->longest);
        json_end_object(json);
    }
    json_end_array(json);

    json_begin_object(json, "wake_reasons");
    for (unsigned reason = 0; reason < WAKE_REASONS; reason++)
        json_unsigned(json, reasons[reason], residency->wakes[reason]);
    json_end_object(json);
    json_unsigned(json, "unpaired_sleeps", residency->unpaired_sleeps);
    json_unsigned(json, "other_stops", residency->other_stops);
}

static void add_low(struct json *json, const struct power *power, const struct pass_totals *totals)
{
    json_begin_object(json, "low");
    json_unsigned(json, "below_mhz", power->low_below);
    document_add_time(json, "awake_ns", totals, power->low_time);
    if (power->has_branches) {
        json_unsigned(json, "instructions", power->low_instructions);
        json_begin_array(json, "functions");
        vec_for_each (low, &power->low_functions) {
            json_begin_object(json, NULL);
            document_add_function(json, low->function);
            json_unsigned(json, "instructions", low->instructions);
            document_add_time(json, "time_ns", totals, low->time);
            json_end_object(json);
        }
        json_end_array(json);
    } else {
        json_null(json, "instructions");
        json_null(json, "functions");
    }
    json_end_object(json);
}

struct error *power_write_json(const void *state, const struct answer_context *context,
                               struct text *out)
{
    const struct power *power = state;
    struct json json = document_begin(out, "power", SCHEMA_VERSION, context->totals);
    document_add_known(&json, "base_mhz", power->base_megahertz);
    json_bool(&json, "power_events", power->has_power_events);
    json_begin_array(&json, "cpus");
    vec_for_each (residency, &power->residencies) {
        const struct stream *stream = residency->stream;
        json_begin_object(&json, NULL);
        document_add_id(&json, "cpu", stream->cpu);
        document_add_id(&json, "tid", stream->cpu == -1 ? stream->tid : -1);
        document_add_time(&json, "time_ns", context->totals, residency->time);
        add_frequencies(&json, residency, context->totals);
        add_sleeps(&json, residency, context->totals);
        json_end_object(&json);
    }
    json_end_array(&json);
    add_low(&json, power, context->totals);
    document_end(&json);
    return NULL;
}
