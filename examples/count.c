/* Folds over a recording on several threads, and counts its instructions, branches and errors. */
#include <inttypes.h>
#include <ptscope/ptscope.h>
#include <stdio.h>

enum {
    WORKERS = 4
};

struct totals {
    _Alignas(64) uint64_t instructions; /* a cache line for each worker */
    uint64_t branches;
    uint64_t errors;
};

static bool add_event(void *context, unsigned worker, const struct ptscope_event *event)
{
    struct totals *totals = (struct totals *)context + worker;
    totals->errors += event->kind == PTSCOPE_EVENT_ERROR;
    for (size_t i = 0; i < event->run_count; i++) {
        totals->instructions += event->runs[i].count;
        totals->branches += (event->runs[i].flags & PTSCOPE_RUN_BRANCH) != 0;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct totals totals[WORKERS] = {{0}};
    struct ptscope_decode_options options = {.size = sizeof(options), .workers = WORKERS};
    struct ptscope_recording *recording;
    struct ptscope_error *error =
        ptscope_recording_open(argc > 1 ? argv[1] : "perf.data", NULL, &recording);
    if (!error)
        error = ptscope_fold(recording, &options, add_event, totals);
    ptscope_recording_destroy(recording);
    if (error) {
        fprintf(stderr, "count: %s\n", ptscope_error_message(error));
        ptscope_error_destroy(error);
        return 1;
    }

    for (unsigned worker = 1; worker < WORKERS; worker++) {
        totals->instructions += totals[worker].instructions;
        totals->branches += totals[worker].branches;
        totals->errors += totals[worker].errors;
    }
    printf("%" PRIu64 " instructions, %" PRIu64 " branches, %" PRIu64 " errors\n",
           totals->instructions, totals->branches, totals->errors);
    return 0;
}
