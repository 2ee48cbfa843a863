/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Starts programs as the kernel would. Left to itself, Valgrind needs a launcher and a preloaded
 * library, adds variables to the environment, and replaces argv[0] with the path at each exec. The
 * linker's --wrap puts this file between the core and the functions that do so; the tracer is then
 * one executable that needs nothing else at run time.
 */
#ifndef PTSCOPE_TRACER_LAUNCH_H
#define PTSCOPE_TRACER_LAUNCH_H

#include "valgrind_core.h"

/* The value of one of the tracer's own options, or NULL. */
const char *launch_option(const char *prefix);

/* Once the program's stack has been built, takes Valgrind's library out of LD_PRELOAD. */
void launch_restore_environment(void);

#endif
