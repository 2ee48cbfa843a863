/* What either source says of a snapshot that --longer-than has set off. */
#ifndef PTSCOPE_RECORD_SNAPSHOT_H
#define PTSCOPE_RECORD_SNAPSHOT_H

#include "record/request.h"

/* `needed_size` is 0 if the snapshot holds the whole call, and otherwise a size that would. */
void snapshot_tell_of_call(const struct record_request *request, uint64_t number, int32_t tid,
                           uint64_t nanoseconds, uint64_t needed_size);

#endif
