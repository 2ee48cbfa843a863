/* Protects against another library that may crash or hang on bad input. */
#ifndef PTSCOPE_BASE_REHEARSE_H
#define PTSCOPE_BASE_REHEARSE_H

#include <stdbool.h>

/*
 * Makes the call in a child process, whose effects are thrown away. Returns false if the child died
 * of it, and true otherwise, also if there could be no child. The process must have no other
 * thread.
 */
bool survives_rehearsal(void (*call)(void *context), void *context);

#endif
