#include "analysis/core/code_range.h"

static void note_end(void *has_ended, const struct code_range *range, uint64_t target)
{
    (void)range;
    (void)target;
    *(bool *)has_ended = true;
}

/* Whether a range ends in the span, so that what follows does not depend on what came before. */
static bool ends_a_range(const struct batch_view *view, const struct mark *mark)
{
    bool has_ended = false;
    code_range_follow(&(struct code_range){0}, view, mark, note_end, &has_ended);
    return has_ended;
}

struct code_range code_range_after(const struct batch_view *view)
{
    struct code_range range = view->lead_in.range;
    const struct mark *marks = view->batch->marks.items;
    size_t end = MAX(view->batch->marks.count, 1U) - 1;
    size_t first = end;
    while (first > 0 && !ends_a_range(view, &marks[--first]))
        continue;

    for (size_t i = first; i < end; i++)
        code_range_follow(&range, view, &marks[i], NULL, NULL);
    return range;
}
