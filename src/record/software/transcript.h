/*
 * Writes what the kernel would have recorded of the traced threads: sideband records, and an AUX
 * stream for each. Times here are TSC ticks.
 *
 * Processes are heard from independently, so records are not in the order of their times. A reader
 * sorts them, and no FINISHED_ROUND record tells it that it may stop early.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_TRANSCRIPT_H
#define PTSCOPE_RECORD_SOFTWARE_TRANSCRIPT_H

#include "record/software/jit_files.h"
#include "record/software/layout.h"
#include "record/software/lineage.h"
#include "record/software/log_copy.h"
#include "record/software/log_reader.h"

struct traced_thread {
    struct perf_task task;
    bool is_recorded; /* under -t, the other threads run in the tracer too */
    uint64_t birth_time;
    int32_t ring; /* -1 until some of its trace is written */
    /* In snapshot mode, a thread's own records wait until a snapshot has some of its trace. */
    bool holds_records;
    struct text held_records;
    struct lineage *lineage; /* where its process holds records back, or NULL */
    struct log_reader reader;

    struct space *space; /* NULL between an exec and the start of the new program */
    uint32_t slot;
    uint64_t read;        /* the position in the slot's log */
    log_copies kept;      /* what comes after that, saved for a call that outlasts the log */
    uint64_t keep_number; /* the session's count when that last grew */
    bool awaits_exec;     /* ptrace is watching it */
};

/* The owner sets the first five members, and leaves the rest as zeros. */
struct transcript {
    const struct record_request *request;
    const struct layout *layout;
    const struct tsc *tsc;
    struct output *output;
    struct jit_folder jit_folder;

    struct text records;
    int32_t ring_count;
    bool has_refused_ring;
};

/* `is_born` is false for the first thread of a process that was there before. */
void transcript_begin_thread(struct transcript *transcript, struct traced_thread *thread,
                             bool is_born);
void transcript_name_thread(struct transcript *transcript, struct traced_thread *thread,
                            uint64_t time, const char *name, bool is_exec);
void transcript_end_thread(struct transcript *transcript, struct traced_thread *thread,
                           uint64_t time);

/* Has the output read a map's file, but writes no record of the map. */
MUST_USE struct error *transcript_foresee_map(struct transcript *transcript, struct perf_mmap map);

/* The thread waits meanwhile, so that the file which the output reads is still the same. */
MUST_USE struct error *transcript_add_map(struct transcript *transcript,
                                          struct traced_thread *thread, uint64_t time,
                                          struct perf_mmap map);

MUST_USE struct error *transcript_add_code(struct transcript *transcript, struct jit_file *file,
                                           const struct generated_code *code);

/* Writes the records that are waiting. */
MUST_USE struct error *transcript_flush(struct transcript *transcript);

/*
 * Writes the trace that the thread has in its backlog, after the records that it needs. The caller
 * has written its generated code. With `is_last`, its latest switches are written too.
 */
MUST_USE struct error *transcript_write_trace(struct transcript *transcript,
                                              struct traced_thread *thread, bool is_last);

void transcript_deinit(struct transcript *transcript);

#endif
