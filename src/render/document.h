/* What the --json of every question has in common. docs/json.md states the conventions. */
#ifndef PTSCOPE_RENDER_DOCUMENT_H
#define PTSCOPE_RENDER_DOCUMENT_H

#include "analysis/pass/pass.h"
#include "base/json.h"

static inline bool totals_have_time(const struct pass_totals *totals)
{
    return totals->last_time != 0;
}

/* Opens the top object, with `schema`, `version` and `trace`. `name` is the command's. */
struct json document_begin(struct text *text, const char *name, unsigned version,
                           const struct pass_totals *totals);

void document_end(struct json *json);

/* Adds the members `name` and `dso` to the object that is open. */
void document_add_function(struct json *json, const struct function *function);

/* Adds the value if it is known, and otherwise null. */
void document_add_if(struct json *json, const char *key, bool is_known, uint64_t value);

/* Adds a time or a duration, or null if the trace has no time. */
void document_add_time(struct json *json, const char *key, const struct pass_totals *totals,
                       uint64_t nanoseconds);

/* Adds the value, or null if it is 0. */
void document_add_known(struct json *json, const char *key, uint64_t value);

/* Adds the id of a CPU, a process or a thread, or null if it is -1. */
void document_add_id(struct json *json, const char *key, int32_t id);

/* Adds the text, or null if it is empty, and deinitialises it. */
void document_add_text(struct json *json, const char *key, struct text *text);

#endif
