/*
 * The tracer's own list of the instructions that ran, made apart from the packets, for checking a
 * decoder. Each thread's goes to FOLDER/TID, in the text of `perf script --itrace=i1i -F ip`.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_INSTRUCTION_LIST_H
#define PTSCOPE_RECORD_SOFTWARE_INSTRUCTION_LIST_H

#include "base/error.h"
#include "record/software/tracer.h"

/* The folder that PTSCOPE_INSTRUCTION_LIST names, or NULL. */
const char *instruction_list_folder(void);

/* Appends the addresses of a TRACER_INSTRUCTIONS message. */
MUST_USE struct error *instruction_list_add(const struct tracer_datagram *datagram);

#endif
