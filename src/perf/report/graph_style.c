#include "perf/report/report.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns the index of the first name that starts with the word, or -1. */
static int find_word(const char *word, size_t length, const char *const *names)
{
    for (int i = 0; names[i]; i++) {
        if (strncmp(word, names[i], length) == 0)
            return i;
    }
    return -1;
}

static bool take_word(const char *word, size_t length, struct graph_style *style)
{
    /* These are in the order of their enums. */
    static const char *const shapes[] = {"graph", "fractal", "flat", "folded", "none", NULL};
    static const char *const orders[] = {"", "caller", "callee", NULL};
    static const char *const values[] = {"percent", "period", "count", NULL};
    int found;
    if ((found = find_word(word, length, shapes)) >= 0)
        style->shape = (unsigned)found;
    else if ((found = find_word(word, length, orders)) >= 0)
        style->order = (unsigned)found;
    else if ((found = find_word(word, length, values)) >= 0)
        style->value = (unsigned)found;
    return found >= 0 || strncmp(word, "function", length) == 0;
}

struct error *graph_style_parse(const char *text, struct graph_style *style)
{
    bool has_percent = false;
    for (const char *next = text; *(next += strspn(next, ","));) {
        size_t length = strcspn(next, ",");
        char *end;
        double number = strtod(next, &end);
        if (end == next + length && number >= 0 && number <= UINT32_MAX) {
            if (has_percent)
                style->most_branches = (uint64_t)number;
            else
                style->least_percent = number;
            has_percent = true;
        } else if (!take_word(next, length, style)) {
            return error_create("unsupported or unknown word '%.*s' in --call-graph", (int)length,
                                next);
        }
        next += length;
    }
    return NULL;
}
