/*
 * Has a stopped thread make one system call. The thread makes it from a few instructions that go on
 * to restore its state, so it comes to no harm if the recorder is killed meanwhile.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_REMOTE_CALL_H
#define PTSCOPE_RECORD_SOFTWARE_REMOTE_CALL_H

#include "record/software/tracee.h"

enum {
    REMOTE_CALL_SIZE = 192
};

/*
 * Borrows REMOTE_CALL_SIZE executable bytes at `place`, and leaves them and the thread as they
 * were. Returns false if the call could not be made.
 */
bool remote_call(const struct tracee *tracee, uint64_t place, long number,
                 const uint64_t arguments[6], long *result);

#endif
