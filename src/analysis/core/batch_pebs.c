#include <assert.h>

#include "analysis/core/batch_view.h"

#include "samples/sample.h"

struct error *mark_visit_pebs(const struct batch_view *view, const struct mark *mark,
                              pebs_visitor *visit, void *context)
{
    assert(mark->step && mark->step->kinds & STEP_PEBS);
    struct pebs_record record;
    pebs_record_init(mark->step, &record);
    const struct perf_event *events[PEBS_MAX_COUNTERS];
    size_t count = pebs_events(view->setup->recording, &record, view->stream->ring,
                               mark->context->epoch, events);

    struct sample_list memory = {0};
    struct error *error = NULL;
    for (size_t i = 0; i < count && !error; i++) {
        struct perf_sample sample = {.ip = mark->step->from};
        pebs_fill_sample(view->setup, &record, events[i], &memory, &sample);
        error = memory.failed ? error_no_memory() : visit(context, &sample);
    }
    arena_deinit(&memory.arena);
    return error;
}
