/* The command: forked first, so that events can be opened on it, and run once they are. */
#ifndef PTSCOPE_RECORD_WORKLOAD_H
#define PTSCOPE_RECORD_WORKLOAD_H

#include <sys/types.h>

#include "record/control.h"

/* All zeros is no command. */
struct workload {
    const char *name;
    pid_t pid; /* 0 once it has been waited for */
    bool is_held;
    int socket; /* while it is held: a byte lets it go, and an errno comes back if exec() fails */
};

MUST_USE struct error *workload_init(char *const *command, const struct control *control,
                                     struct workload *workload);

/* Returns once the command runs. */
MUST_USE struct error *workload_release(struct workload *workload);

/* A command that was never released does not run. One that still runs is left to. */
void workload_deinit(struct workload *workload);

#endif
