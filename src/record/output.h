/*
 * The file, or series of files, that either source records into.
 *
 * It watches the records go by. From them it counts samples and losses, and learns which binaries
 * ran, to save their build ids. Under --switch-output it also remembers the opening records and
 * the state of every process, and repeats them in each new file, so that each can be read alone.
 */
#ifndef PTSCOPE_RECORD_OUTPUT_H
#define PTSCOPE_RECORD_OUTPUT_H

#include "perfdata/writer.h"
#include "record/request.h"

struct output;

typedef VEC(uint64_t) id_list;

/* What a source adds to the request. What it points to must outlive the output. */
struct output_source {
    const id_list *ids;           /* for each of the request's events */
    const struct perf_host *host; /* NULL for this machine */
    const struct perf_raw_feature *features;
    size_t feature_count;
};

/* The output keeps `result`'s bytes, samples and losses up to date. */
MUST_USE struct error *output_create(const struct record_request *request,
                                     const struct output_source *source,
                                     struct record_result *result, struct output **output);

/*
 * Gives the file its path, and moves an earlier recording to PATH.old. Call it once the command has
 * started, so that one which cannot start costs no file. Adding trace or build ids does it too.
 */
MUST_USE struct error *output_publish(struct output *output);

/* Writes built records, uncompressed, and empties the buffer. */
MUST_USE struct error *output_add(struct output *output, struct text *records);

/* Reads the file of a map's record that is held back, since the file may be gone by then. */
MUST_USE struct error *output_foresee(struct output *output, void *record);

/* Writes records of the kernel's kinds, among which every map has been foreseen. */
MUST_USE struct error *output_add_foreseen(struct output *output, void *records, size_t size);

/* Writes whole records of the kernel's kinds, compressed under -z. `ring` is where they were. */
MUST_USE struct error *output_add_ring(struct output *output, size_t ring, void *records,
                                       size_t size);

/* See perf_writer_add_auxtrace(). */
MUST_USE struct error *output_add_trace(struct output *output, const struct perf_auxtrace *auxtrace,
                                        const struct iovec *pieces, size_t piece_count);

/* Takes the absolute path of a jitdump that the source writes. See dumps.h. */
MUST_USE struct error *output_add_dump(struct output *output, const char *path);

/* Notes how the command has ended, with a status from wait(). */
MUST_USE struct error *output_add_command_end(struct output *output, int pid, int status);

/* Writes what has become known of the mapped binaries. Call it after each drain of the rings. */
MUST_USE struct error *output_add_build_ids(struct output *output);

/* Returns true once the file has reached the size of --switch-output. */
bool output_is_full(const struct output *output);

/* Completes the file under a name with the time in it, and starts the next. */
MUST_USE struct error *output_switch(struct output *output);

/* Completes the last file. */
MUST_USE struct error *output_finish(struct output *output);

/* After an error: makes what was written readable, as far as that can still be done. */
void output_salvage(struct output *output);

/* Both accept NULL. The second is for a recording that was never published, and leaves no file. */
void output_destroy(struct output *output);
void output_discard(struct output *output);

#endif
