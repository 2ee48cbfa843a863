/*
 * How each thread's trace ends: its last calls or instructions, its final stack, and what went
 * wrong, if anything did.
 *
 * It decodes an excerpt of the recording that holds the end of each thread, and widens that until
 * it shows enough. A trace holds no signals, so a crash is told from the flow alone.
 * docs/commands/tail.md has the rules.
 */
#ifndef PTSCOPE_ANALYSIS_TAIL_TAIL_H
#define PTSCOPE_ANALYSIS_TAIL_TAIL_H

#include "analysis/core/function.h"
#include "analysis/pass/question.h"
#include "base/map.h"

/* The function and the source line at an address. All zeros is nowhere. */
struct location {
    const struct function *function;
    uint64_t address;
    uint64_t offset;         /* The offset, in the binary, of the byte that has the line. */
    struct source_line line; /* It is all zeros unless it has a number. */
};

/* Looks up an address. The line is that of the byte `back` before it, so that a return address
 * gives its call's. The function is NULL if memory ran out. */
struct location location_at(struct function_table *functions, const struct space *space,
                            uint64_t address, unsigned back);

/* For code that was inlined from a system header, takes the program's line that called it. `done`
 * starts as zeros, and remembers the locations seen. Returns false if memory ran out. */
MUST_USE bool location_leave_system_headers(struct location *location, struct map *done);

/* Whether an address is known to hold no code. That is never so in a binary that is missing. */
bool address_has_no_code(const struct space *space, uint64_t address);

enum {
    MAX_TAIL_LENGTH = 1000000
};

struct tail_options {
    size_t length;
    bool lists_instructions; /* List instructions instead of calls. */
    bool decodes_all;
};

/* A NULL `callee` stands for a gap, as does a NULL function in an instruction. */
struct tail_call {
    uint64_t time;
    const struct function *callee;
    struct location site; /* After a tail call, only its function is known. */
    int32_t level;
    uint32_t flags; /* Those of its frame. */
};

struct tail_instruction {
    uint64_t time;
    struct location location;
    struct code_bytes code;
    enum exec_mode mode;
    enum insn_kind kind; /* A retpoline's return has the kind of branch it stands for. */
};

struct tail_frame {
    struct location location; /* Where the frame stands. */
    uint32_t flags;
};

enum ending_kind {
    /* In the first five, the thread did nothing wrong that the trace shows. */
    ENDING_RUNNING, /* The trace or the selection ends. */
    ENDING_GAP,
    ENDING_SYSTEM_CALL,
    ENDING_INTERRUPTED,
    ENDING_EXIT,

    ENDING_FAULT,
    FIRST_CRASH = ENDING_FAULT,
    ENDING_SIGNAL, /* The thread has not got past a signal's handler. */
    ENDING_TRAP,
    ENDING_RAISE,
    ENDING_ABORT,
    ENDING_STACK_PROTECTOR,
    ENDING_BAD_RETURN,
    ENDING_BAD_CALL,
    ENDING_BAD_JUMP,
};

struct ending {
    enum ending_kind kind;
    uint64_t time;
    struct location location;            /* The code that caused it. */
    struct tail_instruction instruction; /* The instruction there, if a single one did. */
    struct location caller;         /* The program's nearest own frame, if that was in a library. */
    const struct function *through; /* The handler, or the function that it called to die. */
    bool has_target;
    uint64_t target;              /* The target of a bad branch. */
    struct location stray_return; /* An earlier return to code that had not made the call. */
};

struct thread_tail {
    struct traced_thread thread;
    int32_t cpu; /* The last CPU that it ran on, or -1. */
    uint64_t last_time;
    VEC(struct tail_call) calls; /* All three lists have the oldest first. */
    VEC(struct tail_instruction) instructions;
    VEC(struct tail_frame) stack;
    bool is_wholly_decoded; /* Decoding more would show no more of it. */
    bool has_bottom;        /* Its stack reaches down to where the thread began. */
    struct ending ending;
};

/* The state of the question. It points into its recording. */
struct tail {
    struct tail_options wanted;
    VEC(struct thread_tail) threads; /* Those that crashed come first, and then by id. */
    uint64_t decoded_bytes;
    uint64_t total_bytes;
    struct arena names;
};

extern const struct question_ops tail_question_ops;

#endif
