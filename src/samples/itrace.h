/* perf's --itrace option: which samples to make from a trace. */
#ifndef PTSCOPE_SAMPLES_ITRACE_H
#define PTSCOPE_SAMPLES_ITRACE_H

#include "decode/setup.h"

/* Start from all zeros. The comments give each option's letters. */
struct itrace {
    bool is_set;
    bool is_off; /* --no-itrace */

    bool instructions; /* i */
    bool cycles;       /* y */
    uint64_t period;
    enum period_unit period_unit;

    bool branches;     /* b, c or r */
    bool only_calls;   /* c */
    bool only_returns; /* r */
    bool transactions; /* x */
    bool ptwrites;     /* w */
    bool power;        /* p */
    bool pebs;         /* o */
    bool events;       /* I */

    bool errors;          /* e */
    bool hide_overflows;  /* e-o */
    bool hide_lost_data;  /* e-l */
    bool log;             /* d */
    bool log_to_stdout;   /* d+o */
    bool log_only_errors; /* d+e */

    bool call_chains;     /* g */
    bool add_call_chains; /* G */
    unsigned call_chain_size;
    bool branch_stacks;     /* l */
    bool add_branch_stacks; /* L */
    unsigned branch_stack_size;

    uint64_t skip;           /* s */
    unsigned quick;          /* q */
    bool approximate_cycles; /* A */
    bool ticks_are_time;     /* T */
    bool ignore_time;        /* Z */
};

/* Adds the letters to what is set. NULL adds what `perf script` makes by default. */
MUST_USE struct error *itrace_parse(const char *letters, struct itrace *itrace);

#endif
