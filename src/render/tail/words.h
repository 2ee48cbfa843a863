/* What the text and the JSON of `tail` have in common. */
#ifndef PTSCOPE_RENDER_TAIL_WORDS_H
#define PTSCOPE_RENDER_TAIL_WORDS_H

#include "analysis/tail/tail.h"
#include "render/answers.h"

/* These name an ending. The sentence has no subject and no final stop, and is safe to print. */
const char *ending_key(enum ending_kind kind);
const char *verdict_key(enum verdict verdict);
void ending_describe(const struct ending *ending, struct text *out);

/* Appends a name such as SIGSEGV. */
void signal_describe(int signal, struct text *out);

/* Whether frames may be missing, at the bottom or after a gap. */
bool stack_is_partial(const struct thread_tail *thread);

#endif
