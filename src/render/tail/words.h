/* What the text and the JSON of `tail` have in common. */
#ifndef PTSCOPE_RENDER_TAIL_WORDS_H
#define PTSCOPE_RENDER_TAIL_WORDS_H

#include "analysis/tail/tail.h"
#include "render/answers.h"

/* These name an ending. The sentence has no subject and no final stop, and is safe to print. */
const char *ending_key(enum ending_kind kind);
void ending_describe(const struct ending *ending, struct text *out);

/* Whether frames may be missing, at the bottom or after a gap. */
bool stack_is_partial(const struct thread_tail *thread);

#endif
