/*
 * What a reader of the next file must know from the earlier ones: the opening records, each live
 * process's names and maps, and the thread that each CPU runs.
 *
 * The records themselves are kept, with their times. Reading /proc again would miss a process
 * that has just ended, and could not serve the software source.
 */
#ifndef PTSCOPE_RECORD_HISTORY_H
#define PTSCOPE_RECORD_HISTORY_H

#include "base/text.h"
#include "perfdata/file.h"

struct history;

MUST_USE struct error *history_create(struct history **history);

/* Accepts NULL. */
void history_destroy(struct history *history);

MUST_USE struct error *history_note(struct history *history, size_t ring,
                                    const struct perf_record *record);

/* Appends the records for a new file, then forgets the processes that have ended. */
void history_repeat(struct history *history, struct text *records);

#endif
