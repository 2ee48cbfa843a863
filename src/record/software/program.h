/* What a program's files say about whether the software source can trace it. */
#ifndef PTSCOPE_RECORD_SOFTWARE_PROGRAM_H
#define PTSCOPE_RECORD_SOFTWARE_PROGRAM_H

#include "base/error.h"
#include "perfdata/software.h"

/* Checks the command, and the interpreters that its #! line leads to. */
MUST_USE struct error *program_check(const char *path);

/* Whether running the file gives privileges, which it would not while ptrace watched the exec. */
bool program_is_privileged(const char *path);

/* Whether an ELF file has the section in which restartable sequences are described. */
bool program_has_rseq(const char *path);

#endif
