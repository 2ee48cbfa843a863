/* For a call into another library that may crash or hang on bad input. */
#ifndef PTSCOPE_BASE_REHEARSE_H
#define PTSCOPE_BASE_REHEARSE_H

#include <stdbool.h>

/*
 * Tries the call in a copy of this process, whose effects are thrown away. False if the copy died
 * of it; true also if none could be made. The process must have no other thread.
 */
bool survives_rehearsal(void (*call)(void *context), void *context);

#endif
