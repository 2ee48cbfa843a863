/* A runtime that compiles code as it runs gives that code names only when it is asked to. */
#ifndef PTSCOPE_RECORD_RUNTIMES_H
#define PTSCOPE_RECORD_RUNTIMES_H

#include "base/error.h"

/* If the command starts such a runtime without asking, writes a note with the flags to add. */
void runtime_note_missing_map(char *const *command, const struct notes *notes);

#endif
