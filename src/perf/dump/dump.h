/*
 * `script -D`: every record of a file, as bytes and as fields, and every packet of its trace, in
 * the text and the order of `perf script -D`. Nothing is decoded, and no binary is read.
 */
#ifndef PTSCOPE_PERF_DUMP_DUMP_H
#define PTSCOPE_PERF_DUMP_DUMP_H

#include "perfdata/file.h"

MUST_USE struct error *dump_file(const struct perf_file *file, int fd);

#endif
