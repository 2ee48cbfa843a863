/*
 * Writes perf.data, for perf 6.1 and later. Describe the recording (description.h), create a
 * writer, add records (build.h) and trace, and finish.
 *
 * Nothing is held back: each call writes what it is given, so add records in batches. A recording
 * that is never finished can still be read up to its last whole record. After a failed write
 * nothing more is added, and finishing only tells the header where the whole records end. Not
 * thread-safe.
 */
#ifndef PTSCOPE_PERFDATA_WRITER_H
#define PTSCOPE_PERFDATA_WRITER_H

#include <sys/uio.h>

#include "perfdata/build.h"
#include "perfdata/description.h"

struct perf_writer;

/*
 * "-" is standard output. That, and anything else that cannot seek, gets the pipe form. A file
 * is created with mode 0600; one that is in the way becomes PATH.old, as in perf.
 */
MUST_USE struct error *perf_writer_create(const char *path,
                                          const struct perf_description *description,
                                          struct perf_writer **writer);

/* The same into an empty file that the caller has open, and keeps. */
MUST_USE struct error *perf_writer_create_on(int fd, const char *name,
                                             const struct perf_description *description,
                                             struct perf_writer **writer);

/* Writes built records, uncompressed, and empties the buffer. */
MUST_USE struct error *perf_writer_add(struct perf_writer *writer, struct text *records);

/* Writes whole records of the kernel's, compressed if the description says so. */
MUST_USE struct error *perf_writer_add_raw(struct perf_writer *writer, const void *data,
                                           size_t size);

/* Writes one AUXTRACE record, whose trace is the pieces joined and padded. `size` is ignored. */
MUST_USE struct error *perf_writer_add_auxtrace(struct perf_writer *writer,
                                                const struct perf_auxtrace *auxtrace,
                                                const struct iovec *pieces, size_t piece_count);

MUST_USE struct error *perf_writer_add_build_id(struct perf_writer *writer,
                                                const struct perf_build_id *build_id);

/* The number of bytes written so far. */
uint64_t perf_writer_size(const struct perf_writer *writer);

/* Writes the features and completes the header. Nothing can be added after it. */
MUST_USE struct error *perf_writer_finish(struct perf_writer *writer);

/* Gives a finished file an earlier date, in seconds since 1970, where that is possible. */
void perf_writer_backdate(struct perf_writer *writer, int64_t seconds);

/* Both accept NULL. The second also removes the file, and puts back the one that it displaced. */
void perf_writer_destroy(struct perf_writer *writer);
void perf_writer_discard(struct perf_writer *writer);

#endif
