/*
 * The answer of each question, as text for a person and as JSON. The page of each command under
 * docs/ has its schema. Every function here takes the state of its question, and appends to `out`.
 */
#ifndef PTSCOPE_RENDER_ANSWERS_H
#define PTSCOPE_RENDER_ANSWERS_H

#include "analysis/pass/pass.h"
#include "base/json.h"
#include "render/terminal.h"

struct answer_context {
    const struct recording *recording; /* It is open if the question borrows it, and else NULL. */
    struct function_table *functions;
    const struct pass_totals *totals;
    const struct terminal *terminal;
    bool is_verbose;
    bool is_merged;    /* The answer is from partial results. */
    const char *input; /* The one recording, if it was named. Else it is NULL. */
};

typedef struct error *answer_writer(const void *state, const struct answer_context *context,
                                    struct text *out);

answer_writer annotation_write_text, annotation_write_json;
answer_writer calls_write_text, calls_write_json;
answer_writer check_write_text, check_write_json;
answer_writer diff_write_text, diff_write_json;
answer_writer latency_answer_text, latency_answer_json;
answer_writer power_write_text, power_write_json;
answer_writer profile_write_text, profile_write_json;
answer_writer tail_write_text, tail_write_json;

/* What the --json of every question has in common. docs/integrators/json.md states the conventions.
 */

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
