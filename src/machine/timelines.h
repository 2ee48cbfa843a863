/* Builds a machine: puts a file's records in order, and applies each to the timelines. */
#ifndef PTSCOPE_MACHINE_TIMELINES_H
#define PTSCOPE_MACHINE_TIMELINES_H

#include "machine/recording.h"

/*
 * Needs the recording's file and its PT fields; sets its machine and its records, which the
 * machine owns. Call machine_destroy() even after an error.
 */
MUST_USE struct error *machine_create(struct recording *recording,
                                      const struct recording_options *options,
                                      const struct notes *notes);

/* Accepts NULL. */
void machine_destroy(struct machine *machine);

#endif
