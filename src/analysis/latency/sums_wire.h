/* Parts, items and sums in a partial result. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_SUMS_WIRE_H
#define PTSCOPE_ANALYSIS_LATENCY_SUMS_WIRE_H

#include "analysis/core/wire.h"
#include "analysis/latency/parts.h"
#include "analysis/latency/sums.h"

/* What the numbers of one file's parts stand for. */
struct part_names {
    VEC(const struct part *) parts;
};

void parts_write(const struct part_table *table, struct text *out);

/* Adds them to the table. */
MUST_USE struct error *parts_read(struct wire *wire, struct part_table *table,
                                  struct part_names *names);

void tally_write(uint32_t part, const struct tally *tally, struct text *out);

/* NULL if the wire is bad. */
const struct part *tally_read(struct wire *wire, const struct part_names *names,
                              struct tally *tally);

void sums_write(const struct latency_sums *sums, struct text *out);

/* Adds to the sums. */
MUST_USE struct error *sums_read(struct wire *wire, const struct part_names *names,
                                 const struct latency_options *options, struct latency_sums *sums);

#endif
