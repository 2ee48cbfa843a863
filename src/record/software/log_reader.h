/*
 * Reads one thread's log, in the format of protocol.h, and feeds its flow. It also places the
 * kernel's events: a page fault goes to the instruction that took it, and a context switch that
 * lies inside one of the tracer's pauses is dropped, as the tracer's own.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_LOG_READER_H
#define PTSCOPE_RECORD_SOFTWARE_LOG_READER_H

#include "record/software/kernel_events.h"
#include "record/software/pebs.h"

/* What is the same for every thread. */
struct log_options {
    const struct tracer_settings *tracer;
    bool counter_is_disabled[TRACER_MAX_COUNTERS];
    bool lists_instructions;
};

/* The owner sets `options` and the encoder's terms, and leaves the rest as zeros. */
struct log_reader {
    const struct log_options *options;
    uint64_t start_time; /* about when the thread was first traced */
    struct flow flow;
    struct event_queue faults;
    struct event_queue switches;
    size_t passed_switches; /* so many of them are earlier than what has been read */
    VEC(uint64_t) listed;   /* the address of each instruction, if they are listed */
    bool lacks_memory;

    bool has_time;      /* nothing can be placed before the first */
    uint32_t last_edge; /* 0 if an event has come since */
    uint64_t ip;        /* where the thread is, if `last_edge` is 0 and no branch is pending */
    bool may_date_last_branch;
    size_t edges_since_time;
    uint64_t next_time; /* the next in the log, if a page fault comes before it; or else 0 */
    struct pebs_registers *registers;
    bool has_marked_end;
    uint64_t exec_obstacle; /* why the thread is untraced if its log ends here, at an exec; or 0 */
};

/*
 * Reads whole items from `size` bytes that begin at one, and that end in the same window or at the
 * end of a later one. Returns how many bytes it took. It stops early at an edge that is unknown, at
 * nonsense, and, if `more_follows`, where a page fault needs a later time than there is yet.
 */
size_t log_reader_read(struct log_reader *reader, const void *log, size_t size, bool more_follows,
                       bool *is_stuck);

/* Ends the trace where the thread was last seen. What is read next may start at any window. */
void log_reader_cut(struct log_reader *reader);

void log_reader_deinit(struct log_reader *reader);

#endif
