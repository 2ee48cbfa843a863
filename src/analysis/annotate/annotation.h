/*
 * The code of the functions of one name, with how often each instruction ran and its samples.
 *
 * A listing has all of a function, also what never ran. It is disassembled from the start of each
 * part, and follows the trace where that shows an instruction to begin somewhere else.
 */
#ifndef PTSCOPE_ANALYSIS_ANNOTATE_ANNOTATION_H
#define PTSCOPE_ANALYSIS_ANNOTATE_ANNOTATION_H

#include "analysis/annotate/samples.h"
#include "analysis/counts/counts.h"
#include "analysis/pass/question.h"

struct listed_instruction {
    uint64_t offset;
    uint64_t address;       /* as linked */
    struct code_bytes code; /* may be none */
    enum insn_kind kind;
    bool is_cold;
    const char *target;      /* the other function that it branches to, or NULL */
    struct source_line line; /* all zeros unless it has a number */
    uint64_t count;
    uint64_t taken;
    const struct sample_count *samples;
    size_t sample_count;
};

struct listing {
    const struct function *function;
    enum exec_mode mode;
    uint64_t executed;
    VEC(struct listed_instruction) instructions; /* from the entry on, and then the cold parts */
};

/* The state of the question. It points into its recording. */
struct annotation {
    const char *name;             /* The function that is asked for, as it was typed. */
    VEC(struct listing) listings; /* the most executed first */
    sample_counts samples;
    bool has_counts; /* a trace without every branch has only samples */
};

extern const struct question_ops annotate_question_ops;

/* A part of the question. The listing has only its function so far. */
MUST_USE struct error *listing_fill(struct listing *listing, const struct recording *recording,
                                    const struct counts *counts, const sample_counts *samples);

/* The samples of one event at an instruction. */
struct sample_group {
    const struct sample_count *addresses;
    size_t address_count;
    uint64_t count;
    uint64_t weight;
};

/* Start with a group of zeros. False after the last. */
bool sample_group_next(const struct listed_instruction *instruction, struct sample_group *group);

#endif
