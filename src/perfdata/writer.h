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

#include "base/output_file.h"
#include "perfdata/build.h"
#include "perfdata/description.h"

struct perf_writer;

/* The file must outlive the writer. If it cannot seek, it gets the pipe form. */
MUST_USE struct error *perf_writer_create(const struct output_file *file,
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

MUST_USE struct error *perf_writer_add_version(struct perf_writer *writer,
                                               const struct perf_file_version *version);

MUST_USE struct error *perf_writer_add_file(struct perf_writer *writer,
                                            const struct perf_embedded_file *file);

/* Notes damage to the file that this one is made from, so that its readers know of the loss. */
MUST_USE struct error *perf_writer_add_damage(struct perf_writer *writer,
                                              struct perf_damage damage);

MUST_USE struct error *perf_writer_add_command_end(struct perf_writer *writer,
                                                   struct perf_command_end end);

/* Returns the number of bytes written so far. */
uint64_t perf_writer_size(const struct perf_writer *writer);

/* Writes the features and completes the header. Nothing can be added after it. */
MUST_USE struct error *perf_writer_finish(struct perf_writer *writer);

/* Accepts NULL. */
void perf_writer_destroy(struct perf_writer *writer);

#endif
