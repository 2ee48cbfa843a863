/* The variables of the configuration's intel-pt section. */
#ifndef PTSCOPE_CONFIG_PT_CONFIG_H
#define PTSCOPE_CONFIG_PT_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define PT_TSC_RATIO_VARIABLE "intel-pt.tsc_art_ratio"
#define PT_RATIO_FORM "N:D, two whole numbers above 0 such as 188:2"

/* A member is 0 where its variable is not set. */
struct pt_settings {
    uint32_t tsc_ratio_numerator;
    uint32_t tsc_ratio_denominator;
    uint32_t max_nonturbo_ratio;
    bool mispredict_all;
    uint32_t max_loops;
    uint32_t cache_divisor; /* checked, but of no effect: the block store sizes itself */
    bool no_fast_paths;     /* the decoder uses only its general loop */
};

/* A bad value is an error that names its file, its line and the expected form. */
MUST_USE struct error *pt_settings_load(const struct notes *notes, struct pt_settings *settings);

/* Fails if the variable is one of ours, and the value is not of its form. */
MUST_USE struct error *pt_settings_check(const char *variable, const char *value);

/* Parses N:D, where each number is from 1 to 2^32 - 1. */
MUST_USE bool pt_parse_ratio(const char *text, uint32_t *numerator, uint32_t *denominator);

#endif
