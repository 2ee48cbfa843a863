/*
 * What the tracer's C code writes to a thread's log; protocol.h has the format. Translated code and
 * stub_tick write edges and times by themselves, until the cursor reaches the checkpoint.
 *
 * A pause is time that the tracer takes for itself. Whatever is slow begins one, and it ends with
 * the next event that has a time.
 */
#ifndef PTSCOPE_TRACER_LOG_H
#define PTSCOPE_TRACER_LOG_H

#include "thread.h"

void log_init(struct thread *thread);

/* The bytes that have been logged. */
uint64_t log_position(const struct thread *thread);

void log_edge(struct thread *thread, uint32_t edge);
void log_time(struct thread *thread);
void log_event(struct thread *thread, enum tracer_event_type type, unsigned argument,
               const uint64_t *values, size_t count);
void log_mark(struct thread *thread, enum software_mark_type type, uint64_t value);

enum {
    LOG_WINDOW_EDGES = TRACER_WINDOW_SIZE / sizeof(uint32_t)
};

/* Lists the edges that are logged so far in the window that holds a position. Returns how many. */
size_t log_list_edges(const struct thread *thread, uint64_t position,
                      uint32_t edges[LOG_WINDOW_EDGES]);

/* The number of the last edge, which translated code must have logged since the last event. */
uint32_t log_last_edge(const struct thread *thread);

/* The pause counts from when the thread entered the tracer, or from its last event since. */
void log_begin_pause(struct thread *thread);

/* Ends any pause, and returns the time for an event that is logged next. */
uint64_t log_now(struct thread *thread);

/* Ends any pause, and makes sure that the next few events will not begin one. */
void log_prevent_pause(struct thread *thread);

/* These follow the thread into the kernel and back, at the context's address. */
void log_stop(struct thread *thread);
void log_resume(struct thread *thread);

/* Makes the log ready for translated code. */
void log_hand_over(struct thread *thread);

/* Sends TRACER_SNAPSHOT or TRACER_KEEP_CALL. The log up to here then stays until it is copied. */
void log_ask_for_copy(struct thread *thread, enum tracer_message_type type, uint64_t call_position,
                      uint64_t call_duration);

#endif
