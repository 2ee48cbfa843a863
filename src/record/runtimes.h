/* A runtime that compiles code as it runs gives that code names only when it is asked to. */
#ifndef PTSCOPE_RECORD_RUNTIMES_H
#define PTSCOPE_RECORD_RUNTIMES_H

#include "record/request.h"

/* Writes a note with the flags to add for each such runtime that is a target and was not asked. */
void runtime_note_missing_maps(const struct record_request *request);

/* Returns whether the file at a path is the program of such a runtime. */
bool runtime_is_at(const char *path);

#endif
