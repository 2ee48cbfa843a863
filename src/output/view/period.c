#include "output/view/period.h"

#include "output/view/narrowing.h"
#include "output/view/window.h"

/* A pixel so short that its window has every call. */
#define FINEST_PIXEL 0.5

struct interruptions {
    struct interruption of_program;
    struct interruption of_request;
};

static struct error *check_interruptions(void *context, unsigned worker, const struct piece *piece)
{
    (void)worker, (void)piece;
    const struct interruptions *interruptions = context;
    TRY(interruption_check(interruptions->of_program));
    return interruption_check(interruptions->of_request);
}

/* The overview has the stacks only at its lines, so a window must find them at the very start. */
static struct error *narrow(const struct overview *overview, struct time_range range,
                            struct narrowing *narrowing)
{
    struct window_request request = {
        {range.start, range.start, NULL}, FINEST_PIXEL, MAX_WINDOW_CALLS};
    struct sketch start;
    struct error *error =
        window_sketch(overview, &request, &start)
            ?: narrowing_to_times(narrowing, range, &start.spans, &overview->waits.spans);
    sketch_deinit(&start);
    return error;
}

struct error *period_account(const struct overview *overview, struct time_range range,
                             struct interruption interruption, struct account *account)
{
    *account = (struct account){.max_stacks = overview->account.max_stacks};
    struct interruptions interruptions = {overview->job.interruption, interruption};
    struct visitor watchman = {&interruptions, .piece = check_interruptions};
    struct call_tree tree = {0};
    struct narrowing narrowing;
    narrowing_init(overview, &narrowing);

    struct error *error = narrow(overview, range, &narrowing);
    if (!error && !narrowing.is_empty) {
        error = account_survey(account, overview->job.recording, &narrowing.options, &watchman,
                               &(struct survey_totals){0}, &tree);
    }
    narrowing_deinit(&narrowing);
    call_tree_deinit(&tree);
    return error;
}
