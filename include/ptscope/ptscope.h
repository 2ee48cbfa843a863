/*
 * libptscope decodes Intel Processor Trace.
 *
 * Open a recording, or raw packets with an image of their code. It yields events: the instructions
 * that ran, in arrays of runs, and what else happened between them. Pull the events in order with
 * a reader, or fold over them on several threads. Each carries the address space in which its
 * addresses have their symbols.
 *
 * A function that can fail returns NULL or an error, which the caller destroys. The object that it
 * was to make is then NULL, and every _destroy function accepts NULL. Damage in a trace is no
 * failure, but an event. The library never prints or exits, and starts a thread only when asked for
 * workers. A callback must return: it may neither throw nor longjmp.
 *
 * Files are mapped. So that one which shrinks gives an error (EIO), the first recording installs a
 * handler of SIGBUS. That passes on to the previous handler every signal that is not of its files.
 *
 * A struct that starts with `size` may gain fields at its end. Fill one with zeros and set `size`
 * to its sizeof. Zero, or NULL for a whole struct of options, means the default. Nothing that an
 * argument points to need outlive the call, but for a callback's context.
 */
#ifndef PTSCOPE_PTSCOPE_H
#define PTSCOPE_PTSCOPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* That of the library in use, as MAJOR.MINOR.PATCH. */
const char *ptscope_version(void);

/* Errors */

struct ptscope_error;

/* One line that names the cause; it may quote a path, with any byte in it. "" for NULL. */
const char *ptscope_error_message(const struct ptscope_error *error);

/* The errno behind it, or 0. EINVAL is a wrong argument, and ENOTSUP one of a later version. */
int ptscope_error_errno(const struct ptscope_error *error);

void ptscope_error_destroy(struct ptscope_error *error);

/* Recordings. One may be shared by threads, and by any number of readers and folds. */

struct ptscope_recording;

struct ptscope_open_options {
    size_t size;

    /*
     * Hears of what stops nothing, such as a missing binary, for as long as the recording lasts.
     * Several threads may call it at once, and it must not call the library.
     */
    void (*note)(void *context, const char *message);
    void *note_context;

    /* Where binaries are, as for perf's --symfs, --vmlinux, --kallsyms and --buildid-dir. */
    const char *symfs;
    const char *vmlinux;
    const char *kallsyms;
    const char *build_id_cache;

    /* The CPU's timing ratios, where they were not recorded. The default is to infer them. */
    uint32_t tsc_art_numerator; /* EBX and EAX of CPUID leaf 0x15 */
    uint32_t tsc_art_denominator;
    uint32_t max_nonturbo_ratio; /* the base frequency over 100 MHz */

    uint32_t flags; /* of enum ptscope_open_flag */
};

enum ptscope_open_flag {
    PTSCOPE_OPEN_MANGLED_NAMES = 1 << 0,
    PTSCOPE_OPEN_NO_SIGNAL_HANDLER = 1 << 1, /* a file that shrinks may then raise SIGBUS */
};

/* Opens a perf.data in any of its forms, or a bundle. "-" is standard input. */
struct ptscope_error *ptscope_recording_open(const char *path,
                                             const struct ptscope_open_options *options,
                                             struct ptscope_recording **recording);

/* Whether its times come from the software source's model, and not from a clock. */
bool ptscope_recording_has_modelled_time(const struct ptscope_recording *recording);

/* Destroy its readers first. */
void ptscope_recording_destroy(struct ptscope_recording *recording);

/* Raw traces: the packets of one thread, and an image of the code that it ran. */

struct ptscope_image;

struct ptscope_error *ptscope_image_create(struct ptscope_image **image);

/*
 * `base` is the address of the file's lowest segment, or 0 for where it was linked. Only the path
 * is kept: the file is checked when a trace is opened, and read when that is decoded.
 */
struct ptscope_error *ptscope_image_add_elf(struct ptscope_image *image, const char *path,
                                            uint64_t base);

/* Copies code, which covers any ELF file and any earlier bytes. `symbol` may be NULL. */
struct ptscope_error *ptscope_image_add_bytes(struct ptscope_image *image, uint64_t address,
                                              const void *bytes, size_t size, const char *symbol);

void ptscope_image_destroy(struct ptscope_image *image);

struct ptscope_raw_trace {
    size_t size;
    const void *packets;
    size_t packets_size;
    const struct ptscope_image *image;
    uint64_t tsc_hertz;  /* the default is the non-turbo ratio's, or else a tick a nanosecond */
    uint16_t cpu_family; /* these three choose the errata to allow for; the default is none */
    uint16_t cpu_model;
    uint16_t cpu_stepping;
    uint16_t flags; /* of enum ptscope_raw_flag */
};

enum ptscope_raw_flag {
    PTSCOPE_RAW_NO_RETURN_COMPRESSION = 1 << 0,
};

/* Copies the packets and the image, and ignores `symfs`. The thread's pid and tid are 1. */
struct ptscope_error *ptscope_recording_open_raw(const struct ptscope_raw_trace *trace,
                                                 const struct ptscope_open_options *options,
                                                 struct ptscope_recording **recording);

/* Events */

/* Each is a bit. Only the kinds that were asked for are delivered, so a new one breaks nothing. */
enum ptscope_event_kind {
    PTSCOPE_EVENT_FLOW = 1 << 0,      /* `runs` */
    PTSCOPE_EVENT_ERROR = 1 << 1,     /* `value` is an enum ptscope_gap, `name` perf's message */
    PTSCOPE_EVENT_SAMPLE = 1 << 2,    /* of the event `name`, PEBS too; `value` is the period */
    PTSCOPE_EVENT_PTWRITE = 1 << 3,   /* `value` is the operand */
    PTSCOPE_EVENT_FREQUENCY = 1 << 4, /* `value` is in kHz, or 0 if that is unknown */
    PTSCOPE_EVENT_MWAIT = 1 << 5,     /* for these four, `value` is the packet's payload, or 0 */
    PTSCOPE_EVENT_PWRE = 1 << 6,
    PTSCOPE_EVENT_EXSTOP = 1 << 7,
    PTSCOPE_EVENT_PWRX = 1 << 8,
    /* `value` nanoseconds of the last step in time were the software tracer's, not the thread's */
    PTSCOPE_EVENT_TRACER_PAUSE = 1 << 9,
};

/* Why some trace could not be followed. The values are perf's codes, and there may be others. */
enum ptscope_gap {
    PTSCOPE_GAP_BAD_PACKET = 3,
    PTSCOPE_GAP_NO_CODE = 5,  /* no instruction is known at `address` */
    PTSCOPE_GAP_MISMATCH = 6, /* the packets do not fit the code */
    PTSCOPE_GAP_OVERFLOW = 7, /* the processor dropped packets */
    PTSCOPE_GAP_LOST = 8,     /* the kernel did, or the file is damaged */
    PTSCOPE_GAP_ENDLESS_LOOP = 10,
};

/* The values are those of perf's sample flags. Ignore any that you do not know. */
enum ptscope_run_flag {
    PTSCOPE_RUN_BRANCH = 1 << 0, /* it ends in a taken branch, from `last` to `target` */
    PTSCOPE_RUN_CALL = 1 << 1,
    PTSCOPE_RUN_RETURN = 1 << 2,
    PTSCOPE_RUN_CONDITIONAL = 1 << 3,
    PTSCOPE_RUN_SYSTEM = 1 << 4, /* with CALL or RETURN */
    PTSCOPE_RUN_ASYNC = 1 << 5,  /* no instruction made the branch; the one at `last` has not run */
    PTSCOPE_RUN_INTERRUPT = 1 << 6,
    PTSCOPE_RUN_ABORT = 1 << 7,       /* of a transaction */
    PTSCOPE_RUN_TRACE_BEGIN = 1 << 8, /* `last` is 0 */
    PTSCOPE_RUN_TRACE_END = 1 << 9,   /* `target` may be 0 */
    PTSCOPE_RUN_IN_TRANSACTION = 1 << 10,
};

/*
 * Instructions that lie one after another, with no taken branch before the last. Where else runs
 * and events are cut is not defined. A run comes in arrays, so it will never grow.
 */
struct ptscope_run {
    uint64_t first;       /* the address of the first instruction */
    uint64_t last;        /* and of the last */
    uint64_t target;      /* of the branch, or 0 */
    const uint8_t *sizes; /* of each instruction, in bytes */
    uint32_t count;       /* 0 for a branch by itself, such as an interrupt */
    uint32_t flags;       /* of enum ptscope_run_flag */
};

/* A thread's address space at one moment, the kernel included. It lasts as the recording does. */
struct ptscope_space;

/* Made by the library. Its strings last as the recording does. Other kinds' fields are 0. */
struct ptscope_event {
    size_t size;
    uint32_t kind; /* one enum ptscope_event_kind */
    int32_t cpu;   /* these three are -1 if unknown */
    int32_t pid;
    int32_t tid;
    const char *comm; /* NULL if unknown */
    uint64_t time;    /* in nanoseconds, as perf shows it; 0 if the trace has none */
    const struct ptscope_space *space;

    const struct ptscope_run *runs;
    size_t run_count;

    uint64_t address; /* where anything but flow happened, or 0 */
    uint64_t value;
    const char *name;
};

/* Decoding */

struct ptscope_decode_options {
    size_t size;
    uint32_t kinds;      /* of enum ptscope_event_kind; the default is flow and errors */
    uint32_t workers;    /* threads, the caller's included: 1 by default, and at most 1024 */
    uint64_t start_time; /* only events from then, unless the trace has no times */
    uint64_t end_time;   /* until then, inclusive; the default is to the end */
};

/* Gives the events in the order of `perf script`. One thread at a time may use it. */
struct ptscope_reader;

struct ptscope_error *ptscope_reader_create(struct ptscope_recording *recording,
                                            const struct ptscope_decode_options *options,
                                            struct ptscope_reader **reader);

/* The event, its runs and their sizes last until the next call. NULL is the end, or an error. */
struct ptscope_error *ptscope_reader_next(struct ptscope_reader *reader,
                                          const struct ptscope_event **event);

void ptscope_reader_destroy(struct ptscope_reader *reader);

/*
 * Calls `visit` once for each event, in no order. The event lasts for that call. `worker` is below
 * the number of workers, and calls with the same one never overlap: keep an accumulator for each.
 * Returning false ends the fold, with no error; other workers may still make a few calls.
 * Worker 0 is the calling thread, and each of the others has 1 MiB of stack.
 */
struct ptscope_error *
ptscope_fold(struct ptscope_recording *recording, const struct ptscope_decode_options *options,
             bool (*visit)(void *context, unsigned worker, const struct ptscope_event *event),
             void *context);

/* Symbols, for any thread. Their strings last as the recording does. */

struct ptscope_symbol {
    size_t size;
    const char *name;   /* NULL if there is no symbol; `start` and `end` are then 0 */
    uint64_t start;     /* an address in the space */
    uint64_t end;       /* and the first one past the symbol */
    const char *binary; /* as perf names it; NULL if nothing is mapped there */
    uint64_t offset;    /* of the address in the binary's file */
};

/* Fills in what is known of the address. True if it has a symbol, and `size` was set. */
bool ptscope_space_find_symbol(const struct ptscope_space *space, uint64_t address,
                               struct ptscope_symbol *symbol);

/* The source file of an address, which may hold any byte; or NULL, with line 0. */
const char *ptscope_space_find_line(const struct ptscope_space *space, uint64_t address,
                                    unsigned *line);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
