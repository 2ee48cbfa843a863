/* The answer of `ptscope latency`, for a person or as JSON. */
#ifndef PTSCOPE_RENDER_LATENCY_ANSWER_H
#define PTSCOPE_RENDER_LATENCY_ANSWER_H

#include "analysis/latency/latency.h"
#include "render/terminal.h"

/* A NULL terminal asks for JSON. Refuses if no function of that name ran. */
MUST_USE struct error *latency_answer(const struct latency *latency,
                                      struct function_table *functions,
                                      const struct pass_totals *totals,
                                      const struct terminal *terminal, struct text *text);

#endif
