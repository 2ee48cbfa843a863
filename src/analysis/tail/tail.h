/*
 * How each thread's trace ends: its last calls or instructions, its final stack, and what went
 * wrong, if anything did.
 *
 * It decodes an excerpt of the recording that holds the end of each thread, and widens that until
 * it shows enough. A trace holds no signals, so a crash is told from the flow and from what the
 * recorder knew of the process's end. docs/commands/tail.md has the rules.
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

/* Returns the line at which a function begins. The location has no address. */
struct location location_of_entry(const struct function *function);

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
    bool hides_inlined;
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
    const struct frame *collected; /* Valid until the tail is filled. It may be NULL. */
};

enum ending_kind {
    ENDING_RUNNING, /* The trace or the selection ends. */
    ENDING_GAP,
    ENDING_SYSTEM_CALL,
    ENDING_INTERRUPTED,
    ENDING_UNTRACED,
    ENDING_EXIT,
    ENDING_KILLED, /* A signal killed its process, and the trace shows no cause. */

    /* These name the code that is, or may be, to blame. */
    ENDING_FAULT,
    ENDING_SIGNAL, /* The thread has not got past a signal's handler. */
    ENDING_TRAP,
    ENDING_RAISE,
    ENDING_ABORT,
    ENDING_STACK_PROTECTOR,
    ENDING_BAD_RETURN,
    ENDING_BAD_CALL,
    ENDING_BAD_JUMP,
};

/* The order is that of severity. */
enum verdict {
    VERDICT_NO_CRASH,
    VERDICT_UNKNOWN,
    VERDICT_CRASH,
};

/* What the recorder knew of how a process ended. All zeros is nothing. */
struct process_end {
    bool has_exited; /* It ended by itself, with `status`. */
    uint8_t status;
    uint8_t signal;  /* The one that killed it, or 0. */
    int32_t faulter; /* The thread whose instruction raised that signal, or 0. */
};

struct ending {
    enum ending_kind kind;
    enum verdict verdict;
    struct process_end process;
    uint64_t obstacle; /* For ENDING_UNTRACED, an enum software_obstacle. */
    uint64_t time;
    struct location location;            /* The code that caused it. */
    struct tail_instruction instruction; /* The instruction there, if a single one did. */
    struct location caller;         /* The program's nearest own frame, if that was in a library. */
    const struct function *through; /* The handler, or the function that it called to die. */
    bool is_in_fault_handler; /* The recorder saw that a handler on the stack is for a fault. */
    bool has_target;
    uint64_t target; /* The target of a bad branch. */
    /* If a return is to blame and its function was tail-called, an earlier function may have had
     * the frame. `location` is then in that, and this is the return. */
    struct location returner;
    struct location stray_return;   /* An earlier return to code that had not made the call. */
    struct location stray_returner; /* It is to that as `returner` is to `location`. */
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
    bool has_exited;        /* Its end is selected, and its trace reaches that far. */
    struct ending ending;
};

/* The state of the question. It points into its recording. */
struct tail {
    struct tail_options wanted;
    VEC(struct thread_tail) threads; /* Crashes come first, then possible ones, and then by id. */
    uint64_t decoded_bytes;
    uint64_t total_bytes;
    struct arena names;
};

extern const struct question_ops tail_question_ops;

#endif
