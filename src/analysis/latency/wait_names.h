/* What the names of functions say about waiting and waking, since a trace has no addresses of
 * locks. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_WAIT_NAMES_H
#define PTSCOPE_ANALYSIS_LATENCY_WAIT_NAMES_H

#include "analysis/latency/comparison.h"

enum {
    RELEASE_DEPTH = 4 /* So many top frames are searched for a function that waits or releases. */
};

enum name_meaning {
    NAME_RELEASES = 1 << 0,
    NAME_WRITES = 1 << 1,
    NAME_WAITS_FOR_THREAD = 1 << 2,
    NAME_SHARED_BY_SYSTEM_CALLS = 1 << 3,
};

/* What is waited on. Only a release of the same kind of object can end the wait. */
enum sync_object {
    SYNC_UNKNOWN,
    SYNC_MUTEX,
    SYNC_RWLOCK,
    SYNC_CONDITION,
    SYNC_SEMAPHORE,
    SYNC_BARRIER,
    SYNC_THREAD,
};

/* Names are long and events many, so a thread keeps what it has found. All zeros is empty. */
struct wait_names {
    VEC(uint8_t) known; /* For each function's index, its meanings and its object; or 0. */
};

bool wait_names_say(struct wait_names *names, const struct function *function,
                    enum name_meaning meaning);
enum sync_object wait_names_object(struct wait_names *names, const struct function *function);

enum sync_object path_sync_object(const struct part *path);

#endif
