#include "analysis/core/stretch.h"

static void note_end(void *has_ended, const struct stretch *stretch, uint64_t target)
{
    (void)stretch;
    (void)target;
    *(bool *)has_ended = true;
}

/* What follows such a span does not depend on what came before it. */
static bool ends_a_stretch(const struct piece *piece, const struct mark *mark)
{
    bool has_ended = false;
    stretch_follow(&(struct stretch){0}, piece, mark, note_end, &has_ended);
    return has_ended;
}

struct lead_in lead_in_after(const struct piece *piece)
{
    struct lead_in lead_in = piece->lead_in;
    const struct mark *marks = piece->batch->marks.items;
    size_t end = MAX(piece->batch->marks.count, 1U) - 1;
    size_t first = end;
    while (first > 0 && !ends_a_stretch(piece, &marks[--first]))
        continue;

    for (size_t i = first; i < end; i++) {
        stretch_follow(&lead_in.stretch, piece, &marks[i], NULL, NULL);
        if (mark_moves(&marks[i]))
            lead_in.horizon = marks[i].horizon;
    }
    return lead_in;
}
