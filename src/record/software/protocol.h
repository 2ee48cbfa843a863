/*
 * What passes between the recorder and the tracer. Both come from one build, so this is private.
 *
 * Every traced process inherits three descriptors: a SOCK_SEQPACKET socket that carries one
 * message a datagram, a shared `struct tracer_session`, and the read end of a pipe that hangs up
 * if the recorder dies. The tracer has no C library, so this header holds declarations only.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_PROTOCOL_H
#define PTSCOPE_RECORD_SOFTWARE_PROTOCOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The tracer's own options. They come last, in this order. */
#define TRACER_OPTION_DESCRIPTORS                                                                  \
    "--descriptors="                       /* SOCKET,SESSION,LIFELINE; -1 for no lifeline          \
                                            */
#define TRACER_OPTION_PROGRAM "--program=" /* the file to run */
#define TRACER_OPTION_ARGV0 "--argv0="     /* the name that it is run by */

enum {
    /* One instruction takes one cycle, which is one TSC tick and one nanosecond. */
    TRACER_CORE_TO_BUS_RATIO = 10,
    TRACER_TICKS_PER_CRYSTAL_TICK = 40,

    TRACER_MAX_FILTERS = 8,
    TRACER_MAX_COUNTERS = 8,
    TRACER_PATH_SIZE = 4096,
    TRACER_MAX_PAYLOAD = 48 * 1024,
};

/* The terms of the PT event. */
struct tracer_terms {
    bool branch;
    bool tsc;
    bool mtc;
    bool cyc;
    bool noretcomp;
    uint8_t mtc_period;
    uint8_t cyc_threshold;
    uint8_t psb_period;
};

struct tracer_range {
    char path[TRACER_PATH_SIZE]; /* empty for no range */
    uint64_t offset;
    uint64_t size;
};

struct tracer_filter {
    struct tracer_range range;
    bool stops;
};

enum tracer_event {
    TRACER_EVENT_INSTRUCTIONS,
    TRACER_EVENT_BRANCHES,
    TRACER_EVENT_LOADS,
    TRACER_EVENT_STORES,
    TRACER_EVENT_COUNT,
};

/* An emulated PEBS counter. Its index is its hardware id. */
struct tracer_counter {
    enum tracer_event event;
    uint64_t period;
    bool saves_address;
    bool saves_registers;
    bool saves_xmm;
};

struct tracer_settings {
    struct tracer_terms terms;
    bool announces_data_maps;
    bool lists_instructions;
    struct tracer_range snapshot_at;
    uint32_t filter_count;
    struct tracer_filter filters[TRACER_MAX_FILTERS];
    uint32_t counter_count;
    struct tracer_counter counters[TRACER_MAX_COUNTERS];
};

struct tracer_session {
    struct tracer_settings settings; /* fixed before the first process starts */
    atomic_bool enabled;
    atomic_bool counter_is_disabled[TRACER_MAX_COUNTERS];
    atomic_bool finished;      /* the recorder left on purpose, so the programs may run on */
    _Atomic uint64_t time;     /* the latest modelled time that any process has reached */
    _Atomic uint64_t last_run; /* when a traced thread was last seen running, in real time */
};

/* Each names the member of the message's union that it sets, and then its payload. */
enum tracer_message_type {
    TRACER_TRACE,           /* whole packets */
    TRACER_FORK,            /* parent */
    TRACER_EXEC,            /* parent; the thread's name */
    TRACER_RENAME,          /* the thread's name */
    TRACER_EXIT,            /* the thread's trace is complete */
    TRACER_MAP,             /* map; the path, or nothing for anonymous memory */
    TRACER_CODE,            /* address; bytes that are in no file and are about to run */
    TRACER_SNAPSHOT,        /* the thread has reached `snapshot_at` */
    TRACER_INSTRUCTIONS,    /* 64-bit addresses */
    TRACER_BAD_INSTRUCTION, /* address; the bytes there */
    TRACER_UNTRACED_EXEC,   /* obstacle; the path */
};

struct tracer_map {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    uint32_t protection;
    bool is_shared;
};

struct tracer_parent {
    int32_t pid;
    int32_t tid;
};

struct tracer_message {
    uint32_t type;
    int32_t pid;
    int32_t tid;
    uint64_t time;
    union {
        struct tracer_parent parent;
        struct tracer_map map;
        uint64_t address;
        uint32_t obstacle; /* an enum program_obstacle */
    };
};

#endif
