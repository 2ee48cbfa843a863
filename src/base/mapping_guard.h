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

/* The signal handler calls this, on one thread at a time. The message is safe to print. */
typedef void loss_listener(const char *message);

/* Installs the handler. Only the first call has any effect. `listener` may be NULL. */
void mapping_guard_install(loss_listener *listener);

/* Lists a mapped file, under a name for the message. Returns false if memory ran out. */
MUST_USE bool mapping_guard_add(const void *start, size_t size, const char *name);

void mapping_guard_remove(const void *start);

/* Returns whether any listed file is lost. It costs one load from memory. */
bool mapping_guard_has_losses(void);

/* Returns an error if the address, which may be NULL, lies in a file that is lost. */
MUST_USE struct error *mapping_guard_check(const void *address);

/* Returns `error`, or replaces it if the file at the address is lost, since that is the cause. */
MUST_USE struct error *mapping_guard_blame(const void *address, struct error *error);

#endif
