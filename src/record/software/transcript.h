/*
 * Turns the tracer's messages into what the kernel would have recorded: sideband records, and an
 * AUX stream for each thread. It holds them in batches, or in rings until a snapshot.
 *
 * Processes send independently, so records are not in the order of their times. A reader sorts
 * them, and no FINISHED_ROUND record tells it that it may stop early.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_TRANSCRIPT_H
#define PTSCOPE_RECORD_SOFTWARE_TRANSCRIPT_H

#include "record/software/backlog.h"
#include "record/software/jit_files.h"
#include "record/software/layout.h"
#include "record/software/tracer.h"

struct traced_thread {
    struct perf_task task;
    int32_t ring; /* -1 until some of its trace is written */
    uint64_t birth_time;
    uint64_t trace_time; /* when its latest packets were sent */
    struct backlog backlog;
};

struct traced_process {
    int32_t pid;
    struct jit_file jit;
};

typedef VEC(struct traced_thread) traced_threads;

/* The owner sets the first four members, and leaves the rest as zeros. */
struct transcript {
    const struct record_request *request;
    const struct layout *layout;
    struct output *output;
    struct jit_folder jit_folder;

    struct text records;
    traced_threads living;
    traced_threads departed;              /* the latest few, whose rings wait for a snapshot */
    VEC(struct traced_process) processes; /* those that have generated code */
    int32_t ring_count;
    bool has_refused_ring;
    uint64_t latest_time;
    uint64_t snapshot_count;
};

/* For any message but those that only inform the user. */
MUST_USE struct error *transcript_add(struct transcript *transcript,
                                      const struct tracer_datagram *datagram);

/* Writes everything that is waiting, but for the rings of snapshot mode. */
MUST_USE struct error *transcript_flush(struct transcript *transcript);

MUST_USE struct error *transcript_take_snapshot(struct transcript *transcript);

/* Whether the tracer has yet to report the end of some thread of the process. */
bool transcript_has_process(const struct transcript *transcript, int32_t pid);

/* Ends the threads that were killed or are still running, and flushes. */
MUST_USE struct error *transcript_finish(struct transcript *transcript);

void transcript_deinit(struct transcript *transcript);

#endif
