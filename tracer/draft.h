/* Chooses the instructions that make up a block. The caller holds the process's lock. */
#ifndef PTSCOPE_TRACER_DRAFT_H
#define PTSCOPE_TRACER_DRAFT_H

#include "decode.h"

/* Where a block starts, and the path to follow from there. Any path makes a correct block. */
struct block_plan {
    uint64_t address;
    uint32_t count; /* of instructions; 0 to guess the path */
    uint32_t taken; /* a bit for each conditional branch, from the lowest */
    uint32_t target_count;
    uint64_t targets[TRACER_MAX_CHECKS]; /* of its indirect branches */
    uint8_t remakes;                     /* these two are only passed on to the block */
    uint8_t chance;
};

struct draft {
    struct block_plan plan;
    uint32_t count;
    bool is_alone;         /* it is a counted step: one instruction, after which the tracer runs */
    bool is_timed;         /* the time is read at its end */
    bool always_steps;     /* it is a string instruction whose iterations a counter counts */
    bool checks_alignment; /* the thread does, so the guard must compare single bytes */
    uint32_t generated_size; /* 0 for stable code */
    uint8_t generated[TRACER_MAX_GENERATED_SIZE];
    struct tracer_instruction instructions[TRACER_MAX_INSTRUCTIONS];
    struct encoding encodings[TRACER_MAX_INSTRUCTIONS];
};

enum draft_result {
    DRAFT_DONE,
    DRAFT_UNKNOWN, /* the first instruction is unreadable or invalid, or cannot be translated */
    DRAFT_USES_GS,
};

/* The caller has set `plan` and `is_alone`. `code` is from ranges_code_at(). */
enum draft_result draft_fill(struct draft *draft, struct tracer_range code);

#endif
