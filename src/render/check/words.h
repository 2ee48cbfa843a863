/* What `check` says in both of its forms. The texts that these append to are safe to print. */
#ifndef PTSCOPE_RENDER_CHECK_WORDS_H
#define PTSCOPE_RENDER_CHECK_WORDS_H

#include "analysis/check/audit.h"

/* A value in the JSON, and the same for a person. */
struct wording {
    const char *key;
    const char *phrase;
};

struct wording wording_of_cause(enum gap_cause cause);
struct wording wording_of_ratio(enum ratio_source source);
struct wording wording_of_contents(const struct recording *recording);

/* Says what happened to cause a group of gaps. */
void explain_gaps(const struct audit *audit, const struct gap_group *group, struct text *out);

/* Returns advice on the option that would avoid them. */
const char *remedy_for_gaps(const struct audit *audit, const struct gap_group *group);

/* Appends the command that was recorded, if the file says. */
void write_recorded_command(const struct perf_file *file, struct text *out);

#endif
