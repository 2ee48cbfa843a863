#include "view/model/window.h"

static struct error *narrow(const struct overview *overview, struct time_range range,
                            struct narrowing *narrowing)
{
    struct open_frames open = {0};
    struct error *error = range.start ? window_open_frames(overview, range.start - 1, &open) : NULL;
    if (!error)
        error = narrowing_to_times(narrowing, range, &open.running, &open.parked);
    vec_deinit(&open.running);
    vec_deinit(&open.parked);
    return error;
}

struct error *period_totals(const struct overview *overview, struct time_range range,
                            struct interruption interruption, struct range_totals *range_totals)
{
    *range_totals = (struct range_totals){.max_stacks = overview->range_totals.max_stacks};
    struct call_tree tree = {0};
    struct narrowing narrowing;
    narrowing_init(overview, interruption, &narrowing);

    struct error *error = narrow(overview, range, &narrowing);
    if (!error && !narrowing.is_empty) {
        error =
            range_totals_add_recording(range_totals, overview->job.recording, &narrowing.options,
                                       &(struct visitor){0}, &(struct pass_totals){0}, &tree);
    }
    narrowing_deinit(&narrowing);
    call_tree_deinit(&tree);
    return error;
}
