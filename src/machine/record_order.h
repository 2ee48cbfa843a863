/*
 * Puts a file's records in perf's order, and finds those that can change the timelines. A file may
 * have many millions of samples, so threads do both in slices.
 */
#ifndef PTSCOPE_MACHINE_RECORD_ORDER_H
#define PTSCOPE_MACHINE_RECORD_ORDER_H

#include "base/vec.h"
#include "machine/recording.h"

typedef VEC(struct timed_record) record_list;

/* Indexes into a record list, in order. */
typedef VEC(size_t) record_indexes;

/* Fills an empty list with the records that `struct recording` has, but for jitdump code. */
MUST_USE struct error *order_records(const struct perf_file *file,
                                     const struct recording_options *options, record_list *records);

/*
 * Replaces `sideband` by the records that may tell something new of the machine. Unless
 * `has_all_samples`, it leaves out most samples, since they say no more than the last one of their
 * thread has: that the thread exists, and at which privilege it runs.
 */
MUST_USE struct error *list_sideband(const record_list *records, bool has_all_samples,
                                     struct perf_file_options options, record_indexes *sideband);

#endif
