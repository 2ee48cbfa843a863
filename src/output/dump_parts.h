/* The pieces of the dump. Each appends text. */
#ifndef PTSCOPE_OUTPUT_DUMP_PARTS_H
#define PTSCOPE_OUTPUT_DUMP_PARTS_H

#include "base/text.h"
#include "perfdata/sample.h"

enum {
    DUMP_BYTES_PER_LINE = 16
};

/* Each byte as " xx", then spaces as far as `columns` bytes would reach. */
void dump_bytes(struct text *out, const uint8_t *data, size_t size, size_t columns);

/* The line for the next packet of `trace`. `item_size` starts at 0 and is carried along. */
void dump_packet(struct text *out, struct cursor *trace, uint8_t *item_size);

/* From "PERF_RECORD_" on. `sample` holds what perf_sample_parse() gave, or zeros. */
void dump_record(struct text *out, const struct perf_record *record,
                 const struct perf_sample *sample);

/* What follows "PERF_RECORD_SAMPLE". */
void dump_sample(struct text *out, const struct perf_record *record,
                 const struct perf_sample *sample);

#endif
