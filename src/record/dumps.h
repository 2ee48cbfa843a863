/*
 * The jitdumps that the software source writes into folders beside a recording.
 *
 * A finished recording gets a copy of each, so ptscope needs no folder to read it, wherever it is
 * moved or copied. The folder stays for `perf inject --jit`, with a stamp that names the recording
 * by its inode and its date. A later recording removes each stamped folder beside it whose
 * recording is no longer there. A folder without a stamp, as of a recorder that was killed, is
 * never removed.
 */
#ifndef PTSCOPE_RECORD_DUMPS_H
#define PTSCOPE_RECORD_DUMPS_H

#include "base/arena.h"
#include "base/vec.h"
#include "perfdata/writer.h"

#define DUMP_FOLDER_SUFFIX ".jit-"

/* All zeros is empty. */
struct dumps {
    VEC(const char *) paths; /* They are absolute. */
    struct arena arena;
};

MUST_USE struct error *dumps_add(struct dumps *dumps, const char *path);

/* Copies every dump, as it is now, into a recording that is about to be finished. */
MUST_USE struct error *dumps_embed(const struct dumps *dumps, struct perf_writer *writer);

/* Takes the descriptor of the last recording that they were copied into, once that is finished.
 * No dump may be written afterwards. */
void dumps_stamp(const struct dumps *dumps, int recording);

void dumps_deinit(struct dumps *dumps);

/* Removes the stamped folders beside a recording that have outlived their own. */
void dumps_remove_orphans(const char *recording_path);

#endif
