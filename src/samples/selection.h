/* perf's --time, --cpu, --pid, --tid, --comms, --dsos and --symbols: which samples to show. */
#ifndef PTSCOPE_SAMPLES_SELECTION_H
#define PTSCOPE_SAMPLES_SELECTION_H

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"
#include "samples/sample.h"

/* A set of names from the command line. All zeros is an empty set. */

struct name_list {
    VEC(const char *) names; /* They are sorted. */
    VEC(uint64_t) addresses; /* The values of the names that are also hexadecimal numbers. */
    struct arena arena;
};

/* Adds "NAME,...". An item "file://PATH" adds each line of that file. */
MUST_USE struct error *name_list_parse(const char *text, struct name_list *list);

bool name_list_holds(const struct name_list *list, const char *name);

void name_list_deinit(struct name_list *list);

struct id_range {
    int64_t first;
    int64_t last;
};

/* An empty list holds every id. */
struct id_list {
    VEC(struct id_range) ranges;
};

/* All zeros selects everything. */
struct selection {
    VEC(struct time_range) times;
    struct id_list cpus;
    struct id_list pids;
    struct id_list tids;
    struct name_list comms;
    struct name_list dsos;
    struct name_list symbols; /* These may also be addresses. */
    uint64_t address_range;   /* How far each of those addresses reaches. */
    bool times_are_relative;  /* They count from the first sample. */
};

void selection_deinit(struct selection *selection);

/* Parses a list such as "1,4-7". */
MUST_USE struct error *id_list_parse(const char *text, struct id_list *list);

/* Parses "START,STOP ..." in seconds, or parts of the recording: "10%/2,..." or "0%-10%,...". */
MUST_USE struct error *selection_parse_times(const char *text, const struct recording *recording,
                                             struct selection *selection);

/* As in perf, what has no time is in every range. */
bool selection_holds_time(const struct selection *selection, uint64_t time);

bool selection_holds_cpu(const struct selection *selection, int32_t cpu);
bool selection_holds_thread(const struct selection *selection, const struct thread_view *thread);

bool selection_holds(const struct selection *selection, const struct origin *origin);

/* Whether selection_holds() can be false. */
static inline bool selection_limits_origins(const struct selection *selection)
{
    return selection->times.count || selection->cpus.ranges.count || selection->pids.ranges.count ||
           selection->tids.ranges.count || selection->comms.names.count;
}

/* Whether a loss of data is selected. A CPU's buffer is shared, so it counts for every thread. */
bool selection_holds_loss(const struct selection *selection, const struct origin *origin);

static inline bool selection_limits_places(const struct selection *selection)
{
    return selection->dsos.names.count || selection->symbols.names.count;
}

/* Whether the dsos and the symbols select an address. */
bool selection_holds_place(const struct selection *selection, const struct space *space,
                           uint64_t address);

/* Returns false if none of the stream's samples can be selected. */
bool selection_may_hold_threads_of(const struct selection *selection,
                                   const struct decode_setup *setup, const struct stream *stream);

#endif
