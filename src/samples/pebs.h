/* PEBS records that were written into the trace, and the samples that they stand for. */
#ifndef PTSCOPE_SAMPLES_PEBS_H
#define PTSCOPE_SAMPLES_PEBS_H

#include "decode/setup.h"
#include "samples/sample.h"

enum {
    PEBS_BLOCK_TYPES = 17,
    PEBS_BLOCK_ITEMS = 32,
    PEBS_MAX_COUNTERS = 64,
};

struct pebs_record {
    uint32_t present[PEBS_BLOCK_TYPES];
    uint64_t items[PEBS_BLOCK_TYPES][PEBS_BLOCK_ITEMS];
    bool has_32_bit_registers;
};

void pebs_record_init(const struct step *step, struct pebs_record *record);

/* Lists the events that the record is a sample of, and returns how many there are. */
size_t pebs_events(const struct recording *recording, const struct pebs_record *record,
                   int32_t ring, uint32_t epoch,
                   const struct perf_event *events[static PEBS_MAX_COUNTERS]);

/*
 * Fills in what the event's sample type asks for. `ip` and `time` stay as they are unless the
 * record has its own, and `branches` stays empty unless it has an LBR stack.
 */
void pebs_fill_sample(const struct decode_setup *setup, const struct pebs_record *record,
                      const struct perf_event *event, struct sample_list *list,
                      struct perf_sample *sample);

#endif
