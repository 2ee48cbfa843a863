/*
 * What a `record` command line asks for, once it has been checked, and what came of it.
 *
 * A source gets a request that it can meet: whatever it cannot do has been refused already. The
 * attrs are complete, and go into the file as they are. With Intel PT they are the PT event and
 * the user's others, then a dummy event whose sample_id_all fields end every sideband record.
 */
#ifndef PTSCOPE_RECORD_REQUEST_H
#define PTSCOPE_RECORD_REQUEST_H

#include <string.h>

#include "base/error.h"
#include "event/pmu.h"
#include "perfdata/pt_info.h"

enum {
    RECORD_PAGE_SIZE = 4096
};

enum record_source {
    RECORD_SOURCE_AUTO, /* never in a request */
    RECORD_SOURCE_KERNEL,
    RECORD_SOURCE_SOFTWARE,
};

/* The software source is never asked for CPUs, and has a buffer for each thread. */
struct record_target {
    enum {
        TARGET_COMMAND,
        TARGET_PROCESSES, /* -p */
        TARGET_THREADS,   /* -t */
        TARGET_CPUS,      /* -a, -C */
    } kind;
    int_list tasks;
    int_list cpus;   /* those that get a buffer; none when each thread gets one */
    bool inherit;    /* follow new threads and children */
    bool names_cpus; /* `cpus` are those of -C, and not all that were online */
};

/* Code by its offset in a file, which holds wherever the file is mapped. */
struct code_range {
    const char *path; /* absolute and free of links; NULL for a kernel address */
    uint64_t offset;
    uint64_t size;
    uint64_t inode;
};

typedef VEC(struct code_range) code_range_list;

/* Whether a mapping of that path and inode holds the code. The path may have changed since. */
static inline bool code_range_is_in(const struct code_range *code, const char *path, uint64_t inode)
{
    const char *name = strrchr(code->path, '/'), *mapped_name = strrchr(path, '/');
    return strcmp(code->path, path) == 0 || (inode == code->inode && name && mapped_name &&
                                             strncmp(name, mapped_name, strlen(name)) == 0);
}

struct address_filter {
    enum {
        FILTER_TRACE, /* trace only inside such ranges */
        FILTER_STOP,  /* stop for good on entering the range */
    } action;
    struct code_range range;
};

struct snapshot_options {
    bool enabled; /* keep the trace in a ring, and save it on demand */
    bool at_exit;
    uint64_t size;          /* the most bytes to save from each ring */
    bool has_default_size;  /* the user has set no limit */
    uint64_t most;          /* the recording ends after so many; 0 for no limit */
    const char *function;   /* the value of --snapshot-at, or NULL */
    code_range_list points; /* its entries: a snapshot each time that one is reached */
    uint64_t longer_than;   /* unless 0: only after a call of so many nanoseconds */
};

struct output_options {
    const char *path;      /* "-" is standard output */
    int compression_level; /* 0 for none */
    bool switch_on_signal; /* the three forms of --switch-output */
    uint64_t switch_bytes;
    uint64_t switch_seconds;
    bool timestamp_name;
    bool build_ids;
    bool build_id_cache;
    const char *cache_folder; /* NULL for the default */
    bool kcore;
    char *const *command_line; /* of the recorder itself; ends with NULL */
};

struct control_options {
    const char *channel; /* the value of --control, or NULL */
    bool start_disabled; /* --delay=-1, or a positive delay */
    uint64_t delay_ms;   /* enable the events after this long; 0 for never */
};

struct record_request {
    enum record_source source;
    struct pmu_catalog catalog;
    struct event_list list;
    struct pt_info trace_info; /* as far as planning knows it; for the kernel source */
    struct record_target target;
    char *const *command; /* ends with NULL; NULL if there is none */

    uint64_t data_pages; /* powers of two, for each buffer */
    uint64_t aux_pages;
    VEC(struct address_filter) filters;
    const char *filter_text; /* as the kernel and AUXTRACE_INFO take them; NULL if there are none */
    struct snapshot_options snapshot;
    bool needs_switches; /* --switch-events, and not only the default */

    struct output_options output;
    struct control_options control;
    const struct notes *notes;
};

struct record_result {
    int wait_status;       /* the command's, as from waitpid(); 0 without one */
    uint64_t bytes;        /* written to the output */
    uint64_t samples;      /* sample records */
    uint64_t snapshots;    /* taken */
    uint64_t lost_records; /* dropped for want of room in a data buffer */
    uint64_t lost_samples; /* dropped by the PMU */
    uint64_t trace_losses; /* times that a trace buffer filled up */
    uint64_t trace_gaps;   /* pieces of trace with holes, as under a hypervisor */
};

#endif
