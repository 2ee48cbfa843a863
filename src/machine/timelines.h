/* Builds a machine: puts a file's records in order, and applies each to the timelines. */
#ifndef PTSCOPE_MACHINE_TIMELINES_H
#define PTSCOPE_MACHINE_TIMELINES_H

#include "image/catalog.h"
#include "machine/recording.h"

/*
 * Needs the recording's file and its PT fields; sets its machine and its records, which the
 * machine owns. Call machine_destroy() even after an error.
 */
MUST_USE struct error *machine_create(struct recording *recording,
                                      const struct recording_options *options,
                                      const struct notes *notes);

/* Lays code over a process's last address space, or the kernel's, before anything is decoded. */
MUST_USE struct error *machine_add_code(struct machine *machine, int32_t pid, uint64_t address,
                                        const struct generated_function *code);

/* Checks the machine's files, for recording_check_files(). */
MUST_USE struct error *machine_check_files(const struct machine *machine);

/* Accepts NULL. */
void machine_destroy(struct machine *machine);

#endif
