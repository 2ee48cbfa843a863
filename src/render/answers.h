/*
 * The answer of each question, as text for a person and as JSON. The page of each command under
 * docs/ has its schema. Every function here takes the state of its question, and appends to `out`.
 */
#ifndef PTSCOPE_RENDER_ANSWERS_H
#define PTSCOPE_RENDER_ANSWERS_H

#include "analysis/pass/pass.h"
#include "render/terminal.h"

struct answer_context {
    const struct recording *recording; /* It is open if the question borrows it, and else NULL. */
    struct function_table *functions;
    const struct pass_totals *totals;
    const struct terminal *terminal;
};

typedef struct error *answer_writer(const void *state, const struct answer_context *context,
                                    struct text *out);

answer_writer annotation_write_text, annotation_write_json;
answer_writer check_write_text, check_write_json;
answer_writer latency_answer_text, latency_answer_json;
answer_writer power_write_text, power_write_json;
answer_writer profile_write_text, profile_write_json;
answer_writer tail_write_text, tail_write_json;

#endif
