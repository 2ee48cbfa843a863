/*
 * `script -D`: every record of a file, as bytes and as fields, and every packet of its trace, in
 * the text and the order of `perf script -D`. Nothing is decoded, and no binary is read.
 */
#ifndef PTSCOPE_PERF_DUMP_DUMP_H
#define PTSCOPE_PERF_DUMP_DUMP_H

#include "base/text.h"
#include "perfdata/file.h"
#include "perfdata/sample.h"

MUST_USE struct error *dump_file(const struct perf_file *file, int fd);

struct register_names {
    char of[64][sizeof("unknown")];
};

/* A file that names no architecture is taken for x86. */
bool file_is_of_x86(const struct perf_file *file);

void register_names_init(const struct perf_file *file, struct register_names *names);

/* The parts of the dump follow, which `script` and `report` use too. Each appends text. */

enum {
    DUMP_BYTES_PER_LINE = 16
};

/* Writes each byte as " xx", and then spaces as far as `columns` bytes would reach. */
void dump_bytes(struct text *out, const uint8_t *data, size_t size, size_t columns);

/* Writes a size such as 4K or 1024M, in the largest unit of which there are at least two. */
void dump_short_size(struct text *out, uint64_t size);

/* Writes the line for the next packet of `trace`. `item_size` starts at 0 and is carried along. */
void dump_packet(struct text *out, struct cursor *trace, uint8_t *item_size);

/* What a record's text takes from elsewhere. */
struct dump_names {
    const struct register_names *registers;
    const char *poked_symbol; /* The symbol at a TEXT_POKE's address. It may be empty. */
};

/* Writes a name such as "MMAP2". The type must be one that a file can hold. */
void dump_record_name(struct text *out, uint32_t type);

/* Writes a record from "PERF_RECORD_" on. `sample` is what perf_sample_parse() gave, or zeros. */
void dump_record(struct text *out, const struct perf_record *record,
                 const struct perf_sample *sample, const struct dump_names *names);

/* Writes what follows "PERF_RECORD_SAMPLE". */
void dump_sample(struct text *out, const struct perf_record *record,
                 const struct perf_sample *sample, const struct register_names *registers);

#endif
