/* Whether a stopped thread's sandbox lets the tracer work, found out without trying. */
#ifndef PTSCOPE_RECORD_SOFTWARE_SANDBOX_H
#define PTSCOPE_RECORD_SOFTWARE_SANDBOX_H

#include "perfdata/software.h"

enum software_obstacle sandbox_find_obstacle(int tid);

#endif
