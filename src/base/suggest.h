/* Finds the name that the user most likely meant: offer each candidate, then ask for the hint. */
#ifndef PTSCOPE_BASE_SUGGEST_H
#define PTSCOPE_BASE_SUGGEST_H

#include <stddef.h>

enum {
    SUGGESTION_LONGEST = 120
};

/* The caller sets `typed`, may set `prefix`, and leaves the rest zero. */
struct suggestion {
    const char *typed;
    const char *prefix; /* shown before the name, such as "--" */
    size_t distance;
    char hint[SUGGESTION_LONGEST + 32]; /* "; did you mean 'NAME'?", or empty */
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

#endif
