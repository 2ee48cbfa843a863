/*
 * A perf.data file made ready for decoding: its records in time order, the machine that they
 * describe, and its trace streams. It is immutable once open.
 */
#ifndef PTSCOPE_MACHINE_RECORDING_H
#define PTSCOPE_MACHINE_RECORDING_H

#include "base/text.h"
#include "config/config.h"
#include "machine/hole_log.h"
#include "machine/machine.h"
#include "machine/stream.h"
#include "perfdata/pt_info.h"

/* A member that is NULL takes perf's default. */
struct recording_options {
    struct perf_file_options file;
    const char *symfs;
    const char *vmlinux;
    const char *kallsyms;
    const char *build_id_cache;
    bool keep_mangled_names;
    bool keep_file_order; /* and list the ends of rounds among the records; not for decoding */
};

/* A record of this type stands for a piece of jitdump code. It has no bytes to parse. */
enum {
    RECORD_JIT_CODE = 1 << 16
};

/*
 * One of the kernel's records, an AUXTRACE_ERROR, or jitdump code. Its index in the recording is
 * the epoch just before it.
 */
struct timed_record {
    uint64_t time; /* 0 means before everything */
    const struct perf_record *record;
};

struct recording {
    struct perf_file *file;
    struct machine *machine;
    const struct timed_record *records; /* by time, then by place in the file */
    uint32_t record_count;

    const struct perf_event *pt_event; /* NULL if there is no Intel PT; the rest is then 0 */
    struct pt_info pt;
    bool aux_samples;             /* the trace lies inside samples */
    const struct stream *streams; /* by ring */
    size_t stream_count;
    struct hole_log *holes; /* the only part that changes after opening */
};

/* `notes` must outlive the recording: binaries are loaded, and reported missing, on first use. */
MUST_USE struct error *recording_open(const char *path, const struct recording_options *options,
                                      const struct notes *notes, struct recording **recording);

/* Makes a recording of an open file, which it takes over even if this fails. */
MUST_USE struct error *recording_create(struct perf_file *file,
                                        const struct recording_options *options,
                                        const struct notes *notes, struct recording **recording);

void recording_destroy(struct recording *recording);

/*
 * Returns an error if a file has shrunk while it was being read, so that what was made of the
 * recording until now may be wrong. It is cheap, and any thread may call it.
 */
MUST_USE struct error *recording_check_files(const struct recording *recording);

/* The ratios that were configured where a bundle was packed replace those of this machine. */
void recording_apply_settings(const struct recording *recording, struct pt_settings *settings);

/* Reads a file that a source line names, as lines_read() does. A bundle has its own. */
MUST_USE struct error *recording_read_source(const struct recording *recording, const char *path,
                                             struct text *contents);

#endif
