#include "render/answers.h"

#include <stdio.h>

static const char *kind_of_time(const struct pass_totals *totals)
{
    if (!totals_have_time(totals))
        return "absent";
    return totals->time_is_modelled ? "modelled" : "measured";
}

struct json document_begin(struct text *text, const char *name, unsigned version,
                           const struct pass_totals *totals)
{
    char schema[64];
    snprintf(schema, sizeof(schema), "ptscope.%s", name);

    struct json json = {.text = text, .line_depth = 2};
    json_begin_object(&json, NULL);
    json_string(&json, "schema", schema);
    json_unsigned(&json, "version", version);
    json_begin_object(&json, "trace");
    json_unsigned(&json, "instructions", totals->instructions);
    json_unsigned(&json, "gaps", totals->gaps);
    json_string(&json, "time", kind_of_time(totals));
    document_add_time(&json, "start_ns", totals, totals->first_time);
    document_add_time(&json, "end_ns", totals, totals->last_time);
    json_end_object(&json);
    return json;
}

void document_end(struct json *json)
{
    json_end_object(json);
    text_add_char(json->text, '\n');
}

void document_add_function(struct json *json, const struct function *function)
{
    json_string(json, "name", function->plain_name);
    if (strcmp(function->signature, function->plain_name) != 0)
        json_string(json, "signature", function->signature);
    if (function->is_inlined)
        json_bool(json, "inlined", true);
    json_string(json, "dso", function->module->name);
}

void document_add_if(struct json *json, const char *key, bool is_known, uint64_t value)
{
    if (is_known)
        json_unsigned(json, key, value);
    else
        json_null(json, key);
}

void document_add_time(struct json *json, const char *key, const struct pass_totals *totals,
                       uint64_t nanoseconds)
{
    document_add_if(json, key, totals_have_time(totals), nanoseconds);
}

void document_add_known(struct json *json, const char *key, uint64_t value)
{
    document_add_if(json, key, value, value);
}

void document_add_id(struct json *json, const char *key, int32_t id)
{
    if (id != -1)
        json_signed(json, key, id);
    else
        json_null(json, key);
}

void document_add_text(struct json *json, const char *key, struct text *text)
{
    json_string(json, key, text->size ? text_string(text) : NULL);
    json->text->failed |= text->failed;
    text_deinit(text);
}
