/*
 * The payloads of tracepoints as text, by the formats that the recording carries. libtraceevent
 * and its plug-ins keep state of their own, so calls from several threads take turns.
 */
#ifndef PTSCOPE_PERF_SCRIPT_TRACEPOINTS_H
#define PTSCOPE_PERF_SCRIPT_TRACEPOINTS_H

#include "base/text.h"
#include "machine/space.h"
#include "perfdata/sample.h"

struct tracepoints;

/*
 * A tracepoint whose format is missing or damaged earns a note, and has no text. Call this before
 * any thread is started.
 */
MUST_USE struct error *tracepoints_create(const struct perf_file *file, const struct notes *notes,
                                          struct tracepoints **tracepoints);

/* Accepts NULL. */
void tracepoints_destroy(struct tracepoints *tracepoints);

/*
 * Whether a payload's text may depend on those before it. libtraceevent lists the fields of a
 * format that it cannot parse, and takes one for a string only until it has seen other bytes there.
 */
bool tracepoints_need_order(const struct tracepoints *tracepoints);

/* Appends "SYSTEM:NAME". False if the event has no format. */
bool tracepoints_write_name(const struct tracepoints *tracepoints, const struct perf_event *event,
                            struct text *out);

/* `kernel` gives names to the addresses of functions. */
void tracepoints_write(struct tracepoints *tracepoints, const struct perf_sample *sample,
                       const struct space *kernel, struct text *out);

#endif
