/* Checks that the tracer can run a program, before anything is recorded. */
#ifndef PTSCOPE_RECORD_SOFTWARE_PROGRAM_H
#define PTSCOPE_RECORD_SOFTWARE_PROGRAM_H

#include "base/error.h"
#include "record/software/obstacle.h"

/* For a script, checks its interpreter too. */
MUST_USE struct error *program_check(const char *path);

/* Why such a program cannot be traced, and what to do. Follows the program's name. */
const char *program_obstacle_text(enum program_obstacle obstacle);

#endif
