/* `profile --annotate`, which is a question of its own. */
#ifndef PTSCOPE_CLI_ANNOTATE_H
#define PTSCOPE_CLI_ANNOTATE_H

#include "cli/question.h"

/* Asks the question, and prints its answer. */
MUST_USE struct error *annotate_function(struct question *question, const char *name);

#endif
