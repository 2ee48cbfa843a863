/*
 * Everything that the software source follows: the address spaces that have the tracer in them, and
 * their threads. One thread of the recorder does all of the work. docs/contributors/tracer.md has
 * the design.
 *
 * The session is shared by these files, of which each uses only those above it:
 *
 *     session.c     its tables, and the kernel's events
 *     logs.c        reads logs, for a full trace or for a snapshot
 *     maps.c        describes mappings, to the recording and to the tracer
 *     lifecycle.c   starts and ends threads and address spaces
 *     messages.c    answers the tracer
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_SESSION_H
#define PTSCOPE_RECORD_SOFTWARE_SESSION_H

#include "record/software/injection.h"
#include "record/software/link.h"
#include "record/software/notices.h"
#include "record/software/sweeper.h"
#include "record/software/transcript.h"

struct space {
    struct link link;
    VEC(struct traced_thread *) threads; /* by slot, or NULL; there may be fewer than slots */
    struct blocks blocks;
    struct placed_filters filters;
    struct jit_file jit;
    int32_t pid; /* 0 for a fork, until the child has spoken */
    uint64_t birth_ms;
    bool is_exiting;
    bool is_full;    /* its threads are leaving the tracer, and are to get a new one */
    bool seems_gone; /* at the last look, no process had its memory */
};

struct session {
    const struct record_request *request;
    struct tsc tsc;
    struct tracer_image image;
    struct tracer_settings settings;
    struct encoder_terms terms;
    struct log_options log_options;
    struct transcript transcript;
    struct notices notices;
    struct sweeper sweeper;
    int event; /* readable when a tracer wants attention */
    bool is_enabled;

    VEC(struct space *) spaces;
    void *threads_by_tid;                 /* a tree of tsearch() */
    VEC(struct traced_thread *) departed; /* the latest few, whose traces wait for a snapshot */

    struct kernel_events kernel;
    kernel_event_list unclaimed; /* those of threads that have yet to be heard from */
    size_t unclaimed_credit;     /* grows with other work; at their number, all are tried again */

    int32_t command; /* its pid, or 0 */
    bool command_has_ended;
    int command_status;
    uint64_t snapshot_count;
    uint64_t keep_count;
    bool has_trigger; /* a process had the function of --snapshot-at when it got the tracer */
};

/* session.c */

struct traced_thread *session_find_thread(const struct session *session, int32_t tid);
MUST_USE struct error *session_add_thread(struct session *session, struct perf_task task,
                                          struct traced_thread **thread);
/* The thread is then the caller's, to keep or to destroy. */
void session_remove_thread(struct session *session, struct traced_thread *thread);
void thread_destroy(struct traced_thread *thread);

/* For the user and namespace of task `tid`. It has no blocks and no threads. */
MUST_USE struct error *session_add_space(struct session *session, int tid, uint32_t slot_count,
                                         struct space **space);
void session_remove_space(struct session *session, struct space *space);

MUST_USE struct error *space_set_thread(struct space *space, uint32_t slot,
                                        struct traced_thread *thread);

static inline struct traced_thread *space_thread(const struct space *space, uint32_t slot)
{
    return slot < space->threads.count ? space->threads.items[slot] : NULL;
}

static inline struct tracer_slot *thread_slot(const struct traced_thread *thread)
{
    return thread->space->link.slots.items[thread->slot];
}

/* Hands each new page fault and context switch to its thread. */
MUST_USE struct error *session_take_kernel_events(struct session *session);

/* Tells every tracer that the recorder is at work, so that none gives up waiting. */
void session_show_progress(const struct session *session);

/* Writes generated code, and records. */
MUST_USE struct error *session_flush(struct session *session);

void session_deinit(struct session *session);

/* logs.c */

/* For a full trace: reads what a thread has logged. `is_last` if it will log no more. */
MUST_USE struct error *logs_read(struct session *session, struct traced_thread *thread,
                                 bool is_last);

/* For a full trace: reads every log, and writes all that is waiting. */
MUST_USE struct error *logs_flush(struct session *session);

/* Reads the rest of a thread's log, in either mode, and ends its trace there for now. */
MUST_USE struct error *logs_cut(struct session *session, struct traced_thread *thread);

/* If a thread has asked for the snapshot, its own trace ends where `asked` says. */
MUST_USE struct error *logs_take_snapshot(struct session *session, struct traced_thread *asker,
                                          const struct tracer_snapshot *asked);

/* Keeps the log of a call that is under way, in case that call turns out to be slow. */
MUST_USE struct error *logs_keep_call(struct session *session, struct traced_thread *thread,
                                      const struct tracer_snapshot *asked);

MUST_USE struct error *logs_set_enabled(struct session *session, bool is_enabled);

/* maps.c */

/* Finds what a stopped process has mapped, for the injection. */
MUST_USE struct error *maps_read(struct session *session, int tid, struct text *listing,
                                 struct injection *injection, enum software_obstacle *obstacle);

/* Reads and caches the binaries of a process that still runs, so that it need not wait for that. */
MUST_USE struct error *maps_foresee_all(struct session *session, int pid);

/* Records the mappings of that listing. */
MUST_USE struct error *maps_announce_all(struct session *session, struct traced_thread *thread,
                                         struct text *listing, uint64_t time);

/* For TRACER_MAP and TRACER_FIND. */
MUST_USE struct error *maps_add(struct session *session, struct traced_thread *thread,
                                const struct tracer_message *message, struct tracer_reply *reply);
MUST_USE struct error *maps_find(struct session *session, struct traced_thread *thread,
                                 const struct tracer_message *message, struct tracer_reply *reply);

/* lifecycle.c */

/* Takes over a running process. With `threads`, only those are recorded. */
MUST_USE struct error *lifecycle_attach(struct session *session, int pid, const int_list *threads);

/* For a thread that ptrace watches, with what waitpid() has reported. */
MUST_USE struct error *lifecycle_take_status(struct session *session, int tid, int status);

/* For TRACER_BEGIN and TRACER_END. */
MUST_USE struct error *lifecycle_begin(struct session *session, struct space *space,
                                       const struct tracer_message *message,
                                       struct tracer_reply *reply);
MUST_USE struct error *lifecycle_end(struct session *session, struct traced_thread *thread,
                                     uint64_t time);

/* Whether its processes have all ended, or have all left the tracer. */
bool lifecycle_is_over(const struct session *session, struct space *space);

/* Ends the threads of an address space, whose messages have been read, and removes it. */
MUST_USE struct error *lifecycle_end_space(struct session *session, struct space *space);

/* Ends the waits of its threads but one, so that they notice that they are to leave. */
void lifecycle_end_waits(const struct space *space, const struct traced_thread *except);

/* Ends every trace where it stands, while the threads run on. */
MUST_USE struct error *lifecycle_cut_all(struct session *session);

/* Has every thread leave the tracer, and waits a little for that. It writes nothing. */
void lifecycle_let_go(struct session *session);

/* messages.c */

/* Answers the messages that the address space has sent so far. */
MUST_USE struct error *messages_take(struct session *session, struct space *space);
MUST_USE struct error *messages_take_all(struct session *session);

#endif
