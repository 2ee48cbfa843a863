/* What a report can sort by and show. */
#ifndef PTSCOPE_PERF_REPORT_KEYS_H
#define PTSCOPE_PERF_REPORT_KEYS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum report_key {
    KEY_CHILDREN,
    KEY_OVERHEAD,
    KEY_SAMPLES,
    KEY_PERIOD,
    KEY_LAST_TOTAL = KEY_PERIOD,

    KEY_COMM,
    KEY_THREAD,
    KEY_CPU,
    KEY_DSO,
    KEY_SYMBOL,
    KEY_SOURCE_LINE,
    KEY_IPC, /* An empty column that perf adds after the word "symbol". */

    KEY_DSO_FROM,
    KEY_FIRST_OF_BRANCH = KEY_DSO_FROM,
    KEY_DSO_TO,
    KEY_SYMBOL_FROM,
    KEY_SYMBOL_TO,
    KEY_MISPREDICT,
    KEY_CYCLES,
    KEY_COUNT
};

/* A list has each key at most once. All zeros is an empty list. */
struct key_list {
    enum report_key keys[KEY_COUNT];
    size_t count;
    unsigned members; /* A bit for each key. */
};

/* The value of --sort or --fields. All zeros is none. */
struct key_choice {
    struct key_list list;
    bool extends; /* It began with '+', and so follows the default keys. */
};

static inline bool key_list_has(const struct key_list *list, enum report_key key)
{
    return list->members >> key & 1;
}

void key_list_add(struct key_list *list, enum report_key key);
void key_list_add_all(struct key_list *list, const struct key_list *more);

/* As in perf, any start of a key's name will do. */
MUST_USE struct error *key_choice_parse(const char *text, struct key_choice *choice);

const char *key_name(enum report_key key);
const char *key_title(enum report_key key);

#endif
