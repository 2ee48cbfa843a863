/* What the two files of `selftest` share. */
#ifndef PTSCOPE_CLI_SELFTEST_H
#define PTSCOPE_CLI_SELFTEST_H

#include "cli/cli.h"

enum {
    SELFTEST_CALLS = 50000 /* Each thread of the workload calls one function so often. */
};

/*
 * Runs one thread or two, and returns an exit status. It prints the function's address, and two
 * bounds in nanoseconds on the time from the first thread's first call to its last.
 */
int selftest_run_workload(unsigned threads);

/* Appends the option of `record` that limits a trace to those calls. */
void selftest_write_filter(const char *program, struct text *filter);

#endif
