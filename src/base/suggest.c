#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

static bool alike(char a, char b)
{
    bool both_join = (a == '-' || a == '_') && (b == '-' || b == '_');
    return both_join || tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Returns the fewest insertions, deletions, changes and adjacent swaps that turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][SUGGESTION_LONGEST + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;

    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = MIN(above[j], row[j - 1]) + 1;
            best = MIN(best, above[j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = MIN(best, two_above[j - 2] + 1);
            row[j] = best;
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t typed_length = strlen(suggestion->typed);
    size_t length = strlen(candidate);
    size_t longer = MAX(typed_length, length), most = longer * 2 / 5;
    if (longer > SUGGESTION_LONGEST || longer - MIN(typed_length, length) > most)
        return;

    size_t distance = edit_distance(suggestion->typed, typed_length, candidate, length);
    if (distance <= most && (!suggestion->hint[0] || distance < suggestion->distance)) {
        suggestion->distance = distance;
        snprintf(suggestion->hint, sizeof(suggestion->hint), "; did you mean '%s%s'?",
                 suggestion->prefix ? suggestion->prefix : "", candidate);
    }
}
