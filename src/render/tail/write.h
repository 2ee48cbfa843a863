/* The answer of `tail`, for a person and as JSON. Its recording must still be open. */
#ifndef PTSCOPE_RENDER_TAIL_WRITE_H
#define PTSCOPE_RENDER_TAIL_WRITE_H

#include "analysis/tail/tail.h"
#include "render/terminal.h"

void tail_write_text(const struct tail *tail, const struct recording *recording,
                     const struct terminal *terminal, struct text *out);

void tail_write_json(const struct tail *tail, const struct pass_totals *totals, struct text *out);

/* For both. The sentence has no subject and no final stop, and is safe to print. */
const char *ending_key(enum ending_kind kind);
void ending_describe(const struct ending *ending, struct text *out);

/* Whether frames may be missing, at the bottom or after a gap. */
bool stack_is_partial(const struct thread_tail *thread);

#endif
