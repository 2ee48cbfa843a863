/* Reads the kernel's small text files. These cannot be mapped, and many of them may be absent. */
#ifndef PTSCOPE_EVENT_SYSFS_H
#define PTSCOPE_EVENT_SYSFS_H

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

typedef VEC(int) int_list;
typedef VEC(const char *) name_list;

/* Returns $SYSFS_PATH, as in perf, or else /sys. */
const char *sysfs_root(void);

/* Reads the file whose path is formatted. Returns false, with errno set, if it cannot. */
bool sysfs_read(struct text *contents, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns such a file as a string, less any white space at its end, or NULL on failure. */
const char *sysfs_string(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the decimal number that a file holds, or `otherwise`. */
int64_t sysfs_number(const char *path, int64_t otherwise);

/* Appends a folder's names in order, except hidden ones. Returns false with errno on failure. */
bool sysfs_list(struct arena *arena, name_list *names, const char *format, ...) PRINTF_LIKE(3, 4);

/* Parses a whole string as a number, in decimal or with 0x. */
bool parse_u64(const char *text, uint64_t *value);

/* Adds numbers and ranges such as "0-3,8", up to `most`. The list stays sorted, with no repeats. */
MUST_USE struct error *int_list_parse(const char *text, int most, int_list *list);

bool int_list_has(const int_list *list, int value);

enum {
    HIGHEST_CPU = 65535
};

MUST_USE struct error *sysfs_online_cpus(int_list *cpus);

/* Whether the kernel keeps its memory even from root. */
bool sysfs_shows_lockdown(void);

#endif
