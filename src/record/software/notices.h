/* Tells the user where the software source could not follow the command, and what to do. */
#ifndef PTSCOPE_RECORD_SOFTWARE_NOTICES_H
#define PTSCOPE_RECORD_SOFTWARE_NOTICES_H

#include "record/software/tracer.h"

/* The owner sets the first two members, and leaves the rest as zeros. */
struct notices {
    const struct notes *notes;
    int32_t command; /* its pid */
    bool command_ran_untraced;
    size_t count;
    uint64_t hashes[8]; /* of what has been said; nothing is said twice, and nothing past these */
};

/* Returns false for a message that is not one of the tracer's complaints. */
bool notices_take(struct notices *notices, const struct tracer_datagram *datagram);

/* Some processes have outlived the command. */
void notices_add_survivors(const struct notices *notices);

/* The command has exited without its tracer reporting the end. */
void notices_add_unfinished_command(const struct notices *notices);

#endif
