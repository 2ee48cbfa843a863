/*
 * What passes between the recorder and the tracer. Both come from one build, so this is private.
 *
 * The recorder copies the tracer into a stopped process, with a `struct tracer_boot`, and points
 * each thread at it. From then on they share System V segments, which need no descriptor in the
 * program and no file. The first segment of an address space begins with a `struct tracer_header`.
 * The rest of it, and all of any later segment, is slots: room for one thread's state, and then
 * that thread's log.
 *
 * A log holds control flow and time, and a snapshot may overwrite it. Whatever must not be lost,
 * such as the description of a block, goes through the header's queue of messages. The program can
 * write to all of this memory, so the recorder trusts none of it.
 *
 * The tracer has no C library, so this header holds declarations only. Times are TSC ticks.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_PROTOCOL_H
#define PTSCOPE_RECORD_SOFTWARE_PROTOCOL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "perfdata/software.h"

enum {
    TRACER_PAGE_SIZE = 4096,
    TRACER_MAX_COUNTERS = 8,
    TRACER_MAX_TRIGGERS = 64,
    TRACER_MAX_SEGMENTS = 512,
    TRACER_THREAD_SIZE = 2 * TRACER_PAGE_SIZE,
    TRACER_STACK_SIZE = 32 * 1024,
    TRACER_EXIT_CODE_SIZE = 320,
};

/* Settings. */

enum tracer_counted {
    TRACER_COUNT_INSTRUCTIONS,
    TRACER_COUNT_BRANCHES,
    TRACER_COUNT_LOADS,
    TRACER_COUNT_STORES,
};

/* An emulated PEBS counter. Its index is its hardware id. */
struct tracer_counter {
    enum tracer_counted event;
    uint64_t period;
    bool saves_address;
    bool saves_registers;
    bool saves_xmm;
};

struct tracer_settings {
    uint64_t log_size;    /* a power of two, and at least four chunks */
    bool overwrites;      /* logs are read only for a snapshot */
    bool keeps_calls;     /* and before the start of a call under `longer_than` is overwritten */
    bool times_calls;     /* the TSC is read at every call and return */
    bool announces_data;  /* mappings that are not executable are reported too */
    uint32_t patience_ms; /* the longest wait for a recorder that makes no progress; 0 for any */
    uint64_t longer_than; /* a trigger fires after a call this long; if 0, when it is reached */
    uint32_t counter_count;
    struct tracer_counter counters[TRACER_MAX_COUNTERS];
};

/* The start of a process. */

/* The order of the general registers' codes in an instruction. */
enum tracer_register {
    TRACER_RAX,
    TRACER_RCX,
    TRACER_RDX,
    TRACER_RBX,
    TRACER_RSP,
    TRACER_RBP,
    TRACER_RSI,
    TRACER_RDI,
    TRACER_R8,
    TRACER_R9,
    TRACER_R10,
    TRACER_R11,
    TRACER_R14 = 14,
    TRACER_REGISTER_COUNT = 16,
};

struct tracer_context {
    uint64_t registers[TRACER_REGISTER_COUNT];
    uint64_t ip;
    uint64_t flags;
};

enum tracer_range_flag {
    TRACER_RANGE_FILE = 1 << 0,
    TRACER_RANGE_EXECUTABLE = 1 << 1,
    TRACER_RANGE_STABLE = 1 << 2,    /* its bytes cannot change without a system call */
    TRACER_RANGE_ANNOUNCED = 1 << 3, /* the recording has a map for it */
};

struct tracer_range {
    uint64_t start;
    uint64_t end;
    uint32_t flags;
};

/* A function that --snapshot-at names. */
struct tracer_trigger {
    uint64_t address;
    uint64_t size;
};

struct tracer_triggers {
    uint32_t count;
    struct tracer_trigger functions[TRACER_MAX_TRIGGERS];
};

struct tracer_boot {
    struct tracer_settings settings;
    int32_t segment;
    uint32_t thread_count; /* and so many slots are in the segment */
    uint64_t library;      /* the copy of Zydis, which is unmapped when the last thread leaves */
    uint64_t library_size;
    struct tracer_triggers triggers;
    uint64_t ranges; /* the address of every mapping that is of a file or executable */
    uint64_t range_count;
};

/* The argument of the tracer's entry point. The thread starts there with every signal blocked. */
struct tracer_start {
    uint64_t boot;
    struct tracer_context context;
    int64_t system_call; /* the one that the thread was in, or -1 */
    uint64_t signal_mask;
    uint64_t stack;     /* TRACER_STACK_SIZE bytes */
    uint64_t exit_code; /* TRACER_EXIT_CODE_SIZE executable bytes */
    uint32_t slot;
    int32_t pid;
    int32_t tid;
};

/* What the kernel leaves in RAX of a system call that it means to restart: see linux/errno.h. */
enum {
    TRACER_RESTART_IF_ASKED = 512,
    TRACER_RESTART_ALWAYS = 513,
    TRACER_RESTART_IF_UNHANDLED = 514,
    TRACER_RESTART_BY_BLOCK = 516,
};

static inline bool tracer_is_restart(int64_t result)
{
    return result == -TRACER_RESTART_BY_BLOCK ||
           (result <= -TRACER_RESTART_IF_ASKED && result >= -TRACER_RESTART_IF_UNHANDLED);
}

/*
 * Blocks. A block is a run of instructions that is entered at the first. It goes on through direct
 * jumps and calls, and along one way of each conditional branch. The other way is an edge. It may
 * also go on through an indirect branch, after checking that the target is the usual one. If it is
 * not, an edge leads to the branch itself, which has not run. The block's end is its last edge.
 * Edges are numbered in that order from the block's first.
 */

enum {
    TRACER_MAX_INSTRUCTIONS = 256,
    TRACER_MAX_CONDITIONALS = 24,
    TRACER_MAX_CHECKS = 16,
    TRACER_MAX_GENERATED_SIZE = 128,
    TRACER_FIRST_EDGE = 8,
    TRACER_MAX_EDGES = 1 << 24,
};

enum tracer_kind {
    TRACER_PLAIN,
    TRACER_STORE,   /* in generated code. Its edge leads on, if it may have changed the block */
    TRACER_UNTAKEN, /* a conditional branch, whose edge is the taken way */
    TRACER_TAKEN,   /* a conditional branch, whose edge is the way not taken */
    TRACER_JUMP,
    TRACER_CALL,
    TRACER_CHECKED_JUMP,
    TRACER_CHECKED_CALL,
    TRACER_CHECKED_RETURN,
    TRACER_INDIRECT_JUMP,
    TRACER_INDIRECT_CALL,
    TRACER_RETURN,
    TRACER_SYSTEM_CALL,
    TRACER_FAR,     /* any other way into the kernel, or to another code segment */
    TRACER_PTWRITE, /* emulated */
    TRACER_KIND_COUNT,
};

struct __attribute__((packed, aligned(4))) tracer_instruction {
    uint8_t kind;
    uint8_t size;
    uint8_t code_size;    /* of its translation */
    uint8_t counted : 4;  /* a bit for each enum tracer_counted */
    uint8_t borrowed : 4; /* the register that its translation saves and uses, unless RSP */
    int64_t displacement; /* of a direct or a checked branch */
};

static inline bool tracer_is_conditional(const struct tracer_instruction *instruction)
{
    return instruction->kind == TRACER_UNTAKEN || instruction->kind == TRACER_TAKEN;
}

static inline bool tracer_is_checked(const struct tracer_instruction *instruction)
{
    return instruction->kind == TRACER_CHECKED_JUMP || instruction->kind == TRACER_CHECKED_CALL ||
           instruction->kind == TRACER_CHECKED_RETURN;
}

/* Such a branch is not checked. */
static inline bool tracer_is_indirect(const struct tracer_instruction *instruction)
{
    return instruction->kind == TRACER_INDIRECT_JUMP || instruction->kind == TRACER_INDIRECT_CALL ||
           instruction->kind == TRACER_RETURN;
}

static inline bool tracer_is_call(const struct tracer_instruction *instruction)
{
    return instruction->kind == TRACER_CALL || instruction->kind == TRACER_CHECKED_CALL ||
           instruction->kind == TRACER_INDIRECT_CALL;
}

static inline bool tracer_is_return(const struct tracer_instruction *instruction)
{
    return instruction->kind == TRACER_CHECKED_RETURN || instruction->kind == TRACER_RETURN;
}

/* Whether it has one besides the block's last. */
static inline bool tracer_has_edge(const struct tracer_instruction *instruction)
{
    return tracer_is_conditional(instruction) || tracer_is_checked(instruction) ||
           instruction->kind == TRACER_STORE;
}

static inline bool tracer_ends_block(const struct tracer_instruction *instruction)
{
    return tracer_is_indirect(instruction) || instruction->kind == TRACER_SYSTEM_CALL ||
           instruction->kind == TRACER_FAR || instruction->kind == TRACER_PTWRITE;
}

/* Where a direct or a checked branch goes when it is taken. Any other has no displacement. */
static inline uint64_t tracer_target(const struct tracer_instruction *instruction, uint64_t ip)
{
    return ip + instruction->size + (uint64_t)instruction->displacement;
}

/* Where the block goes on after the instruction at `ip`. */
static inline uint64_t tracer_next(const struct tracer_instruction *instruction, uint64_t ip)
{
    return instruction->kind == TRACER_UNTAKEN ? ip + instruction->size
                                               : tracer_target(instruction, ip);
}

/* Where the edge of an instruction that has one leads. */
static inline uint64_t tracer_edge_target(const struct tracer_instruction *instruction, uint64_t ip)
{
    return instruction->kind == TRACER_UNTAKEN ? tracer_target(instruction, ip)
           : tracer_is_checked(instruction)    ? ip
                                               : ip + instruction->size;
}

struct tracer_block {
    uint64_t address;
    uint64_t code; /* where the translation of the first instruction is */
    uint32_t first_edge;
    uint16_t count;
    uint16_t generated_size; /* if its bytes can change: how many. It then has no taken branch */
};

/*
 * Logs. A log is a ring of 32-bit words, in windows. Nothing lies across the end of a window, so a
 * reader can start at any. The low bits of a word say what it is:
 *
 *     ...0  twice the number of an edge that was taken; 0 is padding
 *     ..01  the low byte of 8, of which the other 7 are the time
 *     ..11  a struct tracer_event, and then its 64-bit values
 */

enum {
    TRACER_WINDOW_SIZE = 256,
    TRACER_CHUNK_SIZE = 64 * 1024, /* the most that a thread logs without entering the tracer */
    TRACER_MOST_KEPT = 512 << 20,  /* of all logs together, under `keeps_calls` */
    TRACER_TAG_TIME = 1,
    TRACER_TAG_EVENT = 3,
    TRACER_TAG_BITS = 2,
    TRACER_TIME_SHIFT = 8,
};

/* Each names its values. */
enum tracer_event_type {
    TRACER_EVENT_RESUME, /* time, ip: the thread comes from the kernel */
    TRACER_EVENT_STOP,   /* time, ip: it is interrupted before ip, between blocks */
    /* time, first edge: the same, after `argument` instructions of the block. */
    TRACER_EVENT_STOP_INSIDE,
    TRACER_EVENT_STOP_AT_BRANCH, /* time: the branch that ends the last edge has not run after all
                                  */
    TRACER_EVENT_PAUSE,          /* start, end */
    TRACER_EVENT_PTWRITE,        /* ip, payload, of `argument` bytes */
    TRACER_EVENT_SAMPLE,         /* time, ip, next ip, data address: of counter `argument` */
    TRACER_EVENT_REGISTERS,      /* a struct tracer_context, for the next sample */
    TRACER_EVENT_VECTORS,        /* 8 XMM registers from number `argument`, likewise */
    TRACER_EVENT_MARK,           /* a value, of the enum software_mark_type `argument` */
    /* An obstacle: if the exec that ends the last edge succeeds, the new program is not traced. */
    TRACER_EVENT_UNTRACED_EXEC,
};

struct tracer_event {
    uint8_t tag; /* the type, above TRACER_TAG_EVENT */
    uint8_t count;
    uint16_t argument;
};

/* Messages. Each names the member of the union that it sets, its payload, and any reply. */

enum tracer_message_type {
    TRACER_PADDING,       /* fills the end of the queue */
    TRACER_BLOCK,         /* block; its instructions, and then any generated bytes */
    TRACER_LOG_FILLS,     /* the thread's log should be read */
    TRACER_BEGIN,         /* task: the slot has a new thread. Replies `id`, its true tid */
    TRACER_END,           /* the slot's log is complete */
    TRACER_END_ALL,       /* the process is about to exit */
    TRACER_RENAME,        /* the thread's name */
    TRACER_MAP,           /* map. Replies `range`, `triggers` and `obstacle` */
    TRACER_FIND,          /* address, at which no code is known. Replies likewise */
    TRACER_MORE_SLOTS,    /* Replies `id` of a segment, and `count` */
    TRACER_FORK,          /* Replies `id` of a first segment, for a child with the same blocks */
    TRACER_EXEC,          /* folder, a descriptor; the path. Replies when it can go ahead */
    TRACER_EXEC_FAILED,   /* Replies */
    TRACER_SNAPSHOT,      /* snapshot */
    TRACER_KEEP_CALL,     /* snapshot, without a duration: the call is still under way */
    TRACER_MEETS_OBSTACLE /* obstacle: every thread is about to leave. Replies */
};

struct tracer_task {
    int32_t id; /* as the thread's own PID namespace has it; the others as the recorder's does */
    int32_t parent_pid;
    int32_t parent_tid;
    uint64_t time; /* inside the parent's system call */
    bool is_process;
};

struct tracer_map {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    int32_t fd; /* -1 for anonymous memory */
    uint32_t protection;
    bool is_shared;
};

struct tracer_snapshot {
    uint64_t position; /* in the thread's log */
    uint64_t call_position;
    uint64_t call_duration; /* 0 without `longer_than` */
};

struct tracer_message {
    uint32_t size; /* with the payload. The next message is at a multiple of 8 */
    uint16_t type;
    bool wants_reply;
    uint32_t slot;
    uint64_t time;
    union {
        struct tracer_block block;
        struct tracer_task task;
        struct tracer_map map;
        struct tracer_snapshot snapshot;
        uint64_t address;
        int32_t folder;
        uint32_t obstacle;
    };
};

struct tracer_reply {
    int32_t id; /* -1 for a failure */
    uint32_t count;
    uint32_t obstacle;
    struct tracer_range range;
    struct tracer_triggers triggers;
};

/* Shared memory. */

enum {
    TRACER_MAX_PAYLOAD = 4096,
    TRACER_QUEUE_SIZE = 512 * 1024,
    TRACER_CACHE_LINE = 64,
};

#define TRACER_MAGIC 0x3165706f63737470 /* "ptscope1" */

/* The start of a slot, at which the thread's GS base points. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache lines */
struct tracer_slot {
    /* A later recorder reads these two to get a thread out of an earlier tracer. */
    uint64_t magic;
    uint64_t system_call_return; /* where a thread is while it waits in a system call */

    uint64_t log;              /* its address in the program */
    _Atomic uint64_t position; /* the bytes logged before the present chunk */
    _Atomic uint64_t cursor;   /* the address of the next word */
    uint64_t stack_canary;     /* Zydis's, which the recorder moves from FS to GS */
    atomic_bool is_waiting;    /* for room in the log, or for a reply */

    /* The recorder writes the rest. */
    _Alignas(TRACER_CACHE_LINE) _Atomic uint64_t read; /* the position up to which it has read */
    _Atomic uint32_t wakeups;                          /* a futex, raised to end a wait */
    _Atomic uint32_t replies;
    atomic_bool is_free; /* its thread has ended, and its log has been read */
    struct tracer_reply reply;
};

struct tracer_header {
    /* A robust futex. It holds FUTEX_OWNER_DIED once the recorder has let go, or has died. */
    _Atomic uint32_t recorder;
    _Alignas(TRACER_CACHE_LINE) _Atomic uint32_t progress; /* raised while the recorder works */
    _Atomic uint64_t tail;
    atomic_bool is_polled; /* the recorder will soon look at the queue without a signal */

    _Alignas(TRACER_CACHE_LINE) _Atomic uint32_t signal; /* a futex that wakes the recorder */
    _Atomic uint64_t head;
    atomic_bool is_attached;
    atomic_bool has_lost_patience;
    _Alignas(TRACER_PAGE_SIZE) uint8_t queue[TRACER_QUEUE_SIZE];
};

static inline size_t tracer_slot_size(const struct tracer_settings *settings)
{
    return TRACER_THREAD_SIZE + settings->log_size;
}

#endif
