/*
 * perf's configuration: /etc/perfconfig and then ~/.perfconfig, or only the file that PERF_CONFIG
 * names. The last value of a variable wins. The files are perf's too, so one that cannot be read,
 * or a line that cannot be parsed, earns a note and stops nothing.
 */
#ifndef PTSCOPE_CONFIG_CONFIG_H
#define PTSCOPE_CONFIG_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "config/config_file.h"

enum config_scope {
    CONFIG_SCOPE_ALL,
    CONFIG_SCOPE_USER,
    CONFIG_SCOPE_SYSTEM,
};

struct config {
    struct config_file files[2];
    size_t file_count;
    /* This has the last entry of each variable, which may be malformed, grouped by section. */
    VEC(const struct config_entry *) variables;
};

/* Reads the files of a scope. The result must be deinitialised even if this fails. */
MUST_USE struct error *config_init(enum config_scope scope, const struct notes *notes,
                                   struct config *config);

void config_deinit(struct config *config);

/* Returns the entry of the variable SECTION.NAME, or NULL if it is not set. */
const struct config_entry *config_find(const struct config *config, const char *variable);

/* Notes each line that could not be parsed. */
void config_report_malformed(const struct config *config, const struct notes *notes);

/* Fails unless a file could hold SECTION.NAME with this value, which may be NULL. */
MUST_USE struct error *config_check(const char *variable, const char *value);

/* Sets a variable that passed config_check(). If the scope has several files, the last gets it. */
MUST_USE struct error *config_set(enum config_scope scope, const char *variable, const char *value);

/* Parses yes, on, true, their opposites, or a number. Returns false for anything else. */
MUST_USE bool config_parse_bool(const char *text, bool *value);

/* The variables of the configuration's intel-pt section. */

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
