/* Finds the file that a command names, and checks that the tracer can run it. */
#ifndef PTSCOPE_RECORD_SOFTWARE_PROGRAM_H
#define PTSCOPE_RECORD_SOFTWARE_PROGRAM_H

#include "base/error.h"
#include "base/text.h"
#include "record/software/obstacle.h"

/* Searches as execvp() does. */
MUST_USE struct error *program_find(const char *name, struct text *path);

/* Why such a program cannot be traced, and what to do. Follows the program's name. */
const char *program_obstacle_text(enum program_obstacle obstacle);

#endif
