/*
 * PTSCOPE_INSTRUCTION_LIST names a folder that gets a file for each thread, with the address of
 * every instruction that it ran, as `perf script -F ip` prints them. The list is made from the
 * tracer's log and not from the packets, so it can check a decoder.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_INSTRUCTION_LIST_H
#define PTSCOPE_RECORD_SOFTWARE_INSTRUCTION_LIST_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* NULL if no lists are wanted. */
const char *instruction_list_folder(void);

MUST_USE struct error *instruction_list_add(int32_t tid, const uint64_t *addresses, size_t count);

#endif
