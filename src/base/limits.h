/*
 * The limits on what a recording or a command line may ask for, each well above real use.
 * docs/limits.md lists them, with those that belong to one command.
 */
#ifndef PTSCOPE_BASE_LIMITS_H
#define PTSCOPE_BASE_LIMITS_H

enum {
    /* Compressed records may take this many times their size in memory, plus the allowance. */
    MAX_EXPANSION = 1000,
    EXPANSION_ALLOWANCE = 64 << 20,
};

#endif
