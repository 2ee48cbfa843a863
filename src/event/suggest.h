/* Finds the name that the user most likely meant: offer each candidate, then ask for the hint. */
#ifndef PTSCOPE_EVENT_SUGGEST_H
#define PTSCOPE_EVENT_SUGGEST_H

#include <stddef.h>

enum {
    SUGGESTION_LONGEST = 120
};

/* Start with `typed` set and the rest zero. */
struct suggestion {
    const char *typed;
    size_t distance;
    char hint[SUGGESTION_LONGEST + 32]; /* "; did you mean 'NAME'?", or empty */
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

#endif
