/*
 * Keeps a mapped file that shrinks, or whose disk fails, from killing the process with SIGBUS.
 *
 * Every mapped file is listed here. Once the handler is installed, a page that cannot be read marks
 * its file as lost, and reads as zeros from then on. So whatever was made from a file is to be
 * trusted only if the file is not lost afterwards. Any other SIGBUS goes to the previous handler.
 */
#ifndef PTSCOPE_BASE_MAPPING_GUARD_H
#define PTSCOPE_BASE_MAPPING_GUARD_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Called in the signal handler, on one thread at a time. The message is safe to print. */
typedef void loss_listener(const char *message);

/* Only the first call counts. `listener` may be NULL. */
void mapping_guard_install(loss_listener *listener);

/* `name` is for the message. False if memory ran out. */
MUST_USE bool mapping_guard_add(const void *start, size_t size, const char *name);

void mapping_guard_remove(const void *start);

/* Whether any listed file is lost. Costs one load. */
bool mapping_guard_has_losses(void);

/* An error if the address lies in a file that is lost. Accepts NULL. */
MUST_USE struct error *mapping_guard_check(const void *address);

/* The same, or else `error`, which it consumes: whatever went wrong, a loss is the cause. */
MUST_USE struct error *mapping_guard_blame(const void *address, struct error *error);

#endif
