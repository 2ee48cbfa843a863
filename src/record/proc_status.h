/* Reads /proc/TID/status. */
#ifndef PTSCOPE_RECORD_PROC_STATUS_H
#define PTSCOPE_RECORD_PROC_STATUS_H

#include "base/text.h"

/* The value of a line of /proc/TID/status, in `status`. Empty if there is none. */
const char *procfs_status(int tid, const char *field, struct text *status);

/* The number at `index` among those of such a line, where -1 is the last; or else `missing`. */
long procfs_number(int tid, const char *field, int index, long missing);

/* The id that a task has in its own PID namespace, or `tid` if that cannot be read. */
int procfs_own_id(int tid);

#endif
