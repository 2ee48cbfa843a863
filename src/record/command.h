#ifndef PTSCOPE_RECORD_COMMAND_H
#define PTSCOPE_RECORD_COMMAND_H

#include "base/error.h"
#include "base/path.h"

/* The file that a shell would run for a command's name. */
MUST_USE struct error *command_find(const char *name, struct path *path);

#endif
